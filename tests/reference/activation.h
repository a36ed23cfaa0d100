// The activations, as their definitions read.
#ifndef TESTS_REFERENCE_ACTIVATION_H
#define TESTS_REFERENCE_ACTIVATION_H

#include "tensor4d.h"

static inline double plain_activation(T4Activation activation, double alpha, double x) {
    switch (activation) {
    case T4_RELU:
        return x <= 0 ? 0 : x;
    case T4_LEAKY_RELU:
        return x > 0 ? x : x * (isnan(alpha) ? 0.01 : alpha);
    case T4_ELU:
        return x > 0 ? x : expm1(x) * (isnan(alpha) ? 1 : alpha);
    case T4_TANH:
        return tanh(x);
    case T4_SIGMOID:
        return 1 / (1 + exp(-x));
    case T4_SILU:
        return x / (1 + exp(-x));
    case T4_GELU:
        return x * (1 + erf(x / sqrt(2))) / 2;
    case T4_GELU_TANH:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case T4_QUICK_GELU:
        return x / (1 + exp(-1.702 * x));
    case T4_SOFTPLUS:
        return x > 40 ? x : log1p(exp(x));
    default:
        return x;
    }
}

#endif
