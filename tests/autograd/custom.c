#include "harness/harness.h"

// gain * a * exp(b)
static Tensor4D *scaled_exp(Tensor4D *const *inputs, const void *gain) {
    return t4_mul_scalar(t4_mul(inputs[0], t4_exp(inputs[1])), *(const double *)gain);
}

static void scaled_exp_backward(T4Backward *pass) {
    Tensor4D *inputs[] = {pass->grad, pass->saved[1]};
    if (pass->needed[0])
        pass->input_grads[0] = scaled_exp(inputs, pass->attributes);
    if (pass->needed[1])
        pass->input_grads[1] = t4_mul(pass->grad, pass->output);
}

static const T4CustomOp SCALED_EXP = {"scaled_exp", scaled_exp, scaled_exp_backward,
                                      sizeof(double)};

static Tensor4D *through_custom(Tensor4D *const *inputs, const void *gain) {
    return t4_custom(&SCALED_EXP, gain, inputs[0], inputs[1]);
}

TEST(a_custom_operation_has_gradients_of_any_order) {
    double gain = 1.5;
    Tensor4D *inputs[] = {random_leaf(T4_SHAPE(5)), random_leaf(T4_SHAPE(5))};
    assert_succeeds(t4_check_gradients(through_custom, 2, inputs, .attributes = &gain, .order = 3));
}

TEST(attributes_are_copied) {
    double gain = 3;
    Tensor4D *a = t4_scalar(1, .requires_grad = true);
    Tensor4D *y = t4_custom(&SCALED_EXP, &gain, a, t4_scalar(0));
    gain = 100;
    assert_values(t4_grad(y, a), 3);
}

static Tensor4D *first_input(Tensor4D *const *inputs, const void *attributes) {
    (void)attributes;
    return inputs[0];
}

static void reverse_backward(T4Backward *pass) {
    pass->input_grads[0] = t4_neg(pass->grad);
}

TEST(forward_may_return_its_input_and_backward_may_leave_zeros) {
    const T4CustomOp reverse = {"reverse", first_input, reverse_backward, 0};
    Tensor4D *inputs[] = {random_leaf(T4_SCALAR), random_leaf(T4_SCALAR)}, *grads[2];
    assert_succeeds(t4_grads(t4_custom_with(&reverse, NULL, 2, inputs), 2, inputs, grads));
    assert_values(grads[0], -1);
    assert_values(grads[1], 0);
}

static void misshapen_backward(T4Backward *pass) {
    pass->input_grads[0] = t4_sum(pass->grad);
}

static Tensor4D *fails_but_returns(Tensor4D *const *inputs, const void *attributes) {
    t4_fail("no luck");
    return first_input(inputs, attributes);
}

TEST(faults_in_a_custom_operation_carry_its_name) {
    Tensor4D *x = random_leaf(T4_SHAPE(3));
    T4CustomOp op = {"mine", first_input, misshapen_backward, 0};
    assert_fails(t4_grad(t4_sum(t4_custom(&op, NULL, x)), x), "mine backward: ", "[]", "[3]");
    assert_fails(t4_custom(&op, NULL, x, x, x, x, x, x, x, x, x), "mine: ", "not 9");
    assert_fails(t4_custom(&SCALED_EXP, &(double){1}, x, random_leaf(T4_SHAPE(2))),
                 "scaled_exp: ", "[3]", "[2]");
    op.forward = fails_but_returns;
    assert_fails(t4_custom(&op, NULL, x), "mine: no luck");
}

static void custom_step(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(3));
    t4_grad(t4_sum(t4_custom(&SCALED_EXP, &(double){2}, x, x)), x);
}

TEST(custom_operations_survive_failed_allocations) {
    assert_survives_failed_allocations(custom_step);
}
