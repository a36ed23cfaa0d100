// Turns convolution options and shapes into the kernels' geometry, or into a message.
#ifndef T4_OPS_CONV_GEOMETRY_H
#define T4_OPS_CONV_GEOMETRY_H

#include "tensor/kernels/conv.h"
#include "tensor4d/conv.h"

// For an input [N, C, ...] and a weight [out, C / groups, ...].
bool t4_conv_geometry(T4ConvGeometry *geometry, T4Shape input, T4Shape weight,
                      const T4ConvOptions *options);

// The geometry of the convolution whose input gradient is this transposed convolution.
bool t4_conv_transpose_geometry(T4ConvGeometry *geometry, T4Shape input, T4Shape weight,
                                const T4ConvOptions *options);

// The shapes of a convolution's three tensors, of the given rank.
T4Shape t4_conv_input_shape(const T4ConvGeometry *geometry, int rank);
T4Shape t4_conv_weight_shape(const T4ConvGeometry *geometry, int rank);
T4Shape t4_conv_output_shape(const T4ConvGeometry *geometry, int rank);

// Whether the options ask for more than geometry.
bool t4_has_fused_options(const T4ConvOptions *options);

#endif
