// The three convolution kernels: states each as correlations, and picks an algorithm for those.
#include "cpu/kernels/stage.h"
#include "cpu/kernels/window.h"
#include "cpu/kernels/winograd.h"

// ---- Convolutions as correlations

static int64_t tap_stride(const T4ConvGeometry *g, int axis) {
    int64_t stride = g->in_channels / g->groups * g->out_channels;
    for (int inner = axis + 1; inner < AXES; inner++)
        stride *= g->kernel[inner];
    return stride;
}

static Correlation forward_correlation(const T4Conv *conv) {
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
                     .weight_group_step = g->out_channels / g->groups,
                     .in_scale = values_of(conv->in_scale)};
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

static Correlation phase_correlation(const T4Conv *conv, int64_t phase) {
    const T4ConvGeometry *g = &conv->geometry;
    Correlation c = with_sides_swapped(forward_correlation(conv));
    for (int i = WIDTH; i >= 0; phase /= phases_along(g, i--))
        c.axes[i] = phase_axis(g, i, phase % phases_along(g, i));
    return c;
}

// ---- Depthwise convolutions as windows

static T4FirAxis window_axis(const T4ConvGeometry *g, int i, Direction direction) {
    T4FirAxis axis = {g->in[i], g->out[i], g->kernel[i], 1, g->stride[i], g->pad[i]};
    return direction == INPUT_GRAD ? t4_fir_adjoint_axis(axis) : axis;
}

// Tells whether the convolution is one that they can do.
static bool run_as_window(const T4Conv *conv, Direction direction) {
    const T4ConvGeometry *g = &conv->geometry;
    bool backwards = direction == INPUT_GRAD;
    Window w = {window_axis(g, HEIGHT, direction),
                window_axis(g, WIDTH, direction),
                g->batch,
                g->in_channels,
                .in = (backwards ? conv->y : conv->x)->data,
                .out = (backwards ? conv->x : conv->y)->data,
                .weights =
                    values_of(conv->weight) + (backwards ? t4_numel(conv->weight) - g->groups : 0),
                .tap_step = backwards ? -g->groups : g->groups};
    bool flat =
        g->in[DEPTH] == 1 && g->out[DEPTH] == 1 && g->kernel[DEPTH] == 1 && g->pad[DEPTH] == 0;
    if (g->groups == 1 || g->groups != g->in_channels || g->groups != g->out_channels || !flat ||
        conv->in_scale || g->dilation[HEIGHT] * g->dilation[WIDTH] > 1 || !window_suits(&w.y, &w.x))
        return false;
    Finish finish;
    w.finish = prepare_finish(&finish, conv->epilogue, w.out, w.channels, w.y.out * w.x.out);
    (direction == WEIGHT_GRAD ? window_weight_grad : window_filter)(&w);
    return true;
}

// ---- The kernels

// Drops the taps that see nothing but padding, as under a large dilation. Tells if there were any.
static bool drop_idle_taps(Correlation *c) {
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

// A correlation that Winograd takes is done. The others move to the front, and are counted.
static int64_t run_winograd(Correlation *phases, int64_t count, bool weight_grad) {
    int64_t left = 0;
    for (int64_t i = 0; i < count; i++) {
        Winograd winograd;
        plan_winograd(&winograd, &phases[i], weight_grad ? WEIGHT_GRAD : FORWARD);
        if (winograd.transforms)
            (weight_grad ? winograd_weight_grad : winograd_correlate)(&winograd);
        else
            phases[left++] = phases[i];
    }
    return left;
}

// The phases share one input, and so one stage.
static void run_staged(Correlation *phases, int64_t count, bool weight_grad) {
    const Correlation source = *phases;
    Stage stage = unpadded_stage(&source);
    for (int64_t i = 0; i < count; i++)
        extend_stage(&stage, &phases[i]);
    if (!fill_stage(&stage))
        return;
    for (int64_t i = 0; i < count; i++)
        read_from_stage(&phases[i], &stage);
    if (!is_depthwise(&source))
        for (int64_t i = 0; i < count; i++)
            (weight_grad ? direct_weight_grad : direct_correlate)(&phases[i]);
    else if (weight_grad)
        depthwise_weight_grad(phases);
    else
        depthwise_correlate(phases, count);
    t4_deallocate(stage.data);
}

static void run_phases(Correlation *phases, int64_t count, const T4Epilogue *epilogue,
                       bool weight_grad) {
    const Axis *axes = phases->axes;
    Finish prepared;
    const Finish *finish =
        prepare_finish(&prepared, epilogue, phases->out, phases->out_channels,
                       axes[DEPTH].out_size * axes[HEIGHT].out_size * axes[WIDTH].out_size);
    for (int64_t i = 0; i < count; i++)
        phases[i].finish = finish;
    count = run_winograd(phases, count, weight_grad);
    if (count > 0)
        run_staged(phases, count, weight_grad);
}

void VARIANT(conv_forward)(const T4Conv *conv) {
    Correlation c = forward_correlation(conv);
    drop_idle_taps(&c);
    if (!run_as_window(conv, FORWARD) && !run_on_repeated_channels(conv, VARIANT(conv_forward)))
        run_phases(&c, 1, conv->epilogue, false);
}

void VARIANT(conv_weight_grad)(const T4Conv *conv) {
    if (run_as_window(conv, WEIGHT_GRAD) ||
        run_on_repeated_channels(conv, VARIANT(conv_weight_grad)))
        return;
    Correlation c = forward_correlation(conv);
    if (!is_depthwise(&c) && drop_idle_taps(&c))
        VARIANT(fill)(conv->weight, 0);
    if (tap_count(&c) > 0)
        run_phases(&c, 1, NULL, true);
}

// Runs an input gradient in Winograd's adjoint form, if that beats its phases.
static bool run_as_adjoint(const T4Conv *conv, const Correlation *phases, int64_t count) {
    Correlation c = forward_correlation(conv);
    if (conv->epilogue || c.groups > 1 || (count == 1 && result_count(phases) <= result_count(&c)))
        return false;
    Winograd adjoint, other;
    double cycles = plan_winograd(&adjoint, &c, INPUT_GRAD);
    for (int64_t i = 0; adjoint.transforms && i < count && cycles > 0; i++)
        cycles -= plan_winograd(&other, &phases[i], FORWARD);
    if (!adjoint.transforms || cycles > 0)
        return false;
    winograd_adjoint(&adjoint);
    return true;
}

void VARIANT(conv_input_grad)(const T4Conv *conv) {
    if (run_as_window(conv, INPUT_GRAD) || run_on_repeated_channels(conv, VARIANT(conv_input_grad)))
        return;
    const T4ConvGeometry *g = &conv->geometry;
    int64_t count = phases_along(g, DEPTH) * phases_along(g, HEIGHT) * phases_along(g, WIDTH);
    Correlation *phases = t4_allocate_raw(count, sizeof *phases);
    if (!phases)
        return;
    for (int64_t phase = 0; phase < count; phase++) {
        phases[phase] = phase_correlation(conv, phase);
        drop_idle_taps(&phases[phase]);
    }
    if (!run_as_adjoint(conv, phases, count))
        run_phases(phases, count, conv->epilogue, false);
    t4_deallocate(phases);
}
