// A depthwise convolution with several outputs a channel is a plain one on repeated channels.
#include "cpu/kernels/correlation.h"

typedef struct {
    real *narrow, *wide;
    int64_t copies;
} Repetition;

static void repeat_values(const void *job, T4Range range) {
    const Repetition r = *(const Repetition *)job;
    int64_t i = range.begin;
    for (; r.copies == 2 && i + LANES <= range.end; i += LANES) {
        vec values = load(r.narrow + i);
        store(r.wide + 2 * i, zip_low(values, values));
        store(r.wide + 2 * i + LANES, zip_high(values, values));
    }
    for (; i < range.end; i++)
        for (int64_t copy = 0; copy < r.copies; copy++)
            r.wide[i * r.copies + copy] = r.narrow[i];
}

static void add_repeated_values(const void *job, T4Range range) {
    const Repetition r = *(const Repetition *)job;
    for (int64_t i = range.begin; i < range.end; i++) {
        real sum = 0;
        for (int64_t copy = 0; copy < r.copies; copy++)
            sum += r.wide[i * r.copies + copy];
        r.narrow[i] = sum;
    }
}

bool run_on_repeated_channels(const T4Conv *conv, void (*kernel)(const T4Conv *conv)) {
    const T4ConvGeometry *g = &conv->geometry;
    int64_t copies = g->out_channels / g->groups, count = t4_numel(conv->x);
    bool writes_x = kernel == VARIANT(conv_input_grad);
    if (g->groups < LANES / 2 || g->in_channels != g->groups || copies == 1 ||
        copies >= LANES / 2 || (writes_x ? conv->epilogue != NULL : conv->in_scale != NULL))
        return false;
    Tensor4D x = {.data = new_workspace(count * copies)};
    if (!x.data)
        return true;
    T4Conv plain = *conv;
    plain.x = &x;
    plain.geometry.in_channels = plain.geometry.groups = g->out_channels;
    Repetition repetition = {conv->x->data, x.data, copies};
    int parts = t4_parts_for(count, (double)(count * copies));
    if (!writes_x)
        t4_parallel(parts, count, repeat_values, &repetition);
    kernel(&plain);
    if (writes_x)
        t4_parallel(parts, count, add_repeated_values, &repetition);
    t4_deallocate(x.data);
    return true;
}
