// Pooling and resizing of [N, C, H, W] pictures. Outputs are channels-last in memory.
#ifndef TENSOR4D_POOL_H
#define TENSOR4D_POOL_H

#include "tensor.h"

T4_API_BEGIN

enum { T4_STRIDE_OF_KERNEL = INT32_MIN };

typedef struct {
    int kernel, stride, padding; // for both axes; padding is at most half the kernel
    int kernels[2], strides[2];  // for each axis, instead of the above, unless both are 0
    int paddings[2];             // for each axis, on top of `padding`
} T4PoolOptions;

// The kernel size comes first: T4_POOL_OPTIONS(3, .stride = 2).
#define T4_POOL_OPTIONS(...) \
    T4_OPTIONS(T4PoolOptions, .stride = T4_STRIDE_OF_KERNEL, .kernel = __VA_ARGS__)
T4PoolOptions t4_pool_defaults(void);

// t4_max_pool2d(x, 3, .stride = 2, .padding = 1). Of equal maxima, the first in row-major order
// gets the gradient. NaN wins.
#define t4_max_pool2d(x, ...) t4_max_pool2d_with(x, T4_POOL_OPTIONS(__VA_ARGS__))
Tensor4D *t4_max_pool2d_with(Tensor4D *x, T4PoolOptions options);

// Padding counts as zeros.
#define t4_avg_pool2d(x, ...) t4_avg_pool2d_with(x, T4_POOL_OPTIONS(__VA_ARGS__))
Tensor4D *t4_avg_pool2d_with(Tensor4D *x, T4PoolOptions options);

// Averages down to height x width.
Tensor4D *t4_adaptive_avg_pool2d(Tensor4D *x, int64_t height, int64_t width);

typedef enum { T4_NEAREST, T4_BILINEAR } T4Interpolation;

// Resizes to height x width. Corners are not aligned.
Tensor4D *t4_interpolate(Tensor4D *x, int64_t height, int64_t width, T4Interpolation mode);

T4_API_END

#endif
