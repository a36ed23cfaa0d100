// Snake: y = x + sin(alpha x)^2 / divisor(beta).
#ifndef T4_TENSOR_KERNELS_SNAKE_H
#define T4_TENSOR_KERNELS_SNAKE_H

#include "tensor/portable.h"
#include "tensor/tensor.h"

#define T4_SNAKE_LEAST_DIVISOR 1e-9

T4_PORTABLE double t4_snake_divisor(double beta) {
    double least = beta < 0 ? -T4_SNAKE_LEAST_DIVISOR : T4_SNAKE_LEAST_DIVISOR;
    return fabs(beta) < T4_SNAKE_LEAST_DIVISOR ? least : beta;
}

// The derivative of 1 / divisor(beta).
T4_PORTABLE double t4_snake_beta_slope(double beta) {
    return fabs(beta) < T4_SNAKE_LEAST_DIVISOR ? 0 : -1 / (beta * beta);
}

// x, y and their gradients are dense [rows, channels] in memory.
typedef struct {
    const Tensor4D *x;
    const Tensor4D *alpha, *beta; // dense [channels]; they may be one tensor
} T4Snake;

// All are there. With sums over the rows:
//   x_grad = grad * (1 + alpha * sin(2 alpha x) / divisor(beta))
//   alpha_grad = sum(grad * x * sin(2 alpha x)) / divisor(beta)
//   beta_grad = sum(grad * sin(alpha x)^2) * beta_slope(beta)
typedef struct {
    const Tensor4D *grad;
    Tensor4D *x_grad; // may be `grad` itself
    Tensor4D *alpha_grad, *beta_grad;
} T4SnakeGrads;

#define T4_SNAKE_KERNELS(X)                                \
    X(snake_forward, (Tensor4D * y, const T4Snake *snake)) \
    X(snake_backward, (const T4SnakeGrads *grads, const T4Snake *snake))

#endif
