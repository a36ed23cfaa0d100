// Dropout. It stores no mask: the gradient draws the same random numbers again.
#include "ops/op.h"
#include "tensor/thread.h"

typedef struct {
    double p;
    T4Random state;
    T4Layout layout;
} Mask;

static void dropout_backward(T4Backward *pass);

// `out` and `x` are dense in the mask's layout.
static Tensor4D *apply_mask(Tensor4D *out, Tensor4D *x, Mask mask) {
    if (t4_numel(out) > 0)
        t4_kernels(out)->dropout(out, x, mask.p, mask.state);
    return t4_record(out, &(T4Record){"dropout", dropout_backward, {x}, T4_ATTRIBUTES(mask)});
}

static void dropout_backward(T4Backward *pass) {
    const Mask *mask = pass->attributes;
    Tensor4D *grad = t4_in_layout(pass->grad, mask->layout);
    pass->input_grads[0] = apply_mask(t4_reuse_or_empty(grad), grad, *mask);
}

Tensor4D *t4_dropout(Tensor4D *x, double p) {
    T4Op op;
    if (!t4_op_begin(&op, "dropout", T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    if (!(p >= 0 && p <= 1))
        return t4_op_fail(&op, "probability %g for input %s is not between 0 and 1", p, T4_DIMS(x));
    if (p == 0 || p == 1)
        return t4_op_end(&op, p == 0 ? x : t4_mul_scalar(x, 0));
    Mask mask = {p, t4_random_reserve(t4_numel(x)), t4_order_of(x)};
    x = t4_in_layout(x, mask.layout);
    return t4_op_end(&op, apply_mask(t4_empty_like(x), x, mask));
}
