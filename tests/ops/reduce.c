#include "reference/index.h"

typedef struct {
    Tensor4D *(*reduce)(Tensor4D *x, T4ReduceOptions options);
    T4ReduceOptions options;
} Reduction;

static Reduction random_reduction(int rank) {
    Tensor4D *(*const kinds[])(Tensor4D *, T4ReduceOptions) = {
        t4_sum_with, t4_mean_with, t4_var_with, t4_amax_with, t4_mean_square_with};
    Reduction reduction = {kinds[test_seed() % LENGTH(kinds)], {.keepdim = random_bool()}};
    T4Axes *axes = &reduction.options.axes;
    for (int axis = rank - 1; axis >= 0; axis--)
        if (random_bool())
            axes->dims[axes->rank++] = random_bool() ? axis : axis - rank;
    return reduction;
}

static bool is_reduced(T4Axes axes, int axis, int rank) {
    for (int i = 0; i < axes.rank; i++)
        if ((axes.dims[i] + rank) % rank == axis)
            return true;
    return axes.rank == 0;
}

static Tensor4D *plain_reduction(Tensor4D *input, Reduction reduction) {
    T4Shape shape = t4_shape(input), kept = shape, result = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        bool reduced = is_reduced(reduction.options.axes, axis, shape.rank);
        kept.dims[axis] = reduced ? 1 : shape.dims[axis];
        if (!reduced || reduction.options.keepdim)
            result.dims[result.rank++] = kept.dims[axis];
    }
    const double *x = values_of(input), share = (double)count_of(kept) / count_of(shape);
    double *sum = new_values(kept), *mean = new_values(kept), *other = new_values(kept);
    for (int64_t i = 0; i < count_of(shape); i++) {
        int64_t to = position_of(kept, index_at(shape, i));
        sum[to] += x[i];
        mean[to] = sum[to] * share;
        other[to] = reduction.reduce == t4_amax_with ? x[i] : 0;
    }
    if (reduction.reduce == t4_sum_with || reduction.reduce == t4_mean_with)
        return tensor_of(reduction.reduce == t4_sum_with ? sum : mean, result, T4_F64);
    for (int64_t i = 0; i < count_of(shape); i++) {
        int64_t to = position_of(kept, index_at(shape, i));
        double term = reduction.reduce == t4_var_with ? x[i] - mean[to] : x[i];
        other[to] = reduction.reduce == t4_amax_with ? fmax(other[to], term)
                                                     : other[to] + term * term * share;
    }
    return tensor_of(other, result, T4_F64);
}

// The offset keeps sums from cancelling, where a relative error means little.
static void assert_reduces(T4Shape shape) {
    Reduction reduction = random_reduction(shape.rank);
    describe_case("%s over %s", t4_shape_text(shape).text,
                  t4_shape_text(reduction.options.axes).text);
    T4Dtype dtype = random_int(T4_F32, T4_F64);
    Tensor4D *x =
        in_random_layout(t4_add_scalar(random_tensor(shape, dtype), random_int(-1, 0) * 4 + 2));
    assert_close(reduction.reduce(x, reduction.options), plain_reduction(x, reduction),
                 dtype == T4_F32 ? 2e-6 : 1e-13);
}

TEST(reductions_match_plain_loops, .seeds = 100, .each_isa = true) {
    int rank = random_int(0, T4_MAX_RANK);
    assert_reduces(random_shape(rank, rank > 2 ? 4 : 70));
}

TEST(long_reductions_match_plain_loops, .seeds = 15, .each_thread_count = true) {
    const T4Shape shapes[] = {T4_SHAPE(3, 20011), T4_SHAPE(301, 131), T4_SHAPE(130, 3, 131)};
    assert_reduces(shapes[test_seed() % LENGTH(shapes)]);
}

static Tensor4D *apply_reduction(Tensor4D *const *inputs, const void *attributes) {
    const Reduction *reduction = attributes;
    return t4_square(reduction->reduce(inputs[0], reduction->options));
}

TEST(reduction_gradients, .seeds = 20) {
    Tensor4D *x = random_leaf(random_shape(random_int(0, 4), 4));
    Reduction reduction = random_reduction(t4_rank(x));
    assert_succeeds(t4_check_gradients(apply_reduction, 1, &x, .attributes = &reduction));
}

TEST(long_sums_and_far_means_stay_accurate) {
    assert_close(t4_mean(t4_full(T4_SHAPE(1 << 20), 0.1)), t4_scalar(0.1), 2e-6);
    assert_values(t4_mean(t4_full(T4_SHAPE(5000), 100, .dtype = T4_F16)), 100);
    Tensor4D *far = t4_add_scalar(t4_randn(T4_SHAPE(5000)), 1000);
    assert_close(t4_var(far), t4_var(t4_cast(far, T4_F64)), 1e-6);
    Tensor4D *total = t4_sum(t4_full(T4_SHAPE(100001), 255, .dtype = T4_U8));
    ck_assert_int_eq(t4_dtype(total), T4_I64);
    assert_values(total, 25500255);
}

TEST(maxima_with_ties_and_nan, .each_isa = true) {
    Tensor4D *x = TENSOR(T4_SHAPE(3, 4), 1, 5, 5, 2, 9, NAN, 3, NAN, -INFINITY, -INFINITY,
                         -INFINITY, -INFINITY);
    assert_values(t4_amax(x, .axes = T4_AXES(1)), 5, NAN, -INFINITY);
    assert_values(t4_argmax(x, -1), 1, 1, 0);
    assert_values(t4_argmax(x, 0), 1, 1, 0, 1);
    Tensor4D *tied = t4_set_requires_grad(VECTOR(1, 5, 5, 2), true);
    assert_values(t4_grad(t4_amax(tied), tied), 0, 0.5, 0.5, 0);
}

// Few distinct values make many ties, and the logarithm of the lowest is NaN.
TEST(argmax_matches_plain_loops, .seeds = 12, .each_isa = true) {
    T4Shape shape = T4_SHAPE(random_int(1, 3), random_int(1, 90), RANDOM_CHOICE(1, 5, 16, 203));
    Tensor4D *whole = t4_randint(shape, -1, RANDOM_CHOICE(3, 200));
    Tensor4D *x = in_random_layout(t4_log(t4_cast(whole, random_int(T4_F32, T4_F64))));
    int64_t length = shape.dims[1], inner = shape.dims[2];
    T4Shape result = T4_SHAPE(shape.dims[0], inner);
    double *values = values_of(x), *want = new_values(result);
    for (int64_t i = 0; i < count_of(result); i++) {
        const double *row = values + i / inner * length * inner + i % inner;
        int64_t best = 0;
        for (int64_t k = 1; k < length && !isnan(row[best * inner]); k++)
            if (!(row[k * inner] <= row[best * inner]))
                best = k;
        want[i] = (double)best;
    }
    assert_equal(t4_argmax(x, 1), tensor_of(want, result, T4_I64));
}

TEST(argmax_counts_past_what_the_dtype_holds, .seeds = T4_I64 + 1) {
    Tensor4D *x = t4_zeros(T4_SHAPE(5001), .dtype = test_seed());
    t4_fill(t4_select(x, 0, 4099), 1);
    assert_values(t4_argmax(x, 0), 4099);
}

TEST(empty_reductions) {
    Tensor4D *x = t4_zeros(T4_SHAPE(0, 2));
    assert_values(t4_sum(x, .axes = T4_AXES(0)), 0, 0);
    assert_values(t4_mean(x), NAN);
    assert_shape(t4_argmax(x, 1), 0);
    assert_fails(t4_amax(x), "amax: ", "[0,2]", "empty");
    assert_fails(t4_argmax(x, 0), "argmax: ", "[0,2]", "empty");
}

TEST(misused_reductions_are_named) {
    Tensor4D *x = t4_ones(T4_SHAPE(2, 3));
    assert_fails(t4_sum(x, .axes = T4_AXES(2)), "sum: ", "[2,3] has no axis 2");
    assert_fails(t4_mean(x, .axes = T4_AXES(1, -1)), "mean: ", "[1,-1] repeat");
    assert_fails(t4_argmax(x, -3), "argmax: ", "no axis -3");
    assert_fails(t4_sum_to(x, T4_SHAPE(2)), "sum_to: ", "[2]", "[2,3]");
}

static void reduction_step(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(3, 2, 4));
    t4_argmax(x, 1);
    t4_grad(t4_amax(t4_var(t4_slice(x, 2, .step = 2), .axes = T4_AXES(0, 2))), x);
}

TEST(reductions_survive_failed_allocations) {
    assert_survives_failed_allocations(reduction_step);
}
