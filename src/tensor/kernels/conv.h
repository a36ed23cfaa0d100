// Convolution, matrix products, and the epilogue that both can apply as they write.
#ifndef T4_TENSOR_KERNELS_CONV_H
#define T4_TENSOR_KERNELS_CONV_H

#include "tensor/tensor.h"

enum { T4_SPATIAL_AXES = 3 };

// Every convolution is three-dimensional here; a lower rank has leading axes of size 1.
// Output position o reads input position o * stride + tap * dilation - pad, and zeros outside.
typedef struct {
    int64_t batch, in_channels, out_channels, groups;
    int64_t in[T4_SPATIAL_AXES], out[T4_SPATIAL_AXES], kernel[T4_SPATIAL_AXES];
    int64_t stride[T4_SPATIAL_AXES], dilation[T4_SPATIAL_AXES], pad[T4_SPATIAL_AXES];
} T4ConvGeometry;

// For a dense channels-last [N, C, ...] tensor:
//   z = value * scale + addend + bias;  y = clamp((z > 0 ? z : z * slope) * gain, +-clamp)
// The output alone determines the gradient, since slope >= 0 and gain > 0.
typedef struct {
    const Tensor4D *scale;  // row-major [N, C], or NULL
    const Tensor4D *addend; // channels-last like the output, with C channels or with one; or NULL
    const Tensor4D *bias;   // dense [C], or NULL
    double slope, gain, clamp;
} T4Epilogue;

static inline bool t4_epilogue_activates(const T4Epilogue *epilogue) {
    return epilogue->slope != 1 || epilogue->gain != 1 || epilogue->clamp < INFINITY;
}

// The gradients of an epilogue in one pass. Outputs that are NULL are not wanted.
typedef struct {
    const Tensor4D *grad;  // of y
    const Tensor4D *y;     // NULL if the epilogue does not activate
    const Tensor4D *value; // needed for scale_grad
    Tensor4D *z_grad;      // may be `grad` itself. Clamped outputs pass no gradient
    Tensor4D *value_grad;  // z_grad * scale; only with a scale, and may be `grad` itself
    Tensor4D *scale_grad;  // [N, C]
    Tensor4D *bias_grad;   // [C]
} T4EpilogueGrads;

// Activations are dense channels-last, and weights are dense in t4_weight_order(), that is
// [taps..., in / groups, out] in memory.
typedef struct {
    T4ConvGeometry geometry;
    Tensor4D *x, *weight, *y; // the kernel writes one of the three, or rather its gradient
    // Row-major [N, channels], or NULL: multiplies the channels of the activation that is read,
    // which for conv_weight_grad is x.
    const Tensor4D *in_scale;
    const T4Epilogue *epilogue; // for the activation that is written, or NULL
} T4Conv;

// conv_forward       writes y
// conv_input_grad    writes x from y and the weight
// conv_weight_grad   writes the weight from x and y
// matmul             [B, M, K] times [B, K, N], both with any strides, into a row-major [B, M, N].
//                    For an epilogue, which has no scale unless B is 1, the output counts as
//                    [B * M, N]. Only the CPU gets one with a larger B.
// epilogue           `out` may be `in`.
// epilogue_backward  Reads only slope, gain, clamp and scale of the epilogue.
#define T4_CONV_KERNELS(X)                                                                        \
    X(conv_forward, (const T4Conv *conv))                                                         \
    X(conv_input_grad, (const T4Conv *conv))                                                      \
    X(conv_weight_grad, (const T4Conv *conv))                                                     \
    X(matmul, (Tensor4D * out, const Tensor4D *a, const Tensor4D *b, const T4Epilogue *epilogue)) \
    X(epilogue, (Tensor4D * out, const Tensor4D *in, const T4Epilogue *epilogue))                 \
    X(epilogue_backward, (const T4EpilogueGrads *grads, const T4Epilogue *epilogue))

#endif
