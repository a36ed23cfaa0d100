// The three convolution kernels: picks an algorithm for each.
#include "cpu/kernels/copy.h"
#include "cpu/kernels/stage.h"
#include "cpu/kernels/window.h"
#include "cpu/kernels/winograd.h"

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

// ---- Running correlations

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

static void run_phases(Correlation *phases, int64_t count, bool weight_grad) {
    count = run_winograd(phases, count, weight_grad);
    if (count > 0)
        run_staged(phases, count, weight_grad);
}

// ---- Winograd's tiles cover the results, so the same sums may take fewer seen from the other
// side: the forward pass for an input gradient, and the reverse if there is no stride.

// Runs `phases` as the adjoint of `other`, if that is faster.
static bool run_as_adjoint(Correlation other, const Correlation *phases, int64_t count) {
    if (other.groups > 1 || (count == 1 && result_count(phases) <= result_count(&other)))
        return false;
    other.finish = phases->finish;
    Winograd adjoint, plain;
    double cycles = plan_winograd(&adjoint, &other, INPUT_GRAD);
    for (int64_t i = 0; adjoint.transforms && i < count && cycles > 0; i++)
        cycles -= plan_winograd(&plain, &phases[i], FORWARD);
    if (!adjoint.transforms || cycles > 0)
        return false;
    winograd_adjoint(&adjoint);
    return true;
}

// Finds the weight gradient of `other` instead, if that is faster, and transposes it.
static bool run_as_transposed(Correlation other, const Correlation *c) {
    if (c->groups > 1 || result_count(c) <= result_count(&other))
        return false;
    other.weight_in_step = other.out_channels;
    other.weight_out_step = 1;
    Winograd transposed, plain;
    double cycles =
        plan_winograd(&transposed, &other, WEIGHT_GRAD) + 4 * pass_cycles(c->weight_count);
    if (!transposed.transforms || cycles >= plan_winograd(&plain, c, WEIGHT_GRAD))
        return false;
    if (!(other.weight = new_workspace(c->weight_count)))
        return true;
    winograd_weight_grad(&transposed);
    for (int64_t at = 0; at < c->weight_count; at += c->in_channels * c->out_channels)
        transpose(c->weight + at, c->out_channels, other.weight + at, c->in_channels,
                  c->in_channels, c->out_channels);
    t4_deallocate(other.weight);
    return true;
}

// ---- The kernels

static bool has_stride(const T4ConvGeometry *g) {
    return g->stride[DEPTH] > 1 || g->stride[HEIGHT] > 1 || g->stride[WIDTH] > 1;
}

void VARIANT(conv_forward)(const T4Conv *conv) {
    if (run_as_window(conv, FORWARD) || run_on_repeated_channels(conv, VARIANT(conv_forward)))
        return;
    Finish finish;
    Correlation c = forward_correlation(conv, FORWARD);
    c.finish =
        prepare_finish(&finish, conv->epilogue, c.out, c.out_channels, result_count(&c) / c.batch);
    drop_idle_taps(&c);
    if (has_stride(&conv->geometry) || !run_as_adjoint(phase_correlation(conv, FORWARD, 0), &c, 1))
        run_phases(&c, 1, false);
}

void VARIANT(conv_weight_grad)(const T4Conv *conv) {
    if (run_as_window(conv, WEIGHT_GRAD) ||
        run_on_repeated_channels(conv, VARIANT(conv_weight_grad)))
        return;
    Correlation c = forward_correlation(conv, WEIGHT_GRAD);
    if (!is_depthwise(&c) && drop_idle_taps(&c))
        VARIANT(fill)(conv->weight, 0);
    else if (!has_stride(&conv->geometry) &&
             run_as_transposed(phase_correlation(conv, WEIGHT_GRAD, 0), &c))
        return;
    if (tap_count(&c) > 0)
        run_phases(&c, 1, true);
}

void VARIANT(conv_input_grad)(const T4Conv *conv) {
    if (run_as_window(conv, INPUT_GRAD) || run_on_repeated_channels(conv, VARIANT(conv_input_grad)))
        return;
    const T4ConvGeometry *g = &conv->geometry;
    int64_t count = phase_count(g), pixels = g->in[DEPTH] * g->in[HEIGHT] * g->in[WIDTH];
    Correlation *phases = t4_allocate_raw(count, sizeof *phases);
    if (!phases)
        return;
    Finish prepared;
    const Finish *finish =
        prepare_finish(&prepared, conv->epilogue, conv->x->data, g->in_channels, pixels);
    for (int64_t phase = 0; phase < count; phase++) {
        phases[phase] = phase_correlation(conv, INPUT_GRAD, phase);
        phases[phase].finish = finish;
        drop_idle_taps(&phases[phase]);
    }
    if (!run_as_adjoint(forward_correlation(conv, INPUT_GRAD), phases, count))
        run_phases(phases, count, false);
    t4_deallocate(phases);
}
