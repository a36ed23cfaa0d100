#include "reference/index.h"

typedef struct {
    T4PoolOptions options;
    Tensor4D *x, *grad, *want, *want_grad;
} Case;

static T4PoolOptions random_window(T4Shape x) {
    T4PoolOptions options = t4_pool_defaults();
    for (int axis = 0; axis < 2; axis++) {
        do {
            options.kernels[axis] = random_int(1, 4);
            options.paddings[axis] = random_int(0, options.kernels[axis] / 2);
        } while (options.kernels[axis] > x.dims[2 + axis] + 2 * options.paddings[axis]);
        options.strides[axis] = random_bool() ? options.kernels[axis] : random_int(1, 4);
    }
    return options;
}

// The position of the first maximum in the window of an output element.
static int64_t winner_of(const double *x, T4Shape shape, Index out, const T4PoolOptions *o) {
    T4Shape window = T4_SHAPE(o->kernels[0], o->kernels[1]);
    int64_t winner = -1;
    for (int64_t tap = 0; tap < count_of(window); tap++) {
        Index at = out, offset = index_at(window, tap);
        bool inside = true;
        for (int axis = 0; axis < 2; axis++) {
            int64_t *along = &at.dims[2 + axis];
            *along = *along * o->strides[axis] + offset.dims[axis] - o->paddings[axis];
            inside &= *along >= 0 && *along < shape.dims[2 + axis];
        }
        if (inside && (winner < 0 || x[position_of(shape, at)] > x[winner]))
            winner = position_of(shape, at);
    }
    return winner;
}

static void check_pool(const void *context) {
    const Case *c = context;
    Tensor4D *y = t4_max_pool2d_with(c->x, c->options);
    assert_equal(y, c->want);
    assert_equal(t4_max_pool2d_with(t4_detach(c->x), c->options), c->want);
    assert_equal(t4_grad(y, c->x, .seed = c->grad, .differentiable = false), c->want_grad);
}

// Small whole numbers give many ties, and exact sums.
static void assert_pools(T4Shape shape, T4PoolOptions o) {
    T4Dtype dtype = random_int(T4_F32, T4_F16);
    T4Shape pooled = shape;
    for (int axis = 0; axis < 2; axis++) {
        int64_t padded = shape.dims[2 + axis] + 2 * o.paddings[axis];
        pooled.dims[2 + axis] = (padded - o.kernels[axis]) / o.strides[axis] + 1;
    }
    Case c = {o, .x = in_random_layout(t4_randint(shape, -6, 2, .dtype = dtype))};
    c.grad = in_random_layout(t4_randint(pooled, 1, 9, .dtype = dtype));
    const double *x = values_of(t4_set_requires_grad(c.x, true)), *grad = values_of(c.grad);
    double *y = new_values(pooled), *x_grad = new_values(shape);
    for (int64_t i = 0; i < count_of(pooled); i++) {
        int64_t winner = winner_of(x, shape, index_at(pooled, i), &o);
        y[i] = x[winner];
        x_grad[winner] += grad[i];
    }
    c.want = tensor_of(y, pooled, dtype);
    c.want_grad = tensor_of(x_grad, shape, dtype);
    under_each_isa_and_thread_count(check_pool, &c);
}

TEST(max_pool_matches_plain_loops, .seeds = 50) {
    T4Shape shape = random_shape(4, 8);
    shape.dims[0] = random_int(1, 2);
    shape.dims[1] = RANDOM_CHOICE(1, 3, 16, 21);
    assert_pools(shape, random_window(shape));
}

TEST(large_max_pools_match_plain_loops, .seeds = 2) {
    int kernel = 2 + test_seed(), pad = test_seed();
    T4PoolOptions options = {
        .kernels = {kernel, kernel}, .strides = {2, 2}, .paddings = {pad, pad}};
    assert_pools(T4_SHAPE(1, 35, 41, 30), options);
}

TEST(nan_wins_and_padding_never_does, .each_isa = true) {
    const double low = -INFINITY;
    Tensor4D *x = TENSOR(T4_SHAPE(1, 1, 2, 4), 9, NAN, low, low, 10, 1, low, low);
    Tensor4D *y = t4_max_pool2d(t4_set_requires_grad(x, true), 2);
    assert_values(y, NAN, low);
    assert_values(t4_max_pool2d(t4_detach(x), 2), NAN, low);
    assert_values(t4_grad(t4_sum(y), x), 0, 1, 1, 0, 0, 0, 0, 0);
    y = t4_max_pool2d(x, 2, .padding = 1);
    assert_values(y, 9, NAN, low, 10, 1, low);
    assert_values(t4_grad(t4_sum(y), x), 1, 1, 0, 1, 1, 1, 0, 1);
}

static Tensor4D *pooled_cube(Tensor4D *const *inputs, const void *options) {
    return t4_pow(t4_max_pool2d_with(inputs[0], *(const T4PoolOptions *)options), 3);
}

TEST(max_pool_gradients, .seeds = 8) {
    Tensor4D *x = random_leaf(random_shape(4, 5));
    T4PoolOptions options = random_window(t4_shape(x));
    assert_succeeds(t4_check_gradients(pooled_cube, 1, &x, .attributes = &options, .order = 3));
}

TEST(max_pool_of_an_empty_batch) {
    Tensor4D *x = random_leaf(T4_SHAPE(0, 3, 4, 5)), *y = t4_max_pool2d(x, 2);
    assert_shape(y, 0, 3, 2, 2);
    assert_shape(t4_grad(t4_sum(y), x), 0, 3, 4, 5);
}

TEST(misused_max_pools_are_named) {
    Tensor4D *x = t4_zeros(T4_SHAPE(1, 2, 3, 4));
    assert_fails(t4_max_pool2d(x, 4), "max_pool2d: ", "[1,2,3,4]", "larger than");
    assert_fails(t4_max_pool2d(x, 2, .stride = 0), "max_pool2d: ", "[1,2,3,4]", "stride");
    assert_fails(t4_max_pool2d(x, 2, .padding = 2), "max_pool2d: ", "half the kernel");
    assert_fails(t4_max_pool2d(VECTOR(1, 2), 1), "max_pool2d: ", "[2]");
}

static void pool_step(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(1, 2, 4, 4));
    t4_grad(t4_sum(t4_grad(t4_sum(t4_square(t4_max_pool2d(x, 2))), x)), x);
}

TEST(max_pool_survives_failed_allocations) {
    assert_survives_failed_allocations(pool_step);
}
