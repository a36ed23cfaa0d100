// Operations that copy: to another layout, dtype or device, reversed, or joined.
#include "ops/op.h"
#include "tensor/thread.h"

// ---- Layout, dtype and device

typedef struct {
    T4Layout layout;
    T4Dtype dtype;
    T4Device device;
} Form;

static Form form_of(const Tensor4D *x) {
    return (Form){t4_order_of(x), x->dtype, x->device};
}

static void copy_backward(T4Backward *pass);

static Tensor4D *copy_in_form(Tensor4D *x, Form form) {
    Tensor4D *copy = t4_empty_in(x->shape, form.layout, form.dtype, form.device);
    if (!t4_copy_into(copy, x))
        return NULL;
    Form source = form_of(x);
    return t4_record(copy, &(T4Record){"copy", copy_backward, {x}, T4_ATTRIBUTES(source)});
}

static Tensor4D *in_form(Tensor4D *x, Form form) {
    bool already = x->dtype == form.dtype && x->device == form.device;
    return already && t4_has_layout(x, form.layout) ? x : copy_in_form(x, form);
}

// The gradient goes back in the source's layout, which is what the operations before it work in.
static void copy_backward(T4Backward *pass) {
    pass->input_grads[0] = in_form(pass->grad, *(const Form *)pass->attributes);
}

Tensor4D *t4_in_layout(Tensor4D *x, T4Layout layout) {
    return x ? in_form(x, (Form){layout, x->dtype, x->device}) : NULL;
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

Tensor4D *t4_in_rows(Tensor4D *x, int axis) {
    enum { LEAST_INNER = 16 };
    if (!x ||
        (x->strides[axis] >= LEAST_INNER && x->shape.dims[axis] <= INT32_MAX && t4_is_dense(x)))
        return x;
    return t4_in_layout(x, order_ending_in(x, axis));
}

static Tensor4D *relayout(const char *name, Tensor4D *x, T4Layout (*order)(int rank)) {
    T4Op op;
    if (!t4_op_begin(&op, name, T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    return t4_op_end(&op, t4_in_layout(x, order(x->shape.rank)));
}

Tensor4D *t4_contiguous(Tensor4D *x) {
    return relayout("contiguous", x, t4_row_major_order);
}

Tensor4D *t4_channels_last(Tensor4D *x) {
    return relayout("channels_last", x, t4_channels_last_order);
}

Tensor4D *t4_weight_layout(Tensor4D *x) {
    return relayout("weight_layout", x, t4_weight_order);
}

Tensor4D *t4_clone(Tensor4D *x) {
    T4Op op;
    if (!t4_op_begin(&op, "clone", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    return t4_op_end(&op, copy_in_form(x, form_of(x)));
}

Tensor4D *t4_cast(Tensor4D *x, T4Dtype dtype) {
    T4Op op;
    if (!t4_op_begin(&op, "cast", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    Form form = {t4_order_of(x), dtype, x->device};
    return t4_op_end(&op, x->dtype == dtype ? x : copy_in_form(x, form));
}

Tensor4D *t4_to_device(Tensor4D *x, T4Device device) {
    T4Op op;
    if (!t4_op_begin(&op, "to_device", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    Form form = {t4_order_of(x), x->dtype, device};
    return t4_op_end(&op, x->device == device ? x : copy_in_form(x, form));
}

// ---- Flip

static void flip_backward(T4Backward *pass) {
    pass->input_grads[0] = t4_flip(pass->grad, *(const T4Axes *)pass->attributes);
}

Tensor4D *t4_flip(Tensor4D *x, T4Axes axes) {
    T4Op op;
    if (!t4_op_begin(&op, "flip", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    unsigned chosen = 0;
    if (!t4_axis_set(x->shape, axes, &chosen))
        return t4_op_end(&op, NULL);
    Tensor4D reversed = *x;
    for (int axis = 0; axis < x->shape.rank && t4_numel(x) > 0; axis++) {
        if (chosen & (1U << axis)) {
            int64_t last = (x->shape.dims[axis] - 1) * x->strides[axis];
            reversed.data = (char *)reversed.data + last * t4_dtype_size(x->dtype);
            reversed.strides[axis] = -x->strides[axis];
        }
    }
    Tensor4D *out = t4_copy_as(&reversed, t4_order_of(x), x->dtype);
    return t4_op_end(&op,
                     t4_record(out, &(T4Record){"flip", flip_backward, {x}, T4_ATTRIBUTES(axes)}));
}

// ---- Concat

typedef struct {
    int axis;
    int64_t start, stop;
} Place;

// Each part has a node of its own, chained to that of the part before, so any number can be joined.
static void part_backward(T4Backward *pass) {
    const Place *place = pass->attributes;
    pass->input_grads[0] = pass->grad;
    if (pass->needed[1])
        pass->input_grads[1] =
            t4_slice(pass->grad, place->axis, .start = place->start, .stop = place->stop);
}

static bool joined_shape(T4Shape *shape, int axis, int count, Tensor4D *const *parts) {
    const Tensor4D *first = parts[0];
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        if (!t4_given(parts[i]) || !t4_check_alike(first, parts[i]))
            return false;
        *shape = parts[i]->shape;
        total = t4_min(total + shape->dims[axis], INT64_MAX / 2);
        shape->dims[axis] = first->shape.dims[axis];
        if (!t4_same_shape(*shape, first->shape))
            return t4_fail("%s and %s differ in more than axis %d", T4_DIMS(first),
                           T4_DIMS(parts[i]), axis);
    }
    shape->dims[axis] = total;
    return true;
}

static const Tensor4D *largest_of(int count, Tensor4D *const *parts) {
    const Tensor4D *largest = parts[0];
    for (int i = 1; i < count; i++)
        if (t4_numel(parts[i]) > t4_numel(largest))
            largest = parts[i];
    return largest;
}

Tensor4D *t4_concat_with(int axis, int count, Tensor4D *const *parts) {
    if (count < 1 || !parts)
        return t4_fail("concat: there is nothing to join");
    Tensor4D *first = parts[0];
    T4Op op;
    if (!t4_op_begin(&op, "concat", T4_AS_IS, T4_OPERANDS(1, &first)))
        return NULL;
    T4Shape shape;
    Place place = {.axis = t4_checked_axis(first->shape, axis)};
    if (place.axis < 0 || !joined_shape(&shape, place.axis, count, parts))
        return t4_op_end(&op, NULL);

    T4Layout layout = t4_order_of(largest_of(count, parts));
    Tensor4D *whole = t4_empty_in(shape, layout, first->dtype, first->device), *out = whole;
    for (int i = 0; i < count && out; i++) {
        place.start = place.stop;
        place.stop += parts[i]->shape.dims[place.axis];
        t4_copy_into(t4_slice(whole, axis, .start = place.start, .stop = place.stop), parts[i]);
        out =
            t4_record(t4_bare_alias(whole),
                      &(T4Record){"concat", part_backward, {out, parts[i]}, T4_ATTRIBUTES(place)});
    }
    return t4_op_end(&op, out);
}
