// Shapes, strides and broadcasting.
#include "tensor/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// Leaves room to multiply a count by an element's size without overflow.
static const int64_t MOST_ELEMENTS = INT64_C(1) << 56;

bool t4_same_shape(T4Shape a, T4Shape b) {
    if (a.rank != b.rank)
        return false;
    for (int axis = 0; axis < a.rank && axis < T4_MAX_RANK; axis++)
        if (a.dims[axis] != b.dims[axis])
            return false;
    return true;
}

T4ShapeText t4_shape_text(T4Shape shape) {
    T4ShapeText result = {"["};
    size_t length = 1;
    for (int axis = 0; axis < shape.rank && axis < T4_MAX_RANK; axis++)
        length += snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                           axis ? "," : "", shape.dims[axis]);
    result.text[length] = ']';
    return result;
}

int64_t t4_checked_count(T4Shape shape) {
    if (shape.rank < 0 || shape.rank > T4_MAX_RANK) {
        t4_fail("a shape has 0 to %d axes, not %d", T4_MAX_RANK, shape.rank);
        return -1;
    }
    int64_t span = 1; // as if no axis were empty, since strides must not overflow either
    for (int axis = 0; axis < shape.rank; axis++) {
        bool negative = shape.dims[axis] < 0;
        if (negative || __builtin_mul_overflow(span, t4_max(shape.dims[axis], 1), &span) ||
            span > MOST_ELEMENTS) {
            t4_fail("shape %s %s", t4_shape_text(shape).text,
                    negative ? "has a negative size" : "is too large: its size overflows");
            return -1;
        }
    }
    return t4_count_from(shape, 0);
}

int64_t t4_count_from(T4Shape shape, int first_axis) {
    int64_t count = 1;
    for (int axis = first_axis; axis < shape.rank; axis++)
        count *= shape.dims[axis];
    return count;
}

int t4_checked_axis(T4Shape shape, int64_t axis) {
    if (axis >= -shape.rank && axis < shape.rank)
        return (int)(axis < 0 ? axis + shape.rank : axis);
    t4_fail("shape %s has no axis %" PRId64, t4_shape_text(shape).text, axis);
    return -1;
}

// ---- Broadcasting

static int64_t size_from_back(T4Shape shape, int back) {
    return back <= shape.rank ? shape.dims[shape.rank - back] : 1;
}

bool t4_broadcast_shapes(T4Shape a, T4Shape b, T4Shape *both) {
    *both = (T4Shape){.rank = (int)t4_max(a.rank, b.rank)};
    for (int back = 1; back <= both->rank; back++) {
        int64_t first = size_from_back(a, back), second = size_from_back(b, back);
        if (first != second && first != 1 && second != 1)
            return false;
        both->dims[both->rank - back] = first == 1 ? second : first;
    }
    return true;
}

bool t4_broadcasts_to(T4Shape from, T4Shape to) {
    T4Shape both;
    return t4_broadcast_shapes(from, to, &both) && t4_same_shape(both, to);
}

Tensor4D t4_broadcast_view(const Tensor4D *tensor, T4Shape shape) {
    Tensor4D view = *tensor;
    view.shape = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        int own = axis - (shape.rank - tensor->shape.rank);
        view.strides[axis] = own < 0 || tensor->shape.dims[own] == 1 ? 0 : tensor->strides[own];
    }
    return view;
}

// ---- Layouts

T4Layout t4_row_major_order(int rank) {
    T4Layout layout = {{0}};
    for (int i = 0; i < rank && i < T4_MAX_RANK; i++)
        layout.axes[i] = i;
    return layout;
}

T4Layout t4_channels_last_order(int rank) {
    T4Layout layout = {{0}};
    for (int i = 1; i < rank; i++)
        layout.axes[i] = i == rank - 1 ? 1 : i + 1;
    return layout;
}

T4Layout t4_weight_order(int rank) {
    T4Layout layout = {{0}};
    for (int i = 0; i < rank; i++)
        layout.axes[i] = i < rank - 2 ? i + 2 : rank - 1 - i;
    return layout;
}

// Sorts the axes by falling stride. Those of size 1 and broadcast ones say nothing of the order,
// and stay in their places.
T4Layout t4_order_of(const Tensor4D *tensor) {
    T4Layout layout = t4_row_major_order(tensor->shape.rank);
    int64_t key[T4_MAX_RANK];
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        key[axis] = tensor->shape.dims[axis] > 1 ? llabs(tensor->strides[axis]) : 0;
    for (int i = 0; i < tensor->shape.rank; i++) {
        for (int j = i + 1; key[layout.axes[i]] && j < tensor->shape.rank; j++) {
            int outer = layout.axes[i], inner = layout.axes[j];
            if (key[inner] > key[outer]) {
                layout.axes[i] = inner;
                layout.axes[j] = outer;
            }
        }
    }
    return layout;
}

void t4_set_dense_strides(Tensor4D *tensor, T4Layout layout) {
    int64_t stride = 1;
    for (int i = tensor->shape.rank - 1; i >= 0; i--) {
        tensor->strides[layout.axes[i]] = stride;
        stride *= t4_max(tensor->shape.dims[layout.axes[i]], 1);
    }
}

bool t4_has_layout(const Tensor4D *tensor, T4Layout layout) {
    int64_t stride = 1;
    for (int i = tensor->shape.rank - 1; i >= 0; i--) {
        int64_t size = tensor->shape.dims[layout.axes[i]];
        if (size > 1 && tensor->strides[layout.axes[i]] != stride)
            return false;
        stride *= t4_max(size, 1);
    }
    return true;
}

bool t4_is_dense(const Tensor4D *tensor) {
    return t4_has_layout(tensor, t4_order_of(tensor));
}

bool t4_overlaps_itself(const Tensor4D *tensor) {
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        if (tensor->shape.dims[axis] > 1 && tensor->strides[axis] == 0)
            return true;
    return false;
}
