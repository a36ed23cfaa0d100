#include "harness/harness.h"

enum { DRAWS = 4000 };
static const double P = 0.4;

// A transform's amount, read back from a [2, 3] map of positions or a [3, 4] map of colours.

static double mirrored(const double *m) {
    return m[0] < 0;
}

static double turns(const double *m) {
    return atan2(m[1], m[0]) / (2 * M_PI);
}

static double quarters(const double *m) {
    return fmod(round(4 * turns(m)) + 4, 4);
}

static double shift_x(const double *m) {
    return m[2];
}

static double shift_y(const double *m) {
    return m[5];
}

static double area_octaves(const double *m) {
    return log2(m[0] * m[4]) / 2;
}

static double aspect_octaves(const double *m) {
    return log2(m[0] / m[4]) / 2;
}

static double brightness(const double *m) {
    return m[3];
}

static double gray_gain(const double *m) {
    return m[0] + m[1] + m[2];
}

static double gray_octaves(const double *m) {
    return log2(gray_gain(m));
}

static double inverted(const double *m) {
    return gray_gain(m) < 0;
}

static double hue_turns(const double *m) {
    return atan2((m[2] - m[1]) * sqrt(3) / 2, m[0] - (m[1] + m[2]) / 2) / (2 * M_PI);
}

static double chroma_octaves(const double *m) {
    return log2(m[0] - m[1]);
}

// Of images that are 32 high and 64 wide.
static const struct {
    T4Augmentation transform;
    double (*amount)(const double *map);
    double changes;         // the share of the draws that are not 0
    double mean, rms, most; // of those that are not
} TRANSFORMS[] = {
    {T4_AUGMENT_MIRROR, mirrored, 0.5, 1, 1, 1},
    {T4_AUGMENT_QUARTERS, quarters, 0.75, 2, 2.16, 3},
    {T4_AUGMENT_WHOLE_SHIFT, shift_x, 15.0 / 16, 0, 4.79, 8},
    {T4_AUGMENT_WHOLE_SHIFT, shift_y, 7.0 / 8, 0, 2.51, 4},
    {T4_AUGMENT_SCALE, area_octaves, 1, 0, 0.2, INFINITY},
    {T4_AUGMENT_ROTATE, turns, 1, 0, 0.2887, 0.5},
    {T4_AUGMENT_STRETCH, aspect_octaves, 1, 0, 0.2, INFINITY},
    {T4_AUGMENT_SHIFT, shift_x, 1, 0, 8, INFINITY},
    {T4_AUGMENT_SHIFT, shift_y, 1, 0, 4, INFINITY},
    {T4_AUGMENT_BRIGHTNESS, brightness, 1, 0, 0.2, INFINITY},
    {T4_AUGMENT_CONTRAST, gray_octaves, 1, 0, 0.5, INFINITY},
    {T4_AUGMENT_INVERT, inverted, 0.5, 1, 1, 1},
    {T4_AUGMENT_HUE, hue_turns, 1, 0, 0.2887, 0.5},
    {T4_AUGMENT_SATURATION, chroma_octaves, 1, 0, 1, INFINITY},
};

// The bounds are about four standard errors wide.
TEST(each_transform_occurs_with_its_probability_and_range, .seeds = LENGTH(TRANSFORMS)) {
    __typeof__(*TRANSFORMS) *want = &TRANSFORMS[test_seed()];
    Tensor4D *maps =
        (want->transform & T4_AUGMENT_GEOMETRY ? t4_random_geometry : t4_random_colours)(
            T4_SHAPE(DRAWS, 3, 32, 64), t4_scalar(P), want->transform);
    const double *values = values_of(maps);
    double count = 0, sum = 0, squares = 0, most = 0;
    for (int i = 0; i < DRAWS; i++) {
        double amount = want->amount(values + i * t4_numel(maps) / DRAWS);
        count += fabs(amount) > 1e-5;
        sum += amount;
        squares += amount * amount;
        most = fmax(most, fabs(amount));
    }
    ck_assert_double_eq_tol(count / DRAWS, P * want->changes, 0.03);
    ck_assert_double_eq_tol(sum / count, want->mean, 0.1 * want->rms);
    ck_assert_double_eq_tol(sqrt(squares / count), want->rms, 0.07 * want->rms);
    ck_assert_double_le(most, want->most);
    ck_assert_double_ge(most, fmin(0.99 * want->most, 2.5 * want->rms));
}

TEST(augmentation_of_strength_zero_changes_nothing) {
    for (int channels = 1; channels <= 3; channels += 2) {
        Tensor4D *x = t4_randn(T4_SHAPE(3, channels, 8, 8));
        assert_close(t4_augment(x, t4_scalar(0), T4_AUGMENT_ALL), x, 1e-4);
    }
    assert_fails(t4_augment(t4_zeros(T4_SHAPE(1, 2, 8, 8)), t4_scalar(1), T4_AUGMENT_ALL),
                 "neither 1 nor 3 channels");
    assert_fails(t4_augment(t4_zeros(T4_SHAPE(1, 1, 8, 8)), VECTOR(1, 1), T4_AUGMENT_ALL),
                 "a scalar");
}

TEST(hue_and_saturation_leave_gray_alone) {
    Tensor4D *gray = t4_expand(t4_randn(T4_SHAPE(4, 1, 5, 5)), T4_SHAPE(4, 3, 5, 5));
    assert_close(t4_augment(gray, t4_scalar(1), T4_AUGMENT_HUE | T4_AUGMENT_SATURATION), gray,
                 1e-5);
}

static Tensor4D *augmented_sine(Tensor4D *const *inputs, const void *unused) {
    (void)unused;
    return t4_sin(t4_augment(inputs[0], t4_scalar(0.9), T4_AUGMENT_ALL));
}

TEST(augmentation_has_gradients_to_second_order, .seeds = 2) {
    Tensor4D *x = random_leaf(T4_SHAPE(3, 1 + 2 * test_seed(), 8, 8));
    ck_assert(t4_check_gradients(augmented_sine, 1, &x, .order = 2));
}

static double p_after(T4Module *ada, Tensor4D *scores, int rounds) {
    for (int i = 0; i < rounds; i++) {
        t4_ada_observe(ada, scores);
        t4_ada_observe(ada, scores);
        t4_ada_adapt(ada, .images = 64);
    }
    return t4_item(t4_tensor_at(ada, "p"));
}

TEST(the_controller_drives_p_to_both_bounds) {
    T4Module *ada = t4_ada_layer();
    Tensor4D *sure = VECTOR(1, 1, 1, 1, 1, 1, 1, -90), *unsure = VECTOR(9, 9, 9, 9, 9, 9, -1, -1);
    ck_assert_double_eq(p_after(ada, sure, 1), 0.25);
    ck_assert_double_eq(p_after(ada, sure, 6), 1);
    Tensor4D *x = t4_randn(T4_SHAPE(4, 1, 8, 8));
    ck_assert_double_gt(t4_item(t4_mse_loss(t4_forward(ada, x), x)), 0.5);
    ck_assert_double_eq(p_after(ada, unsure, 1), 0.75);
    ck_assert_double_eq(p_after(ada, unsure, 6), 0);
    t4_free_module(ada);
}
