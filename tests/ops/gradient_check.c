#include "harness/harness.h"

typedef enum { RIGHT, ONE_WRONG_ELEMENT, NO_HISTORY, WRONG_WITHOUT_HISTORY, NOT_A_NUMBER } Flaw;

static Tensor4D *cube_forward(Tensor4D *const *inputs, const void *unused) {
    (void)unused;
    return t4_pow(inputs[0], 3);
}

static void cube_backward(T4Backward *pass) {
    Flaw flaw = *(const Flaw *)pass->attributes;
    Tensor4D *x = flaw == NO_HISTORY ? t4_detach(pass->saved[0]) : pass->saved[0];
    Tensor4D *factors = t4_full_like(x, flaw == NOT_A_NUMBER ? NAN : 3);
    if (flaw == ONE_WRONG_ELEMENT || (flaw == WRONG_WITHOUT_HISTORY && !t4_is_recording()))
        t4_fill(t4_select(factors, 0, 7), 3.1);
    pass->input_grads[0] = t4_mul(pass->grad, t4_mul(factors, t4_square(x)));
}

static Tensor4D *cube(Tensor4D *const *inputs, const void *flaw) {
    static const T4CustomOp op = {"cube", cube_forward, cube_backward, sizeof(Flaw)};
    return t4_custom(&op, flaw, inputs[1]);
}

static bool check_cube(Flaw flaw, int order) {
    Tensor4D *inputs[] = {NULL, t4_arange(1, 2, 0.01, .requires_grad = true)};
    return t4_check_gradients(cube, 2, inputs, .attributes = &flaw, .order = order);
}

TEST(the_gradient_check_passes_a_right_operation) {
    assert_succeeds(check_cube(RIGHT, 4));
    assert_succeeds(check_cube(NO_HISTORY, 1));
}

TEST(the_gradient_check_names_the_order_and_the_input_that_are_wrong) {
    assert_fails(check_cube(ONE_WRONG_ELEMENT, 2), "order 1", "input 1 [100]");
    assert_fails(check_cube(WRONG_WITHOUT_HISTORY, 2), "order 1", "input 1 [100]");
    assert_fails(check_cube(NOT_A_NUMBER, 2), "order 1", "nan");
    assert_fails(check_cube(NO_HISTORY, 2), "order 2", "input 1 [100]");
}

static Tensor4D *noisy_product(Tensor4D *const *inputs, const void *unused) {
    (void)unused;
    return t4_dropout(t4_mul(t4_sin(inputs[0]), inputs[1]), 0.5);
}

TEST(the_gradient_check_repeats_random_numbers_and_leaves_no_trace) {
    Tensor4D *inputs[] = {t4_randn(T4_SHAPE(20), .requires_grad = true), t4_randn(T4_SHAPE(20))};
    T4Random before = t4_random_state();
    size_t bytes = bytes_in_use();
    T4Scope no_grad = t4_no_grad_begin();
    assert_succeeds(t4_check_gradients(noisy_product, 2, inputs));
    ck_assert(!t4_is_recording());
    t4_scope_end(no_grad);
    ck_assert(t4_random_state().seed == before.seed && t4_random_state().counter == before.counter);
    ck_assert(!t4_grad_of(inputs[0]) && bytes_in_use() == bytes);
}

static Tensor4D *narrowed(Tensor4D *const *inputs, const void *unused) {
    (void)unused;
    return t4_cast(inputs[0], T4_F32);
}

TEST(the_gradient_check_names_misuse) {
    Tensor4D *constant = VECTOR(1), *leaf = random_leaf(T4_SHAPE(2));
    assert_fails(t4_check_gradients(narrowed, 1, &constant), "no input requires gradients");
    assert_fails(t4_check_gradients(narrowed, 1, &leaf), "f32", "need f64");
    assert_fails(t4_check_gradients(narrowed, 1, &leaf, .order = 0), "order 0");
    assert_fails(t4_check_gradients(NULL, 1, &leaf), "a function");
}

static void check_a_small_cube(void) {
    Tensor4D *inputs[] = {NULL, random_leaf(T4_SHAPE(1))};
    Flaw flaw = RIGHT;
    t4_check_gradients(cube, 2, inputs, .attributes = &flaw, .order = 1);
}

TEST(the_gradient_check_survives_failed_allocations) {
    assert_survives_failed_allocations(check_a_small_cube);
}
