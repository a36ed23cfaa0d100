// Convolution (cross-correlation) over one, two or three axes. Inputs are [N, C, ...] in any
// layout, weights are [out, in / groups, ...], and outputs are channels-last in memory.
#ifndef TENSOR4D_CONV_H
#define TENSOR4D_CONV_H

#include "elementwise.h"

T4_API_BEGIN

typedef struct {
    int stride, dilation, padding; // for every axis
    int groups;
    int strides[3], dilations[3];    // for each axis, instead of the above, unless all are 0
    int pad_before[3], pad_after[3]; // for each side, on top of `padding`
    int output_padding[3];           // transposed convolution only: extra size at the far side

    Tensor4D *in_scale; // [N, in]: multiplies the input's channels first

    // Applied to the output as by t4_bias_act().
    Tensor4D *out_scale, *addend, *bias;
    T4Activation act;
    double alpha, gain, clamp;
} T4ConvOptions;

#define T4_CONV_OPTIONS(...)                                                                 \
    T4_OPTIONS(T4ConvOptions, .stride = 1, .dilation = 1, .groups = 1, T4_BIAS_ACT_DEFAULTS, \
               __VA_ARGS__)
T4ConvOptions t4_conv_defaults(void);

// t4_conv2d(x, w, .padding = 1, .bias = b, .act = T4_RELU). The three names are one function, which
// takes the number of axes from the weight. i8 operands give exact i32 sums, and take no fused
// options.
#define t4_conv(x, weight, ...) t4_conv_with(x, weight, T4_CONV_OPTIONS(__VA_ARGS__))
#define t4_conv1d t4_conv
#define t4_conv2d t4_conv
#define t4_conv3d t4_conv
Tensor4D *t4_conv_with(Tensor4D *x, Tensor4D *weight, T4ConvOptions options);

// The weight is [in, out / groups, ...], and padding crops the output.
#define t4_conv_transpose(x, weight, ...) \
    t4_conv_transpose_with(x, weight, T4_CONV_OPTIONS(__VA_ARGS__))
Tensor4D *t4_conv_transpose_with(Tensor4D *x, Tensor4D *weight, T4ConvOptions options);

// The gradients of t4_conv() with the same geometry, given `grad`, the gradient of its output.
// They take no fused options.
#define t4_conv_input_grad(grad, weight, input_shape, ...) \
    t4_conv_input_grad_with(grad, weight, input_shape, T4_CONV_OPTIONS(__VA_ARGS__))
Tensor4D *t4_conv_input_grad_with(Tensor4D *grad, Tensor4D *weight, T4Shape input_shape,
                                  T4ConvOptions options);

#define t4_conv_weight_grad(grad, x, weight_shape, ...) \
    t4_conv_weight_grad_with(grad, x, weight_shape, T4_CONV_OPTIONS(__VA_ARGS__))
Tensor4D *t4_conv_weight_grad_with(Tensor4D *grad, Tensor4D *x, T4Shape weight_shape,
                                   T4ConvOptions options);

T4_API_END

#endif
