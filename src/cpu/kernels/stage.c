#include "cpu/kernels/stage.h"

#include <string.h>

Stage unpadded_stage(const Correlation *c) {
    return (Stage){
        c, .size = {c->axes[DEPTH].in_size, c->axes[HEIGHT].in_size, c->axes[WIDTH].in_size}};
}

void extend_stage(Stage *stage, const Correlation *c) {
    stage->needed |= c->in_scale != NULL;
    for (int i = 0; i < AXES && tap_count(c) > 0 && !is_depthwise(c); i++) {
        const Axis *axis = &c->axes[i];
        int64_t last =
            axis->in_first + (axis->count - 1) * axis->in_step + (axis->taps - 1) * axis->tap_step;
        int64_t end = t4_max(last + 1, stage->first[i] + stage->size[i]);
        stage->first[i] = t4_min(stage->first[i], axis->in_first);
        stage->size[i] = end - stage->first[i];
        stage->needed |= stage->size[i] != axis->in_size;
    }
}

static void copy_scaled(real *to, const real *from, const real *scale, int64_t pixels,
                        int64_t channels) {
    for (int64_t at = 0; at < pixels * channels; at += channels) {
        for (int64_t i = 0; i < channels; i += LANES) {
            Lanes lanes = channels - i;
            vec value = load_lanes(from + at + i, lanes) * load_lanes(scale + i, lanes);
            store_lanes(to + at + i, value, lanes);
        }
    }
}

static void stage_rows(const void *job, T4Range range) {
    const Stage *stage = job;
    const Correlation *c = stage->source;
    int64_t channels = c->in_channels, length = stage->size[WIDTH] * channels;
    int64_t before = -stage->first[WIDTH] * channels, body = c->axes[WIDTH].in_size * channels;
    for (int64_t row = range.begin; row < range.end; row++) {
        int64_t plane = row / stage->size[HEIGHT], sample = plane / stage->size[DEPTH];
        int64_t y = stage->first[HEIGHT] + row % stage->size[HEIGHT];
        int64_t z = stage->first[DEPTH] + plane % stage->size[DEPTH];
        real *to = stage->data + row * length;
        if (y < 0 || y >= c->axes[HEIGHT].in_size || z < 0 || z >= c->axes[DEPTH].in_size) {
            memset(to, 0, length * sizeof(real));
            continue;
        }
        const real *from = c->in + in_offset(c, sample, z, y, 0);
        memset(to, 0, before * sizeof(real));
        if (c->in_scale)
            copy_scaled(to + before, from, c->in_scale + sample * channels, body / channels,
                        channels);
        else
            memcpy(to + before, from, body * sizeof(real));
        memset(to + before + body, 0, (length - before - body) * sizeof(real));
    }
}

bool fill_stage(Stage *stage) {
    if (!stage->needed)
        return true;
    const Correlation *c = stage->source;
    int64_t count = t4_checked_count(T4_SHAPE(c->batch, stage->size[DEPTH], stage->size[HEIGHT],
                                              stage->size[WIDTH], c->in_channels));
    if (count < 0 || !(stage->data = new_workspace(count)))
        return false;
    int64_t rows = c->batch * stage->size[DEPTH] * stage->size[HEIGHT];
    t4_parallel(t4_parts_for(rows, pass_cycles(count)), rows, stage_rows, stage);
    return true;
}

void read_from_stage(Correlation *c, const Stage *stage) {
    if (!stage->data)
        return;
    c->in = stage->data;
    c->in_scale = NULL;
    for (int i = 0; i < AXES; i++) {
        c->axes[i].in_first -= stage->first[i];
        c->axes[i].in_size = stage->size[i];
    }
}
