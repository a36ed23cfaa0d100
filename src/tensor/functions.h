// The tables of elementwise functions. Each row has its formula in formulas.h. The back ends
// expand the tables into kernels, and ops/ into public functions and their gradients.
#ifndef T4_TENSOR_FUNCTIONS_H
#define T4_TENSOR_FUNCTIONS_H

#include "tensor4d/elementwise.h"

// X(id, name, saves, bend)
//
// saves  Whether name_slope() takes the function's INPUT or its OUTPUT. Backward keeps that one.
// bend   The derivative of that slope with respect to the saved tensor `s`, written in recorded
//        operations, which gives every higher order. NULL for a function made of straight pieces.
//        `p` is the function's parameter, and SLOPE(id, t) is another function's slope.
//
// Rows of the first two tables become `Tensor4D *t4_name(Tensor4D *x)`.
// clang-format off
#define T4_PLAIN_ACTIVATIONS(X)                                                                  \
    X(T4_RELU, relu, OUTPUT, NULL)                                                               \
    X(T4_TANH, tanh, OUTPUT, t4_mul_scalar(s, -2))                                               \
    X(T4_SIGMOID, sigmoid, OUTPUT, t4_affine(s, -2, 1))                                          \
    X(T4_SILU, silu, INPUT, silu_bend(s))                                                        \
    X(T4_GELU, gelu, INPUT,                                                                      \
      t4_mul(t4_exp(t4_mul_scalar(t4_square(s), -0.5)),                                          \
             t4_affine(t4_square(s), -T4_NORMAL_PEAK, 2 * T4_NORMAL_PEAK)))                      \
    X(T4_GELU_TANH, gelu_tanh, INPUT, gelu_tanh_bend(s))                                         \
    X(T4_QUICK_GELU, quick_gelu, INPUT,                                                          \
      t4_mul_scalar(silu_bend(t4_mul_scalar(s, T4_QUICK_GELU_SCALE)), T4_QUICK_GELU_SCALE))      \
    X(T4_SOFTPLUS, softplus, INPUT, SLOPE(T4_SIGMOID, t4_sigmoid(s)))

#define T4_PLAIN_FUNCTIONS(X)                                                                    \
    X(T4_EXP, exp, OUTPUT, t4_full_like(s, 1))                                                   \
    X(T4_LOG, log, INPUT, SLOPE(T4_RECIPROCAL, t4_reciprocal(s)))                                \
    X(T4_SQRT, sqrt, OUTPUT, t4_mul_scalar(t4_pow(s, -2), -0.5))                                 \
    X(T4_RSQRT, rsqrt, OUTPUT, t4_mul_scalar(t4_square(s), -1.5))                                \
    X(T4_RECIPROCAL, reciprocal, OUTPUT, t4_mul_scalar(s, -2))                                   \
    X(T4_SIN, sin, INPUT, t4_neg(t4_sin(s)))                                                     \
    X(T4_COS, cos, INPUT, t4_neg(t4_cos(s)))                                                     \
    X(T4_SQUARE, square, INPUT, t4_full_like(s, 2))                                              \
    X(T4_ABS, abs, INPUT, NULL)                                                                  \
    X(T4_SIGN, sign, OUTPUT, NULL)                                                               \
    X(T4_FLOOR, floor, OUTPUT, NULL)                                                             \
    X(T4_ROUND, round, OUTPUT, NULL)

#define T4_TUNABLE_ACTIVATIONS(X)                                                                \
    X(T4_IDENTITY, identity, OUTPUT, NULL)                                                       \
    X(T4_LEAKY_RELU, leaky_relu, INPUT, NULL)                                                    \
    X(T4_ELU, elu, INPUT,                                                                        \
      t4_mul(t4_mul_scalar(SLOPE(T4_RELU, t4_neg(s)), p), t4_exp(t4_clamp(s, -INFINITY, 0))))

#define T4_TUNABLE_FUNCTIONS(X)                                                                  \
    X(T4_POW, pow, INPUT, p == 0 || p == 1 ? NULL : t4_mul_scalar(t4_pow(s, p - 2), p * (p - 1))) \
    X(T4_CLAMP, clamp, INPUT, NULL)                                                              \
    X(T4_LEAKY_CLAMP, leaky_clamp, OUTPUT, NULL)

#define T4_FUNCTIONS(X) \
    T4_PLAIN_ACTIVATIONS(X) T4_TUNABLE_ACTIVATIONS(X) T4_PLAIN_FUNCTIONS(X) T4_TUNABLE_FUNCTIONS(X)

// X(id, name, operands): formulas of up to three tensors. Their gradients are in ops/.
#define T4_COMBINATIONS(X)          \
    X(T4_AFFINE, affine, 1)         \
    X(T4_DIV_SCALAR, div_scalar, 1) \
    X(T4_ADD, add, 2)               \
    X(T4_SUB, sub, 2)               \
    X(T4_MUL, mul, 2)               \
    X(T4_DIV, div, 2)               \
    X(T4_MINIMUM, minimum, 2)       \
    X(T4_MAXIMUM, maximum, 2)       \
    X(T4_EQ, eq, 2)                 \
    X(T4_NE, ne, 2)                 \
    X(T4_LT, lt, 2)                 \
    X(T4_LE, le, 2)                 \
    X(T4_WHERE, where, 3)           \
    X(T4_LERP, lerp, 3)             \
    T4_FUSED_COMBINATIONS(X)

// Several steps of one operation, or of its backward pass, that then take one pass over memory.
#define T4_FUSED_COMBINATIONS(X)                      \
    X(T4_DIVISOR_GRAD, divisor_grad, 3)               \
    X(T4_UNLESS_LESS, unless_less, 3)                 \
    X(T4_SQUARED_ERROR, squared_error, 2)             \
    X(T4_SQUARED_ERROR_GRAD, squared_error_grad, 3)   \
    X(T4_ABSOLUTE_ERROR, absolute_error, 2)           \
    X(T4_ABSOLUTE_ERROR_GRAD, absolute_error_grad, 3) \
    X(T4_LOGIT_ERROR, logit_error, 2)                 \
    X(T4_LOGIT_ERROR_GRAD, logit_error_grad, 3)       \
    X(T4_GELU_GATE, gated_gelu, 2)                    \
    X(T4_GELU_GATE_GRAD, gated_gelu_grad, 3)          \
    X(T4_GELU_TANH_GATE, gated_gelu_tanh, 2)          \
    X(T4_GELU_TANH_GATE_GRAD, gated_gelu_tanh_grad, 3) \
    X(T4_SILU_GATE, gated_silu, 2)                    \
    X(T4_SILU_GATE_GRAD, gated_silu_grad, 3)

#define T4_ROW_ID(id, ...) id,

// The activations are numbered by the public T4Activation, and the other functions follow them.
typedef enum {
    T4_LAST_ACTIVATION = T4_ACTIVATION_COUNT - 1,
    T4_PLAIN_FUNCTIONS(T4_ROW_ID)
    T4_TUNABLE_FUNCTIONS(T4_ROW_ID)
    T4_FUNCTION_COUNT
} T4Function;

typedef enum { T4_COMBINATIONS(T4_ROW_ID) T4_COMBINATION_COUNT } T4Combination;
// clang-format on

// For the `saves` column: T4_SAVES_##saves is whether the slope takes the output.
enum { T4_SAVES_INPUT, T4_SAVES_OUTPUT };

#define T4_NORMAL_PEAK 0.39894228040143268 // 1 / sqrt(2 pi)
#define T4_QUICK_GELU_SCALE 1.702
// gelu_tanh(x) = x * sigmoid(LINEAR * x + CUBIC * x^3)
#define T4_GELU_LINEAR (4 * T4_NORMAL_PEAK)
#define T4_GELU_CUBIC (0.044715 * T4_GELU_LINEAR)

#endif
