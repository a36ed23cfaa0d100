// Gather and scatter-add, which are each other's gradients, and what is built on them.
#include "ops/index.h"

#include "tensor/thread.h"
#include "tensor4d/index.h"

Tensor4D *t4_as_indices(Tensor4D *indices, const Tensor4D *values) {
    if (!t4_given(indices))
        return NULL;
    if (t4_is_float(indices->dtype))
        return t4_fail("indices %s are %s, and integers are needed; use t4_cast()",
                       T4_DIMS(indices), t4_dtype_name(indices->dtype));
    if (indices->device != values->device)
        return t4_fail("indices %s are on %s, and %s is on %s", T4_DIMS(indices),
                       t4_device_name(indices->device), T4_DIMS(values),
                       t4_device_name(values->device));
    return t4_dtype_size(indices->dtype) < 4 ? t4_cast(indices, T4_I32) : indices;
}

// The tensor that is picked from.
typedef struct {
    int axis;
    T4Shape shape;
    T4Layout layout;
} Whole;

static void gather_backward(T4Backward *pass);

static Tensor4D *gather(Tensor4D *x, Tensor4D *index, int axis) {
    if (!x || !index)
        return NULL;
    if (t4_numel(x) == 0 && t4_numel(index) > 0)
        return t4_fail("%s is empty, so no index is in range", T4_DIMS(x));
    Whole whole = {axis, x->shape, t4_order_of(x)};
    Tensor4D *picked = t4_empty_in(index->shape, whole.layout, x->dtype, x->device);
    if (t4_numel(picked) > 0)
        t4_kernels(x)->gather(picked, x, index, axis);
    return t4_record(picked,
                     &(T4Record){"gather", gather_backward, {x}, {index}, T4_ATTRIBUTES(whole)});
}

static void scatter_backward(T4Backward *pass) {
    pass->input_grads[0] = gather(pass->grad, pass->saved[0], *(const int *)pass->attributes);
}

// Sums `picked` into zeros.
static Tensor4D *scatter(Tensor4D *picked, Tensor4D *index, Whole whole) {
    T4Op op;
    if (!index || !t4_op_begin(&op, "scatter_add", T4_FLOATS, T4_OPERANDS(1, &picked)))
        return NULL;
    Tensor4D *sums = t4_empty_in(whole.shape, whole.layout, picked->dtype, picked->device);
    if (t4_fill_values(sums, 0) && t4_numel(picked) > 0)
        t4_kernels(sums)->scatter_add(sums, picked, index, whole.axis);
    T4Record record = {
        "scatter_add", scatter_backward, {picked}, {index}, T4_ATTRIBUTES(whole.axis)};
    return t4_op_end(&op, t4_record(sums, &record));
}

static void gather_backward(T4Backward *pass) {
    pass->input_grads[0] = scatter(pass->grad, pass->saved[0], *(const Whole *)pass->attributes);
}

static bool fits_beside_axis(T4Shape index, T4Shape whole, int axis) {
    for (int i = 0; i < index.rank; i++)
        if (i != axis && index.dims[i] > whole.dims[i])
            return false;
    return index.rank == whole.rank;
}

Tensor4D *t4_gather(Tensor4D *x, int axis, Tensor4D *index) {
    T4Op op;
    if (!t4_op_begin(&op, "gather", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    axis = t4_checked_axis(x->shape, axis);
    if (axis < 0 || !(index = t4_as_indices(index, x)))
        return t4_op_end(&op, NULL);
    if (!fits_beside_axis(index->shape, x->shape, axis))
        return t4_op_fail(&op, "index %s needs the rank of %s, and no larger size but on axis %d",
                          T4_DIMS(index), T4_DIMS(x), axis);
    return t4_op_end(&op, gather(x, index, axis));
}

// The shape with one more axis at its end.
static bool extend(T4Shape *shape, int64_t size) {
    if (shape->rank == T4_MAX_RANK)
        return t4_fail("%s cannot get another axis", t4_shape_text(*shape).text);
    shape->dims[shape->rank++] = size;
    return true;
}

Tensor4D *t4_embedding(Tensor4D *table, Tensor4D *index) {
    T4Op op;
    if (!t4_op_begin(&op, "embedding", T4_AS_IS, T4_OPERANDS(1, &table)))
        return NULL;
    if (table->shape.rank != 2)
        return t4_op_fail(&op, "table %s is not [count, width]", T4_DIMS(table));
    int64_t count = t4_numel(index), width = table->shape.dims[1];
    T4Shape shape = t4_shape(index);
    if (!(index = t4_as_indices(index, table)) || !extend(&shape, width))
        return t4_op_end(&op, NULL);
    Tensor4D *spread = t4_expand(t4_reshape(index, T4_SHAPE(count, 1)), T4_SHAPE(count, width));
    return t4_op_end(&op, t4_reshape(gather(table, spread, 0), shape));
}

Tensor4D *t4_one_hot_with(Tensor4D *labels, int64_t classes, T4TensorOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "one_hot", T4_AS_IS, T4_OPERANDS(1, &labels)))
        return NULL;
    if (classes < 1)
        return t4_op_fail(&op, "labels %s need at least one class, not %" PRId64, T4_DIMS(labels),
                          classes);
    Whole whole = {labels->shape.rank, labels->shape, t4_row_major_order(labels->shape.rank + 1)};
    if (!(labels = t4_as_indices(labels, labels)) || !extend(&whole.shape, classes))
        return t4_op_end(&op, NULL);
    Tensor4D *index = t4_unsqueeze(labels, -1);
    Tensor4D *ones = t4_empty(t4_shape(index), T4_F32, labels->device);
    t4_fill_values(ones, 1);
    Tensor4D *hot = t4_cast(scatter(ones, index, whole), options.dtype);
    return t4_op_end(&op, t4_set_requires_grad(hot, options.requires_grad));
}
