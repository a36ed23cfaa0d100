// The geometry that max pooling and average pooling share.
#ifndef T4_OPS_POOL_WINDOW_H
#define T4_OPS_POOL_WINDOW_H

#include "tensor/kernels/pool.h"
#include "tensor4d/pool.h"

// Whether the shape is [N, C, H, W] with at least one pixel. Fails with a message if not.
bool t4_check_picture(T4Shape shape);

// Resolves the options for such an input, and gives the output's shape. Fails if they do not fit.
bool t4_pool_window(T4Window *window, T4Shape *output, T4Shape input, T4PoolOptions options);

#endif
