// Bilinear sampling of pictures at given points, and its adjoint.
#ifndef T4_TENSOR_KERNELS_GRID_SAMPLE_H
#define T4_TENSOR_KERNELS_GRID_SAMPLE_H

#include "tensor/portable.h"
#include "tensor/tensor.h"

typedef struct {
    bool adjoint;
    bool slope[2]; // whether the weights are differentiated by a point's column, and by its row
} T4Sampling;

// Along one axis, a point lies between pixels `first` and `first + 1`. Either may be outside.
typedef struct {
    int64_t first;
    double weights[2];
} T4Neighbours;

T4_PORTABLE T4Neighbours t4_neighbours_of(double coordinate, int64_t size, bool slope) {
    double half = (double)size / 2, place = coordinate * half + (half - 0.5);
    T4Neighbours near = {-2, {0, 0}};
    if (place < -1 || place >= (double)size)
        return near;
    near.first = isnan(place) ? 0 : (int64_t)(place + 1) - 1;
    near.weights[1] = slope ? half : place - (double)near.first;
    near.weights[0] = (slope ? 0 : 1) - near.weights[1];
    return near;
}

// grid_sample   `picture` is [N, C, H, W] and `samples` [N, C, h, w], each dense channels-last or
//               row-major. `grid` is dense [N, h, w, 2], a column and then a row. A sample is the
//               sum over its four neighbours inside the picture, each times its two weights.
//               The adjoint writes all of `picture` instead: each pixel is the sum of the samples
//               that it neighbours, in their order, times the same weights.
#define T4_GRID_SAMPLE_KERNELS(X) \
    X(grid_sample, (Tensor4D * picture, Tensor4D * samples, const Tensor4D *grid, T4Sampling how))

#endif
