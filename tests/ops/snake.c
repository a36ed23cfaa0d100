#include "reference/index.h"

// At least a half in size, and of either sign.
static Tensor4D *random_parameter(int64_t channels, T4Dtype dtype) {
    Tensor4D *noise = random_tensor(T4_SHAPE(channels), dtype);
    Tensor4D *values = t4_mul_scalar(t4_add(noise, t4_sign(noise)), 0.5);
    return t4_set_requires_grad(in_random_layout(values), true);
}

static void assert_snake(T4Shape shape) {
    describe_case("%s", t4_shape_text(shape).text);
    T4Dtype dtype = random_int(T4_F32, T4_F64);
    Tensor4D *inputs[] = {t4_set_requires_grad(in_random_layout(random_tensor(shape, dtype)), true),
                          random_parameter(shape.dims[1], dtype),
                          random_parameter(shape.dims[1], dtype)};
    Tensor4D *seed = in_random_layout(random_tensor(shape, dtype)), *grads[3];
    const double *x = values_of(inputs[0]), *alpha = values_of(inputs[1]);
    const double *beta = values_of(inputs[2]), *grad = values_of(seed);
    double *y = new_values(shape);
    double *want[] = {new_values(shape), new_values(shape), new_values(shape)};
    for (int64_t i = 0; i < count_of(shape); i++) {
        int64_t c = index_at(shape, i).dims[1];
        double sine = sin(alpha[c] * x[i]), slope = 2 * sine * cos(alpha[c] * x[i]) / beta[c];
        y[i] = x[i] + sine * sine / beta[c];
        want[0][i] = grad[i] * (1 + slope * alpha[c]);
        want[1][c] += grad[i] * slope * x[i];
        want[2][c] -= grad[i] * sine * sine / (beta[c] * beta[c]);
    }
    double tolerance = dtype == T4_F64 ? 1e-12 : 2e-5;
    Tensor4D *got = t4_snake(inputs[0], inputs[1], inputs[2]);
    assert_close(got, tensor_of(y, shape, T4_F64), tolerance);
    t4_grads(got, 3, inputs, grads, .seed = seed, .differentiable = false);
    for (int i = 0; i < 3; i++)
        assert_close(grads[i], tensor_of(want[i], t4_shape(inputs[i]), T4_F64), tolerance);
}

TEST(snake_matches_plain_loops, .seeds = 12, .each_isa = true) {
    T4Shape shape = random_shape(random_int(2, 4), 9);
    shape.dims[1] = RANDOM_CHOICE(1, 3, 8, 16, 24, 37);
    assert_snake(shape);
}

TEST(snake_splits_over_threads, .each_thread_count = true) {
    assert_snake(T4_SHAPE(1, 20, 1501));
}

static Tensor4D *snake(Tensor4D *const *inputs, const void *unused) {
    (void)unused;
    return t4_snake(inputs[0], inputs[1], inputs[2]);
}

TEST(snake_has_gradients_of_any_order, .seeds = 2) {
    Tensor4D *inputs[] = {random_leaf(T4_SHAPE(2, 3, 4)), random_parameter(3, T4_F64),
                          test_seed() ? random_parameter(3, T4_F64) : NULL};
    assert_succeeds(t4_check_gradients(snake, 3, inputs, .order = 3));
}

TEST(snake_keeps_its_divisor_from_zero, .seeds = 2) {
    bool differentiable = test_seed();
    Tensor4D *x = t4_full(T4_SHAPE(1, 3, 1), M_PI / 2, .requires_grad = true);
    Tensor4D *beta = t4_set_requires_grad(VECTOR(0, 1e-12, -1e-12), true);
    Tensor4D *y = t4_snake(x, VECTOR(1, 1, 1), beta);
    assert_close(y, TENSOR(t4_shape(x), 1e9, 1e9, -1e9), 1e-6);
    assert_values(t4_grad(t4_sum(y), beta, .differentiable = differentiable), 0, 0, 0);
    y = t4_snake(x, VECTOR(0, 0, 0), NULL);
    assert_equal(y, x);
    assert_values(t4_grad(t4_sum(y), x, .differentiable = differentiable), 1, 1, 1);
}

TEST(snake_takes_extreme_values_and_empty_batches) {
    Tensor4D *x = t4_set_requires_grad(TENSOR(T4_SHAPE(1, 1, 2), 1e4, -1e7), true);
    Tensor4D *alpha = t4_ones(T4_SHAPE(1), .requires_grad = true);
    assert_close(t4_grad(t4_sum(t4_snake(x, alpha, NULL)), x, .differentiable = false),
                 TENSOR(t4_shape(x), 1 + sin(2e4), 1 - sin(2e7)), 1e-5);
    assert_values(t4_snake(TENSOR(t4_shape(x), NAN, 0), alpha, NULL), NAN, 0);
    Tensor4D *none = t4_snake(t4_zeros(T4_SHAPE(0, 1, 5)), alpha, NULL);
    assert_shape(none, 0, 1, 5);
    assert_values(t4_grad(t4_sum(none), alpha, .differentiable = false), 0);
}

TEST(snake_names_misuse) {
    Tensor4D *x = t4_zeros(T4_SHAPE(2, 3, 4));
    assert_fails(t4_snake(x, VECTOR(1, 2), NULL), "snake", "[2,3,4]", "alpha [2]");
    assert_fails(t4_snake(x, VECTOR(1, 2, 3), VECTOR(1)), "snake", "beta [1]");
    assert_fails(t4_snake(VECTOR(1), VECTOR(1), NULL), "snake", "input [1]");
}

static void differentiate_snake(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(2, 3, 2)), *y = t4_snake(x, random_leaf(T4_SHAPE(3)), NULL);
    t4_grad(t4_sum(y), x);
    t4_grad(t4_sum(y), x, .differentiable = false);
}

TEST(snake_survives_failed_allocations) {
    assert_survives_failed_allocations(differentiate_snake);
}
