#include "reference/index.h"

// The tent around a pixel's centre, at a grid coordinate.
static double share_of(int64_t pixel, int64_t size, double coordinate) {
    return fmax(0, 1 - fabs(((coordinate + 1) * size - 1) / 2 - pixel));
}

static Tensor4D *plain_grid_sample(Tensor4D *input, Tensor4D *points) {
    T4Shape in = t4_shape(input);
    T4Shape out = T4_SHAPE(in.dims[0], in.dims[1], t4_size(points, 1), t4_size(points, 2));
    double *x = values_of(input), *grid = values_of(points), *y = new_values(out);
    int64_t height = in.dims[2], width = in.dims[3], count = out.dims[2] * out.dims[3];
    for (int64_t i = 0; i < count_of(out); i++) {
        const double *point = grid + 2 * (index_at(out, i).dims[0] * count + i % count);
        for (int64_t row = 0; row < height; row++)
            for (int64_t column = 0; column < width; column++)
                y[i] += x[(i / count * height + row) * width + column] *
                        share_of(row, height, point[1]) * share_of(column, width, point[0]);
    }
    return tensor_of(y, out, T4_F64);
}

TEST(grid_sample_matches_plain_loops, .seeds = 8, .each_isa = true) {
    T4Shape shape = random_shape(4, 6), grid_shape = random_shape(4, 6);
    shape.dims[1] = RANDOM_CHOICE(1, 3, 19);
    grid_shape.dims[0] = shape.dims[0];
    grid_shape.dims[3] = 2;
    T4Dtype dtype = random_int(T4_F32, T4_F64);
    Tensor4D *x = in_random_layout(random_tensor(shape, dtype));
    Tensor4D *grid = in_random_layout(random_tensor(grid_shape, dtype));
    assert_close(t4_grid_sample(x, grid), plain_grid_sample(x, grid),
                 dtype == T4_F64 ? 1e-13 : 1e-5);
}

static Tensor4D *sampled(Tensor4D *const *inputs, const void *unused) {
    (void)unused;
    return t4_grid_sample(inputs[0], inputs[1]);
}

TEST(grid_sample_has_gradients_in_the_picture_and_the_grid) {
    Tensor4D *inputs[] = {random_leaf(T4_SHAPE(2, 3, 4, 5)), random_leaf(T4_SHAPE(2, 3, 4, 2))};
    assert_succeeds(t4_check_gradients(sampled, 2, inputs, .order = 3));
}

// For a linear map, sum(y * seed) is sum(x * gradient).
TEST(the_gradient_of_grid_sample_is_its_adjoint, .seeds = 4, .each_thread_count = true) {
    T4Shape shape = T4_SHAPE(1 + 2 * (test_seed() / 2), test_seed() % 2 ? 19 : 3, 13, 17);
    Tensor4D *x = in_random_layout(random_leaf(shape));
    Tensor4D *y = t4_grid_sample(x, random_tensor(T4_SHAPE(shape.dims[0], 40, 31, 2), T4_F64));
    Tensor4D *seed = random_tensor(t4_shape(y), T4_F64);
    assert_close(t4_sum(t4_mul(x, t4_grad(y, x, .seed = seed))), t4_sum(t4_mul(y, seed)), 1e-11);
}

TEST(grid_sample_takes_wild_points_and_empty_batches) {
    Tensor4D *grid = TENSOR(T4_SHAPE(1, 1, 4, 2), 0, 0, 1e30, 0, 0, -INFINITY, NAN, 0);
    assert_values(t4_grid_sample(t4_ones(T4_SHAPE(1, 1, 2, 2)), grid), 1, 0, 0, NAN);
    Tensor4D *none = random_leaf(T4_SHAPE(0, 3, 4, 5));
    Tensor4D *out = t4_grid_sample(none, random_leaf(T4_SHAPE(0, 6, 7, 2)));
    assert_shape(out, 0, 3, 6, 7);
    assert_shape(t4_grad(t4_sum(out), none), 0, 3, 4, 5);
}

TEST(grid_sample_names_misuse) {
    Tensor4D *x = t4_zeros(T4_SHAPE(2, 3, 4, 5));
    assert_fails(t4_grid_sample(x, t4_zeros(T4_SHAPE(2, 2, 4, 5))), "grid_sample", "[2,2,4,5]");
    assert_fails(t4_grid_sample(x, t4_zeros(T4_SHAPE(1, 4, 5, 2))), "[2,3,4,5]", "[1,4,5,2]");
}

static void sample_a_picture(void) {
    Tensor4D *grid = random_leaf(T4_SHAPE(1, 1, 2, 2));
    t4_grad(t4_sum(t4_grid_sample(random_leaf(T4_SHAPE(1, 8, 2, 2)), grid)), grid);
}

TEST(grid_sample_survives_failed_allocations) {
    assert_survives_failed_allocations(sample_a_picture);
}
