// A dense tensor seen as rows along one of its axes.
#ifndef T4_TENSOR_KERNELS_ROWS_H
#define T4_TENSOR_KERNELS_ROWS_H

#include "tensor/portable.h"
#include "tensor/tensor.h"

// In memory the tensor is [count / inner, classes, inner], so a row's values are `inner` apart.
// Unless that is 1, there are fewer than 2^31 classes.
typedef struct {
    int64_t count, classes, inner;
} T4Rows;

// For a dense tensor that is not empty.
static inline T4Rows t4_rows_along(const Tensor4D *tensor, int axis) {
    int64_t classes = tensor->shape.dims[axis];
    T4Rows rows = {t4_numel(tensor) / classes, classes, classes > 1 ? tensor->strides[axis] : 1};
    return rows;
}

T4_PORTABLE int64_t t4_row_start(T4Rows rows, int64_t row) {
    return rows.inner == 1 ? row * rows.classes
                           : row / rows.inner * rows.classes * rows.inner + row % rows.inner;
}

#endif
