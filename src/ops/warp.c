// Affine warps: reflect, upsample, sample bilinearly and downsample. No shape depends on the maps.
#include "ops/op.h"
#include "tensor4d/spatial.h"
#include "tensor4d/stylegan_ops.h"

// The low-pass filter of the sym6 wavelet, which sums to the root of 2. It is orthogonal to its
// even shifts, so downsampling with its mirror image undoes upsampling.
enum { TAPS = 12 };
static const double SYM6[TAPS] = {0.015404109327027,  0.003490712084217,  -0.117990111148191,
                                  -0.048311742585633, 0.491055941926747,  0.787641141030194,
                                  0.337929421727622,  -0.072637522786463, -0.021060292512301,
                                  0.044724901770666,  0.001767711864243,  -0.007800708325034};
static const double DELAY = (TAPS - 1) / 2.0; // in fine samples

// A reflected picture repeats, so one period of it serves every position.
static int64_t period_of(int64_t size) {
    return 2 * (size - 1);
}

// One period, and what the filter reads beyond it.
static Tensor4D *one_period(Tensor4D *x) {
    int64_t height = period_of(t4_size(x, 2)) + TAPS / 2,
            width = period_of(t4_size(x, 3)) + TAPS / 2;
    while (x && (x->shape.dims[2] < height || x->shape.dims[3] < width)) {
        int64_t rows = x->shape.dims[2], columns = x->shape.dims[3];
        x = t4_pad(x, .mode = T4_PAD_REFLECT, .before = T4_SHAPE(0, 0),
                   .after = T4_SHAPE(t4_min(rows - 1, height - rows),
                                     t4_min(columns - 1, width - columns)));
    }
    return x;
}

// Where the fine samples of the result lie along an axis, in pixels from the centre.
static Tensor4D *fine_positions(const Tensor4D *x, int axis) {
    int64_t size = x->shape.dims[axis];
    Tensor4D *steps = t4_arange(0, (double)(2 * size + TAPS - 2), 1, .dtype = x->dtype);
    return t4_affine(t4_to_device(steps, x->device), 0.5, -DELAY / 2 - (double)(size - 1) / 2);
}

// The coordinate of each fine sample's source along one axis, as t4_grid_sample() takes it.
// `map` [N, 3, 1, 1] is that axis's row of the matrices.
static Tensor4D *source_coordinate(const Tensor4D *x, int axis, Tensor4D *map) {
    int64_t size = x->shape.dims[axis];
    double period = 2 * (double)period_of(size); // in fine samples, of which there is one more
    map = t4_mul_scalar(map, 2 / period);
    Tensor4D *origin = t4_add_scalar(t4_select(map, 1, 2), ((double)size - 1 - DELAY) / period);
    Tensor4D *across = t4_mul(t4_select(map, 1, 0), fine_positions(x, 3));
    Tensor4D *down = t4_mul(t4_select(map, 1, 1), t4_unsqueeze(fine_positions(x, 2), 1));
    Tensor4D *periods = t4_add(across, t4_add(down, origin));
    double extent = period / (period + 1);
    return t4_unsqueeze(t4_affine(t4_sub(periods, t4_floor(periods)), 2 * extent, -extent), 1);
}

Tensor4D *t4_warp(Tensor4D *x, Tensor4D *to_source) {
    T4Op op;
    if (!t4_op_begin(&op, "warp", T4_FLOATS, T4_OPERANDS(2, &x, &to_source)))
        return NULL;
    if (x->shape.rank != 4 || x->shape.dims[2] < 2 || x->shape.dims[3] < 2)
        return t4_op_fail(&op, "input %s is not [N, C, H, W] with at least 2 by 2 pixels",
                          T4_DIMS(x));
    if (!t4_same_shape(to_source->shape, T4_SHAPE(x->shape.dims[0], 2, 3)))
        return t4_op_fail(&op, "matrices %s are not [N, 2, 3] for input %s", T4_DIMS(to_source),
                          T4_DIMS(x));
    if (t4_tracked(to_source))
        return t4_op_fail(&op, "matrices %s are constants and get no gradient; use t4_detach()",
                          T4_DIMS(to_source));

    Tensor4D *maps = t4_reshape(to_source, T4_SHAPE(x->shape.dims[0], 2, 3, 1, 1));
    Tensor4D *grid = t4_concat(1, source_coordinate(x, 3, t4_select(maps, 1, 0)),
                               source_coordinate(x, 2, t4_select(maps, 1, 1)));
    Tensor4D *filter = t4_constant(SYM6, T4_SHAPE(TAPS), x->dtype, x->device);
    Tensor4D *fine = t4_upfirdn2d(one_period(x), filter, .up = 2, .gain = 2);
    fine = t4_grid_sample(fine, t4_permute(grid, T4_AXES(0, 2, 3, 1)));
    return t4_op_end(&op, t4_upfirdn2d(fine, filter, .down = 2, .flip = true, .gain = 0.5));
}
