#include "ops/op.h"

#include "tensor/thread.h"

bool t4_check_alike(const Tensor4D *first, const Tensor4D *operand) {
    if (operand->device != first->device)
        return t4_fail("operands are on different devices: %s on %s and %s on %s", T4_DIMS(first),
                       t4_device_name(first->device), T4_DIMS(operand),
                       t4_device_name(operand->device));
    if (operand->dtype != first->dtype)
        return t4_fail("operands have mixed dtypes: %s is %s and %s is %s; use t4_cast()",
                       T4_DIMS(first), t4_dtype_name(first->dtype), T4_DIMS(operand),
                       t4_dtype_name(operand->dtype));
    return true;
}

static bool check_operands(const T4Operands *operands, T4Accepts accepts) {
    const Tensor4D *first = *operands->tensors[0];
    if (!t4_given(first))
        return false;
    for (int i = 1; i < T4_MAX_INPUTS && operands->tensors[i]; i++) {
        const Tensor4D *operand = *operands->tensors[i];
        if (i < operands->required && !t4_given(operand))
            return false;
        if (operand && !t4_check_alike(first, operand))
            return false;
    }
    if (accepts == T4_FLOATS && !t4_is_float(first->dtype))
        return t4_fail("%s is %s, and a floating-point tensor is needed; use t4_cast()",
                       T4_DIMS(first), t4_dtype_name(first->dtype));
    return true;
}

bool t4_op_begin(T4Op *op, const char *name, T4Accepts accepts, const T4Operands *operands) {
    t4_trace_begin(name, false);
    *op = (T4Op){.scope = t4_scope_begin(), .failures = t4_failure_count()};
    if (!check_operands(operands, accepts))
        return t4_op_end(op, NULL);
    op->dtype = (*operands->tensors[0])->dtype;
    op->converts = accepts != T4_AS_IS;
    T4Dtype dtype = op->converts ? t4_compute_dtype(op->dtype) : op->dtype;
    for (int i = 0; dtype != op->dtype && i < T4_MAX_INPUTS && operands->tensors[i]; i++) {
        Tensor4D **operand = operands->tensors[i];
        if (*operand && !(*operand = t4_cast(*operand, dtype)))
            return t4_op_end(op, NULL);
    }
    return true;
}

Tensor4D *t4_op_end(T4Op *op, Tensor4D *result) {
    if (result && op->converts && result->dtype != op->dtype)
        result = t4_cast(result, op->dtype);
    result = t4_scope_return(op->scope, op->failures == t4_failure_count() ? result : NULL);
    t4_trace_end(1, &result);
    return result;
}

bool t4_axis_set(T4Shape shape, T4Axes axes, unsigned *set) {
    *set = 0;
    for (int i = 0; i < axes.rank; i++) {
        int axis = i < T4_MAX_RANK ? t4_checked_axis(shape, axes.dims[i]) : -1;
        if (axis < 0 || *set & (1U << axis))
            return t4_fail("axes %s repeat an axis of %s", t4_shape_text(axes).text,
                           t4_shape_text(shape).text);
        *set |= 1U << axis;
    }
    return true;
}

// The operand whose layout the result takes: the first that is not broadcast.
static const Tensor4D *leading_operand(T4Shape shape, const Tensor4D *const *operands) {
    for (int i = 0; i < 3 && operands[i]; i++)
        if (t4_same_shape(operands[i]->shape, shape) && !t4_overlaps_itself(operands[i]))
            return operands[i];
    const Tensor4D *largest = operands[0];
    for (int i = 1; i < 3 && operands[i]; i++)
        if (t4_numel(operands[i]) > t4_numel(largest))
            largest = operands[i];
    return largest;
}

Tensor4D *t4_map(T4Map map, const Tensor4D *a, const Tensor4D *b, const Tensor4D *c) {
    if (!t4_given(a))
        return NULL;
    const Tensor4D *operands[] = {a, b, c};
    T4Shape shape = a->shape;
    for (int i = 1; i < 3 && operands[i]; i++) {
        T4Shape so_far = shape;
        if (!t4_broadcast_shapes(so_far, operands[i]->shape, &shape))
            return t4_fail("shapes %s and %s do not broadcast", t4_shape_text(so_far).text,
                           T4_DIMS(operands[i]));
    }
    Tensor4D leader = t4_broadcast_view(leading_operand(shape, operands), shape);
    Tensor4D *out = t4_empty_like(&leader);
    return t4_map_into(out, map, a, b, c) ? out : NULL;
}

Tensor4D *t4_empty_channels_last(T4Shape shape, const Tensor4D *like) {
    return t4_empty_in(shape, t4_channels_last_order(shape.rank), like->dtype, like->device);
}

Tensor4D *t4_constant(const double *values, T4Shape shape, T4Dtype dtype, T4Device device) {
    Tensor4D *constant = t4_empty(shape, dtype, device);
    if (t4_set_array(constant, values, T4_F64, t4_numel(constant)))
        return constant;
    t4_free(constant);
    return NULL;
}

Tensor4D *t4_reuse_or_empty(Tensor4D *grad) {
    return grad && t4_is_expendable(grad) ? t4_bare_alias(grad) : t4_empty_like(grad);
}

Tensor4D *t4_per_channel(Tensor4D *values, int rank) {
    if (!t4_given(values))
        return NULL;
    T4Shape shape = values->shape;
    for (int axis = 2; axis < rank; axis++)
        shape.dims[shape.rank++] = 1;
    return t4_reshape(values, shape);
}
