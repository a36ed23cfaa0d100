// Activations that are more than a function of one element: gates, and snake.
#ifndef TENSOR4D_GATE_H
#define TENSOR4D_GATE_H

#include "tensor.h"

T4_API_BEGIN

// The last axis, whose size must be even, splits into A and then B.
Tensor4D *t4_geglu(Tensor4D *x);      // A * gelu(B)
Tensor4D *t4_geglu_tanh(Tensor4D *x); // A * gelu_tanh(B)
Tensor4D *t4_swiglu(Tensor4D *x);     // silu(A) * B

// x + sin(alpha x)^2 / beta for x [N, C, ...], with alpha and beta [C]. A NULL beta stands for
// alpha. The divisor keeps its sign, and is at least 1e-9 in size. The output is channels-last.
Tensor4D *t4_snake(Tensor4D *x, Tensor4D *alpha, Tensor4D *beta);

T4_API_END

#endif
