// Small square filters that treat each channel alone: most depthwise convolutions, and blurs.
#ifndef T4_CPU_WINDOW_H
#define T4_CPU_WINDOW_H

#include "cpu/kernels/epilogue.h"

// `in` and `out` are dense [batch, height, width, channels].
typedef struct {
    T4FirAxis y, x;
    int64_t batch, channels;
    real *in, *out;
    // Tap (ky, kx) is at weights + (ky * taps + kx) * tap_step, and has a value for each channel.
    // If they are `shared`, it has one vector for all.
    real *weights;
    int64_t tap_step;
    bool shared;
    const Finish *finish; // or NULL
} Window;

#define window_suits VARIANT(window_suits)
bool window_suits(const T4FirAxis *y, const T4FirAxis *x);
#define window_filter VARIANT(window_filter)
void window_filter(const Window *window);
// Reads `in` and the gradient in `out`, and writes dense weights. Not for upsampling.
#define window_weight_grad VARIANT(window_weight_grad)
void window_weight_grad(const Window *window);

#endif
