#include "autograd/journal.h"
#include "reference/activation.h"
#include "reference/index.h"
#include "reference/orders.h"

typedef enum { BATCH, BATCH_EVAL, GROUP, LAYER, RMS, KINDS } Kind;
enum { X, WEIGHT, BIAS, ADDEND, INPUTS };

typedef struct {
    Kind kind;
    int groups;
    T4NormOptions options;
    T4Shape grouped;    // x with its groups as an axis
    T4Shape statistics; // the same, with 1 where it is averaged
    T4Shape parameters; // the weight's shape, as it broadcasts against x
    Tensor4D *inputs[INPUTS], *want;
} Case;

static Tensor4D *fused(Tensor4D *const *in, const void *attributes) {
    const Case *c = attributes;
    T4NormOptions options = c->options;
    options.weight = in[WEIGHT];
    options.bias = in[BIAS];
    options.addend = in[ADDEND];
    if (c->kind == GROUP)
        return t4_group_norm_with(in[X], c->groups, options);
    if (c->kind == LAYER || c->kind == RMS)
        return (c->kind == RMS ? t4_rms_norm_with : t4_layer_norm_with)(in[X], options);
    return t4_batch_norm_with(in[X], options);
}

static Tensor4D *mean_to(Tensor4D *x, T4Shape shape) {
    return t4_mul_scalar(t4_sum_to(x, shape), (double)count_of(shape) / (double)t4_numel(x));
}

static Tensor4D *chain(Tensor4D *const *in, const void *attributes) {
    const Case *c = attributes;
    bool given = c->kind == BATCH_EVAL;
    Tensor4D *x = t4_reshape(in[X], c->grouped);
    if (c->kind != RMS)
        x = t4_sub(x, given ? t4_reshape(c->options.running_mean, c->statistics)
                            : mean_to(x, c->statistics));
    Tensor4D *variance = given ? t4_reshape(c->options.running_var, c->statistics)
                               : mean_to(t4_square(x), c->statistics);
    x = t4_reshape(t4_mul(x, t4_rsqrt(t4_add_scalar(variance, c->options.eps))), t4_shape(in[X]));
    x = in[WEIGHT] ? t4_mul(x, t4_reshape(in[WEIGHT], c->parameters)) : x;
    x = in[BIAS] ? t4_add(x, t4_reshape(in[BIAS], c->parameters)) : x;
    return t4_activate(in[ADDEND] ? t4_add(x, in[ADDEND]) : x, c->options.act, c->options.alpha);
}

static Tensor4D *plain_norm(const Case *c) {
    const double *in[INPUTS];
    for (int i = WEIGHT; i < INPUTS; i++)
        in[i] = c->inputs[i] ? values_of(c->inputs[i]) : NULL;
    T4Shape shape = t4_shape(c->inputs[X]);
    const double *x = values_of(c->inputs[X]);
    int64_t count = count_of(shape), *statistic = test_allocate(count, sizeof *statistic);
    double share = (double)count_of(c->statistics) / (double)count, *y = new_values(shape);
    double *mean = new_values(c->statistics), *variance = new_values(c->statistics);
    for (int64_t i = 0; i < count; i++) {
        statistic[i] = position_of(c->statistics, index_at(c->grouped, i));
        mean[statistic[i]] += c->kind == RMS ? 0 : x[i] * share;
    }
    for (int64_t i = 0; i < count; i++)
        variance[statistic[i]] += (x[i] - mean[statistic[i]]) * (x[i] - mean[statistic[i]]) * share;
    if (c->kind == BATCH_EVAL) {
        mean = values_of(c->options.running_mean);
        variance = values_of(c->options.running_var);
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t parameter = position_of(c->parameters, index_at(shape, i));
        double z = (x[i] - mean[statistic[i]]) / sqrt(variance[statistic[i]] + c->options.eps);
        z = z * (in[WEIGHT] ? in[WEIGHT][parameter] : 1) + (in[BIAS] ? in[BIAS][parameter] : 0);
        z += in[ADDEND] ? in[ADDEND][i] : 0;
        y[i] = plain_activation(c->options.act, c->options.alpha, z);
    }
    return tensor_of(y, shape, T4_F64);
}

// Works out the three shapes, and returns the weight's own.
static T4Shape lay_out(Case *c, T4Shape x) {
    if (c->kind == LAYER || c->kind == RMS) {
        c->options.axes = random_int(1, x.rank - 1);
        c->grouped = c->statistics = x;
        for (int axis = x.rank - c->options.axes; axis < x.rank; axis++) {
            c->statistics.dims[axis] = 1;
            c->parameters.dims[c->parameters.rank++] = x.dims[axis];
        }
        return c->parameters;
    }
    int64_t samples = x.dims[0], channels = x.dims[1];
    int most_groups = x.rank > 2 ? (int)channels : 4;
    c->groups = c->kind == GROUP ? RANDOM_CHOICE(1, 2, 3, most_groups) : (int)channels;
    while (channels % c->groups)
        c->groups--;
    c->grouped = T4_SHAPE(samples, c->groups, count_of(x) / samples / c->groups);
    c->statistics = T4_SHAPE(c->kind == GROUP ? samples : 1, c->groups, 1);
    c->parameters = (T4Shape){x.rank - 1, {channels, 1, 1, 1, 1}};
    return T4_SHAPE(channels);
}

static Case random_case(T4Shape x, T4Dtype dtype) {
    Case c = {test_seed() % KINDS, .options = t4_norm_defaults()};
    T4Shape weight = lay_out(&c, x);
    describe_case("kind %d, x %s, statistics %s", c.kind, t4_shape_text(x).text,
                  t4_shape_text(c.statistics).text);
    const T4Shape shapes[] = {x, weight, weight, x};
    for (int i = 0; i < INPUTS; i++)
        if (i == X || random_int(0, 2))
            c.inputs[i] = in_random_layout(random_tensor(shapes[i], dtype));
    c.options.act = random_int(T4_IDENTITY, random_bool() ? T4_RELU : T4_SOFTPLUS);
    c.options.eps = random_bool() ? 1e-2 : 0.3;
    c.options.training = c.kind != BATCH_EVAL;
    if (c.kind == BATCH_EVAL) {
        c.options.running_mean = random_tensor(weight, dtype);
        c.options.running_var = t4_exp(random_tensor(weight, dtype));
    }
    return c;
}

static T4Shape small_shape(void) {
    T4Shape shape = random_shape(random_int(2, 5), 4);
    shape.dims[0] = random_int(2, 3);
    shape.dims[1] = RANDOM_CHOICE(1, 2, 6, 16, 21);
    return shape;
}

static T4Shape large_shape(void) {
    const T4Shape shapes[] = {T4_SHAPE(1, 6, 70, 61), T4_SHAPE(5, 70, 9, 8), T4_SHAPE(90, 300),
                              T4_SHAPE(12, 12, 15, 13)};
    return shapes[test_seed() / KINDS % LENGTH(shapes)];
}

static void track_some(Case *c) {
    for (int i = 0; i < INPUTS; i++)
        if (c->inputs[i] && random_int(0, 3))
            t4_set_requires_grad(c->inputs[i], true);
    int surely = random_int(0, INPUTS - 1);
    t4_set_requires_grad(c->inputs[c->inputs[surely] ? surely : X], true);
}

// ---- Values and gradients

static void check_values(const void *context) {
    const Case *c = context;
    assert_close(fused(c->inputs, c), c->want, t4_dtype(c->inputs[X]) == T4_F32 ? 1e-5 : 1e-12);
}

TEST(norms_match_plain_loops, .seeds = 16 * KINDS) {
    T4Shape shape = test_seed() < 4 * KINDS ? large_shape() : small_shape();
    Case c = random_case(shape, RANDOM_CHOICE(T4_F32, T4_F32, T4_F64));
    c.want = plain_norm(&c);
    under_each_isa_and_thread_count(check_values, &c);
}

TEST(norms_match_their_chains, .seeds = 16 * KINDS, .each_isa = true) {
    T4Dtype dtype = test_seed() % 2 ? T4_F32 : T4_F64;
    Case c = random_case(small_shape(), dtype);
    track_some(&c);
    assert_same_to_second_order(fused, chain, INPUTS, c.inputs, &c, dtype == T4_F32 ? 1e-3 : 1e-9);
}

TEST(large_norms_match_their_chains, .seeds = 4 * KINDS) {
    t4_set_threads(test_seed() % 2 ? 3 : 16);
    Case c = random_case(large_shape(), T4_F64);
    track_some(&c);
    assert_same_to_second_order(fused, chain, INPUTS, c.inputs, &c, 1e-9);
}

TEST(row_major_pictures_stay_so, .seeds = 2 * KINDS, .each_thread_count = true) {
    Case c =
        random_case(test_seed() < KINDS ? T4_SHAPE(1, 6, 95, 97) : T4_SHAPE(6, 12, 15, 13), T4_F64);
    c.inputs[X] = t4_set_requires_grad(t4_contiguous(c.inputs[X]), true);
    Tensor4D *y = fused(c.inputs, &c);
    ck_assert_int_eq(t4_stride(y, 3), 1);
    assert_close(y, plain_norm(&c), 1e-12);
    assert_same_to_second_order(fused, chain, INPUTS, c.inputs, &c, 1e-9);
}

TEST(norm_gradients, .seeds = 3 * KINDS) {
    Case c = random_case(small_shape(), T4_F64);
    track_some(&c);
    assert_succeeds(t4_check_gradients(fused, INPUTS, c.inputs, .attributes = &c));
}

// The mean itself is only good to f32's spacing at 1000, which is 6e-5.
TEST(norms_are_right_at_mean_1000, .seeds = 3 * KINDS, .each_isa = true) {
    Case c = random_case(large_shape(), T4_F32);
    c.options.act = T4_IDENTITY;
    c.options.eps = 1e-5;
    Tensor4D *x = c.inputs[X] = t4_set_requires_grad(t4_add_scalar(c.inputs[X], 1000), true);
    Tensor4D *y = fused(c.inputs, &c), *seed = random_tensor(t4_shape(x), T4_F32);
    assert_close(y, plain_norm(&c), 1e-4);
    if (c.kind == BATCH_EVAL)
        return;
    Tensor4D *exact[INPUTS] = {0};
    for (int i = 0; i < INPUTS; i++)
        exact[i] = c.inputs[i] ? t4_cast(c.inputs[i], T4_F64) : NULL;
    assert_close(t4_grad(y, x, .seed = seed, .differentiable = false),
                 t4_grad(chain(exact, &c), x, .seed = t4_cast(seed, T4_F64)), 1e-4);
}

TEST(an_outlier_in_first_place_does_not_spoil_the_variance, .seeds = KINDS) {
    Case c = random_case(T4_SHAPE(2, 3, 100, 100), T4_F32);
    t4_fill(t4_slice(t4_slice(c.inputs[X], 2, .stop = 1), 3, .stop = 1), 1000);
    assert_close(fused(c.inputs, &c), plain_norm(&c), 1e-4);
}

TEST(a_constant_input_gives_the_bias) {
    Tensor4D *x = t4_full(T4_SHAPE(2, 2), 1234.5), *bias = VECTOR(1, 2);
    assert_values(t4_layer_norm(x, .bias = bias), 1, 2, 1, 2);
    assert_values(t4_batch_norm(x, .bias = bias), 1, 2, 1, 2);
    assert_values(t4_group_norm(x, 2, .bias = bias), 1, 2, 1, 2);
}

// ---- Running statistics. In training, the optimizer's step settles the journal.

TEST(running_statistics_move_towards_the_batch, .seeds = 4) {
    T4Dtype dtype = test_seed();
    Tensor4D *x = t4_cast(TENSOR(T4_SHAPE(2, 2, 1), 1, 10, 3, 18), dtype);
    Tensor4D *mean = t4_zeros(T4_SHAPE(2), .dtype = dtype), *var = t4_full_like(mean, 4);
    t4_set_requires_grad(x, true);
    Tensor4D *y = t4_batch_norm(x, .running_mean = mean, .running_var = var, .momentum = 0.25);
    assert_succeeds(t4_grad(t4_sum(y), x) &&
                    t4_batch_norm(x, .running_mean = mean, .running_var = var, .training = false));
    t4_journal_settle(t4_scalar(0));
    assert_values(mean, 0.5, 3.5);
    assert_values(var, 3.5, 11);

    for (int i = 0; i < 2; i++)
        t4_batch_norm(x, .running_mean = mean, .running_var = var);
    t4_journal_settle(t4_scalar(1)); // a skipped step
    assert_values(mean, 0.5, 3.5);
    assert_values(var, 3.5, 11);
}

TEST(an_empty_batch_leaves_the_statistics_alone) {
    Tensor4D *x = random_leaf(T4_SHAPE(0, 2, 2)), *w = random_leaf(T4_SHAPE(2));
    Tensor4D *mean = t4_zeros_like(w), *var = t4_full_like(w, 1);
    Tensor4D *y = t4_batch_norm(x, .weight = w, .running_mean = mean, .running_var = var);
    y = t4_rms_norm(t4_layer_norm(t4_group_norm(y, 1, .weight = w), .weight = w), .bias = w);
    assert_shape(y, 0, 2, 2);
    assert_values(t4_grad(t4_sum(y), w), 0, 0);
    assert_values(t4_grad(t4_sum(y), w, .differentiable = false), 0, 0);
    t4_journal_settle(t4_scalar(0));
    assert_values(t4_concat(0, mean, var), 0, 0, 1, 1);
}

// ---- Misuse

TEST(misused_norms_are_named) {
    Tensor4D *x = t4_zeros(T4_SHAPE(2, 4, 3)), *pair = VECTOR(1, 2);
    const char *input = "[2,4,3]";
    assert_fails(t4_group_norm(x, 3), "group_norm: ", input, "3 groups");
    assert_fails(t4_group_norm(x, 0), "group_norm: ", input);
    assert_fails(t4_group_norm(pair, 1), "group_norm: ", "[2]");
    assert_fails(t4_layer_norm(x, .weight = pair), "layer_norm: ", input, "[2]");
    assert_fails(t4_layer_norm(x, .axes = 4), "layer_norm: ", input);
    assert_fails(t4_rms_norm(x, .addend = pair), "rms_norm: ", input, "[2]");
    assert_fails(t4_rms_norm(x, .eps = -1), "rms_norm: ", "eps -1");
    assert_fails(t4_batch_norm(x, .bias = pair), "batch_norm: ", input, "[2]");
    assert_fails(t4_batch_norm(x, .training = false), "batch_norm: ", "running");
    assert_fails(t4_batch_norm(x, .running_mean = pair, .running_var = pair), input, "[2]");
    assert_fails(t4_batch_norm(t4_zeros(T4_SHAPE(1, 4))), "batch_norm: ", "[1,4]");
}

static void norm_step(void) {
    Tensor4D *skipped = t4_scalar(1), *x = random_leaf(T4_SHAPE(2, 2, 2));
    Tensor4D *w = random_leaf(T4_SHAPE(2)), *mean = t4_zeros_like(w), *var = t4_full_like(w, 1);
    if (!skipped)
        return;
    Tensor4D *y = t4_batch_norm(x, .weight = w, .running_mean = mean, .running_var = var);
    y = t4_batch_norm(y, .running_mean = mean, .running_var = var, .training = false);
    Tensor4D *loss = t4_sum(t4_layer_norm(t4_group_norm(y, 1, .addend = x), .bias = w));
    t4_backward_to(t4_add(loss, t4_sum(t4_grad(loss, x))), 0, NULL, t4_backward_defaults());
    t4_journal_settle(skipped);
}

TEST(norms_survive_failed_allocations) {
    assert_survives_failed_allocations(norm_step);
}
