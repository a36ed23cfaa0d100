// Selecting by position. Indices have any integer dtype, and one that is negative or too large is
// an error. Gradients of repeated positions are summed in a fixed order.
#ifndef TENSOR4D_INDEX_H
#define TENSOR4D_INDEX_H

#include "tensor.h"

T4_API_BEGIN

// For axis 1, out[i][j][k] = x[i][index[i][j][k]][k]. x has any dtype. The index has x's rank, is
// no larger on the other axes, and gives the result its shape.
Tensor4D *t4_gather(Tensor4D *x, int axis, Tensor4D *index);

// Rows of a table [count, width]: an index [...] gives [..., width].
Tensor4D *t4_embedding(Tensor4D *table, Tensor4D *index);

// Labels [...] give [..., classes], f32 unless `.dtype` is given, on the labels' device.
#define t4_one_hot(labels, classes, ...) \
    t4_one_hot_with(labels, classes, T4_TENSOR_OPTIONS(__VA_ARGS__))
Tensor4D *t4_one_hot_with(Tensor4D *labels, int64_t classes, T4TensorOptions options);

T4_API_END

#endif
