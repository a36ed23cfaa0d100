// matmul and linear. bias_act.c has linear's fused options.
#include "reference/index.h"

typedef struct {
    Tensor4D *a, *b, *want;
} Product;

static T4Shape with_matrix(T4Shape batch, int64_t rows, int64_t columns) {
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

static Tensor4D *plain_matmul(Tensor4D *left, Tensor4D *right, T4Shape shape) {
    const double *a = values_of(left), *b = values_of(right);
    double *c = new_values(shape);
    int64_t depth = t4_size(left, -1), columns = t4_size(right, -1);
    for (int64_t i = 0; i < count_of(shape); i++) {
        Index row = index_at(shape, i), column = row;
        row.dims[shape.rank - 1] = column.dims[shape.rank - 2] = 0;
        const double *from_a = a + position_of(t4_shape(left), row);
        const double *from_b = b + position_of(t4_shape(right), column);
        for (int64_t k = 0; k < depth; k++)
            c[i] += from_a[k] * from_b[k * columns];
    }
    return tensor_of(c, shape, T4_F64);
}

static void check_product(const void *context) {
    const Product *p = context;
    double tolerance = t4_dtype(p->a) == T4_F32 ? 1e-5 : 1e-13;
    assert_close(t4_matmul(p->a, p->b), p->want, tolerance);
    if (t4_rank(p->b) == 2)
        assert_close(t4_linear(p->a, t4_transpose(p->b, 0, 1)), p->want, tolerance);
}

static Tensor4D *random_matrices(T4Shape batch, int64_t rows, int64_t columns, T4Dtype dtype) {
    if (random_bool())
        return in_random_layout(random_tensor(with_matrix(batch, rows, columns), dtype));
    return t4_transpose(random_tensor(with_matrix(batch, columns, rows), dtype), -1, -2);
}

static void assert_multiplies(T4Shape batch, int64_t rows, int64_t depth, int64_t columns) {
    T4Dtype dtype = RANDOM_CHOICE(T4_F32, T4_F32, T4_F64);
    T4Shape batches[] = {batch, random_broadcast_source(batch)};
    int whole = random_int(0, 1);
    Product p = {.a = random_matrices(batches[whole], rows, depth, dtype)};
    p.b = random_matrices(batches[!whole], depth, columns, dtype);
    describe_case("%s times %s", t4_shape_text(t4_shape(p.a)).text,
                  t4_shape_text(t4_shape(p.b)).text);
    p.want = plain_matmul(p.a, p.b, with_matrix(batch, rows, columns));
    under_each_isa_and_thread_count(check_product, &p);
}

TEST(products_match_plain_loops, .seeds = 60) {
    T4Shape batch = random_shape(RANDOM_CHOICE(0, 0, 1, 2, 3), 3);
    int rows = random_int(1, 27), depth = random_int(1, 20);
    assert_multiplies(batch, rows, depth, RANDOM_CHOICE(1, 3, 10, 16, 17, 32, 47, 64, 70));
}

// Blocks and splits along each side in turn, and batches that do or do not suffice for the threads.
TEST(large_products_match_plain_loops, .seeds = 12) {
    const int sizes[][4] = {{0, 700, 20, 33},  {0, 3, 5000, 16}, {0, 30, 40, 640},
                            {0, 50, 1100, 70}, {2, 60, 50, 48},  {70, 9, 30, 17}};
    const int *size = sizes[test_seed() % LENGTH(sizes)];
    assert_multiplies(size[0] ? T4_SHAPE(size[0]) : T4_SCALAR, size[1], size[2], size[3]);
}

TEST(more_threads_than_pairs_of_rows, .each_isa = true) {
    enum { DEPTH = 30000 };
    t4_set_threads(2);
    Tensor4D *y = t4_linear(t4_ones(T4_SHAPE(2, DEPTH)), t4_ones(T4_SHAPE(1, DEPTH)));
    assert_values(y, DEPTH, DEPTH);
}

// One row or a few columns, with either operand's values neighbouring in either direction.
TEST(narrow_products_match_plain_loops, .seeds = 24) {
    int rows = test_seed() % 3 ? random_int(60, 300) : 1, depth = random_int(30, 300);
    assert_multiplies(test_seed() % 4 ? T4_SCALAR : T4_SHAPE(2), rows, depth,
                      rows == 1 ? random_int(60, 300) : random_int(1, 9));
}

TEST(shallow_products_match_plain_loops, .seeds = 16) {
    assert_multiplies(test_seed() < 8 ? T4_SCALAR : T4_SHAPE(3), random_int(16, 150),
                      1 + test_seed() % 4, random_int(16, 150));
}

TEST(a_vector_is_a_row_or_a_column) {
    Tensor4D *matrix = TENSOR(T4_SHAPE(2, 2), 1, 2, 3, 4), *vector = VECTOR(1, 10);
    assert_equal(t4_matmul(matrix, vector), VECTOR(21, 43));
    assert_equal(t4_matmul(vector, matrix), VECTOR(31, 42));
    assert_equal(t4_matmul(vector, vector), t4_scalar(101));
    assert_equal(t4_linear(vector, matrix, .bias = vector), VECTOR(22, 53));
    assert_shape(t4_matmul(vector, t4_expand(matrix, T4_SHAPE(3, 2, 2))), 3, 2);
    assert_values(t4_matmul(matrix, t4_expand(t4_scalar(1), T4_SHAPE(2, 2))), 3, 3, 7, 7);
}

TEST(halves_accumulate_in_f32) {
    Tensor4D *ones = t4_ones(T4_SHAPE(4096), .dtype = T4_BF16);
    assert_values(t4_matmul(ones, ones), 4096);
}

static Tensor4D *multiply(Tensor4D *const *inputs, const void *attributes) {
    (void)attributes;
    return t4_matmul(inputs[0], inputs[1]);
}

static Tensor4D *linear(Tensor4D *const *inputs, const void *attributes) {
    (void)attributes;
    return t4_linear(inputs[0], t4_weight_layout(inputs[1]), .bias = inputs[2], .act = T4_TANH);
}

TEST(product_gradients, .seeds = 16) {
    T4Shape batch = random_shape(random_int(0, 2), 3), sides = random_shape(3, 4);
    int64_t rows = sides.dims[0], depth = sides.dims[1], columns = sides.dims[2];
    T4Shape left = with_matrix(random_broadcast_source(batch), rows, depth);
    T4Shape right = with_matrix(random_broadcast_source(batch), depth, columns);
    Tensor4D *factors[] = {random_leaf(test_seed() % 4 ? left : T4_SHAPE(depth)),
                           random_leaf(test_seed() % 3 ? right : T4_SHAPE(depth))};
    assert_succeeds(t4_check_gradients(multiply, 2, factors));
    Tensor4D *layer[] = {factors[0], random_leaf(T4_SHAPE(columns, depth)),
                         random_leaf(T4_SHAPE(columns))};
    assert_succeeds(t4_check_gradients(linear, 3, layer));
}

TEST(empty_products) {
    Tensor4D *x = random_leaf(T4_SHAPE(0, 3)), *w = random_leaf(T4_SHAPE(2, 3));
    Tensor4D *y = t4_linear(x, w, .bias = random_leaf(T4_SHAPE(2)), .act = T4_RELU);
    assert_shape(y, 0, 2);
    assert_equal(t4_grad(t4_sum(y), w), t4_zeros_like(w));
    assert_equal(t4_matmul(t4_transpose(x, 0, 1), x), t4_zeros(T4_SHAPE(3, 3)));
    Tensor4D *featureless = t4_zeros(T4_SHAPE(2, 0));
    assert_values(t4_linear(featureless, featureless, .bias = VECTOR(1, 2)), 1, 2, 1, 2);
}

TEST(misused_products_are_named) {
    Tensor4D *x = t4_zeros(T4_SHAPE(2, 3)), *stack = t4_zeros(T4_SHAPE(2, 3, 3));
    assert_fails(t4_matmul(x, x), "matmul: ", "[2,3]");
    assert_fails(t4_matmul(x, t4_scalar(1)), "matmul: ", "[]");
    assert_fails(t4_matmul(stack, t4_zeros(T4_SHAPE(3, 3, 3))), "matmul: ", "[2,3,3]", "[3,3,3]");
    assert_fails(t4_linear(x, t4_zeros(T4_SHAPE(5, 4))), "linear: ", "[2,3]", "[5,4]");
    assert_fails(t4_linear(x, stack), "linear: ", "[2,3,3]");
    assert_fails(t4_linear(x, x, .bias = VECTOR(1, 2, 3)), "linear: ", "bias", "[3]");
    assert_fails(t4_linear(x, t4_cast(x, T4_F64)), "linear: ", "mixed dtypes");
}

static void product_step(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(2, 3, 3)), *w = random_leaf(T4_SHAPE(3, 3));
    Tensor4D *y = t4_linear(t4_matmul(x, x), w, .addend = x, .act = T4_RELU);
    t4_backward_to(t4_sum(t4_matmul(y, t4_select(w, 1, 0))), 0, NULL, t4_backward_defaults());
}

TEST(products_survive_failed_allocations) {
    assert_survives_failed_allocations(product_step);
}

static Tensor4D *rounded_to_bf16(Tensor4D *x) {
    return t4_cast(t4_cast(x, T4_BF16), T4_F32);
}

// With operands that bf16 holds exactly, mixed precision must lose nothing.
TEST(bf16_products_round_their_operands_and_no_more, .seeds = 8, .each_thread_count = true) {
    int rows = random_int(48, 130), depth = test_seed() ? random_int(48, 200) : 1501,
        columns = random_int(64, 150);
    Tensor4D *a = random_matrices(T4_SCALAR, rows, depth, T4_F32),
             *b = random_matrices(T4_SCALAR, depth, columns, T4_F32);
    T4Shape shape = T4_SHAPE(rows, columns);
    ck_assert(t4_set_precision(T4_PRECISION_BF16));
    assert_close(t4_matmul(a, b), plain_matmul(a, b, shape), 8e-3);
    a = rounded_to_bf16(a);
    b = rounded_to_bf16(b);
    assert_close(t4_matmul(a, b), plain_matmul(a, b, shape), 1e-5);
}
