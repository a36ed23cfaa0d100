// Normalisation. Each computes act(normalised * weight + bias + addend), with a variance that
// stays right when the mean is large.
#ifndef TENSOR4D_NORM_H
#define TENSOR4D_NORM_H

#include "elementwise.h"

T4_API_BEGIN

typedef struct {
    Tensor4D *weight, *bias; // optional
    Tensor4D *addend;        // optional, of x's shape: a residual
    T4Activation act;
    double alpha;
    double eps;

    int axes; // layer and RMS norm: how many trailing axes; by default the weight's, or else 1

    // Batch norm only.
    Tensor4D *running_mean, *running_var; // [C]; optional while training
    double momentum;
    bool training; // use the batch's statistics, and update the running ones
} T4NormOptions;

#define T4_NORM_OPTIONS(...)                                                           \
    T4_OPTIONS(T4NormOptions, .alpha = T4_DEFAULT_ALPHA, .eps = 1e-5, .momentum = 0.1, \
               .training = true, __VA_ARGS__)
T4NormOptions t4_norm_defaults(void);

// Over the trailing axes, whose shape the weight and bias have.
#define t4_layer_norm(x, ...) t4_layer_norm_with(x, T4_NORM_OPTIONS(__VA_ARGS__))
Tensor4D *t4_layer_norm_with(Tensor4D *x, T4NormOptions options);

// The same, dividing by the root mean square and leaving the mean in.
#define t4_rms_norm(x, ...) t4_rms_norm_with(x, T4_NORM_OPTIONS(__VA_ARGS__))
Tensor4D *t4_rms_norm_with(Tensor4D *x, T4NormOptions options);

// x is [N, C, ...], and the weight and bias are [C]. Each sample's channels are normalised in
// `groups` groups. One group is the layer norm for pictures: over C, H and W.
#define t4_group_norm(x, groups, ...) t4_group_norm_with(x, groups, T4_NORM_OPTIONS(__VA_ARGS__))
Tensor4D *t4_group_norm_with(Tensor4D *x, int groups, T4NormOptions options);

// x is [N, C, ...], and each channel is normalised over all other axes.
#define t4_batch_norm(x, ...) t4_batch_norm_with(x, T4_NORM_OPTIONS(__VA_ARGS__))
Tensor4D *t4_batch_norm_with(Tensor4D *x, T4NormOptions options);

T4_API_END

#endif
