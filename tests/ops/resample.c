#include "reference/index.h"

typedef enum { AVERAGE, ADAPTIVE, NEAREST, BILINEAR, KIND_COUNT } Kind;

typedef struct {
    Kind kind;
    T4PoolOptions window;
    T4Shape in, out;
} Resampling;

static Resampling random_resampling(T4Shape in) {
    Resampling map = {test_seed() % KIND_COUNT, t4_pool_defaults(), in, in};
    for (int i = 0; i < 2; i++) {
        int size = (int)in.dims[2 + i], kernel = random_int(1, size < 4 ? size : 4);
        map.window.kernels[i] = kernel;
        map.window.strides[i] = random_int(1, 4);
        map.window.paddings[i] = random_int(0, kernel / 2);
        int windows = (size + 2 * map.window.paddings[i] - kernel) / map.window.strides[i] + 1;
        map.out.dims[2 + i] = map.kind == AVERAGE ? windows : random_int(1, 13);
    }
    describe_case("kind %d from %s to %s", (int)map.kind, t4_shape_text(in).text,
                  t4_shape_text(map.out).text);
    return map;
}

static Tensor4D *resampled(Tensor4D *const *inputs, const void *attributes) {
    const Resampling *map = attributes;
    int64_t height = map->out.dims[2], width = map->out.dims[3];
    if (map->kind == AVERAGE)
        return t4_avg_pool2d_with(inputs[0], map->window);
    if (map->kind == ADAPTIVE)
        return t4_adaptive_avg_pool2d(inputs[0], height, width);
    return t4_interpolate(inputs[0], height, width,
                          map->kind == NEAREST ? T4_NEAREST : T4_BILINEAR);
}

// The share of input position i in output position o.
static double plain_weight(const Resampling *map, int axis, double o, double i) {
    double in = (double)map->in.dims[2 + axis], out = (double)map->out.dims[2 + axis];
    double begin = floor(o * in / out), end = ceil((o + 1) * in / out);
    if (map->kind == BILINEAR)
        return fmax(0, 1 - fabs(fmin(fmax((o + 0.5) * in / out - 0.5, 0), in - 1) - i));
    if (map->kind == NEAREST)
        return i == begin;
    if (map->kind == AVERAGE) {
        begin = o * map->window.strides[axis] - map->window.paddings[axis];
        end = begin + map->window.kernels[axis];
    }
    return i >= begin && i < end ? 1 / (end - begin) : 0;
}

static void assert_resamples(T4Shape shape) {
    Resampling map = random_resampling(shape);
    T4Dtype dtype = random_int(T4_F32, T4_F64);
    Tensor4D *input = t4_set_requires_grad(in_random_layout(random_tensor(shape, dtype)), true);
    Tensor4D *seed = in_random_layout(random_tensor(map.out, dtype));
    const double *x = values_of(input), *y_grad = values_of(seed);
    double *y = new_values(map.out), *x_grad = new_values(shape);
    int64_t width = shape.dims[3], in_area = shape.dims[2] * width;
    int64_t out_width = map.out.dims[3], out_area = map.out.dims[2] * out_width;
    for (int64_t o = 0; o < out_area; o++) {
        for (int64_t i = 0; i < in_area; i++) {
            int64_t out_row = o / out_width, row = i / width;
            double weight = plain_weight(&map, 0, (double)out_row, (double)row) *
                            plain_weight(&map, 1, (double)(o % out_width), (double)(i % width));
            for (int64_t plane = 0; weight > 0 && plane < shape.dims[0] * shape.dims[1]; plane++) {
                y[plane * out_area + o] += weight * x[plane * in_area + i];
                x_grad[plane * in_area + i] += weight * y_grad[plane * out_area + o];
            }
        }
    }
    Tensor4D *got = resampled(&input, &map);
    double tolerance = dtype == T4_F64 ? 1e-13 : 1e-5;
    assert_close(got, tensor_of(y, map.out, T4_F64), tolerance);
    assert_close(t4_grad(got, input, .seed = seed), tensor_of(x_grad, shape, T4_F64), tolerance);
}

TEST(resampling_matches_plain_loops, .seeds = 24, .each_isa = true) {
    assert_resamples(T4_SHAPE(random_int(1, 2), RANDOM_CHOICE(1, 3, 16, 21, 64, 83),
                              random_int(1, 11), random_int(1, 11)));
}

TEST(resampling_splits_over_threads, .seeds = 4, .each_thread_count = true) {
    assert_resamples(T4_SHAPE(1, 150, 17, 19));
}

TEST(a_row_major_picture_pools_like_a_channels_last_one, .seeds = 3) {
    Tensor4D *x = t4_randn(T4_SHAPE(2, 21, 25, 23), .requires_grad = true);
    int64_t height = 1 + 3 * test_seed(), width = 1 + 2 * test_seed();
    Tensor4D *got = t4_adaptive_avg_pool2d(x, height, width), *seed = t4_randn(t4_shape(got));
    Tensor4D *want = t4_adaptive_avg_pool2d(t4_channels_last(x), height, width);
    assert_close(got, want, 1e-5);
    assert_close(t4_grad(got, x, .seed = seed), t4_grad(want, x, .seed = seed), 1e-5);
}

TEST(resampling_has_gradients_of_any_order, .seeds = 4) {
    Tensor4D *x = random_leaf(T4_SHAPE(2, 3, 5, 4));
    Resampling map = random_resampling(t4_shape(x));
    assert_succeeds(t4_check_gradients(resampled, 1, &x, .attributes = &map, .order = 3));
}

TEST(average_pooling_strides_by_its_kernel_and_counts_padding) {
    Tensor4D *x = TENSOR(T4_SHAPE(1, 1, 2, 4), 1, 2, 3, 4, 5, 6, 7, 8);
    assert_values(t4_avg_pool2d(x, 2), 3.5, 5.5);
    assert_values(t4_avg_pool2d(x, 2, .padding = 1), 0.25, 1.25, 1, 1.25, 3.25, 2);
    assert_values(t4_adaptive_avg_pool2d(x, 1, 1), 4.5);
}

TEST(interpolation_does_not_spread_an_infinity_where_its_weight_is_zero) {
    Tensor4D *x = TENSOR(T4_SHAPE(1, 1, 1, 3), 1, INFINITY, 3);
    assert_equal(t4_interpolate(x, 1, 3, T4_BILINEAR), x);
}

TEST(resampling_takes_empty_batches, .seeds = 4) {
    Tensor4D *x = random_leaf(T4_SHAPE(0, 3, 5, 4));
    Resampling map = random_resampling(t4_shape(x));
    ck_assert(t4_same_shape(t4_shape(resampled(&x, &map)), map.out));
    assert_shape(t4_grad(t4_sum(resampled(&x, &map)), x), 0, 3, 5, 4);
}

TEST(resampling_names_misuse) {
    Tensor4D *x = t4_zeros(T4_SHAPE(1, 2, 3, 4));
    assert_fails(t4_avg_pool2d(x, 4), "avg_pool2d", "[1,2,3,4]", "larger than the padded input");
    assert_fails(t4_avg_pool2d(x, 2, .stride = 0), "avg_pool2d", "stride");
    assert_fails(t4_avg_pool2d(x, 2, .padding = 2), "avg_pool2d", "half the kernel");
    assert_fails(t4_adaptive_avg_pool2d(x, 0, 1), "adaptive_avg_pool2d", "0 x 1", "[1,2,3,4]");
    assert_fails(t4_adaptive_avg_pool2d(t4_zeros(T4_SHAPE(1, 2, 0, 4)), 1, 1), "[1,2,0,4]");
    assert_fails(t4_interpolate(VECTOR(1), 2, 2, T4_NEAREST), "interpolate", "[1]");
    assert_fails(t4_interpolate(x, INT64_MAX, 2, T4_NEAREST), "interpolate", "overflows");
    assert_fails(t4_interpolate(x, 2, 2, (T4Interpolation)7), "interpolate", "mode number 7");
}

static void differentiate_a_resize(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(1, 2, 2, 2));
    t4_grad(t4_sum(t4_interpolate(x, 3, 3, T4_BILINEAR)), x);
}

TEST(resampling_survives_failed_allocations) {
    assert_survives_failed_allocations(differentiate_a_resize);
}
