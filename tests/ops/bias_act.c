// The fused options of bias_act, convolution and linear, against chains of separate operations.
#include "reference/conv.h"
#include "reference/orders.h"

enum { X, WEIGHT, IN_SCALE, OUT_SCALE, ADDEND, BIAS, INPUTS };
typedef enum { ALONE, CONV, TRANSPOSED, LINEAR } Host;

typedef struct {
    Host host;
    T4ConvOptions geometry;
    T4BiasActOptions activation;
} Form;

static Tensor4D *fused(Tensor4D *const *in, const void *attributes) {
    const Form *form = attributes;
    T4BiasActOptions tail = form->activation;
    T4ConvOptions conv = form->geometry;
    conv.in_scale = in[IN_SCALE];
    conv.out_scale = tail.out_scale = in[OUT_SCALE];
    conv.addend = tail.addend = in[ADDEND];
    conv.bias = tail.bias = in[BIAS];
    conv.act = tail.act;
    conv.alpha = tail.alpha;
    conv.gain = tail.gain;
    conv.clamp = tail.clamp;
    if (form->host == CONV)
        return t4_conv_with(in[X], in[WEIGHT], conv);
    if (form->host == TRANSPOSED)
        return t4_conv_transpose_with(in[X], in[WEIGHT], conv);
    return form->host == LINEAR ? t4_linear_with(in[X], in[WEIGHT], tail)
                                : t4_bias_act_with(in[X], tail);
}

// [C] or [N, C] against [N, C, ...].
static Tensor4D *per_channel(Tensor4D *values, const Tensor4D *against) {
    for (int axis = 2; axis < t4_rank(against); axis++)
        values = t4_unsqueeze(values, -1);
    return values;
}

static Tensor4D *chain(Tensor4D *const *in, const void *attributes) {
    const Form *form = attributes;
    Tensor4D *y = in[IN_SCALE] ? t4_mul(in[X], per_channel(in[IN_SCALE], in[X])) : in[X];
    if (form->host == CONV)
        y = t4_conv_with(y, in[WEIGHT], form->geometry);
    if (form->host == TRANSPOSED)
        y = t4_conv_transpose_with(y, in[WEIGHT], form->geometry);
    if (form->host == LINEAR)
        y = t4_matmul(y, t4_transpose(in[WEIGHT], 0, 1));
    y = in[OUT_SCALE] ? t4_mul(y, per_channel(in[OUT_SCALE], y)) : y;
    y = in[ADDEND] ? t4_add(y, in[ADDEND]) : y;
    y = in[BIAS] ? t4_add(y, form->host == LINEAR ? in[BIAS] : per_channel(in[BIAS], y)) : y;
    const T4BiasActOptions *tail = &form->activation;
    y = t4_mul_scalar(t4_activate(y, tail->act, tail->alpha), tail->gain);
    return t4_clamp(y, -tail->clamp, tail->clamp);
}

// The kinds that kernels apply themselves come up most.
static T4BiasActOptions random_activation(void) {
    const double alphas[] = {T4_DEFAULT_ALPHA, 0.2, 0.2, 0, 1.5, -0.3};
    const double gains[] = {1, 1, 1, 1.4, 1.4, 0.5, -2, 0};
    T4BiasActOptions options = t4_bias_act_defaults();
    options.act = random_int(T4_IDENTITY, random_int(0, 2) ? T4_LEAKY_RELU : T4_SOFTPLUS);
    options.alpha = alphas[random_int(0, LENGTH(alphas) - 1)];
    options.gain = gains[random_int(0, LENGTH(gains) - 1)];
    options.clamp = random_int(0, 2) ? INFINITY : 0.9;
    return options;
}

// Mostly tracked, and sometimes constant.
static Tensor4D *operand(T4Shape shape, T4Dtype dtype) {
    Tensor4D *values = in_random_layout(random_tensor(shape, dtype));
    return t4_set_requires_grad(values, random_int(0, 3) > 0);
}

static Tensor4D *optional(T4Shape shape, T4Dtype dtype) {
    return random_bool() ? operand(shape, dtype) : NULL;
}

static void assert_fuses(Form form, T4Shape x, T4Shape weight, T4Shape y) {
    bool along_last = form.host == LINEAR && y.rank != 2;
    T4Shape noise = y, broadcast = random_broadcast_source(y);
    noise.dims[along_last ? y.rank - 1 : 1] = 1;
    const T4Shape addends[] = {y, noise, broadcast};

    T4Dtype dtype = random_bool() ? T4_F32 : T4_F64;
    Tensor4D *in[INPUTS] = {operand(x, dtype)};
    in[WEIGHT] = form.host == ALONE ? NULL : operand(weight, dtype);
    if (form.host == CONV || form.host == TRANSPOSED)
        in[IN_SCALE] = optional(T4_SHAPE(x.dims[0], x.dims[1]), dtype);
    in[OUT_SCALE] = along_last ? NULL : optional(T4_SHAPE(y.dims[0], y.dims[1]), dtype);
    in[ADDEND] = optional(addends[random_int(0, LENGTH(addends) - 1)], dtype);
    in[BIAS] = optional(T4_SHAPE(y.dims[along_last ? y.rank - 1 : 1]), dtype);
    int tracked = random_int(0, INPUTS - 1);
    t4_set_requires_grad(in[tracked] ? in[tracked] : in[X], true);
    form.activation = random_activation();
    // Among many f32 values, rounding would put one on the other side of a kink.
    if (dtype == T4_F32 && count_of(y) > 1000)
        form.activation = T4_BIAS_ACT_OPTIONS(.gain = form.activation.gain);
    assert_same_to_second_order(fused, chain, INPUTS, in, &form, dtype == T4_F32 ? 1e-3 : 1e-9);
}

static void assert_conv_fuses(ConvShapes shapes) {
    describe_conv(&shapes);
    if (test_seed() % 3)
        assert_fuses((Form){CONV, .geometry = shapes.options}, shapes.x, shapes.weight, shapes.y);
    else
        assert_fuses((Form){TRANSPOSED, .geometry = transposed_options(&shapes)}, shapes.y,
                     shapes.weight, shapes.x);
}

TEST(bias_act_matches_its_chain, .seeds = 80, .each_isa = true) {
    T4Shape shape = random_shape(random_int(2, 5), 4);
    shape.dims[1] = RANDOM_CHOICE(1, 3, 8, 19);
    assert_fuses((Form){.host = ALONE}, shape, T4_SCALAR, shape);
}

TEST(large_bias_act_matches_its_chain, .seeds = 8, .each_thread_count = true) {
    T4Shape shape = T4_SHAPE(2, 9, 40, 33);
    assert_fuses((Form){.host = ALONE}, shape, T4_SCALAR, shape);
}

TEST(linear_matches_its_chain, .seeds = 50, .each_isa = true) {
    T4Shape x = random_shape(RANDOM_CHOICE(1, 2, 2, 2, 3, 4), 6), y = x;
    int last = x.rank - 1;
    y.dims[last] = random_int(1, 20);
    assert_fuses((Form){.host = LINEAR}, x, T4_SHAPE(y.dims[last], x.dims[last]), y);
}

TEST(linear_with_a_split_depth_matches_its_chain, .seeds = 6, .each_thread_count = true) {
    assert_fuses((Form){.host = LINEAR}, T4_SHAPE(3, 3000), T4_SHAPE(9, 3000), T4_SHAPE(3, 9));
}

TEST(small_convolutions_match_their_chains, .seeds = 90, .each_isa = true) {
    int groups = random_int(1, 3), ins = random_int(1, 2), outs = RANDOM_CHOICE(1, 1, 2, 9);
    assert_conv_fuses(random_conv_shapes(groups, ins, outs, 5));
}

// The CPU applies these in its registers, on each path of its own.
TEST(bias_and_activation_match_their_chain, .seeds = 15, .each_isa = true) {
    const int channels[][3] = {{1, 4, 1}, {40, 3, 1}, {33, 35, 1}, {5, 70, 1}, {21, 21, 21}};
    const int *c = channels[test_seed() % LENGTH(channels)], kind = test_seed() / LENGTH(channels);
    Form form = {CONV, T4_CONV_OPTIONS(.padding = 1, .groups = c[2]),
                 T4_BIAS_ACT_OPTIONS(.act = T4_RELU)};
    if (kind > 0)
        form.activation = T4_BIAS_ACT_OPTIONS(.act = T4_LEAKY_RELU, .gain = 1.4, .clamp = 9);
    Tensor4D *in[INPUTS] = {random_tensor(T4_SHAPE(2, c[0], 24, 24), T4_F32),
                            random_tensor(T4_SHAPE(c[1], c[0] / c[2], 3, 3), T4_F32),
                            [OUT_SCALE] =
                                kind == 2 ? random_tensor(T4_SHAPE(2, c[1]), T4_F32) : NULL,
                            [BIAS] = random_tensor(T4_SHAPE(c[1]), T4_F32)};
    assert_close(fused(in, &form), chain(in, &form), 1e-5);
}

// As StyleGAN2 upsamples, and as StyleGAN3 pads: both take Winograd's adjoint form.
TEST(growing_convolutions_match_their_chains, .seeds = 12, .each_thread_count = true) {
    T4Shape x = T4_SHAPE(6, 32, 12, 12), weight = T4_SHAPE(32, 32, 3, 3);
    if (test_seed() % 2)
        assert_fuses((Form){CONV, .geometry = T4_CONV_OPTIONS(.padding = 2)}, x, weight,
                     T4_SHAPE(6, 32, 14, 14));
    else
        assert_fuses((Form){TRANSPOSED, .geometry = T4_CONV_OPTIONS(.stride = 2)}, x, weight,
                     T4_SHAPE(6, 32, 25, 25));
}

TEST(convolutions_from_rgb_match_their_chains, .seeds = 12, .each_isa = true) {
    assert_conv_fuses(conv_shapes(T4_SHAPE(2, 3, 3, 4), T4_SHAPE(21, 3, 1, 1),
                                  T4_CONV_OPTIONS(.padding = test_seed() % 2)));
}

TEST(pointwise_convolutions_match_their_chains, .seeds = 24, .each_thread_count = true) {
    int outs = RANDOM_CHOICE(1, 3, 20);
    assert_conv_fuses(conv_shapes(T4_SHAPE(3, 35, 16, 17), T4_SHAPE(outs, 35, 1, 1),
                                  T4_CONV_OPTIONS(.stride = random_int(1, 2))));
}

TEST(winograd_matches_its_chain, .seeds = 18, .each_thread_count = true) {
    T4ConvOptions options = T4_CONV_OPTIONS(.padding = 1, .stride = 1 + test_seed() / 12);
    int64_t kernel = options.stride == 1 ? 3 : 6, size = test_seed() % 2 ? 9 : 25;
    T4Shape x = T4_SHAPE(2, 18, size, size + 1), weight = T4_SHAPE(35, 18, kernel, kernel);
    assert_conv_fuses(conv_shapes(x, weight, options));
}

TEST(one_tensor_may_play_several_parts) {
    Tensor4D *x = random_leaf(T4_SHAPE(2, 3, 4, 4)), *scale = t4_mean(x, .axes = T4_AXES(2, 3));
    Tensor4D *in[INPUTS] = {x, random_leaf(T4_SHAPE(3, 3, 3, 3)), scale, scale, x};
    Form form = {CONV, T4_CONV_OPTIONS(.padding = 1), T4_BIAS_ACT_OPTIONS(.act = T4_LEAKY_RELU)};
    assert_same_to_second_order(fused, chain, INPUTS, in, &form, 1e-9);
}

TEST(nan_goes_through_and_the_input_stays, .seeds = T4_ACTIVATION_COUNT, .each_isa = true) {
    Tensor4D *x = TENSOR(T4_SHAPE(1, 2), NAN, 1), *bias = VECTOR(1, NAN);
    assert_values(t4_bias_act(x, .bias = bias, .act = test_seed()), NAN, NAN);
    assert_values(t4_bias_act(x, .bias = bias, .act = test_seed(), .clamp = 2), NAN, NAN);
    assert_values(x, NAN, 1);
}

TEST(misused_options_are_named) {
    Tensor4D *x = t4_zeros(T4_SHAPE(2, 3, 4));
    assert_fails(t4_bias_act(x, .bias = VECTOR(1, 2)), "bias_act: ", "bias", "[2]", "[2,3,4]");
    assert_fails(t4_bias_act(x, .out_scale = VECTOR(1, 2, 3)), "out_scale", "[3]", "[2,3,4]");
    assert_fails(t4_bias_act(x, .addend = VECTOR(1, 2, 3)), "addend", "[3]", "[2,3,4]");
    assert_fails(t4_bias_act(x, .clamp = -1), "bias_act: ", "clamp");
    assert_fails(t4_bias_act(x, .act = 99), "bias_act: ", "activation number 99");
}

static void fused_step(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(2, 2, 3)), *scale = random_leaf(T4_SHAPE(2, 2));
    Tensor4D *y = t4_conv1d(x, random_leaf(T4_SHAPE(2, 2, 1)), .in_scale = scale,
                            .out_scale = scale, .addend = x, .bias = random_leaf(T4_SHAPE(2)),
                            .act = test_seed() ? T4_GELU : T4_LEAKY_RELU, .clamp = 3);
    Tensor4D *loss = t4_sum(t4_bias_act(y, .out_scale = scale, .act = T4_RELU));
    t4_backward_to(t4_add(loss, t4_sum(t4_grad(loss, x))), 0, NULL, t4_backward_defaults());
}

TEST(fused_options_survive_failed_allocations, .seeds = 2) {
    assert_survives_failed_allocations(fused_step);
}
