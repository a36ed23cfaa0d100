// Views: other strides over the same data.
#include "ops/op.h"

#include <inttypes.h>

static void move_data(Tensor4D *view, int64_t elements) {
    if (t4_numel(view) > 0)
        view->data = (char *)view->data + elements * (int64_t)t4_dtype_size(view->dtype);
}

// ---- Reshape

static bool resolve_shape(T4Shape *shape, const Tensor4D *x) {
    T4Shape asked = *shape;
    int unknown = -1;
    for (int axis = 0; axis < shape->rank && axis < T4_MAX_RANK && unknown < 0; axis++)
        if (shape->dims[axis] == -1)
            shape->dims[unknown = axis] = 1;
    int64_t known = t4_checked_count(*shape);
    if (unknown >= 0 && known > 0)
        shape->dims[unknown] = t4_numel(x) / known;
    if (known >= 0 && t4_count_from(*shape, 0) == t4_numel(x) && (unknown < 0 || known > 0))
        return true;
    return t4_fail("%s cannot become %s", T4_DIMS(x), t4_shape_text(asked).text);
}

// Deals the old axes out to the new ones from the back. A new axis may span several old ones only
// if they follow each other evenly in memory.
static bool find_strides(Tensor4D *view, const Tensor4D *x) {
    int next = x->shape.rank - 1;
    int64_t left = 1, stride = 1; // what remains of the old axes taken so far
    for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
        int64_t size = view->shape.dims[axis];
        for (; left % size != 0; next--) {
            if (left == 1)
                stride = x->strides[next];
            else if (x->shape.dims[next] > 1 && x->strides[next] != stride * left)
                return false;
            left *= x->shape.dims[next];
        }
        view->strides[axis] = stride;
        stride *= size;
        left /= size;
    }
    return true;
}

static void reshape_backward(T4Backward *pass) {
    pass->input_grads[0] = t4_reshape(pass->grad, pass->shapes[0]);
}

static Tensor4D *reshaped(Tensor4D *x, T4Shape shape) {
    Tensor4D *view = t4_bare_alias(x);
    if (!view)
        return NULL;
    view->shape = shape;
    if (t4_numel(x) == 0)
        t4_set_dense_strides(view, t4_row_major_order(shape.rank));
    else if (!find_strides(view, x))
        return reshaped(t4_contiguous(x), shape);
    return t4_record(view, &(T4Record){"reshape", reshape_backward, {x}, .is_view = true});
}

Tensor4D *t4_reshape(Tensor4D *x, T4Shape shape) {
    T4Op op;
    if (!t4_op_begin(&op, "reshape", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    if (!resolve_shape(&shape, x))
        return t4_op_end(&op, NULL);
    return t4_op_end(&op, t4_same_shape(shape, x->shape) ? x : reshaped(x, shape));
}

Tensor4D *t4_flatten(Tensor4D *x) {
    if (x && x->shape.rank == 0)
        return t4_fail("flatten: a scalar has no batch axis");
    return t4_reshape(x, T4_SHAPE(t4_shape(x).dims[0], t4_count_from(t4_shape(x), 1)));
}

Tensor4D *t4_unsqueeze(Tensor4D *x, int axis) {
    T4Shape shape = t4_shape(x);
    int place = axis < 0 ? axis + shape.rank + 1 : axis;
    if (x && (shape.rank == T4_MAX_RANK || place < 0 || place > shape.rank))
        return t4_fail("unsqueeze: %s cannot get a new axis %d", T4_DIMS(x), axis);
    if (!x)
        return t4_reshape(x, shape);
    for (int i = shape.rank++; i > place; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[place] = 1;
    return t4_reshape(x, shape);
}

Tensor4D *t4_squeeze(Tensor4D *x, int axis) {
    T4Op op;
    if (!t4_op_begin(&op, "squeeze", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    T4Shape shape = x->shape;
    int place = t4_checked_axis(shape, axis);
    if (place < 0 || shape.dims[place] != 1)
        return t4_op_fail(&op, "axis %d of %s does not have size 1", axis, T4_DIMS(x));
    for (shape.rank--; place < shape.rank; place++)
        shape.dims[place] = shape.dims[place + 1];
    return t4_op_end(&op, t4_reshape(x, shape));
}

// ---- Permute

static void permute_backward(T4Backward *pass) {
    pass->input_grads[0] = t4_permute(pass->grad, *(const T4Axes *)pass->attributes);
}

Tensor4D *t4_permute(Tensor4D *x, T4Axes order) {
    T4Op op;
    if (!t4_op_begin(&op, "permute", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    Tensor4D *view = t4_bare_alias(x);
    T4Axes inverse = {.rank = order.rank};
    unsigned seen = 0;
    for (int i = 0; view && order.rank == x->shape.rank && i < order.rank; i++) {
        int axis = t4_checked_axis(x->shape, order.dims[i]);
        if (axis < 0)
            break;
        seen |= 1U << axis;
        inverse.dims[axis] = i;
        view->shape.dims[i] = x->shape.dims[axis];
        view->strides[i] = x->strides[axis];
    }
    if (order.rank != x->shape.rank || seen != (1U << x->shape.rank) - 1)
        return t4_op_fail(&op, "%s is not an order of the axes of %s", t4_shape_text(order).text,
                          T4_DIMS(x));
    return t4_op_end(
        &op,
        t4_record(view,
                  &(T4Record){
                      "permute", permute_backward, {x}, .is_view = true, T4_ATTRIBUTES(inverse)}));
}

Tensor4D *t4_transpose(Tensor4D *x, int axis_a, int axis_b) {
    T4Op op;
    if (!t4_op_begin(&op, "transpose", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    int a = t4_checked_axis(x->shape, axis_a), b = t4_checked_axis(x->shape, axis_b);
    if (a < 0 || b < 0)
        return t4_op_end(&op, NULL);
    T4Axes order = {x->shape.rank, {0, 1, 2, 3, 4, 5}};
    order.dims[a] = b;
    order.dims[b] = a;
    return t4_op_end(&op, t4_permute(x, order));
}

// ---- Expand

static void expand_backward(T4Backward *pass) {
    pass->input_grads[0] = t4_sum_to(pass->grad, pass->shapes[0]);
}

Tensor4D *t4_expand(Tensor4D *x, T4Shape shape) {
    T4Op op;
    if (!t4_op_begin(&op, "expand", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    int added = shape.rank - x->shape.rank;
    for (int axis = added; added >= 0 && axis < shape.rank && axis < T4_MAX_RANK; axis++)
        if (shape.dims[axis] == -1)
            shape.dims[axis] = x->shape.dims[axis - added];
    if (t4_checked_count(shape) < 0 || !t4_broadcasts_to(x->shape, shape))
        return t4_op_fail(&op, "%s does not broadcast to %s", T4_DIMS(x),
                          t4_shape_text(shape).text);
    if (t4_same_shape(x->shape, shape))
        return t4_op_end(&op, x);
    Tensor4D *view = t4_bare_alias(x);
    if (view)
        *view = t4_broadcast_view(view, shape);
    return t4_op_end(&op,
                     t4_record(view, &(T4Record){"expand", expand_backward, {x}, .is_view = true}));
}

// ---- Slice

typedef struct {
    int axis;
    T4SliceOptions range;
    T4Layout layout; // of the whole, which its gradient keeps
} Slice;

static void unslice_backward(T4Backward *pass) {
    const Slice *slice = pass->attributes;
    pass->input_grads[0] = t4_slice_with(pass->grad, slice->axis, slice->range);
}

static void slice_backward(T4Backward *pass) {
    const Slice *slice = pass->attributes;
    Tensor4D *grad = pass->grad;
    Tensor4D *whole = t4_empty_in(pass->shapes[0], slice->layout, grad->dtype, grad->device);
    if (t4_fill_values(whole, 0) &&
        t4_copy_into(t4_slice_with(whole, slice->axis, slice->range), grad))
        pass->input_grads[0] = t4_record(
            whole, &(T4Record){"unslice", unslice_backward, {grad}, T4_ATTRIBUTES(*slice)});
}

static int64_t clip_index(int64_t index, int64_t size) {
    return index < 0 ? t4_max(index + size, 0) : t4_min(index, size);
}

Tensor4D *t4_slice_with(Tensor4D *x, int axis, T4SliceOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "slice", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    if (options.step < 1)
        return t4_op_fail(&op, "step %" PRId64 " for %s is not positive", options.step, T4_DIMS(x));
    Slice slice = {t4_checked_axis(x->shape, axis), options, t4_order_of(x)};
    Tensor4D *view = slice.axis < 0 ? NULL : t4_bare_alias(x);
    if (!view)
        return t4_op_end(&op, NULL);
    int64_t size = x->shape.dims[slice.axis], step = t4_min(options.step, t4_max(size, 1));
    int64_t start = clip_index(options.start, size), stop = clip_index(options.stop, size);
    view->shape.dims[slice.axis] = t4_ceil_div(t4_max(stop - start, 0), step);
    view->strides[slice.axis] *= step;
    move_data(view, start * x->strides[slice.axis]);
    return t4_op_end(
        &op,
        t4_record(view, &(T4Record){
                            "slice", slice_backward, {x}, .is_view = true, T4_ATTRIBUTES(slice)}));
}

Tensor4D *t4_select(Tensor4D *x, int axis, int64_t index) {
    T4Op op;
    if (!t4_op_begin(&op, "select", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    int64_t size = t4_size(x, axis);
    if (index < -size || index >= size)
        return t4_op_fail(&op, "axis %d of %s has no position %" PRId64, axis, T4_DIMS(x), index);
    int64_t start = index < 0 ? index + size : index;
    return t4_op_end(&op, t4_squeeze(t4_slice(x, axis, .start = start, .stop = start + 1), axis));
}

T4SliceOptions t4_slice_defaults(void) {
    return T4_SLICE_OPTIONS();
}
