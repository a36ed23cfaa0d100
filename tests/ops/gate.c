#include "reference/index.h"

static Tensor4D *(*const GATES[])(Tensor4D *x) = {t4_geglu, t4_geglu_tanh, t4_swiglu};

static double plain_gate(int kind, double a, double b) {
    if (kind == 0)
        return a * b * (1 + erf(b / sqrt(2))) / 2;
    if (kind == 1)
        return a * b * (1 + tanh(sqrt(2 / M_PI) * (b + 0.044715 * b * b * b))) / 2;
    return a / (1 + exp(-a)) * b;
}

TEST(gates_match_plain_loops, .seeds = 6, .each_isa = true) {
    T4Shape half = random_shape(random_int(1, 3), 20), shape = half;
    int64_t width = half.dims[half.rank - 1];
    shape.dims[shape.rank - 1] *= 2;
    Tensor4D *input = in_random_layout(random_tensor(shape, T4_F32));
    double *x = values_of(input), *want = new_values(half);
    for (int64_t i = 0; i < count_of(half); i++) {
        const double *a = x + i / width * 2 * width + i % width;
        want[i] = plain_gate(test_seed() % 3, a[0], a[width]);
    }
    assert_close(GATES[test_seed() % 3](input), tensor_of(want, half, T4_F64), 1e-5);
}

static Tensor4D *gate(Tensor4D *const *inputs, const void *unused) {
    (void)unused;
    return GATES[test_seed()](inputs[0]);
}

TEST(gates_have_gradients_of_any_order, .seeds = 3) {
    Tensor4D *x = in_random_layout(random_leaf(T4_SHAPE(2, 3, 6)));
    assert_succeeds(t4_check_gradients(gate, 1, &x, .order = 3));
}

TEST(gates_take_extreme_values_and_empty_batches, .seeds = 3) {
    Tensor4D *x = t4_set_requires_grad(TENSOR(T4_SHAPE(2, 2), 1e4, 1e4, -1e4, -1e4), true);
    assert_values(gate(&x, NULL), 1e8, 0);
    assert_values(t4_grad(t4_sum(gate(&x, NULL)), x), 1e4, 1e4, 0, 0);
    assert_values(GATES[test_seed()](VECTOR(NAN, 1, 1, NAN)), NAN, NAN);
    Tensor4D *none = random_leaf(T4_SHAPE(0, 4));
    assert_shape(gate(&none, NULL), 0, 2);
    assert_shape(t4_grad(t4_sum(gate(&none, NULL)), none), 0, 4);
}

TEST(a_gate_refuses_an_odd_last_axis) {
    assert_fails(t4_swiglu(t4_zeros(T4_SHAPE(2, 5))), "swiglu", "[2,5]", "even");
    assert_fails(t4_geglu(t4_scalar(1)), "geglu", "[]");
}
