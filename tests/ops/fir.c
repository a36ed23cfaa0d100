#include "harness/harness.h"

// ---- upfirdn2d against its definition

typedef struct {
    Tensor4D *x, *filter, *want;
    T4UpfirdnOptions options;
} Case;

// The input's index at a place of the upsampled and padded axis, or -1 for a zero.
static int64_t source_of(int64_t place, int axis, int64_t size, const T4UpfirdnOptions *o) {
    place -= o->pad_before[axis];
    bool real = place >= 0 && place % o->ups[axis] == 0 && place / o->ups[axis] < size;
    return real ? place / o->ups[axis] : -1;
}

static Tensor4D *by_definition(Tensor4D *x, Tensor4D *filter, const T4UpfirdnOptions *o) {
    filter = t4_cast(filter, T4_F64);
    filter = t4_rank(filter) == 1 ? t4_mul(t4_unsqueeze(filter, 1), filter) : filter;
    const double *in = values_of(x),
                 *taps = values_of(o->flip ? filter : t4_flip(filter, T4_AXES(0, 1)));
    T4Shape shape = t4_shape(x);
    for (int axis = 0; axis < 2; axis++)
        shape.dims[2 + axis] = (shape.dims[2 + axis] * o->ups[axis] + o->pad_before[axis] +
                                o->pad_after[axis] - t4_size(filter, axis)) /
                                   o->downs[axis] +
                               1;
    int64_t height = t4_size(x, 2), width = t4_size(x, 3), tap_count = t4_numel(filter);
    int64_t columns = t4_size(filter, 1), pixels = shape.dims[2] * shape.dims[3];
    int64_t planes = shape.dims[0] * shape.dims[1];
    double *out = test_allocate(planes * pixels, sizeof *out);
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        for (int64_t tap = 0; tap < tap_count; tap++) {
            int64_t row =
                source_of(pixel / shape.dims[3] * o->downs[0] + tap / columns, 0, height, o);
            int64_t column =
                source_of(pixel % shape.dims[3] * o->downs[1] + tap % columns, 1, width, o);
            for (int64_t plane = 0; row >= 0 && column >= 0 && plane < planes; plane++)
                out[plane * pixels + pixel] +=
                    o->gain * taps[tap] * in[(plane * height + row) * width + column];
        }
    }
    return tensor_of(out, shape, T4_F64);
}

// Odd seeds take the forms that have loops of their own.
static Case random_case(T4Dtype dtype) {
    static const int UNROLLED[][3] = {{1, 1, 4},  {2, 1, 4},  {1, 2, 4}, {2, 1, 12},
                                      {1, 2, 12}, {4, 1, 24}, {1, 4, 24}};
    const int *form = test_seed() % 2 ? UNROLLED[test_seed() / 2 % LENGTH(UNROLLED)] : NULL;
    int rows = random_int(1, 6), columns = form ? form[2] : random_int(1, 7);
    bool separable = random_bool();
    Case c = {.filter =
                  random_tensor(separable ? T4_SHAPE(columns) : T4_SHAPE(rows, columns), dtype),
              .options = T4_UPFIRDN_OPTIONS(.flip = random_bool(), .gain = 1.5)};
    T4Shape shape = T4_SHAPE(random_int(1, 6), RANDOM_CHOICE(1, 3, 5, 19), 0, 0);
    for (int axis = 0; axis < 2; axis++) {
        int taps = axis == 0 && !separable ? rows : columns;
        int up = c.options.ups[axis] = form ? form[0] : random_int(1, 3);
        c.options.downs[axis] = form ? form[1] : random_int(1, 3);
        c.options.pad_before[axis] = random_int(-3, taps + 2);
        c.options.pad_after[axis] = random_int(-3, taps + 2);
        shape.dims[2 + axis] = (taps + 6) / up + random_int(1, 12);
    }
    c.x = in_random_layout(random_tensor(shape, dtype));
    describe_case("x %s, filter %s", t4_shape_text(shape).text,
                  t4_shape_text(t4_shape(c.filter)).text);
    return c;
}

static void check_case(const void *context) {
    const Case *c = context;
    assert_close(t4_upfirdn2d_with(c->x, c->filter, c->options), c->want, 1e-5);
}

static Tensor4D *mirrored(Tensor4D *filter) {
    for (int axis = 0; axis < t4_rank(filter); axis++)
        filter = t4_add(filter, t4_flip(filter, T4_AXES(axis)));
    return filter;
}

// Square filters of the sizes that have loops of their own, on pictures of several tiles.
TEST(upfirdn2d_with_common_filters_follows_its_definition, .seeds = 27) {
    static const int FORMS[][3] = {{1, 1, 3},  {1, 1, 4},  {2, 1, 4},  {1, 2, 4}, {2, 1, 3},
                                   {2, 1, 12}, {1, 2, 12}, {4, 1, 24}, {1, 4, 24}};
    const int *form = FORMS[test_seed() % LENGTH(FORMS)], kind = test_seed() / LENGTH(FORMS);
    int up = form[0], down = form[1], taps = form[2];
    Case c = {
        .filter =
            random_tensor(kind == 2 && taps < 24 ? T4_SHAPE(taps, taps) : T4_SHAPE(taps), T4_F32),
        .options = T4_UPFIRDN_OPTIONS(.ups = {up, up}, .downs = {down, down}, .flip = random_bool(),
                                      .pad_before = {random_int(-2, taps), random_int(-2, taps)},
                                      .pad_after = {random_int(0, taps), random_int(0, taps)})};
    c.filter = kind > 0 && taps > 4 ? mirrored(c.filter) : c.filter;
    int64_t side = (taps + 60) / up;
    c.x = random_tensor(T4_SHAPE(1, taps > 4 ? RANDOM_CHOICE(2, 5) : 19, side, side + 3), T4_F32);
    c.want = by_definition(c.x, c.filter, &c.options);
    under_each_isa_and_thread_count(check_case, &c);
}

TEST(upfirdn2d_follows_its_definition, .seeds = 42) {
    Case c = random_case(T4_F32);
    c.want = by_definition(c.x, c.filter, &c.options);
    under_each_isa_and_thread_count(check_case, &c);
}

static Tensor4D *resampled_square(Tensor4D *const *inputs, const void *options) {
    return t4_square(t4_upfirdn2d_with(inputs[0], inputs[1], *(const T4UpfirdnOptions *)options));
}

TEST(upfirdn2d_has_gradients_to_second_order, .seeds = 8) {
    Case c = random_case(T4_F64);
    Tensor4D *inputs[] = {random_leaf(t4_shape(c.x)), c.filter};
    ck_assert(t4_check_gradients(resampled_square, 2, inputs, .attributes = &c.options));
}

// ---- filtered_lrelu

typedef struct {
    Tensor4D *x, *up_filter, *down_filter, *seed, *probe;
    T4FilteredLreluOptions options;
    Tensor4D *want[4];
} Chain;

// The output, the gradients of x and the bias, and the gradient of the seed through the first.
static void run_chain(const Chain *c, bool fused, Tensor4D *results[4]) {
    T4FilteredLreluOptions options = c->options;
    options.fused = fused;
    results[0] = t4_filtered_lrelu_with(c->x, c->up_filter, c->down_filter, options);
    t4_grads(results[0], 2, ((Tensor4D *[]){c->x, options.bias}), results + 1, .seed = c->seed);
    results[3] = t4_grad(results[1], c->seed, .seed = c->probe);
}

static void check_chain(const void *context) {
    const Chain *c = context;
    Tensor4D *got[4];
    run_chain(c, true, got);
    for (int i = 0; i < LENGTH(got); i++)
        assert_close(got[i], c->want[i], 1e-5);
    T4Scope scope = t4_no_grad_begin();
    assert_equal(t4_filtered_lrelu_with(c->x, c->up_filter, c->down_filter, c->options), got[0]);
    t4_scope_end(scope);
}

// Small whole numbers make the upsampled values exact, so both ways see the same signs.
static Tensor4D *whole_numbers(T4Shape shape, T4Dtype dtype) {
    return t4_randint(shape, -3, 4, .dtype = dtype);
}

static void assert_fused_equals_composite(Chain c, int up, int down, double clamp) {
    T4Shape shape = t4_shape(c.x);
    T4Dtype dtype = t4_dtype(c.x);
    Tensor4D *bias = t4_set_requires_grad(whole_numbers(T4_SHAPE(shape.dims[1]), dtype), true);
    c.options =
        T4_FILTERED_LRELU_OPTIONS(.bias = bias, .up = up, .down = down,
                                  .pad_before = {random_int(-3, 9), random_int(-3, 9)},
                                  .pad_after = {random_int(-3, 9), random_int(-3, 9)},
                                  .flip = random_bool(), .slope = 0.25, .gain = 2, .clamp = clamp);
    Tensor4D *y = t4_filtered_lrelu_with(c.x, c.up_filter, c.down_filter, c.options);
    c.seed = t4_set_requires_grad(random_tensor(t4_shape(y), dtype), true);
    c.probe = random_tensor(shape, dtype);
    run_chain(&c, false, c.want);
    under_each_isa_and_thread_count(check_chain, &c);
}

// The filters of alias-free layers, on pictures of several tiles. One loud pixel reaches the clamp,
// which the other tiles cannot.
TEST(fused_filtered_lrelu_with_symmetric_filters_equals_the_composite, .seeds = 6) {
    int up = test_seed() % 3 == 2 ? 4 : 2, down = test_seed() == 5 ? 4 : 2;
    bool tall = test_seed() % 2;
    T4Shape shape =
        T4_SHAPE(1, RANDOM_CHOICE(2, 9), (tall ? 150 : 60) / up, (tall ? 60 : 150) / up);
    Tensor4D *loud = t4_reshape(t4_one_hot(t4_full(T4_SHAPE(1), 200, .dtype = T4_I64),
                                           shape.dims[1] * shape.dims[2] * shape.dims[3]),
                                shape);
    Tensor4D *x = t4_add(whole_numbers(shape, T4_F32), t4_mul_scalar(loud, 1 << 14));
    Chain c = {.x = t4_set_requires_grad(x, true)};
    c.up_filter = mirrored(
        t4_randint(test_seed() == 4 ? T4_SHAPE(12, 12) : T4_SHAPE(6L * up), 0, 2, .dtype = T4_F32));
    c.down_filter = t4_kaiser_filter(6 * down, .radial = test_seed() < 3);
    assert_fused_equals_composite(c, up, down, 2000 * up * up + 0.125);
}

TEST(fused_filtered_lrelu_equals_the_composite_to_second_order, .seeds = 18) {
    int up = 1 << (test_seed() % 3), down = 1 << (test_seed() / 3 % 3);
    T4Dtype dtype = test_seed() % 5 == 0 ? T4_F64 : T4_F32;
    int up_taps = test_seed() < 9 ? 6 * up : random_int(1, 8 * up);
    int down_taps = test_seed() < 9 ? 6 * down : random_int(1, 8 * down);
    T4Shape shape = T4_SHAPE(random_int(1, 2), RANDOM_CHOICE(1, 3, 7, 18), 0, 0);
    shape.dims[2] = (up_taps + down_taps + 18 * down) / up;
    shape.dims[3] = (up_taps + down_taps + 6) / up + random_int(1, 6);
    Chain c = {.x = in_random_layout(t4_set_requires_grad(whole_numbers(shape, dtype), true))};
    c.up_filter =
        whole_numbers(test_seed() % 4 == 2 ? T4_SHAPE(up_taps, up_taps) : T4_SHAPE(up_taps), dtype);
    c.down_filter = test_seed() % 2 ? random_tensor(T4_SHAPE(down_taps), dtype)
                                    : t4_kaiser_filter(down_taps, .radial = true, .dtype = dtype);
    assert_fused_equals_composite(c, up, down, 60 * up * up + 0.125);
}

TEST(filtered_lrelu_keeps_two_bits_of_each_upsampled_sample, .cpu_only = true) {
    Tensor4D *x = t4_channels_last(t4_randn(T4_SHAPE(1, 32, 64, 64), .requires_grad = true));
    Tensor4D *filter = t4_kaiser_filter(12);
    size_t before = bytes_in_use();
    Tensor4D *y = t4_filtered_lrelu(x, filter, filter, .up = 2, .down = 2, .padding = 11);
    ck_assert_uint_lt(bytes_in_use() - before, t4_numel(y) * sizeof(float) * 3 / 2);
}

TEST(filtered_lrelu_lets_nan_through, .each_isa = true) {
    Tensor4D *one = VECTOR(1), *x = TENSOR(T4_SHAPE(1, 1, 1, 3), NAN, -4, 9);
    assert_values(t4_filtered_lrelu(x, one, one, .slope = 0.5, .gain = 1, .clamp = 5), NAN, -2, 5);
}

TEST(filters_refuse_what_does_not_fit) {
    Tensor4D *x = t4_zeros(T4_SHAPE(1, 2, 3, 8)), *filter = VECTOR(1, 2, 3, 4);
    assert_fails(t4_upfirdn2d(x, filter), "upfirdn2d: filter [4] does not fit", "height is 3");
    assert_fails(t4_upfirdn2d(t4_zeros(T4_SHAPE(1, 2, 0, 8)), filter, .padding = 3), "no pixels");
    assert_fails(t4_upfirdn2d(x, filter, .up = 0), "factors up 0");
    assert_fails(t4_upfirdn2d(x, x), "neither [taps] nor");
    assert_fails(t4_upfirdn2d(filter, filter), "not [N, C, H, W]");
    assert_fails(t4_upfirdn2d(x, random_leaf(T4_SHAPE(2))), "gets no gradient");
    assert_fails(t4_filtered_lrelu(x, filter, filter, .up = 4, .bias = filter), "bias [4]");
    assert_shape(t4_upfirdn2d(t4_zeros(T4_SHAPE(0, 2, 4, 4)), filter), 0, 2, 1, 1);
}

static void filter_both_ways(void) {
    Tensor4D *x = t4_randn(T4_SHAPE(1, 2, 8, 8), .requires_grad = true),
             *filter = t4_kaiser_filter(4);
    Tensor4D *y = t4_filtered_lrelu(x, filter, filter, .up = 2, .down = 2);
    t4_grad(t4_sum(t4_upfirdn2d(y, filter)), x);
}

TEST(filters_survive_failed_allocations) {
    assert_survives_failed_allocations(filter_both_ways);
}

// ---- Filter design

// layers/stylegan.c compares even filters with SciPy's.
TEST(kaiser_filters_pass_low_frequencies_alone) {
    Tensor4D *filter = t4_kaiser_filter(31, .cutoff = 8, .width = 4, .rate = 32);
    Tensor4D *angles = t4_mul_scalar(t4_arange(-15, 16, 1), 2 * M_PI / 32);
    for (int frequency = 0; frequency <= 16; frequency++) {
        double response = t4_item(t4_sum(t4_mul(filter, t4_cos(t4_mul_scalar(angles, frequency)))));
        if (frequency != 7 && frequency != 9)
            ck_assert_double_eq_tol(response, frequency == 8 ? 0.5 : frequency < 8, 2e-3);
    }
    assert_values(t4_kaiser_filter(1), 1);
    Tensor4D *odd = t4_kaiser_filter(5, .radial = true);
    assert_equal(t4_argmax(t4_reshape(odd, T4_SHAPE(25)), 0), t4_scalar(12, .dtype = T4_I64));
    assert_fails(t4_kaiser_filter(0), "0 taps");
    assert_fails(t4_kaiser_filter(4, .cutoff = 0.6), "cutoff 0.6");
}
