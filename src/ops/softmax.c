// Softmax and its logarithm.
#include "ops/op.h"
#include "tensor4d/loss.h"

static Tensor4D *sum_along(Tensor4D *x, const T4Backward *pass) {
    return t4_sum(x, .axes = T4_AXES(*(const int *)pass->attributes), .keepdim = true);
}

static void softmax_backward(T4Backward *pass) {
    Tensor4D *expected = sum_along(t4_mul(pass->output, pass->grad), pass);
    pass->input_grads[0] = t4_mul(pass->output, t4_sub(pass->grad, expected));
}

static void log_softmax_backward(T4Backward *pass) {
    Tensor4D *shares = t4_mul(t4_exp(pass->output), sum_along(pass->grad, pass));
    pass->input_grads[0] = t4_sub(pass->grad, shares);
}

// x's own order, but with `axis` varying fastest.
static T4Layout order_ending_in(const Tensor4D *x, int axis) {
    T4Layout own = t4_order_of(x), layout = own;
    int count = 0;
    for (int place = 0; place < x->shape.rank; place++)
        if (own.axes[place] != axis)
            layout.axes[count++] = own.axes[place];
    layout.axes[count] = axis;
    return layout;
}

static Tensor4D *softmax(const char *name, Tensor4D *x, int axis, bool logarithm) {
    T4Op op;
    if (!t4_op_begin(&op, name, T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    axis = t4_checked_axis(x->shape, axis);
    if (axis < 0 || !(x = t4_in_layout(x, order_ending_in(x, axis))))
        return t4_op_end(&op, NULL);
    Tensor4D *out = t4_empty_like(x);
    if (t4_numel(out) > 0)
        t4_kernels(x)->softmax(out, x, x->shape.dims[axis], logarithm);
    T4Record record = {name, logarithm ? log_softmax_backward : softmax_backward, .inputs = {x},
                       .saves_output = true, T4_ATTRIBUTES(axis)};
    return t4_op_end(&op, t4_record(out, &record));
}

Tensor4D *t4_softmax(Tensor4D *x, int axis) {
    return softmax("softmax", x, axis, false);
}

Tensor4D *t4_log_softmax(Tensor4D *x, int axis) {
    return softmax("log_softmax", x, axis, true);
}
