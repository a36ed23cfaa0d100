// Convolution and its gradients in plain loops, and random geometry for them.
#ifndef TESTS_REFERENCE_CONV_H
#define TESTS_REFERENCE_CONV_H

#include "reference/index.h"

// The options give stride, dilation and padding for each axis.
typedef struct {
    T4Shape x, weight, y;
    T4ConvOptions options;
} ConvShapes;

// One of each: three operands, or the three results that each pair of them gives.
typedef struct {
    Tensor4D *x, *weight, *y;
} ConvTensors;

// Takes options in any spelling.
ConvShapes conv_shapes(T4Shape x, T4Shape weight, T4ConvOptions options);
// Any rank, stride, dilation and padding, with up to `size` positions an axis of a picture.
ConvShapes random_conv_shapes(int groups, int in_per_group, int out_per_group, int size);
void describe_conv(const ConvShapes *s);
// The options under which the transposed convolution of a y has the shape of x.
T4ConvOptions transposed_options(const ConvShapes *s);

// In random layouts.
ConvTensors random_conv_operands(const ConvShapes *s, T4Dtype dtype);
// The input gradient, the weight gradient and the output, in f64.
ConvTensors plain_conv(const ConvShapes *s, ConvTensors operands);

#endif
