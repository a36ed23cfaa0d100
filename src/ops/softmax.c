// Softmax and its logarithm.
#include "ops/op.h"
#include "tensor4d/loss.h"

typedef struct {
    int axis;
    bool logarithm;
} Softmax;

static Tensor4D *recorded_gradient(Tensor4D *y, Tensor4D *grad, Softmax how) {
    Tensor4D *sums =
        t4_sum(how.logarithm ? grad : t4_mul(y, grad), .axes = T4_AXES(how.axis), .keepdim = true);
    return how.logarithm ? t4_sub(grad, t4_mul(t4_exp(y), sums)) : t4_mul(y, t4_sub(grad, sums));
}

static void softmax_backward(T4Backward *pass) {
    Softmax how = *(const Softmax *)pass->attributes;
    Tensor4D *y = pass->output;
    if (t4_is_recording()) {
        pass->input_grads[0] = recorded_gradient(y, pass->grad, how);
        return;
    }
    Tensor4D *grad = t4_in_layout(pass->grad, t4_order_of(y));
    Tensor4D *x_grad = pass->input_grads[0] = t4_reuse_or_empty(grad);
    if (t4_numel(x_grad) > 0)
        t4_kernels(y)->softmax_backward(x_grad, y, grad, t4_rows_along(y, how.axis), how.logarithm);
}

static Tensor4D *softmax(const char *name, Tensor4D *x, int axis, bool logarithm) {
    T4Op op;
    if (!t4_op_begin(&op, name, T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    axis = t4_checked_axis(x->shape, axis);
    if (axis < 0 || !(x = t4_in_rows(x, axis)))
        return t4_op_end(&op, NULL);
    Tensor4D *out = t4_empty_like(x);
    if (t4_numel(out) > 0)
        t4_kernels(x)->softmax(out, x, t4_rows_along(x, axis), logarithm);
    Softmax how = {axis, logarithm};
    T4Record record = {name, softmax_backward, .inputs = {x}, .saves_output = true,
                       T4_ATTRIBUTES(how)};
    return t4_op_end(&op, t4_record(out, &record));
}

Tensor4D *t4_softmax(Tensor4D *x, int axis) {
    return softmax("softmax", x, axis, false);
}

Tensor4D *t4_log_softmax(Tensor4D *x, int axis) {
    return softmax("log_softmax", x, axis, true);
}
