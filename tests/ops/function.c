#include "reference/activation.h"
#include "reference/index.h"

typedef struct {
    T4Activation kind;
    double alpha;
} Activation;

// Seeds go through all activations, and then through them again with another alpha.
static Activation activation_of_seed(void) {
    const double alphas[] = {T4_DEFAULT_ALPHA, 0.3, -0.5, 0};
    return (Activation){test_seed() % T4_ACTIVATION_COUNT,
                        alphas[test_seed() / T4_ACTIVATION_COUNT % LENGTH(alphas)]};
}

static Tensor4D *activate(Tensor4D *const *inputs, const void *attributes) {
    const Activation *activation = attributes;
    return t4_activate(inputs[0], activation->kind, activation->alpha);
}

static Tensor4D *activate_in_place(Tensor4D *const *inputs, const void *attributes) {
    const Activation *activation = attributes;
    return t4_activate_in_place(t4_clone(inputs[0]), activation->kind, activation->alpha);
}

TEST(activations_match_their_definitions, .seeds = 4 * T4_ACTIVATION_COUNT, .each_isa = true) {
    Activation activation = activation_of_seed();
    T4Shape shape = random_shape(3, 7);
    const double tolerances[] = {[T4_F32] = 1e-6, [T4_F64] = 1e-14, 1e-3, 8e-3};
    for (T4Dtype dtype = T4_F32; dtype <= T4_BF16; dtype++) {
        Tensor4D *x = in_random_layout(t4_mul_scalar(random_tensor(shape, dtype), 3));
        double *want = values_of(x);
        for (int64_t i = 0; i < count_of(shape); i++)
            want[i] = plain_activation(activation.kind, activation.alpha, want[i]);
        Tensor4D *got = t4_clone(activate(&x, &activation));
        assert_close(got, tensor_of(want, shape, T4_F64), tolerances[dtype]);
        ck_assert_ptr_eq(t4_activate_in_place(x, activation.kind, activation.alpha), x);
        assert_equal(x, got);
    }
}

TEST(activation_gradients, .seeds = 4 * T4_ACTIVATION_COUNT) {
    Activation activation = activation_of_seed();
    Tensor4D *x = random_leaf(T4_SHAPE(3, 7));
    assert_succeeds(t4_check_gradients(activate, 1, &x, .attributes = &activation, .order = 3));
    assert_succeeds(t4_check_gradients(activate_in_place, 1, &x, .attributes = &activation));
}

TEST(activations_are_finite_far_out_and_pass_nan, .seeds = 2 * T4_ACTIVATION_COUNT,
     .each_isa = true) {
    Activation activation = activation_of_seed();
    for (T4Dtype dtype = T4_F32; dtype <= T4_BF16; dtype++) {
        Tensor4D *x = t4_cast(VECTOR(-1e4, 1e4, -100, 100, -6e4, 6e4), dtype);
        t4_set_requires_grad(x, true);
        Tensor4D *y = activate(&x, &activation), *nan = t4_full_like(x, NAN);
        for (int order = 0; order <= 2; order++, y = t4_grad(y, x, .seed = t4_full_like(x, 1)))
            assert_equal(t4_sub(y, y), t4_zeros_like(x));
        assert_equal(activate(&nan, &activation), nan);
    }
}

TEST(at_zero_the_slope_is_the_negative_sides) {
    Tensor4D *x = t4_scalar(0, .requires_grad = true);
    assert_values(t4_grad(t4_relu(x), x), 0);
    assert_values(t4_grad(t4_leaky_relu(x, 0.25), x), 0.25);
    assert_values(t4_grad(t4_elu(x, 0.5), x), 0.5);
    assert_values(t4_grad(t4_abs(x), x), 0);
    assert_values(t4_grad(t4_sqrt(t4_relu(x)), x), 0);
}

// ---- Other functions. tests/cpu/vector_math.c checks the values of the elementary ones.

static Tensor4D *powers(Tensor4D *x) {
    return t4_add(t4_add(t4_pow(x, 0), t4_pow(x, 1)), t4_add(t4_pow(x, -3), t4_pow(x, 2.5)));
}

static Tensor4D *pieces(Tensor4D *x) {
    Tensor4D *steps = t4_add(t4_sign(x), t4_add(t4_floor(x), t4_round(x)));
    return t4_mul(t4_add(t4_clamp(x, 0.8, 1.6), steps), t4_abs(t4_sub_scalar(x, 1)));
}

static Tensor4D *(*const FUNCTIONS[])(Tensor4D *x) = {
    t4_exp, t4_log, t4_sqrt, t4_rsqrt, t4_reciprocal, t4_sin, t4_cos, t4_square, powers, pieces};

static Tensor4D *apply_function(Tensor4D *const *inputs, const void *index) {
    return FUNCTIONS[*(const int *)index](inputs[0]);
}

TEST(function_gradients, .seeds = LENGTH(FUNCTIONS)) {
    int index = test_seed();
    Tensor4D *x = t4_affine(t4_rand(T4_SHAPE(19), .dtype = T4_F64), 2, 0.3);
    t4_set_requires_grad(x, true);
    assert_succeeds(t4_check_gradients(apply_function, 1, &x, .attributes = &index, .order = 3));
}

TEST(piecewise_functions) {
    Tensor4D *x = VECTOR(-2.5, 0, 0.5, 4, NAN), *whole = t4_cast(VECTOR(-3, 0, 5), T4_I32);
    assert_values(t4_clamp(x, -1, 1), -1, 0, 0.5, 1, NAN);
    assert_values(t4_abs(x), 2.5, 0, 0.5, 4, NAN);
    assert_values(t4_sign(x), -1, 0, 1, 1, NAN);
    assert_values(t4_reciprocal(x), -0.4, INFINITY, 2, 0.25, NAN);
    assert_values(t4_square(t4_clamp(whole, -2, INFINITY)), 4, 0, 25);
    assert_fails(t4_exp(whole), "exp: ", "[3] is i32");
    assert_fails(t4_activate(x, T4_ACTIVATION_COUNT, 0), "activation number");
}

// ---- In place

TEST(in_place_spares_a_leaf_and_its_views) {
    Tensor4D *x = t4_set_requires_grad(VECTOR(-1, 2), true);
    assert_fails(t4_activate_in_place(x, T4_RELU, 0), "activate_in_place: ", "[2]", "leaf");
    assert_fails(t4_activate_in_place(t4_select(t4_unsqueeze(x, 0), 1, 0), T4_RELU, 0), "leaf");
    assert_values(x, -1, 2);
    assert_values(t4_grad(t4_sum(x), x), 1, 1);
}

TEST(in_place_never_gives_a_wrong_gradient) {
    Tensor4D *x = random_leaf(T4_SHAPE(4));
    Tensor4D *saved = t4_tanh(x);
    t4_activate_in_place(saved, T4_RELU, 0);
    assert_fails(t4_grad(t4_sum(saved), x), "tanh backward: ", "changed in place");

    Tensor4D *whole = t4_neg(x);
    assert_succeeds(t4_activate_in_place(t4_slice(whole, 0, .stop = 2), T4_RELU, 0));
    assert_fails(t4_sum(whole), "sum: ", "[4]", "another view");
}

TEST(in_place_refuses_integers_and_expanded_views) {
    assert_fails(t4_activate_in_place(t4_cast(VECTOR(1), T4_I8), T4_RELU, 0), "i8");
    assert_fails(t4_activate_in_place(t4_expand(VECTOR(1), T4_SHAPE(3)), T4_TANH, 0), "expanded");
}
