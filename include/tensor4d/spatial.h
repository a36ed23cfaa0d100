// Moving pixels around: padding, sampling, and patches as columns.
#ifndef TENSOR4D_SPATIAL_H
#define TENSOR4D_SPATIAL_H

#include "conv.h"

T4_API_BEGIN

// Reflection leaves out the edge itself, so it adds less than the axis's size on each side.
typedef enum { T4_PAD_CONSTANT, T4_PAD_REFLECT } T4PadMode;

typedef struct {
    T4Shape before, after; // amounts for the last axes, in axis order; negative ones crop
    T4PadMode mode;
    double value; // for T4_PAD_CONSTANT
} T4PadOptions;

#define T4_PAD_OPTIONS(...) T4_OPTIONS(T4PadOptions, .mode = T4_PAD_CONSTANT, __VA_ARGS__)
T4PadOptions t4_pad_defaults(void);

// t4_pad(x, .before = T4_SHAPE(top, left), .after = T4_SHAPE(bottom, right)), for any dtype.
#define t4_pad(x, ...) t4_pad_with(x, T4_PAD_OPTIONS(__VA_ARGS__))
Tensor4D *t4_pad_with(Tensor4D *x, T4PadOptions options);

// Samples x [N, C, H, W] bilinearly at grid [N, h, w, 2], which holds pairs of column and row, and
// gives [N, C, h, w]. -1 and 1 are the picture's outer edges, and beyond them lie zeros.
Tensor4D *t4_grid_sample(Tensor4D *x, Tensor4D *grid);

// The patches that a convolution with this kernel size and these strides, dilations and padding
// would read: [N, C, ...] gives [N, C * taps, positions]. There are one to three axes.
// t4_im2col(x, T4_SHAPE(3, 3), .padding = 1)
#define t4_im2col(x, kernel, ...) t4_im2col_with(x, kernel, T4_CONV_OPTIONS(__VA_ARGS__))
Tensor4D *t4_im2col_with(Tensor4D *x, T4Shape kernel, T4ConvOptions options);

// Its adjoint: sums the patches into [N, C, size...].
// t4_col2im(columns, T4_SHAPE(28, 28), T4_SHAPE(3, 3), .padding = 1)
#define t4_col2im(columns, size, kernel, ...) \
    t4_col2im_with(columns, size, kernel, T4_CONV_OPTIONS(__VA_ARGS__))
Tensor4D *t4_col2im_with(Tensor4D *columns, T4Shape size, T4Shape kernel, T4ConvOptions options);

T4_API_END

#endif
