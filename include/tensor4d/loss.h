// Losses, and the softmax. Each loss is a scalar: the mean, which is NaN for an empty batch.
#ifndef TENSOR4D_LOSS_H
#define TENSOR4D_LOSS_H

#include "tensor.h"

T4_API_BEGIN

// Along one axis. Large values do not overflow, and -INFINITY gets probability 0.
Tensor4D *t4_softmax(Tensor4D *x, int axis);
Tensor4D *t4_log_softmax(Tensor4D *x, int axis);

typedef struct {
    double label_smoothing; // this share of each target is spread evenly over all classes
} T4CrossEntropyOptions;

#define T4_CROSS_ENTROPY_OPTIONS(...) \
    T4_OPTIONS(T4CrossEntropyOptions, .label_smoothing = 0, __VA_ARGS__)
T4CrossEntropyOptions t4_cross_entropy_defaults(void);

// Logits are [N, C], or [N, C, ...] for a label per pixel. The target is integer labels [N] or
// [N, ...], where one outside 0 .. C - 1 is an error, or else probabilities like the logits.
#define t4_cross_entropy(logits, target, ...) \
    t4_cross_entropy_with(logits, target, T4_CROSS_ENTROPY_OPTIONS(__VA_ARGS__))
Tensor4D *t4_cross_entropy_with(Tensor4D *logits, Tensor4D *target, T4CrossEntropyOptions options);

// The target must broadcast to x's shape, so that [N] against [N, 1] is an error.
Tensor4D *t4_mse_loss(Tensor4D *x, Tensor4D *target);
Tensor4D *t4_l1_loss(Tensor4D *x, Tensor4D *target);
// Binary cross entropy of sigmoid(x) against probabilities.
Tensor4D *t4_bce_with_logits(Tensor4D *x, Tensor4D *target);

T4_API_END

#endif
