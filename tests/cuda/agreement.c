// The GPU against the CPU, at sizes that reach its wide, sliced, tiled and chunked paths.
#include "harness/harness.h"

#include <stdlib.h>

typedef Tensor4D *Operation(Tensor4D *const *inputs, int variant);

static Tensor4D *on_cpu(Tensor4D *tensor) {
    return t4_to_device(t4_detach(tensor), T4_CPU);
}

// The output and the gradients of all inputs, which are standard normal and of the given shapes.
#define assert_agrees(operation, variant, ...) \
    compare(operation, variant, T4_LIST(T4Shape, __VA_ARGS__))
static void compare(Operation *operation, int variant, int count, const T4Shape *shapes) {
    const double tolerance = 2e-5;
    T4Scope scope = t4_scope_begin();
    describe_case("variant %d on %s", variant, t4_shape_text(shapes[0]).text);
    Tensor4D *inputs[2][T4_MAX_INPUTS], *grads[2][T4_MAX_INPUTS], *outputs[2], *seed = NULL;
    for (int i = 0; i < count; i++) {
        inputs[T4_CUDA][i] = t4_set_requires_grad(t4_randn(shapes[i]), true);
        inputs[T4_CPU][i] = t4_set_requires_grad(on_cpu(inputs[T4_CUDA][i]), true);
    }
    T4Random state = t4_random_state();
    for (T4Device device = T4_CPU; device <= T4_CUDA; device++) {
        t4_set_device(device);
        t4_set_random_state(state);
        outputs[device] = operation(inputs[device], variant);
        seed = seed ? t4_to_device(seed, device) : t4_randn(t4_shape(outputs[device]));
        t4_grads(outputs[device], count, inputs[device], grads[device], .seed = seed,
                 .differentiable = false);
    }
    assert_close(outputs[T4_CUDA], outputs[T4_CPU], tolerance);
    for (int i = 0; i < count; i++)
        assert_close(grads[T4_CUDA][i], grads[T4_CPU][i], tolerance);
    t4_scope_end(scope);
}

static Tensor4D *sum_over(Tensor4D *const *inputs, int axes) {
    T4Axes chosen = {0};
    for (int axis = 0; axis < 4; axis++)
        if (axes & (1 << axis))
            chosen.dims[chosen.rank++] = axis;
    Tensor4D *squares = t4_square(inputs[0]);
    return t4_add(t4_sum(squares, .axes = chosen), t4_amax(inputs[0], .axes = chosen));
}

TEST(reductions_agree_over_any_axes, .gpu_only = true) {
    for (int axes = 1; axes < 16; axes++) {
        assert_agrees(sum_over, axes, T4_SHAPE(70, 9, 5, 12));
        assert_agrees(sum_over, axes, T4_SHAPE(3, 2, 130, 35));
    }
}

static Tensor4D *transposed(Tensor4D *const *inputs, int variant) {
    Tensor4D *x = t4_channels_last(inputs[0]);
    return variant ? t4_add(x, t4_dropout(t4_randn(t4_shape(x)), 0.5)) : x;
}

TEST(layout_copies_and_random_numbers_agree, .gpu_only = true) {
    assert_agrees(transposed, 0, T4_SHAPE(3, 45, 7, 11));
    assert_agrees(transposed, 1, T4_SHAPE(2, 64, 8, 8));
}

// A smooth activation, so that rounding cannot put a value on the other side of a kink.
static Tensor4D *norm(Tensor4D *const *inputs, int kind) {
    T4NormOptions options = T4_NORM_OPTIONS(.weight = inputs[1], .bias = inputs[2],
                                            .addend = inputs[3], .act = T4_SILU);
    Tensor4D *x = t4_add_scalar(inputs[0], 3);
    if (kind < 2)
        return kind ? t4_group_norm_with(x, 2, options) : t4_batch_norm_with(x, options);
    return kind == 2 ? t4_layer_norm_with(x, options) : t4_rms_norm_with(x, options);
}

TEST(norms_agree, .gpu_only = true) {
    for (int kind = 0; kind < 4; kind++) {
        for (int64_t channels = 34; channels <= 36; channels += 2) {
            T4Shape shape = kind < 2 ? T4_SHAPE(3, channels, 20, 21) : T4_SHAPE(900, channels);
            assert_agrees(norm, kind, shape, T4_SHAPE(channels), T4_SHAPE(channels), shape);
        }
    }
}

static Tensor4D *losses(Tensor4D *const *inputs, int classes) {
    Tensor4D *labels = t4_randint(T4_SHAPE(t4_size(inputs[0], 0)), 0, classes);
    return t4_add(t4_softmax(inputs[0], 1),
                  t4_cross_entropy(inputs[0], labels, .label_smoothing = 0.1));
}

static Tensor4D *planar_losses(Tensor4D *const *inputs, int variant) {
    (void)variant;
    Tensor4D *x = inputs[0];
    return t4_add(t4_log_softmax(x, 1), t4_cross_entropy(x, t4_argmax(x, 1)));
}

static Tensor4D *embedding(Tensor4D *const *inputs, int count) {
    return t4_embedding(inputs[0], t4_randint(T4_SHAPE(count), 0, t4_size(inputs[0], 0)));
}

TEST(rows_and_positions_agree, .gpu_only = true) {
    for (int classes = 1; classes < 1000; classes = 3 * classes + 1)
        assert_agrees(losses, classes, T4_SHAPE(37, classes));
    assert_agrees(planar_losses, 0, T4_SHAPE(2, 3, 17000));
    assert_agrees(embedding, 700, T4_SHAPE(50, 6));
}

// Inputs: x, weight, in_scale, out_scale, bias. A negative number of groups transposes.
static Tensor4D *conv(Tensor4D *const *inputs, int groups) {
    T4ConvOptions options = T4_CONV_OPTIONS(.padding = (int)t4_size(inputs[1], 2) / 2,
                                            .groups = abs(groups), .in_scale = inputs[2],
                                            .out_scale = inputs[3], .bias = inputs[4], .gain = 0.5);
    return groups < 0 ? t4_conv_transpose_with(inputs[0], inputs[1], options)
                      : t4_conv_with(inputs[0], inputs[1], options);
}

static void assert_conv_agrees(T4Shape x, int64_t out, int64_t kernel, int groups) {
    int64_t batch = x.dims[0], in = x.dims[1];
    T4Shape weight = groups < 0 ? T4_SHAPE(in, out / -groups, kernel, kernel)
                                : T4_SHAPE(out, in / groups, kernel, kernel);
    assert_agrees(conv, groups, x, weight, T4_SHAPE(batch, in), T4_SHAPE(batch, out),
                  T4_SHAPE(out));
}

TEST(convolutions_agree_on_every_route, .gpu_only = true) {
    for (int kernel = 1; kernel <= 3; kernel += 2) {
        for (int sign = -1; sign <= 1; sign += 2) {
            assert_conv_agrees(T4_SHAPE(3, 40, 9, 10), 12, kernel, sign);
            assert_conv_agrees(T4_SHAPE(3, 18, 9, 10), 21, kernel, 3 * sign);
            assert_conv_agrees(T4_SHAPE(3, 12, 19, 20), 12, kernel, 12 * sign);
            assert_conv_agrees(T4_SHAPE(3, 3, 19, 20), 12, kernel, 3 * sign);
            assert_conv_agrees(T4_SHAPE(3, 3, 9, 10), 8, kernel, sign);
        }
    }
}

// The columns have 2^24 floats: here one sample needs more, so a chunk ends inside each.
TEST(a_convolution_agrees_beyond_its_workspace, .gpu_only = true) {
    assert_conv_agrees(T4_SHAPE(2, 1, 170, 170), 12, 7, -1);
}

static Tensor4D *product(Tensor4D *const *inputs, int variant) {
    (void)variant;
    return t4_matmul(inputs[0], inputs[1]);
}

TEST(a_product_agrees_beyond_one_grid_of_batches, .gpu_only = true) {
    assert_agrees(product, 0, T4_SHAPE(66000, 1, 2), T4_SHAPE(66000, 2, 2));
    assert_agrees(product, 0, T4_SHAPE(3, 4), T4_SHAPE(5, 4, 6));
}

// The factors up and down are the digits of the variant, and a third digit makes both filters
// radial.
static Tensor4D *filtered(Tensor4D *const *inputs, int variant) {
    int up = variant / 10 % 10, down = variant % 10;
    bool radial = variant > 100;
    return t4_filtered_lrelu(
        inputs[0], t4_kaiser_filter(8 * up, .radial = radial, .cutoff = 0.5 / up),
        t4_kaiser_filter(8 * down, .radial = radial, .cutoff = 0.5 / down), .up = up, .down = down,
        .padding = 13, .bias = inputs[1], .clamp = 1.5);
}

TEST(filtered_lrelu_agrees_across_tiles, .gpu_only = true) {
    const int variants[] = {22, 42, 14, 24, 122, 114};
    for (int i = 0; i < LENGTH(variants); i++)
        assert_agrees(filtered, variants[i], T4_SHAPE(1, 4 + i % 2, 19, 21), T4_SHAPE(4 + i % 2));
}
