// Matrix products.
#ifndef TENSOR4D_LINEAR_H
#define TENSOR4D_LINEAR_H

#include "elementwise.h"

T4_API_BEGIN

// [..., M, K] times [..., K, N]. Leading axes broadcast, and a vector serves as a row on the left
// or a column on the right.
Tensor4D *t4_matmul(Tensor4D *a, Tensor4D *b);

// x [..., in] times the transpose of weight [out, in], then the options of t4_bias_act() along the
// last axis: t4_linear(x, w, .bias = b, .act = T4_RELU). `out_scale` needs x to be [N, in].
#define t4_linear(x, weight, ...) t4_linear_with(x, weight, T4_BIAS_ACT_OPTIONS(__VA_ARGS__))
Tensor4D *t4_linear_with(Tensor4D *x, Tensor4D *weight, T4BiasActOptions options);

T4_API_END

#endif
