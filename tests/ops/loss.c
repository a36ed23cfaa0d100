#include "reference/index.h"

static Tensor4D *plain_log_softmax(Tensor4D *input, int axis) {
    T4Shape shape = t4_shape(input), kept = shape;
    kept.dims[axis] = 1;
    double *x = values_of(input), *sums = new_values(kept);
    for (int64_t i = 0; i < count_of(shape); i++)
        sums[position_of(kept, index_at(shape, i))] += exp(x[i]);
    for (int64_t i = 0; i < count_of(shape); i++)
        x[i] -= log(sums[position_of(kept, index_at(shape, i))]);
    return tensor_of(x, shape, T4_F64);
}

// Class counts lie on both sides of a vector's width, and of the limit for transposed tiles.
static Tensor4D *random_logits(int rank, int axis) {
    T4Shape shape = random_shape(rank, rank > 2 ? 5 : 40);
    shape.dims[axis] = RANDOM_CHOICE(1, 2, 10, 16, 17, 32, 33, 203);
    describe_case("%s along %d", t4_shape_text(shape).text, axis);
    Tensor4D *x = t4_affine(random_tensor(shape, random_int(T4_F32, T4_F64)), 3, -20);
    return t4_set_requires_grad(in_random_layout(x), true);
}

static double tolerance_of(const Tensor4D *x) {
    return t4_dtype(x) == T4_F64 ? 1e-12 : 2e-5;
}

// The backward kernel is compared with the recorded gradient, which has a check of its own.
static void assert_softmax(Tensor4D *x, int axis) {
    Tensor4D *want = plain_log_softmax(x, axis);
    Tensor4D *results[] = {t4_log_softmax(x, axis), t4_softmax(x, axis - t4_rank(x))};
    Tensor4D *seed = in_random_layout(random_tensor(t4_shape(x), t4_dtype(x)));
    for (int i = 0; i < 2; i++) {
        assert_close(results[i], i ? t4_exp(want) : want, tolerance_of(x));
        Tensor4D *recorded = t4_grad(results[i], x, .seed = seed);
        assert_close(t4_grad(results[i], x, .seed = seed, .differentiable = false), recorded,
                     tolerance_of(x));
    }
}

TEST(softmax_matches_plain_loops, .seeds = 16, .each_isa = true) {
    int rank = random_int(1, 4), axis = random_int(0, rank - 1);
    assert_softmax(random_logits(rank, axis), axis);
}

TEST(softmax_splits_over_blocks_and_threads, .seeds = 3, .each_thread_count = true) {
    const T4Shape shapes[] = {T4_SHAPE(3, 5, 1100), T4_SHAPE(1500, 11), T4_SHAPE(99, 201)};
    assert_softmax(t4_randn(shapes[test_seed()], .requires_grad = true), 1);
}

TEST(softmax_takes_extreme_values, .each_isa = true) {
    assert_values(t4_softmax(VECTOR(1e4, -1e4, -INFINITY, 1e4), 0), 0.5, 0, 0, 0.5);
    assert_values(t4_log_softmax(VECTOR(1e4, -1e4, -INFINITY), 0), 0, -2e4, -INFINITY);
    assert_values(t4_softmax(TENSOR(T4_SHAPE(2, 2), NAN, 1, 3, 3), 1), NAN, NAN, 0.5, 0.5);
    assert_equal(t4_softmax(t4_full(T4_SHAPE(66), -1e4), 0), t4_full(T4_SHAPE(66), 1.0F / 66));
}

static Tensor4D *random_labels(const Tensor4D *logits) {
    T4Shape shape = t4_shape(t4_select(t4_detach(logits), 1, 0));
    return in_random_layout(
        t4_randint(shape, 0, t4_size(logits, 1), .dtype = RANDOM_CHOICE(T4_U8, T4_I32, T4_I64)));
}

static void assert_cross_entropy(Tensor4D *x) {
    Tensor4D *labels = random_labels(x);
    T4Shape shape = t4_shape(x), kept = shape;
    kept.dims[1] = 1;
    const double *log_p = values_of(plain_log_softmax(x, 1)), *label = values_of(labels);
    double smoothing = random_bool() ? 0.2 : 0, rows = (double)count_of(kept);
    double loss = 0, *grad = new_values(shape), *targets = new_values(shape);
    for (int64_t i = 0; i < count_of(shape); i++) {
        Index place = index_at(shape, i);
        bool labelled = place.dims[1] == label[position_of(kept, place)];
        targets[i] = labelled;
        double target = labelled * (1 - smoothing) + smoothing / shape.dims[1];
        loss -= target * log_p[i] / rows;
        grad[i] = 3 * (exp(log_p[i]) - target) / rows;
    }
    Tensor4D *forms[] = {labels, tensor_of(targets, shape, t4_dtype(x))};
    for (int form = 0; form < 2; form++) {
        Tensor4D *got = t4_cross_entropy(x, forms[form], .label_smoothing = smoothing);
        assert_close(got, tensor_of(&loss, T4_SCALAR, T4_F64), tolerance_of(x));
        assert_close(t4_grad(t4_mul_scalar(got, 3), x, .differentiable = false),
                     tensor_of(grad, shape, T4_F64), tolerance_of(x));
    }
}

TEST(cross_entropy_matches_plain_loops, .seeds = 16, .each_isa = true) {
    assert_cross_entropy(random_logits(random_int(2, 5), 1));
}

TEST(cross_entropy_splits_over_threads, .each_thread_count = true) {
    assert_cross_entropy(t4_randn(T4_SHAPE(1, 10, 41, 43), .requires_grad = true));
    assert_cross_entropy(t4_randn(T4_SHAPE(77, 201), .requires_grad = true));
}

TEST(cross_entropy_ignores_masked_classes) {
    Tensor4D *x = t4_set_requires_grad(TENSOR(T4_SHAPE(1, 3), -INFINITY, 1e4, -1e4), true);
    Tensor4D *loss = t4_cross_entropy(x, t4_full(T4_SHAPE(1), 2, .dtype = T4_I64));
    assert_values(loss, 2e4);
    assert_values(t4_grad(loss, x), 0, 1, -1);
    assert_values(t4_grad(loss, x, .differentiable = false), 0, 1, -1);
}

TEST(elementwise_losses_are_means) {
    Tensor4D *x = VECTOR(1, -2, 0, 4), *target = VECTOR(0, 1, 0.5, 1);
    assert_values(t4_mse_loss(x, target), (1 + 9 + 0.25 + 9) / 4);
    assert_values(t4_l1_loss(x, target), (1 + 3 + 0.5 + 3) / 4);
    assert_values(t4_l1_loss(x, t4_scalar(1)), (0 + 3 + 1 + 3) / 4.0);
    assert_close(t4_bce_with_logits(x, target),
                 t4_scalar((log1p(exp(1)) + log1p(exp(2)) + log(2) + log1p(exp(-4))) / 4), 1e-6);
    assert_values(t4_bce_with_logits(VECTOR(1e4, -1e4), VECTOR(0, 0)), 5e3);
    ck_assert_double_eq_tol(t4_item(t4_bce_with_logits(VECTOR(30), VECTOR(1))) / exp(-30), 1, 1e-5);
}

static Tensor4D *one_of_each(Tensor4D *const *inputs, const void *attributes) {
    Tensor4D *x = inputs[0], *target = inputs[1], *labels = inputs[2];
    switch (*(const int *)attributes) {
    case 0:
        return t4_softmax(x, 1);
    case 1:
        return t4_log_softmax(x, 0);
    case 2:
        return t4_cross_entropy(x, labels);
    case 3:
        return t4_cross_entropy(x, labels, .label_smoothing = 0.3);
    case 4:
        return t4_cross_entropy(x, target, .label_smoothing = 0.1);
    case 5:
        return t4_mse_loss(x, target);
    case 6:
        return t4_l1_loss(x, target);
    default:
        return t4_bce_with_logits(x, target);
    }
}

TEST(losses_have_gradients_of_any_order, .seeds = 8) {
    Tensor4D *x = in_random_layout(random_leaf(T4_SHAPE(2, 5, 3)));
    Tensor4D *inputs[] = {x, random_leaf(t4_shape(x)), random_labels(x)};
    int kind = test_seed();
    assert_succeeds(t4_check_gradients(one_of_each, 3, inputs, .attributes = &kind, .order = 3));
}

TEST(losses_against_a_constant_have_gradients_of_any_order, .seeds = 3, .each_isa = true) {
    Tensor4D *x = in_random_layout(random_leaf(T4_SHAPE(2, 5, 3)));
    Tensor4D *inputs[] = {x, t4_detach(random_leaf(T4_SHAPE(5, 1))), random_labels(x)};
    int kind = 5 + test_seed();
    assert_succeeds(t4_check_gradients(one_of_each, 3, inputs, .attributes = &kind));
}

TEST(losses_take_empty_batches, .seeds = 8) {
    Tensor4D *x = random_leaf(T4_SHAPE(0, 5));
    Tensor4D *inputs[] = {x, t4_detach(x), t4_zeros(T4_SHAPE(0), .dtype = T4_I64)};
    int kind = test_seed();
    Tensor4D *out = one_of_each(inputs, &kind);
    ck_assert(t4_rank(out) == 2 || isnan(t4_item(out)));
    assert_shape(t4_grad(t4_sum(out), x), 0, 5);
    assert_shape(t4_grad(t4_sum(out), x, .differentiable = false), 0, 5);
}

TEST(cross_entropy_keeps_a_half_dtype) {
    Tensor4D *x = t4_randn(T4_SHAPE(4, 3), .dtype = T4_BF16, .requires_grad = true);
    Tensor4D *labels = random_labels(x), *loss = t4_cross_entropy(x, labels);
    ck_assert_int_eq(t4_dtype(loss), T4_BF16);
    assert_close(loss, t4_cross_entropy(t4_cast(x, T4_F32), labels), 4e-3);
    ck_assert_int_eq(t4_dtype(t4_grad(loss, x, .differentiable = false)), T4_BF16);
}

TEST(a_label_out_of_range_is_an_error) {
    Tensor4D *x = t4_zeros(T4_SHAPE(2, 10));
    ck_assert(isnan(t4_item(t4_cross_entropy(x, t4_cast(VECTOR(3, 10), T4_I64)))));
    assert_error("label 10", "0 to 9");
    ck_assert(isnan(t4_item(t4_cross_entropy(x, t4_cast(VECTOR(-100, 0), T4_I32)))));
    assert_error("label -100", "0 to 9");
}

TEST(losses_name_misuse) {
    Tensor4D *x = t4_zeros(T4_SHAPE(2, 10)), *labels = t4_zeros(T4_SHAPE(2), .dtype = T4_I64);
    assert_fails(t4_cross_entropy(x, t4_unsqueeze(labels, 1)), "cross_entropy", "[2,10]", "[2,1]");
    assert_fails(t4_cross_entropy(x, VECTOR(1, 2)), "cross_entropy", "[2]", "f32", "integers");
    assert_fails(t4_cross_entropy(VECTOR(1, 2), labels), "cross_entropy", "[2]", "classes");
    assert_fails(t4_cross_entropy(x, labels, .label_smoothing = 2), "smoothing 2");
    assert_fails(t4_cross_entropy(x, NULL), "cross_entropy", "NULL");
    assert_fails(t4_softmax(x, 2), "softmax", "[2,10]", "no axis 2");
    assert_fails(t4_softmax(labels, 0), "softmax", "i64");
    assert_fails(t4_mse_loss(t4_zeros(T4_SHAPE(2, 1)), VECTOR(1, 2)), "mse_loss", "[2,1]", "[2]");
    assert_fails(t4_bce_with_logits(VECTOR(1, 2), labels), "bce_with_logits", "mixed dtypes");
}

static void differentiate_a_loss(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(2, 3, 2));
    Tensor4D *loss = t4_cross_entropy(x, t4_ones(T4_SHAPE(2, 2), .dtype = T4_U8));
    t4_grad(loss, x);
    t4_grad(loss, x, .differentiable = false);
}

TEST(losses_survive_failed_allocations) {
    assert_survives_failed_allocations(differentiate_a_loss);
}
