// Views and copies, for every dtype. A view shares its data with the tensor that it was made from.
#ifndef TENSOR4D_SHAPE_H
#define TENSOR4D_SHAPE_H

#include "tensor.h"

T4_API_BEGIN

// ---- Views

// The same elements in row-major order; one size may be -1. Copies if no strides can express it.
Tensor4D *t4_reshape(Tensor4D *x, T4Shape shape);
// [N, ...] to [N, the rest].
Tensor4D *t4_flatten(Tensor4D *x);
// Adds or removes an axis of size 1.
Tensor4D *t4_unsqueeze(Tensor4D *x, int axis);
Tensor4D *t4_squeeze(Tensor4D *x, int axis);
// Axis i of the result is axis order[i] of x.
Tensor4D *t4_permute(Tensor4D *x, T4Axes order);
Tensor4D *t4_transpose(Tensor4D *x, int axis_a, int axis_b);
// Repeats axes of size 1, and adds axes in front. A size of -1 keeps x's.
Tensor4D *t4_expand(Tensor4D *x, T4Shape shape);

typedef struct {
    int64_t start, stop, step; // as in Python: negative ends count from the back, and are clipped
} T4SliceOptions;

#define T4_SLICE_OPTIONS(...) T4_OPTIONS(T4SliceOptions, .stop = INT64_MAX, .step = 1, __VA_ARGS__)
T4SliceOptions t4_slice_defaults(void);

// t4_slice(x, 1, .start = 2, .stop = 6) is x[:, 2:6]. The step must be positive.
#define t4_slice(x, axis, ...) t4_slice_with(x, axis, T4_SLICE_OPTIONS(__VA_ARGS__))
Tensor4D *t4_slice_with(Tensor4D *x, int axis, T4SliceOptions options);
// One position of an axis, without that axis.
Tensor4D *t4_select(Tensor4D *x, int axis, int64_t index);

// ---- Copies

Tensor4D *t4_clone(Tensor4D *x);
Tensor4D *t4_flip(Tensor4D *x, T4Axes axes);

#define t4_concat(axis, ...) t4_concat_with(axis, T4_LIST(Tensor4D *, __VA_ARGS__))
Tensor4D *t4_concat_with(int axis, int count, Tensor4D *const *parts);

// ---- Conversions. Each gives a view if x is already as asked.

// To an integer dtype, fractions are cut off, NaN becomes 0 and values out of range wrap.
Tensor4D *t4_cast(Tensor4D *x, T4Dtype dtype);
Tensor4D *t4_to_device(Tensor4D *x, T4Device device);

// Layouts change strides, never shape or values. Every operation takes any of them.
Tensor4D *t4_contiguous(Tensor4D *x);
// Axis 1 varies fastest: what convolutions, pooling and norms work in and put out.
Tensor4D *t4_channels_last(Tensor4D *x);
// Axis 0 varies fastest, then axis 1: how layers store convolution and linear weights.
Tensor4D *t4_weight_layout(Tensor4D *x);

T4_API_END

#endif
