// States convolutions as correlations.
#include "cpu/kernels/correlation.h"

static int64_t tap_stride(const T4ConvGeometry *g, int axis) {
    int64_t stride = g->in_channels / g->groups * g->out_channels;
    for (int inner = axis + 1; inner < AXES; inner++)
        stride *= g->kernel[inner];
    return stride;
}

Correlation forward_correlation(const T4Conv *conv, Direction direction) {
    const T4ConvGeometry *g = &conv->geometry;
    Correlation c = {.batch = g->batch,
                     .groups = g->groups,
                     .in_channels = g->in_channels,
                     .out_channels = g->out_channels,
                     .in = conv->x->data,
                     .out = conv->y->data,
                     .weight = conv->weight->data,
                     .weight_count = t4_numel(conv->weight),
                     .weight_in_step = g->out_channels,
                     .weight_out_step = 1,
                     .weight_group_step = g->out_channels / g->groups};
    *(direction == INPUT_GRAD ? &c.out_scale : &c.in_scale) = values_of(conv->in_scale);
    for (int i = 0; i < AXES; i++)
        c.axes[i] = (Axis){.in_size = g->in[i],
                           .out_size = g->out[i],
                           .count = g->out[i],
                           .out_step = 1,
                           .in_first = -g->pad[i],
                           .in_step = g->stride[i],
                           .taps = g->kernel[i],
                           .tap_step = g->dilation[i],
                           .weight_step = tap_stride(g, i)};
    return c;
}

// Input positions phase, phase + stride, ... are reached by every so many taps. Taking those from
// the last makes the gradient a correlation again.
static Axis phase_axis(const T4ConvGeometry *g, int i, int64_t phase) {
    int64_t stride = g->stride[i], dilation = g->dilation[i];
    int64_t divisor = greatest_common_divisor(stride, dilation), every = stride / divisor;
    int64_t last = g->kernel[i] - 1;
    while (last >= 0 && (phase + g->pad[i] - last * dilation) % stride != 0)
        last--;
    return (Axis){.in_size = g->out[i],
                  .out_size = g->in[i],
                  .count = t4_ceil_div(g->in[i] - phase, stride),
                  .out_first = phase,
                  .out_step = stride,
                  .in_first = (phase + g->pad[i] - last * dilation) / stride,
                  .in_step = 1,
                  .taps = last < 0 ? 0 : last / every + 1,
                  .tap_step = dilation / divisor,
                  .weight_first = t4_max(last, 0) * tap_stride(g, i),
                  .weight_step = -every * tap_stride(g, i)};
}

static int64_t phases_along(const T4ConvGeometry *g, int axis) {
    return t4_min(g->stride[axis], g->in[axis]);
}

Correlation phase_correlation(const T4Conv *conv, Direction direction, int64_t phase) {
    const T4ConvGeometry *g = &conv->geometry;
    Correlation c = with_sides_swapped(forward_correlation(conv, direction));
    for (int i = WIDTH; i >= 0; phase /= phases_along(g, i--))
        c.axes[i] = phase_axis(g, i, phase % phases_along(g, i));
    return c;
}

int64_t phase_count(const T4ConvGeometry *g) {
    return phases_along(g, DEPTH) * phases_along(g, HEIGHT) * phases_along(g, WIDTH);
}

bool drop_idle_taps(Correlation *c) {
    int64_t all = tap_count(c);
    for (Axis *axis = c->axes; axis < c->axes + AXES; axis++) {
        int64_t furthest = axis->in_first + (axis->count - 1) * axis->in_step;
        int64_t first = t4_ceil_div(t4_max(-furthest, 0), axis->tap_step);
        int64_t end = t4_min(t4_ceil_div(t4_max(axis->in_size - axis->in_first, 0), axis->tap_step),
                             axis->taps);
        axis->taps = t4_max(end - first, 0);
        axis->in_first += axis->taps ? first * axis->tap_step : 0;
        axis->weight_first += axis->taps ? first * axis->weight_step : 0;
    }
    return tap_count(c) < all;
}
