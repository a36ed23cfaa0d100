// Max pooling of dense channels-last [N, C, H, W] tensors.
#ifndef T4_TENSOR_KERNELS_POOL_H
#define T4_TENSOR_KERNELS_POOL_H

#include "tensor/tensor.h"

// Height first. Every window holds at least one pixel of the input.
typedef struct {
    int64_t kernel[2], stride[2], pad[2];
} T4Window;

// `winners` is i32, laid out like y, and holds row * W + column of the first maximum or a NaN.
//
// max_pool           `winners` may be NULL.
// max_pool_backward  Writes all of x_grad: each pixel sums the windows that it won.
#define T4_POOL_KERNELS(X)                                                              \
    X(max_pool, (Tensor4D * y, Tensor4D * winners, const Tensor4D *x, T4Window window)) \
    X(max_pool_backward,                                                                \
      (Tensor4D * x_grad, const Tensor4D *grad, const Tensor4D *winners, T4Window window))

#endif
