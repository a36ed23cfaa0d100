// Scale, addend, bias, leaky ReLU, gain and clamp in one pass, and their gradients in another.
#include "cpu/kernels/epilogue.h"

#include "cpu/kernels/vector_math.h"

const Finish *prepare_finish(Finish *finish, const T4Epilogue *epilogue, real *out,
                             int64_t channels, int64_t pixels) {
    if (!epilogue)
        return NULL;
    *finish = (Finish){.scale = values_of(epilogue->scale),
                       .addend = values_of(epilogue->addend),
                       .bias = values_of(epilogue->bias),
                       .channels = channels,
                       .sample_size = pixels * channels,
                       .addend_per_pixel = t4_shape(epilogue->addend).dims[1] == 1,
                       .slope = (real)epilogue->slope,
                       .gain = (real)epilogue->gain,
                       .clamp = (real)epilogue->clamp};
    finish->in = finish->out = out;
    return finish;
}

INLINE void finish_vector(const Finish *f, int64_t start, int64_t c, const real *scale, vec noise,
                          Lanes lanes) {
    vec z = load_lanes(f->in + start + c, lanes);
    z = scale ? z * load_lanes(scale + c, lanes) : z;
    z += f->addend && !f->addend_per_pixel ? load_lanes(f->addend + start + c, lanes) : noise;
    z = f->bias ? z + load_lanes(f->bias + c, lanes) : z;
    // The same as leaky_clamp_value() in fewer instructions, as the slope is not negative.
    z *= f->gain;
    z = f->slope == 0 ? at_least(z, splat(0))
                      : at_least(z, splat(0)) + f->slope * at_most(z, splat(0));
    store_lanes(f->out + start + c, at_most(at_least(z, splat(-f->clamp)), splat(f->clamp)), lanes);
}

void finish_pixels(const Finish *finish, const real *pixels, const int64_t *offsets, int64_t count,
                   int64_t channel, int64_t width) {
    const Finish f = *finish;
    // Products with these find a pixel and its sample faster than divisions do.
    double per_pixel = 1 / (double)f.channels, per_sample = 1 / (double)f.sample_size;
    for (int64_t i = 0, base = pixels - f.out; i < count; i++) {
        int64_t start = base + offsets[i];
        double within = (double)start + 0.5;
        const real *scale = f.scale ? f.scale + (int64_t)(within * per_sample) * f.channels : NULL;
        vec noise =
            splat(f.addend && f.addend_per_pixel ? f.addend[(int64_t)(within * per_pixel)] : 0);
        FOR_EACH_VECTOR(c, lanes, width,
                        finish_vector(&f, start, channel + c, scale, noise, lanes));
    }
}

// Without a scale or an addend, pixels are one flat run against a repeated bias, whatever the
// number of channels.
static void finish_flat(const Finish f, T4Range pixels, int64_t period) {
    real bias[LONGEST_PERIOD];
    for (int64_t i = 0, c = 0; i < period; i++, c = c + 1 < f.channels ? c + 1 : 0)
        bias[i] = f.bias ? f.bias[c] : 0;
    for (int64_t at = pixels.begin * f.channels, end = pixels.end * f.channels; at < end;
         at += period)
        FOR_EACH_VECTOR(i, lanes, t4_min(period, end - at), {
            vec z = load_lanes(f.in + at + i, lanes) + load(bias + i);
            store_lanes(f.out + at + i, leaky_clamp_value(z * f.gain, f.slope, f.clamp), lanes);
        });
}

static void finish_range(const void *job, T4Range range) {
    enum { BLOCK = 16 };
    const Finish *finish = job;
    int64_t period = vector_period(finish->channels);
    if (!finish->scale && !finish->addend && period <= LONGEST_PERIOD && period % LANES == 0) {
        finish_flat(*finish, range, period);
        return;
    }
    int64_t offsets[BLOCK];
    for (int i = 0; i < BLOCK; i++)
        offsets[i] = i * finish->channels;
    for (int64_t pixel = range.begin; pixel < range.end; pixel += BLOCK)
        finish_pixels(finish, finish->out + pixel * finish->channels, offsets,
                      t4_min(BLOCK, range.end - pixel), 0, finish->channels);
}

void VARIANT(epilogue)(Tensor4D *out, const Tensor4D *in, const T4Epilogue *epilogue) {
    Finish finish;
    int64_t channels = out->shape.dims[1], pixels = t4_numel(out) / channels;
    prepare_finish(&finish, epilogue, out->data, channels, t4_count_from(out->shape, 2));
    finish.in = in->data;
    t4_parallel(t4_parts_for(pixels, pass_cycles(t4_numel(out))), pixels, finish_range, &finish);
}

// ---- Backward. A unit is a chunk of one sample's pixels, with sums of its own.

typedef struct {
    const real *grad, *y, *value, *scale;
    real *z_grad, *value_grad;
    real *scale_sums, *bias_sums; // [units, channels]
    int64_t channels, pixels, chunk, chunks;
    real slope, gain, clamp;
} Backward;

// One vector of channels in a few neighbouring pixels.
INLINE void backward_block(const Backward *b, int64_t at, int64_t pixels, int64_t sums_at,
                           vec scale, Lanes lanes) {
    vec scale_sum = splat(0), bias_sum = splat(0);
    for (int64_t end = at + pixels * b->channels; at < end; at += b->channels) {
        vec grad = load_lanes(b->grad + at, lanes);
        if (b->y) {
            vec slope = leaky_clamp_slope(load_lanes(b->y + at, lanes), b->slope, b->clamp);
            grad = through_slope(grad * b->gain, slope);
        }
        bias_sum += grad;
        if (b->scale_sums)
            scale_sum += grad * load_lanes(b->value + at, lanes);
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
    enum { BLOCK = 8 };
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

void VARIANT(epilogue_backward)(const T4EpilogueGrads *grads, const T4Epilogue *epilogue) {
    T4Shape shape = grads->grad->shape;
    int64_t count = t4_numel(grads->grad), channels = shape.dims[1];
    int64_t samples = epilogue->scale || grads->scale_grad ? shape.dims[0] : 1;
    Backward b = {.grad = grads->grad->data,
                  .y = values_of(grads->y),
                  .value = values_of(grads->value),
                  .scale = values_of(epilogue->scale),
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
    real *sums = t4_allocate(wanted * units * channels, sizeof(real));
    if (!sums)
        return;
    b.bias_sums = grads->bias_grad ? sums : NULL;
    b.scale_sums = grads->scale_grad ? sums + (wanted - 1) * units * channels : NULL;
    t4_parallel(t4_parts_for(units, 2 * pass_cycles(count)), units, backward_range, &b);
    if (grads->bias_grad)
        add_up(grads->bias_grad, b.bias_sums, 1, units);
    if (grads->scale_grad)
        add_up(grads->scale_grad, b.scale_sums, samples, b.chunks);
    t4_deallocate(sums);
}
