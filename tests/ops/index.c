#include "reference/index.h"

typedef struct {
    int axis;
    Tensor4D *index;
} Picks;

// Sometimes an expanded view, which is the path that embeddings take.
static Picks random_picks(T4Shape whole) {
    int axis = random_int(0, whole.rank - 1);
    T4Shape shape = whole;
    for (int i = 0; i < whole.rank; i++)
        shape.dims[i] = random_int(1, i == axis ? 12 : (int)whole.dims[i]);
    T4Shape distinct = random_bool() ? shape : random_broadcast_source(shape);
    Tensor4D *index =
        t4_randint(distinct, 0, whole.dims[axis], .dtype = RANDOM_CHOICE(T4_U8, T4_I32, T4_I64));
    describe_case("%s from %s along %d", t4_shape_text(shape).text, t4_shape_text(whole).text,
                  axis);
    return (Picks){axis, t4_expand(in_random_layout(index), shape)};
}

static int64_t source_of(T4Shape whole, Picks picks, const double *indices, int64_t i) {
    Index place = index_at(t4_shape(picks.index), i);
    place.dims[picks.axis] = (int64_t)indices[i];
    return position_of(whole, place);
}

TEST(gather_matches_plain_loops_in_every_dtype, .seeds = 32) {
    T4Shape whole = random_shape(random_int(1, 4), 7);
    Tensor4D *x = in_random_layout(random_tensor(whole, test_seed() % (T4_I64 + 1)));
    Picks picks = random_picks(whole);
    const double *values = values_of(x), *indices = values_of(picks.index);
    double *want = new_values(t4_shape(picks.index));
    for (int64_t i = 0; i < t4_numel(picks.index); i++)
        want[i] = values[source_of(whole, picks, indices, i)];
    Tensor4D *got = t4_gather(x, picks.axis - random_bool() * whole.rank, picks.index);
    assert_equal(got, tensor_of(want, t4_shape(picks.index), t4_dtype(x)));
    ck_assert_int_eq(t4_dtype(got), t4_dtype(x));
}

TEST(the_gradient_of_gather_sums_repeats, .seeds = 16, .each_isa = true) {
    T4Shape whole = random_shape(random_int(1, 3), 21);
    T4Dtype dtype = random_int(T4_F32, T4_F64);
    Tensor4D *x = t4_randn(whole, .dtype = dtype, .requires_grad = true);
    Picks picks = random_picks(whole);
    Tensor4D *seed = in_random_layout(random_tensor(t4_shape(picks.index), dtype));
    const double *values = values_of(seed), *indices = values_of(picks.index);
    double *want = new_values(whole);
    for (int64_t i = 0; i < t4_numel(seed); i++)
        want[source_of(whole, picks, indices, i)] += values[i];
    assert_close(t4_grad(t4_gather(in_random_layout(x), picks.axis, picks.index), x, .seed = seed),
                 tensor_of(want, whole, T4_F64), 1e-5);
}

static Tensor4D *squared_picks(Tensor4D *const *inputs, const void *attributes) {
    const Picks *picks = attributes;
    return t4_square(t4_gather(inputs[0], picks->axis, picks->index));
}

TEST(gather_has_gradients_of_any_order, .seeds = 4) {
    Tensor4D *x = random_leaf(random_shape(3, 4));
    Picks picks = random_picks(t4_shape(x));
    assert_succeeds(t4_check_gradients(squared_picks, 1, &x, .attributes = &picks, .order = 3));
}

TEST(embedding_picks_rows) {
    Tensor4D *table = t4_set_requires_grad(TENSOR(T4_SHAPE(3, 2), 1, 2, 3, 4, 5, 6), true);
    Tensor4D *rows = t4_embedding(table, t4_cast(TENSOR(T4_SHAPE(2, 2), 2, 0, 2, 2), T4_I64));
    assert_shape(rows, 2, 2, 2);
    assert_values(rows, 5, 6, 1, 2, 5, 6, 5, 6);
    assert_values(t4_grad(t4_sum(rows), table), 1, 1, 0, 0, 3, 3);
    assert_values(t4_embedding(table, t4_scalar(1, .dtype = T4_I32)), 3, 4);
    assert_values(t4_grad(t4_sum(t4_embedding(t4_cast(table, T4_BF16),
                                              t4_ones(T4_SHAPE(300), .dtype = T4_I64))),
                          table),
                  0, 0, 300, 300, 0, 0);
}

TEST(the_gradient_of_an_embedding_has_the_same_bits_on_any_threads, .cpu_only = true) {
    Tensor4D *table = t4_randn(T4_SHAPE(5, 700), .requires_grad = true);
    Tensor4D *rows = t4_embedding(table, t4_randint(T4_SHAPE(200), 0, 5));
    Tensor4D *seed = t4_randn(t4_shape(rows));
    t4_set_threads(1);
    Tensor4D *alone = t4_grad(rows, table, .seed = seed);
    t4_set_threads(3);
    assert_equal(t4_grad(rows, table, .seed = seed), alone);
}

TEST(one_hot_marks_each_label) {
    Tensor4D *labels = t4_cast(VECTOR(2, 0), T4_I64);
    assert_values(t4_one_hot(labels, 3), 0, 0, 1, 1, 0, 0);
    assert_shape(t4_one_hot(t4_unsqueeze(labels, 0), 4), 1, 2, 4);
    ck_assert_int_eq(t4_dtype(t4_one_hot(labels, 3)), T4_F32);
    ck_assert_int_eq(t4_dtype(t4_one_hot(labels, 3, .dtype = T4_U8)), T4_U8);
}

TEST(indexing_takes_empty_batches) {
    Tensor4D *none = t4_zeros(T4_SHAPE(0), .dtype = T4_I64), *table = random_leaf(T4_SHAPE(2, 1));
    assert_shape(t4_one_hot(none, 3), 0, 3);
    assert_shape(t4_gather(t4_zeros(T4_SHAPE(0)), 0, none), 0);
    assert_shape(t4_embedding(table, none), 0, 1);
    assert_values(t4_grad(t4_sum(t4_embedding(table, none)), table), 0, 0);
}

// A GPU reports these at the next wait.
static bool runs(Tensor4D *result) {
    return t4_synchronize() && result;
}

TEST(an_index_out_of_range_is_an_error) {
    Tensor4D *x = t4_zeros(T4_SHAPE(3, 2));
    assert_fails(runs(t4_embedding(x, t4_cast(VECTOR(0, 3), T4_I64))), "index 3", "0 to 2");
    assert_fails(runs(t4_embedding(x, t4_cast(VECTOR(-1), T4_I8))), "index -1", "0 to 2");
    assert_fails(runs(t4_one_hot(t4_cast(VECTOR(0x1p32), T4_I64), 4)), "4294967296", "0 to 3");
}

TEST(indexing_names_misuse) {
    Tensor4D *x = t4_zeros(T4_SHAPE(3, 2)), *index = t4_zeros(T4_SHAPE(4, 2), .dtype = T4_I64);
    assert_fails(t4_gather(x, 1, index), "gather", "[4,2]", "[3,2]");
    assert_fails(t4_gather(x, 0, t4_select(index, 0, 0)), "gather", "[2]", "[3,2]");
    assert_fails(t4_gather(x, 2, index), "gather", "no axis 2");
    assert_fails(t4_gather(x, 0, x), "gather", "f32", "integers");
    assert_fails(t4_gather(x, 0, NULL), "gather", "NULL");
    assert_fails(t4_gather(t4_zeros(T4_SHAPE(0, 2)), 0, index), "gather", "[0,2]", "empty");
    assert_fails(t4_embedding(VECTOR(1, 2), index), "embedding", "[2]");
    assert_fails(t4_one_hot(index, 0), "one_hot", "[4,2]", "class");
    assert_fails(t4_one_hot(index, INT64_MAX), "one_hot", "overflows");
    assert_fails(t4_one_hot(t4_zeros(T4_SHAPE(1, 1, 1, 1, 1, 1), .dtype = T4_I64), 2), "axis");
}

static void embed_and_mark(void) {
    Tensor4D *table = random_leaf(T4_SHAPE(3, 2)), *index = t4_ones(T4_SHAPE(2), .dtype = T4_U8);
    t4_grad(t4_sum(t4_embedding(table, index)), table);
    t4_one_hot(index, 2);
}

TEST(indexing_survives_failed_allocations) {
    assert_survives_failed_allocations(embed_and_mark);
}
