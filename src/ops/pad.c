// Padding, one axis at a time for reflection and all at once for a constant.
#include "ops/op.h"
#include "tensor4d/spatial.h"

#include <inttypes.h>

// For every axis; negative amounts crop.
typedef struct {
    int64_t before[T4_MAX_RANK], after[T4_MAX_RANK];
} Margins;

// The part of x that margins of this sign leave: cropping ones for -1, and added ones for 1.
static Tensor4D *inside(Tensor4D *x, const Margins *margins, int sign) {
    for (int axis = 0; axis < t4_rank(x); axis++) {
        int64_t start = t4_max(sign * margins->before[axis], 0);
        int64_t end = t4_max(sign * margins->after[axis], 0);
        if (start || end)
            x = t4_slice(x, axis, .start = start, .stop = t4_max(t4_size(x, axis) - end, 0));
    }
    return x;
}

static void pad_backward(T4Backward *pass) {
    pass->input_grads[0] = inside(pass->grad, pass->attributes, 1);
}

static Tensor4D *pad_constant(Tensor4D *x, const Margins *margins, double value) {
    T4Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] += margins->before[axis] + margins->after[axis];
    Tensor4D *out = t4_empty_in(shape, t4_order_of(x), x->dtype, x->device);
    Tensor4D *kept = inside(x, margins, -1);
    if (!t4_fill_values(out, value) || !t4_copy_into(inside(out, margins, 1), kept))
        return NULL;
    return t4_record(out, &(T4Record){"pad", pad_backward, {kept}, T4_ATTRIBUTES(*margins)});
}

static Tensor4D *mirrored(Tensor4D *x, int axis, int64_t start, int64_t count) {
    return t4_flip(t4_slice(x, axis, .start = start, .stop = start + count), T4_AXES(axis));
}

static Tensor4D *pad_reflect(Tensor4D *x, const Margins *margins) {
    T4Shape shape = x->shape;
    Tensor4D *grown = x;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t before = t4_max(margins->before[axis], 0), after = t4_max(margins->after[axis], 0);
        if (before == 0 && after == 0)
            continue;
        if (t4_max(before, after) >= shape.dims[axis])
            return t4_fail("axis %d of %s is too short to reflect %" PRId64 " elements", axis,
                           t4_shape_text(shape).text, t4_max(before, after));
        grown = t4_concat(axis, mirrored(grown, axis, 1, before), grown,
                          mirrored(grown, axis, shape.dims[axis] - 1 - after, after));
    }
    Tensor4D *out = inside(grown, margins, -1);
    return grown == x ? t4_clone(out) : out; // never a view of x
}

// Aligns amounts with the last axes.
static bool spread_amounts(int64_t *margin, T4Shape amounts, T4Shape shape) {
    if (amounts.rank < 0 || amounts.rank > shape.rank)
        return t4_fail("padding %s has more axes than %s", t4_shape_text(amounts).text,
                       t4_shape_text(shape).text);
    for (int i = 0; i < amounts.rank; i++) {
        if (amounts.dims[i] < -INT64_MAX / 4 || amounts.dims[i] > INT64_MAX / 4)
            return t4_fail("padding %s for %s overflows", t4_shape_text(amounts).text,
                           t4_shape_text(shape).text);
        margin[shape.rank - amounts.rank + i] = amounts.dims[i];
    }
    return true;
}

Tensor4D *t4_pad_with(Tensor4D *x, T4PadOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "pad", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    Margins margins = {0};
    if (!spread_amounts(margins.before, options.before, x->shape) ||
        !spread_amounts(margins.after, options.after, x->shape))
        return t4_op_end(&op, NULL);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (t4_min(margins.before[axis], 0) + t4_min(margins.after[axis], 0) < -x->shape.dims[axis])
            return t4_op_fail(&op, "padding %s and %s crops more than axis %d of %s has",
                              t4_shape_text(options.before).text, t4_shape_text(options.after).text,
                              axis, T4_DIMS(x));
    if (options.mode == T4_PAD_CONSTANT)
        return t4_op_end(&op, pad_constant(x, &margins, options.value));
    if (options.mode == T4_PAD_REFLECT)
        return t4_op_end(&op, pad_reflect(x, &margins));
    return t4_op_fail(&op, "there is no padding mode number %d", (int)options.mode);
}

T4PadOptions t4_pad_defaults(void) {
    return T4_PAD_OPTIONS();
}
