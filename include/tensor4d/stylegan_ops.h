// The operators of StyleGAN2 and StyleGAN3 (Karras et al.), besides t4_bias_act(). Images are
// [N, C, H, W] in any layout, and results are channels-last in memory. Pairs are (y, x).
#ifndef TENSOR4D_STYLEGAN_OPS_H
#define TENSOR4D_STYLEGAN_OPS_H

#include "elementwise.h"

T4_API_BEGIN

// ---- Resampling. A filter is [height, width], or [taps] for both axes. It is a constant, and is
// refused if it requires a gradient.

typedef struct {
    int up, down, padding;           // for both axes; negative padding crops
    int ups[2], downs[2];            // for each axis, instead of the above, unless both are 0
    int pad_before[2], pad_after[2]; // for each side, on top of `padding`
    bool flip;                       // correlate, and do not convolve
    double gain;
} T4UpfirdnOptions;

#define T4_UPFIRDN_OPTIONS(...) \
    T4_OPTIONS(T4UpfirdnOptions, .up = 1, .down = 1, .gain = 1, __VA_ARGS__)
T4UpfirdnOptions t4_upfirdn2d_defaults(void);

// Puts up - 1 zeros after each sample, pads, convolves with the filter where it fits, multiplies by
// the gain and keeps every down-th sample. The zeros cost nothing.
#define t4_upfirdn2d(x, filter, ...) t4_upfirdn2d_with(x, filter, T4_UPFIRDN_OPTIONS(__VA_ARGS__))
Tensor4D *t4_upfirdn2d_with(Tensor4D *x, Tensor4D *filter, T4UpfirdnOptions options);

typedef struct {
    Tensor4D *bias; // [C]
    int up, down, padding;
    int pad_before[2], pad_after[2]; // of the upsampled image, on top of `padding`
    bool flip;
    double slope, gain, clamp;
    bool fused; // false runs the chain of separate operations, whatever the filters
} T4FilteredLreluOptions;

#define T4_FILTERED_LRELU_OPTIONS(...)                                   \
    T4_OPTIONS(T4FilteredLreluOptions, .up = 1, .down = 1, .slope = 0.2, \
               .gain = 1.4142135623730951, .clamp = INFINITY, .fused = true, __VA_ARGS__)
T4FilteredLreluOptions t4_filtered_lrelu_defaults(void);

// Adds the bias, upsamples with a gain of up^2, applies a leaky ReLU with gain and clamp, and
// downsamples. With factors of 1, 2 or 4 and at most 8 taps times the factor, one kernel does it
// all, and keeps two bits of each upsampled sample for the gradients.
#define t4_filtered_lrelu(x, up_filter, down_filter, ...) \
    t4_filtered_lrelu_with(x, up_filter, down_filter, T4_FILTERED_LRELU_OPTIONS(__VA_ARGS__))
Tensor4D *t4_filtered_lrelu_with(Tensor4D *x, Tensor4D *up_filter, Tensor4D *down_filter,
                                 T4FilteredLreluOptions options);

typedef struct {
    double cutoff; // the middle of the transition band
    double width;  // of the whole transition band
    double rate;   // samples for each unit of length; the two above are in cycles for each unit
    bool radial;   // a square filter that treats all directions alike
    T4Dtype dtype;
} T4KaiserOptions;

#define T4_KAISER_OPTIONS(...) \
    T4_OPTIONS(T4KaiserOptions, .cutoff = 0.25, .width = 0.25, .rate = 1, __VA_ARGS__)
T4KaiserOptions t4_kaiser_defaults(void);

// A low-pass filter that sums to 1, on the current device: a Kaiser-windowed sinc [taps], or jinc
// [taps, taps] if radial. It has 1 to 256 taps.
#define t4_kaiser_filter(taps, ...) t4_kaiser_filter_with(taps, T4_KAISER_OPTIONS(__VA_ARGS__))
Tensor4D *t4_kaiser_filter_with(int taps, T4KaiserOptions options);

// Moves each image by an affine map, with little blur or aliasing. `to_source` [N, 2, 3] takes a
// position (x, y, 1) in the result, in pixels from the centre, to the place that it is read from.
// The image is reflected at its edges. Differentiable in x; `to_source` is a constant.
Tensor4D *t4_warp(Tensor4D *x, Tensor4D *to_source);

// ---- Modulation

typedef struct {
    int padding;                     // for both axes
    int pad_before[2], pad_after[2]; // for each side, on top of `padding`
    bool demodulate;
    double eps;

    // Applied to the output as by t4_bias_act().
    Tensor4D *addend, *bias;
    T4Activation act;
    double alpha, gain, clamp;
} T4ModulatedConvOptions;

#define T4_MODULATED_CONV_OPTIONS(...)                                                        \
    T4_OPTIONS(T4ModulatedConvOptions, .demodulate = true, .eps = 1e-8, T4_BIAS_ACT_DEFAULTS, \
               __VA_ARGS__)
T4ModulatedConvOptions t4_modulated_conv2d_defaults(void);

// Convolves sample n with weight[o, i] * styles[n, i], which demodulation scales to unit length
// for each o. No weight is built for any sample, and a frozen weight costs no gradient.
#define t4_modulated_conv2d(x, weight, styles, ...) \
    t4_modulated_conv2d_with(x, weight, styles, T4_MODULATED_CONV_OPTIONS(__VA_ARGS__))
Tensor4D *t4_modulated_conv2d_with(Tensor4D *x, Tensor4D *weight, Tensor4D *styles,
                                   T4ModulatedConvOptions options);

// Those scales, [N, out]: 1 / sqrt(the sum of (weight * styles)^2 + eps).
Tensor4D *t4_demodulation(Tensor4D *weight, Tensor4D *styles, double eps);

// ---- For discriminators

// Appends a channel that holds the mean standard deviation within each group of samples. Sample i
// is grouped with i + N / group, i + 2 N / group and so on. A smaller batch is one group; a larger
// one must be a multiple of it.
Tensor4D *t4_minibatch_stddev(Tensor4D *x, int group);

T4_API_END

#endif
