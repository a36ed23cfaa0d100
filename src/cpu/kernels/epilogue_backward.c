// The gradients of an epilogue in one pass. A unit is a chunk of one sample's pixels, with sums of
// its own.
#include "cpu/kernels/lookahead.h"
#include "cpu/kernels/vector_math.h"

#include <string.h>

typedef struct {
    const real *grad, *y, *value, *scale;
    real *z_grad, *value_grad;
    real *scale_sums, *bias_sums; // [units, channels]
    int64_t channels, pixels, chunk, chunks;
    real slope, gain, clamp;
} Backward;

enum { BLOCK = 8 };

// The processor does not foresee loads that go down columns.
INLINE vec fetch(const Backward *b, const real *values, int64_t at, Lanes lanes) {
    prefetch_beyond(values + at, BLOCK * t4_max(b->channels, 4 * LANES));
    return load_lanes(values + at, lanes);
}

// One vector of channels in a few neighbouring pixels.
INLINE void backward_block(const Backward *b, int64_t at, int64_t pixels, int64_t sums_at,
                           vec scale, Lanes lanes) {
    vec scale_sum = splat(0), bias_sum = splat(0);
    for (int64_t end = at + pixels * b->channels; at < end; at += b->channels) {
        vec grad = fetch(b, b->grad, at, lanes);
        if (b->y) {
            vec slope = leaky_clamp_slope(fetch(b, b->y, at, lanes), b->slope, b->clamp);
            grad = through_slope(grad * b->gain, slope);
        }
        bias_sum += grad;
        if (b->scale_sums)
            scale_sum += grad * fetch(b, b->value, at, lanes);
        if (b->z_grad)
            store_lanes(b->z_grad + at, grad, lanes);
        if (b->value_grad)
            store_lanes(b->value_grad + at, grad * scale, lanes);
    }
    if (b->scale_sums)
        store_lanes(b->scale_sums + sums_at, load_lanes(b->scale_sums + sums_at, lanes) + scale_sum,
                    lanes);
    if (b->bias_sums)
        store_lanes(b->bias_sums + sums_at, load_lanes(b->bias_sums + sums_at, lanes) + bias_sum,
                    lanes);
}

static void backward_range(const void *job, T4Range range) {
    const Backward b = *(const Backward *)job;
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        int64_t sample = unit / b.chunks, first = unit % b.chunks * b.chunk;
        int64_t end = t4_min(first + b.chunk, b.pixels);
        for (int64_t pixel = first; pixel < end; pixel += BLOCK) {
            for (int64_t c = 0; c < b.channels; c += LANES) {
                Lanes lanes = b.channels - c;
                vec scale =
                    b.scale ? load_lanes(b.scale + sample * b.channels + c, lanes) : splat(1);
                backward_block(&b, (sample * b.pixels + pixel) * b.channels + c,
                               t4_min(BLOCK, end - pixel), unit * b.channels + c, scale, lanes);
            }
        }
    }
}

// out [groups, channels] = the sum of sums [groups, count, channels]
static void add_up(Tensor4D *out, const real *sums, int64_t groups, int64_t count) {
    int64_t channels = t4_numel(out) / groups;
    Tensor4D from = {(real *)sums, T4_SHAPE(groups, count, channels), .dtype = REAL_DTYPE};
    Tensor4D to = {out->data, T4_SHAPE(groups, 1, channels), .dtype = REAL_DTYPE};
    t4_set_dense_strides(&from, t4_row_major_order(3));
    VARIANT(reduce)(&to, &from, T4_REDUCE_SUM);
}

// Neighbouring pixels count as one with more channels, until those are whole vectors.
static int64_t pixels_to_join(int64_t channels, int64_t pixels) {
    int64_t count = 1;
    while (count * channels % LANES && pixels % (2 * count) == 0 && count * channels < 512)
        count *= 2;
    return count;
}

static const real *repeated_scale(real *to, const Tensor4D *scale, int64_t copies) {
    int64_t channels = scale->shape.dims[1];
    for (int64_t row = 0; row < scale->shape.dims[0] * copies; row++)
        memcpy(to + row * channels, values_of(scale) + row / copies * channels,
               channels * sizeof *to);
    return to;
}

void VARIANT(epilogue_backward)(const T4EpilogueGrads *grads, const T4Epilogue *epilogue) {
    T4Shape shape = grads->grad->shape;
    int64_t count = t4_numel(grads->grad);
    int64_t samples = epilogue->scale || grads->scale_grad ? shape.dims[0] : 1;
    int64_t joined = pixels_to_join(shape.dims[1], count / shape.dims[1] / samples);
    int64_t channels = shape.dims[1] * joined;
    Backward b = {.grad = grads->grad->data,
                  .y = values_of(grads->y),
                  .value = values_of(grads->value),
                  .z_grad = values_of(grads->z_grad),
                  .value_grad = values_of(grads->value_grad),
                  .channels = channels,
                  .pixels = count / channels / samples,
                  .chunk = t4_max(32, t4_min(1024, 32768 / channels)),
                  .slope = (real)epilogue->slope,
                  .gain = (real)epilogue->gain,
                  .clamp = (real)epilogue->clamp};
    b.chunks = t4_ceil_div(b.pixels, b.chunk);
    int64_t units = samples * b.chunks;
    int wanted = (grads->bias_grad != NULL) + (grads->scale_grad != NULL);
    real *sums = t4_allocate((wanted * units + samples) * channels, sizeof(real));
    if (!sums)
        return;
    b.bias_sums = grads->bias_grad ? sums : NULL;
    b.scale_sums = grads->scale_grad ? sums + (wanted - 1) * units * channels : NULL;
    if (epilogue->scale)
        b.scale = repeated_scale(sums + wanted * units * channels, epilogue->scale, joined);
    t4_parallel(t4_parts_for(units, 2 * pass_cycles(count)), units, backward_range, &b);
    if (grads->bias_grad)
        add_up(grads->bias_grad, b.bias_sums, 1, units * joined);
    if (grads->scale_grad)
        add_up(grads->scale_grad, b.scale_sums, samples, b.chunks * joined);
    t4_deallocate(sums);
}
