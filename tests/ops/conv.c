// The three convolution kernels and the transposed form. bias_act.c has their fused options.
#include "reference/conv.h"

static ConvTensors run_kernels(const ConvShapes *s, ConvTensors in) {
    return (ConvTensors){t4_conv_input_grad_with(in.y, in.weight, s->x, s->options),
                         t4_conv_weight_grad_with(in.y, in.x, s->weight, s->options),
                         t4_conv_with(in.x, in.weight, s->options)};
}

typedef struct {
    ConvShapes shapes;
    ConvTensors operands, want;
} Case;

static void check_kernels(const void *context) {
    static const double tolerances[] = {
        [T4_F32] = 2e-5, [T4_F64] = 1e-12, [T4_F16] = 1e-3, [T4_BF16] = 8e-3, [T4_I8] = 0};
    const Case *c = context;
    T4Dtype dtype = t4_dtype(c->operands.x);
    ConvTensors got = run_kernels(&c->shapes, c->operands);
    assert_close(got.y, c->want.y, tolerances[dtype]);
    assert_close(got.x, c->want.x, tolerances[dtype]);
    assert_close(got.weight, c->want.weight, tolerances[dtype]);
    ck_assert_int_eq(t4_dtype(got.y), dtype == T4_I8 ? T4_I32 : dtype);
}

static void assert_matches_plain_loops(ConvShapes shapes, T4Dtype dtype) {
    describe_conv(&shapes);
    Case c = {shapes, .operands = random_conv_operands(&shapes, dtype)};
    c.want = plain_conv(&shapes, c.operands);
    under_each_isa_and_thread_count(check_kernels, &c);
}

static T4Dtype random_precision(void) {
    return RANDOM_CHOICE(T4_F32, T4_F32, T4_F64);
}

static ConvShapes small_shapes(void) {
    int groups = random_int(1, 3), ins = random_int(1, 3), outs = random_int(1, 3);
    return random_conv_shapes(groups, ins, outs, 5);
}

// ---- Values

TEST(few_channels_and_groups, .seeds = 40) {
    int groups = random_int(1, 4), ins = random_int(1, 6), outs = random_int(1, 18);
    ConvShapes shapes = random_conv_shapes(groups, ins, outs, 8);
    assert_matches_plain_loops(shapes, random_precision());
}

// Enough channels for Winograd to pay, under any kernel, stride and dilation.
TEST(many_channels, .seeds = 24) {
    int ins = random_int(13, 40), outs = random_int(13, 40);
    ConvShapes shapes = random_conv_shapes(1, ins, outs, 14);
    assert_matches_plain_loops(shapes, random_precision());
}

TEST(depthwise, .seeds = 24) {
    ConvShapes shapes = random_conv_shapes(RANDOM_CHOICE(2, 7, 16, 37), 1, 1, 18);
    assert_matches_plain_loops(shapes, random_precision());
}

TEST(square_depthwise, .seeds = 16) {
    int taps = (int[]){3, 4, 5, 7}[test_seed() % 4], channels = RANDOM_CHOICE(2, 16, 37);
    T4Shape x = T4_SHAPE(2, channels, taps + random_int(0, 9), taps + random_int(0, 9));
    T4ConvOptions options =
        T4_CONV_OPTIONS(.groups = channels, .stride = 1 + test_seed() / 4 % 2,
                        .pad_before = {random_int(0, taps), random_int(0, taps)},
                        .pad_after = {random_int(0, taps), random_int(0, taps)});
    assert_matches_plain_loops(conv_shapes(x, T4_SHAPE(channels, 1, taps, taps), options),
                               test_seed() < 8 ? T4_F32 : random_precision());
}

TEST(halves_and_bytes, .seeds = 9) {
    int ins = random_int(1, 30), outs = random_int(1, 30);
    assert_matches_plain_loops(random_conv_shapes(1 + test_seed() / 6, ins, outs, 8),
                               T4_F16 + test_seed() % 3);
}

#define PATH(x, weight, ...) conv_shapes(T4_SHAPE x, T4_SHAPE weight, T4_CONV_OPTIONS(__VA_ARGS__))

enum { PATHS = 35 };

// Sizes at which the CPU's kernels change their ways.
static ConvShapes path_shapes(int index) {
    const ConvShapes paths[PATHS] = {
        // Winograd with many tiles, in several blocks
        PATH((3, 17, 25, 30), (20, 17, 3, 3), .padding = 1),
        // with few tiles, several panels and several blocks of weights
        PATH((1, 70, 8, 11), (83, 70, 3, 3), .padding = 1),
        // with a filter in pieces: long, strided, dilated, and in three dimensions
        PATH((2, 24, 400), (33, 24, 11), .padding = 5),
        PATH((1, 32, 20, 20), (32, 32, 7, 7), .padding = 3),
        PATH((2, 18, 26, 23), (32, 18, 5, 6), .stride = 2, .padding = 2),
        PATH((1, 32, 21, 22), (32, 32, 3, 3), .dilation = 3, .padding = 3),
        PATH((1, 16, 4, 12, 12), (32, 16, 3, 3, 3), .padding = 1),
        // with the largest and the smallest tiles
        PATH((1, 32, 21, 21), (48, 32, 2, 2)),
        PATH((1, 32, 14, 14), (32, 32, 5, 5), .padding = 2),
        // The implicit product with blocks of columns and of depth
        PATH((2, 210, 5, 5), (300, 210, 1, 1)),
        // with so few results that threads split the depth
        PATH((1, 700, 3, 3), (17, 700, 3, 3)),
        PATH((4, 1, 50, 50), (32, 1, 3, 3)),
        // with groups that threads share, and with weights that need no packing
        PATH((2, 40, 15, 15), (64, 20, 3, 3), .groups = 2, .stride = 2, .dilation = 2),
        // Depthwise with rows in several segments, and with a multiplier
        PATH((2, 19, 700), (19, 1, 7), .groups = 19, .padding = 3),
        PATH((2, 12, 9, 9), (24, 1, 3, 3), .groups = 12, .padding = 1),
        PATH((2, 9, 9, 9), (27, 1, 3, 3), .groups = 9, .stride = 2),
        // Few outputs: vectors along the inputs
        PATH((2, 37, 12, 13), (3, 37, 3, 3), .padding = 1),
        PATH((2, 90, 11, 9), (6, 90, 1, 1)),
        // Few channels on both sides: neighbouring results joined
        PATH((3, 1, 22, 24), (6, 1, 5, 5), .padding = 2),
        PATH((9, 6, 16, 14), (16, 6, 5, 5)),
        PATH((2, 2, 3, 20, 49), (2, 2, 2, 3, 3), .strides = {1, 1, 2}),
        // Winograd on the taps that are left when some see only padding
        PATH((2, 48, 2, 400), (32, 48, 3, 3), .dilations = {2, 1}, .pad_before = {2, 1},
             .pad_after = {2, 1}),
        // Many small groups, in chunks of pixels
        PATH((2, 48, 30, 31), (40, 6, 3, 1), .groups = 8),
        // Winograd on five points with short pieces, and in its adjoint form on five and on six
        PATH((4, 32, 25, 25), (48, 32, 3, 3), .stride = 2),
        PATH((5, 20, 18, 22), (70, 20, 3, 3)),
        // seen from the other side, where the padding makes the output the larger
        PATH((6, 32, 12, 12), (27, 32, 3, 3), .padding = 2),
        // with tiles enough for the weight gradient to keep its sums, in two panels
        PATH((2, 16, 41, 42), (72, 16, 3, 3), .padding = 1),
        // on eight points: 3x3 and 5x5 with their adjoint forms, and in one dimension
        PATH((6, 24, 26, 26), (40, 24, 3, 3)),
        PATH((4, 20, 16, 20), (32, 20, 5, 5)),
        PATH((6, 40, 304), (48, 40, 5)),
        // with weights too many to keep and tiles that lack results, and with groups
        PATH((4, 130, 6, 7), (140, 130, 3, 3), .padding = 1),
        PATH((2, 60, 12, 16), (33, 20, 3, 3), .groups = 3, .padding = 1),
        // Square depthwise filters with rows in several segments
        PATH((1, 150, 5, 70), (150, 1, 3, 3), .groups = 150, .padding = 1),
        PATH((1, 130, 6, 90), (130, 1, 4, 4), .groups = 130, .stride = 2, .padding = 1),
        // The implicit product with a padded copy, for all phases of a stride
        PATH((1, 5, 9, 9), (20, 5, 3, 3), .stride = 3, .padding = 2),
    };
    return paths[index];
}

TEST(each_path, .seeds = PATHS) {
    assert_matches_plain_loops(path_shapes(test_seed()), T4_F32);
}

TEST(mixed_precision_is_exact_on_bf16_values, .seeds = 3) {
    ConvShapes shapes =
        PATH((2, 67, 11, 12), (70, 67, 1 + test_seed(), 1), .stride = 2, .padding = 1);
    ConvTensors in = random_conv_operands(&shapes, T4_BF16);
    Case c = {shapes,
              {t4_cast(in.x, T4_F32), t4_cast(in.weight, T4_F32), t4_cast(in.y, T4_F32)},
              plain_conv(&shapes, in)};
    ck_assert(t4_set_precision(T4_PRECISION_BF16));
    t4_use_cudnn(false); // it rounds its results to bf16 too
    check_kernels(&c);
}

TEST(bytes_stay_exact_past_24_bits) {
    Tensor4D *x = t4_full(T4_SHAPE(1, 301, 8, 8), -127, .dtype = T4_I8);
    Tensor4D *y = t4_conv2d(x, t4_full(T4_SHAPE(32, 301, 3, 3), 127, .dtype = T4_I8));
    assert_equal(y, t4_full(T4_SHAPE(1, 32, 6, 6), -127 * 127 * 301 * 9, .dtype = T4_I32));
}

TEST(transposed_is_the_input_gradient, .seeds = 30, .each_isa = true) {
    ConvShapes shapes = small_shapes();
    describe_conv(&shapes);
    ConvTensors in = random_conv_operands(&shapes, T4_F32);
    assert_close(t4_conv_transpose_with(in.y, in.weight, transposed_options(&shapes)),
                 plain_conv(&shapes, in).x, 2e-5);
}

// ---- Properties

static double dot(Tensor4D *a, Tensor4D *b) {
    return t4_item(t4_sum(t4_mul(a, b)));
}

TEST(the_kernels_are_adjoint, .seeds = 30 + PATHS) {
    ConvShapes shapes = test_seed() < PATHS ? path_shapes(test_seed()) : small_shapes();
    describe_conv(&shapes);
    ConvTensors in = random_conv_operands(&shapes, T4_F64), out = run_kernels(&shapes, in);
    double form = dot(in.y, out.y), allowed = 1e-11 * (1 + sqrt(dot(out.y, out.y)));
    ck_assert_double_eq_tol(dot(in.x, out.x), form, allowed);
    ck_assert_double_eq_tol(dot(in.weight, out.weight), form, allowed);
}

TEST(every_layout_and_every_run_give_the_same_bits, .seeds = 3, .each_thread_count = true) {
    ConvShapes shapes = path_shapes((int[]){0, 11, 13}[test_seed()]);
    ConvTensors in = random_conv_operands(&shapes, T4_F32), first = run_kernels(&shapes, in);
    for (Layout layout = 0; layout < LAYOUT_COUNT; layout++) {
        ConvTensors moved = {in_layout(in.x, layout), in_layout(in.weight, layout),
                             in_layout(in.y, layout)};
        ConvTensors again = run_kernels(&shapes, moved);
        assert_equal(again.x, first.x);
        assert_equal(again.weight, first.weight);
        assert_equal(again.y, first.y);
    }
}

TEST(an_expanded_operand_works_and_the_output_is_channels_last) {
    Tensor4D *x = t4_expand(t4_scalar(2), T4_SHAPE(1, 3, 2, 3));
    Tensor4D *y = t4_conv2d(x, t4_expand(t4_scalar(1), T4_SHAPE(2, 3, 2, 2)));
    assert_values(y, 24, 24, 24, 24);
    ck_assert_int_eq(t4_stride(y, 1), 1);
}

static Tensor4D *all_four_forms(Tensor4D *const *inputs, const void *attributes) {
    const ConvShapes *shapes = attributes;
    ConvTensors out = run_kernels(shapes, (ConvTensors){inputs[0], inputs[1], inputs[2]});
    Tensor4D *parts[] = {out.x, out.weight, out.y,
                         t4_conv_transpose_with(inputs[2], inputs[1], transposed_options(shapes))};
    for (int i = 0; i < LENGTH(parts); i++)
        parts[i] = t4_reshape(parts[i], T4_SHAPE(-1));
    return t4_concat_with(0, LENGTH(parts), parts);
}

TEST(gradients_to_second_order, .seeds = 12) {
    ConvShapes shapes = small_shapes();
    describe_conv(&shapes);
    Tensor4D *inputs[] = {random_leaf(shapes.x), random_leaf(shapes.weight), random_leaf(shapes.y)};
    if (test_seed() < LENGTH(inputs))
        t4_set_requires_grad(inputs[test_seed()], false);
    assert_succeeds(t4_check_gradients(all_four_forms, 3, inputs, .attributes = &shapes));
}

TEST(wide_groups_take_memory_in_proportion, .cpu_only = true) {
    t4_set_threads(2);
    Tensor4D *x = t4_channels_last(t4_ones(T4_SHAPE(1, 1024, 64, 64)));
    size_t before = t4_memory(T4_CPU).peak, x_bytes = t4_numel(x) * sizeof(float);
    Tensor4D *grad = t4_conv_weight_grad(x, x, T4_SHAPE(1024, 512, 1, 1), .groups = 2);
    ck_assert_uint_le(t4_memory(T4_CPU).peak - before, 2 * x_bytes);
    assert_equal(grad, t4_full_like(grad, 64 * 64));
}

// ---- Edges and misuse

TEST(an_empty_batch_gives_zero_gradients) {
    Tensor4D *x = random_leaf(T4_SHAPE(0, 2, 5, 5)), *w = random_leaf(T4_SHAPE(2, 2, 3, 3));
    Tensor4D *bias = random_leaf(T4_SHAPE(2));
    Tensor4D *y = t4_conv_transpose(t4_conv2d(x, w, .bias = bias, .act = T4_RELU), w, .stride = 2);
    assert_shape(y, 0, 2, 7, 7);
    assert_shape(t4_grad(t4_sum(y), x), 0, 2, 5, 5);
    assert_equal(t4_grad(t4_sum(y), w), t4_zeros_like(w));
    assert_values(t4_grad(t4_sum(y), bias, .differentiable = false), 0, 0);
}

TEST(no_input_channels_leave_the_bias) {
    Tensor4D *y = t4_conv1d(t4_zeros(T4_SHAPE(1, 0, 3)), t4_zeros(T4_SHAPE(2, 0, 2)),
                            .bias = VECTOR(1, -2), .act = T4_RELU);
    assert_values(y, 1, 1, 0, 0);
    Tensor4D *pointwise = t4_conv1d(t4_zeros(T4_SHAPE(1, 0, 3)), t4_zeros(T4_SHAPE(2, 0, 1)),
                                    .out_scale = t4_ones(T4_SHAPE(1, 2)), .bias = VECTOR(1, -2));
    assert_values(pointwise, 1, 1, 1, -2, -2, -2);
}

TEST(most_taps_far_out_in_the_padding) {
    enum { FAR = 300 };
    Tensor4D *x = t4_ones(T4_SHAPE(1, 1, 1, 1), .requires_grad = true);
    Tensor4D *w = t4_ones(T4_SHAPE(1, 1, 3, 3), .requires_grad = true);
    Tensor4D *dilated = t4_conv2d(x, w, .dilation = FAR, .padding = FAR);
    Tensor4D *strided = t4_conv2d(x, w, .stride = FAR, .padding = FAR);
    assert_values(dilated, 1);
    assert_values(strided, 0, 0, 0, 1);
    assert_values(t4_grad(t4_sum(t4_add(dilated, strided)), x), 5);
    assert_values(t4_grad(t4_sum(t4_add(dilated, strided)), w), 1, 0, 0, 0, 4, 0, 0, 0, 0);
}

TEST(misused_convolutions_are_named) {
    Tensor4D *x = t4_zeros(T4_SHAPE(2, 4, 5, 5)), *w = t4_zeros(T4_SHAPE(6, 4, 3, 3));
    Tensor4D *grad = t4_zeros(T4_SHAPE(2, 6, 4, 3));
    const char *input = "[2,4,5,5]", *weight = "[6,4,3,3]";
    assert_fails(t4_conv2d(x, t4_zeros(T4_SHAPE(6, 1, 3, 3))),
                 "conv2d: input [2,4,5,5] has 4 channels, weight [6,1,3,3] expects 1");
    assert_fails(t4_conv2d(x, w, .groups = 3), "conv2d: ", input, weight, "3 groups");
    assert_fails(t4_conv2d(x, w, .groups = 0), "conv2d: ", "0 groups");
    assert_fails(t4_conv2d(x, w, .dilation = 3), "conv2d: ", input, weight, "larger than");
    assert_fails(t4_conv2d(x, w, .stride = 0), "conv2d: ", input, "stride");
    assert_fails(t4_conv2d(x, w, .strides = {1, 0}), "conv2d: ", input, "stride");
    assert_fails(t4_conv2d(x, w, .dilation = 0), "conv2d: ", input, "dilation");
    assert_fails(t4_conv2d(x, w, .padding = -1), "conv2d: ", input, "padding");
    assert_fails(t4_conv2d(x, w, .padding = INT32_MAX), "conv2d: ", "overflows");
    assert_fails(t4_conv2d(x, t4_cast(w, T4_F16)), "conv2d: ", input, weight, "mixed dtypes");
    assert_fails(t4_conv2d(t4_select(x, 0, 0), w), "[4,5,5]", weight);
    assert_fails(t4_conv2d(x, w, .bias = VECTOR(1, 2)), "conv2d: ", "bias", "[2]");
    assert_fails(t4_conv2d(x, w, .in_scale = VECTOR(1, 2)), "conv2d: ", "in_scale", "[2]");
    assert_fails(t4_conv2d(t4_cast(x, T4_I32), t4_cast(w, T4_I32)), "conv2d: ", "i32");
    assert_fails(t4_conv2d(t4_cast(x, T4_I8), t4_cast(w, T4_I8), .act = T4_RELU), "i8");
    assert_fails(t4_conv_transpose(x, w), "conv_transpose: ", input, weight);
    assert_fails(t4_conv_transpose(grad, w, .output_padding = {1}), "output_padding");
    assert_fails(t4_conv_input_grad(grad, w, t4_shape(x)), "conv_input_grad: ", "[2,6,4,3]",
                 "[2,6,3,3]");
    assert_fails(t4_conv_weight_grad(grad, x, t4_shape(w)), "conv_weight_grad: ", "[2,6,4,3]",
                 "[2,6,3,3]");
}

static void conv_step(void) {
    const ConvShapes cases[] = {PATH((1, 32, 12, 12), (32, 32, 3, 3), .padding = 1),
                                PATH((2, 2, 6), (4, 1, 3), .groups = 2, .stride = 2, .padding = 1),
                                PATH((1, 3, 5, 5), (3, 1, 3, 3), .groups = 3),
                                PATH((2, 32, 17, 17), (32, 32, 3, 3), .stride = 2)};
    const ConvShapes *shapes = &cases[test_seed()];
    Tensor4D *x = t4_ones(shapes->x, .requires_grad = true);
    Tensor4D *w = t4_ones(shapes->weight, .requires_grad = true);
    Tensor4D *y = t4_conv_with(x, w, shapes->options);
    y = t4_conv_transpose_with(y, w, transposed_options(shapes));
    t4_backward_to(t4_sum(y), 0, NULL, t4_backward_defaults());
}

TEST(convolution_survives_failed_allocations, .seeds = 4) {
    assert_survives_failed_allocations(conv_step);
}

TEST(each_path_on_64_threads, .seeds = PATHS, .cpu_only = true) {
    ConvShapes shapes = path_shapes(test_seed());
    describe_conv(&shapes);
    Case c = {shapes, .operands = random_conv_operands(&shapes, T4_F32)};
    c.want = plain_conv(&shapes, c.operands);
    t4_set_threads(64);
    check_kernels(&c);
}
