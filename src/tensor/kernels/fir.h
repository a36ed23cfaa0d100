// Resampling with finite impulse response filters, alone or around a leaky ReLU.
#ifndef T4_TENSOR_KERNELS_FIR_H
#define T4_TENSOR_KERNELS_FIR_H

#include "tensor/portable.h"
#include "tensor/tensor.h"

// Along one axis, for o in [0, out):
//   result[o] = sum over k in [0, taps) of weight[k] * stuffed[o * down + k - pad]
// where stuffed[i * up] = input[i] for i in [0, in), and all else is 0. `pad` may be negative, and
// `out` is free: a result that meets no input is 0.
typedef struct {
    int64_t in, out, taps;
    int64_t up, down, pad;
} T4FirAxis;

// The axis of the gradient, whose weights are the same in reverse.
T4_PORTABLE T4FirAxis t4_fir_adjoint_axis(T4FirAxis axis) {
    T4FirAxis adjoint = {axis.out,  axis.in, axis.taps,
                         axis.down, axis.up, axis.taps - 1 - axis.pad};
    return adjoint;
}

// The weight of tap (ky, kx) is gain * filter[ky][kx], or gain * filter[ky] * filter[kx] for a
// filter of rank 1, where each k is first mapped by t4_fir_filter_index().
typedef struct {
    T4FirAxis y, x;
    const Tensor4D *filter; // row-major, on the device: [taps] or [y.taps, x.taps]
    bool flip;
    double gain;
} T4Fir;

T4_PORTABLE int64_t t4_fir_filter_index(const T4FirAxis *axis, bool flip, int64_t tap) {
    return flip ? tap : axis->taps - 1 - tap;
}

// The first tap of a result that meets no stuffed zero, and the input that it meets, which may lie
// outside [0, in). Tap `tap + j * up` meets input `input + j`.
typedef struct {
    int64_t tap, input;
} T4FirStart;

T4_PORTABLE T4FirStart t4_fir_start(const T4FirAxis *axis, int64_t result) {
    int64_t place = result * axis->down - axis->pad;
    int64_t input = (place > 0 ? place + axis->up - 1 : place) / axis->up; // rounds up
    T4FirStart start = {input * axis->up - place, input};
    return start;
}

// The fused kernel gets only filters with one factor for both axes, which is 1, 2 or 4, and with at
// most this many taps times that factor along each axis. Either filter may have rank 1 or 2.
enum { T4_FUSED_TAPS_PER_FACTOR = 8 };

// fine = up(in + bias), where the bias is added to real samples only and not to the padding; then
// out = down(f(fine)). `up` has down = 1, `down` has up = 1, and up's `out` is down's `in`. The
// padding of `down` is zeros.
//
// Forward (reads_signs is false), with slope >= 0:
//   v = fine > 0 ? fine : fine * slope;  f = clamp(v, +-clamp), and NaN goes through.
//   If there are `signs`, it notes there for each sample whether fine > 0 and whether |v| > clamp.
// Gradients (reads_signs is true), on the same fine grid, batch and channels, with no bias:
//   f = 0 where |v| > clamp was noted, else fine where fine > 0 was noted, else fine * slope.
// The activation's gain is part of up's.
typedef struct {
    T4Fir up, down;
    const Tensor4D *bias; // dense [C], or NULL
    double slope, clamp;
    // i32 [N, ceil(C / 16), fine height, fine width], or NULL: room for two bits a sample, which
    // each back end lays out as it likes. Its contents start undefined.
    Tensor4D *signs;
    bool reads_signs;
} T4FilteredLrelu;

// `in` is [N, C, y.in, x.in] and `out` is [N, C, y.out, x.out], both dense channels-last.
#define T4_FIR_KERNELS(X)                                                \
    X(upfirdn2d, (Tensor4D * out, const Tensor4D *in, const T4Fir *fir)) \
    X(filtered_lrelu, (Tensor4D * out, const Tensor4D *in, const T4FilteredLrelu *chain))

#endif
