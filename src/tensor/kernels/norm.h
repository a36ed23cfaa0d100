// Normalisation: y = act((x - mean) * rstd * weight + bias + addend).
#ifndef T4_TENSOR_KERNELS_NORM_H
#define T4_TENSOR_KERNELS_NORM_H

#include "tensor/kernels/elementwise.h"

typedef enum {
    T4_NORM_BATCH, // one statistic a channel
    T4_NORM_FIXED, // the same, but given: mean and rstd are inputs, and constants
    T4_NORM_GROUP, // one a sample and group of channels
    T4_NORM_LAYER, // one a sample, which has one pixel
    T4_NORM_RMS,   // the same, with the mean taken as 0
} T4NormKind;

// x, the addend, y and their gradients are dense [samples, pixels, channels] in memory or, if
// `planar`, which only the CPU is asked for, [samples, channels, pixels].
typedef struct {
    T4NormKind kind;
    int64_t samples, pixels, channels, groups;
    bool planar;
    double eps;
    T4Map activation; // a T4_MAP_FUNCTION
    const Tensor4D *x;
    const Tensor4D *weight, *bias; // dense [channels], or NULL
    const Tensor4D *addend;        // or NULL
    Tensor4D *mean, *rstd;         // dense, one value a statistic: forward writes, backward reads
} T4Norm;

// Dense [channels]. Each moves by `momentum` towards the batch's mean and unbiased variance.
typedef struct {
    Tensor4D *mean, *var;
    double momentum;
} T4RunningStatistics;

// Outputs that are NULL are not wanted, but x_grad is always there. It may be `grad` itself.
typedef struct {
    const Tensor4D *grad;
    Tensor4D *x_grad, *weight_grad, *bias_grad, *addend_grad;
} T4NormGrads;

// norm_forward   `running` is NULL except for T4_NORM_BATCH, where it may be.
// norm_backward  Recomputes the activation's input, so y need not be kept.
#define T4_NORM_KERNELS(X)                                                                  \
    X(norm_forward, (Tensor4D * y, const T4Norm *norm, const T4RunningStatistics *running)) \
    X(norm_backward, (const T4NormGrads *grads, const T4Norm *norm))

#endif
