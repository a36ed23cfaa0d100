// The one form that all convolutions take on the CPU. The forward pass is one correlation, and the
// input gradient is one for each phase of the stride, so no zero is ever multiplied.
#ifndef T4_CPU_CORRELATION_H
#define T4_CPU_CORRELATION_H

#include "cpu/kernels/epilogue.h"

enum { DEPTH, HEIGHT, WIDTH, AXES };

typedef enum { FORWARD, INPUT_GRAD, WEIGHT_GRAD } Direction;

// Result o < count goes to position out_first + o * out_step. Its tap t reads position
// in_first + o * in_step + t * tap_step, or 0 outside, and the weights at weight_first + t *
// weight_step. All steps but the last are positive.
typedef struct {
    int64_t in_size, out_size;
    int64_t count, out_first, out_step;
    int64_t in_first, in_step;
    int64_t taps, tap_step;
    int64_t weight_first, weight_step;
} Axis;

// `in` and `out` are dense [batch, depth, height, width, channels]. A weight gradient reads both,
// and writes `weight`.
typedef struct {
    Axis axes[AXES];
    int64_t batch, groups, in_channels, out_channels;
    real *in, *out, *weight;
    int64_t weight_count, weight_in_step, weight_out_step, weight_group_step;
    const real *in_scale;  // [batch, in_channels], or NULL
    const real *out_scale; // likewise, for the two forms of Winograd that read `out`
    const Finish *finish;  // or NULL
} Correlation;

INLINE int64_t result_count(const Correlation *c) {
    return c->batch * c->axes[DEPTH].count * c->axes[HEIGHT].count * c->axes[WIDTH].count;
}

INLINE int64_t tap_count(const Correlation *c) {
    return c->axes[DEPTH].taps * c->axes[HEIGHT].taps * c->axes[WIDTH].taps;
}

INLINE bool is_depthwise(const Correlation *c) {
    return c->groups > 1 && c->groups == c->in_channels && c->groups == c->out_channels;
}

// For an input gradient: reads what `c` writes, and the reverse. The axes stay as they are.
INLINE Correlation with_sides_swapped(Correlation c) {
    Correlation swapped = c;
    swapped.in = c.out;
    swapped.out = c.in;
    swapped.in_channels = c.out_channels;
    swapped.out_channels = c.in_channels;
    swapped.in_scale = c.out_scale;
    swapped.out_scale = c.in_scale;
    swapped.weight_in_step = c.weight_out_step;
    swapped.weight_out_step = c.weight_in_step;
    return swapped;
}

// Of two positive numbers.
INLINE int64_t greatest_common_divisor(int64_t a, int64_t b) {
    for (int64_t rest; (rest = a % b); b = rest)
        a = b;
    return b;
}

// The offset of a pixel's first channel.
INLINE int64_t in_offset(const Correlation *c, int64_t sample, int64_t z, int64_t y, int64_t x) {
    int64_t row = (sample * c->axes[DEPTH].in_size + z) * c->axes[HEIGHT].in_size + y;
    return (row * c->axes[WIDTH].in_size + x) * c->in_channels;
}

// The same for a result.
INLINE int64_t out_offset(const Correlation *c, int64_t sample, int64_t z, int64_t y, int64_t x) {
    const int64_t result[AXES] = {z, y, x};
    int64_t pixel = sample;
    UNROLL
    for (int i = 0; i < AXES; i++)
        pixel =
            pixel * c->axes[i].out_size + c->axes[i].out_first + result[i] * c->axes[i].out_step;
    return pixel * c->out_channels;
}

// ---- correlation.c. The direction tells which side has the scale.

#define forward_correlation VARIANT(forward_correlation)
Correlation forward_correlation(const T4Conv *conv, Direction direction);
#define phase_count VARIANT(phase_count)
int64_t phase_count(const T4ConvGeometry *g);
// One of those that make the input gradient.
#define phase_correlation VARIANT(phase_correlation)
Correlation phase_correlation(const T4Conv *conv, Direction direction, int64_t phase);
// Drops the taps that see nothing but padding, as under a large dilation. Tells if there were any.
#define drop_idle_taps VARIANT(drop_idle_taps)
bool drop_idle_taps(Correlation *c);

// ---- direct.c: an implicit product. No tap may fall outside the input, and it takes no in_scale.

// On one thread.
#define direct_cycles VARIANT(direct_cycles)
double direct_cycles(const Correlation *c);
#define direct_correlate VARIANT(direct_correlate)
void direct_correlate(const Correlation *c);
#define direct_weight_grad VARIANT(direct_weight_grad)
void direct_weight_grad(const Correlation *c);

// ---- depthwise.c: one channel a group. It takes no in_scale.

#define depthwise_correlate VARIANT(depthwise_correlate)
void depthwise_correlate(const Correlation *phases, int64_t count);
#define depthwise_weight_grad VARIANT(depthwise_weight_grad)
void depthwise_weight_grad(const Correlation *c);

// ---- depthwise_multiplier.c: runs one of the three kernels, if each channel has a few outputs.

#define run_on_repeated_channels VARIANT(run_on_repeated_channels)
bool run_on_repeated_channels(const T4Conv *conv, void (*kernel)(const T4Conv *conv));

#endif
