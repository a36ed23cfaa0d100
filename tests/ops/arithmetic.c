#include "reference/index.h"

// X(name, formula in a and b)
#define BINARY_OPERATIONS(X)                            \
    X(add, a + b)                                       \
    X(sub, a - b)                                       \
    X(mul, (a) * (b))                                   \
    X(div, a / b)                                       \
    X(minimum, isnan(a) || isnan(b) ? NAN : fmin(a, b)) \
    X(maximum, isnan(a) || isnan(b) ? NAN : fmax(a, b)) \
    X(eq, a == b)                                       \
    X(ne, a != b)                                       \
    X(lt, a < b)                                        \
    X(le, a <= b)                                       \
    X(gt, a > b)                                        \
    X(ge, a >= b)

#define DEFINE_PLAIN(name, formula)                  \
    static double plain_##name(double a, double b) { \
        return formula;                              \
    }
BINARY_OPERATIONS(DEFINE_PLAIN)

typedef struct {
    const char *name;
    Tensor4D *(*tensors)(Tensor4D *a, Tensor4D *b);
    double (*plain)(double a, double b);
} Binary;

#define ROW(name, formula) {#name, t4_##name, plain_##name},
static const Binary OPERATIONS[] = {BINARY_OPERATIONS(ROW)};
enum { DIFFERENTIABLE_OPERATIONS = 6 };

// One correctly rounded operation in f64 and then in a narrower dtype is correctly rounded in that.
static void assert_matches_plain_loop(const Binary *op, Tensor4D *a, Tensor4D *b, T4Shape shape) {
    describe_case("%s of %s and %s", op->name, t4_shape_text(t4_shape(a)).text,
                  t4_shape_text(t4_shape(b)).text);
    const double *first = values_of(a), *second = values_of(b);
    double *want = new_values(shape);
    for (int64_t i = 0; i < count_of(shape); i++) {
        Index index = index_at(shape, i);
        want[i] = op->plain(first[position_of(t4_shape(a), index)],
                            second[position_of(t4_shape(b), index)]);
    }
    Tensor4D *got = op->tensors(a, b);
    assert_equal(got, tensor_of(want, shape, t4_dtype(a)));
    ck_assert_int_eq(t4_dtype(got), t4_dtype(a));
}

TEST(binary_operations_broadcast_in_any_layout, .seeds = 60, .each_isa = true) {
    const Binary *op = &OPERATIONS[test_seed() % LENGTH(OPERATIONS)];
    T4Dtype dtype = random_int(T4_F32, op->tensors == t4_div ? T4_BF16 : T4_I64);
    int rank = random_int(0, T4_MAX_RANK);
    T4Shape shape = random_shape(rank, rank > 2 ? 4 : 37);
    Tensor4D *whole = in_random_layout(random_tensor(shape, dtype));
    Tensor4D *part = in_random_layout(random_tensor(random_broadcast_source(shape), dtype));
    assert_matches_plain_loop(op, whole, part, shape);
    assert_matches_plain_loop(op, part, whole, shape);
}

TEST(threads_split_rows_or_columns, .seeds = 3, .each_thread_count = true) {
    const T4Shape shapes[] = {T4_SHAPE(1, 70001), T4_SHAPE(3, 20011), T4_SHAPE(5003, 13)};
    T4Shape shape = shapes[test_seed()];
    assert_matches_plain_loop(OPERATIONS, random_tensor(shape, T4_F32),
                              random_tensor(T4_SHAPE(shape.dims[1]), T4_F32), shape);
}

TEST(every_pair_of_special_values, .seeds = LENGTH(OPERATIONS), .each_isa = true) {
    Tensor4D *row = VECTOR(0, -0.0, 1, -2, INFINITY, -INFINITY, NAN, 1e-45, 3e38);
    assert_matches_plain_loop(&OPERATIONS[test_seed()], row, t4_unsqueeze(row, 1), T4_SHAPE(9, 9));
}

static Tensor4D *apply_binary(Tensor4D *const *inputs, const void *op) {
    return ((const Binary *)op)->tensors(inputs[0], inputs[1]);
}

TEST(binary_gradients, .seeds = 4 * DIFFERENTIABLE_OPERATIONS) {
    const Binary *op = &OPERATIONS[test_seed() % DIFFERENTIABLE_OPERATIONS];
    T4Shape shape = random_shape(random_int(0, 4), 4);
    Tensor4D *inputs[] = {random_leaf(random_broadcast_source(shape)),
                          random_leaf(random_broadcast_source(shape))};
    t4_assign(inputs[1], t4_add(inputs[1], t4_mul_scalar(t4_sign(inputs[1]), 0.3))); // a divisor
    if (test_seed() >= 2 * DIFFERENTIABLE_OPERATIONS)
        t4_set_requires_grad(inputs[test_seed() / DIFFERENTIABLE_OPERATIONS % 2], false);
    assert_succeeds(t4_check_gradients(apply_binary, 2, inputs, .attributes = op));
}

static Tensor4D *select_and_blend(Tensor4D *const *x, const void *attributes) {
    (void)attributes;
    Tensor4D *scaled = t4_div_scalar(t4_sub_scalar(t4_affine(t4_neg(x[0]), 2, 1), 3), 7);
    return t4_lerp(t4_where(t4_gt(x[0], x[1]), scaled, x[1]), t4_mul_scalar(x[1], 3), x[2]);
}

TEST(scalar_where_and_lerp_gradients, .seeds = 6) {
    T4Shape shape = random_shape(3, 4);
    Tensor4D *inputs[] = {random_leaf(shape), random_leaf(random_broadcast_source(shape)),
                          random_leaf(random_broadcast_source(shape))};
    assert_succeeds(t4_check_gradients(select_and_blend, 3, inputs));
}

TEST(scalar_where_and_lerp_values) {
    Tensor4D *x = VECTOR(1, -2), *y = VECTOR(1e-8, 6);
    assert_values(t4_affine(x, 3, 0.5), 3.5, -5.5);
    assert_values(t4_div_scalar(t4_sub_scalar(t4_add_scalar(x, 4), 1), 8), 0.5, 0.125);
    assert_values(t4_lerp(x, y, TENSOR(T4_SHAPE(2, 1), 0, 1)), 1, -2, 1e-8, 6);
    assert_values(t4_lerp(x, y, t4_scalar(0.25)), 0.75, 0);
    assert_values(t4_where(tensor_of((double[]){1e-300, 0}, T4_SHAPE(2), T4_F64), x, y), 1, 6);
    assert_values(t4_where(t4_cast(VECTOR(0, 3), T4_U8), t4_scalar(NAN), x), 1, NAN);
}

TEST(equal_operands_share_the_gradient) {
    Tensor4D *x = t4_set_requires_grad(VECTOR(1, 2, 3), true);
    assert_values(t4_grad(t4_sum(t4_maximum(x, t4_scalar(2))), x), 0, 0.5, 1);
    assert_values(t4_grad(t4_sum(t4_minimum(t4_scalar(2), x)), x), 1, 0.5, 0);
}

TEST(a_result_keeps_the_layout_of_its_largest_operand) {
    Tensor4D *x = t4_channels_last(t4_ones(T4_SHAPE(2, 3, 4, 5)));
    ck_assert_int_eq(t4_stride(t4_mul(t4_ones(T4_SHAPE(3, 1, 1)), t4_relu(x)), 1), 1);
}

TEST(empty_operands_give_empty_results_and_zero_gradients) {
    Tensor4D *x = random_leaf(T4_SHAPE(0, 3)), *w = random_leaf(T4_SHAPE(3));
    Tensor4D *y = t4_dropout(t4_gelu(t4_div(x, w)), 0.5);
    assert_shape(y, 0, 3);
    assert_values(t4_grad(t4_sum(y), w), 0, 0, 0);
    assert_shape(t4_grad(t4_sum(y), x), 0, 3);
}

TEST(misused_arithmetic_is_named) {
    Tensor4D *x = t4_ones(T4_SHAPE(2, 3)), *whole = t4_cast(x, T4_I32);
    assert_fails(t4_mul(x, VECTOR(1, 2)), "mul: ", "[2,3]", "[2]");
    assert_fails(t4_add(x, t4_cast(x, T4_F64)), "add: ", "mixed dtypes", "f32", "f64");
    assert_fails(t4_div(whole, whole), "div: ", "[2,3] is i32");
    assert_fails(t4_mul_scalar(whole, 0.5), "mul_scalar: ", "i32");
    assert_fails(t4_where(VECTOR(1, 0), x, x), "where: ", "[2]", "[2,3]");
    Tensor4D *tall = t4_expand(t4_scalar(1), T4_SHAPE(1LL << 40, 1));
    assert_fails(t4_add(tall, t4_transpose(tall, 0, 1)), "add: ", "overflows");
}

static void arithmetic_step(void) {
    Tensor4D *x = t4_randn(T4_SHAPE(2, 3), .dtype = T4_F16, .requires_grad = true);
    Tensor4D *row = t4_select(x, 0, 0);
    Tensor4D *y = select_and_blend((Tensor4D *[]){x, t4_maximum(x, row), t4_div(row, x)}, NULL);
    t4_grad(t4_sum(y), x, .differentiable = false);
}

TEST(arithmetic_survives_failed_allocations) {
    assert_survives_failed_allocations(arithmetic_step);
}
