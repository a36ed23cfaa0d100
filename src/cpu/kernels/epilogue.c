// Scale, addend, bias, leaky ReLU, gain and clamp in one pass.
#include "cpu/kernels/epilogue.h"

#include "cpu/kernels/lookahead.h"

const Finish *prepare_finish(Finish *finish, const T4Epilogue *epilogue, real *out,
                             int64_t channels, int64_t pixels) {
    if (!epilogue)
        return NULL;
    *finish =
        (Finish){.scale = values_of(epilogue->scale),
                 .addend = values_of(epilogue->addend),
                 .bias = values_of(epilogue->bias),
                 .channels = channels,
                 .sample_size = pixels * channels,
                 .addend_per_pixel = t4_shape(epilogue->addend).dims[1] == 1,
                 .activates = t4_epilogue_activates(epilogue),
                 .activation = {epilogue->slope == 0 ? 0 : -INFINITY, (real)epilogue->gain,
                                (real)(epilogue->gain * epilogue->slope), (real)epilogue->clamp,
                                (epilogue->slope == 0 || epilogue->slope == 1) &&
                                    epilogue->gain == 1 && epilogue->clamp == INFINITY},
                 .per_pixel = 1 / (double)channels,
                 .per_sample = 1 / (double)(pixels * channels)};
    finish->in = finish->out = out;
    finish->wrap_start = t4_max(channels - LANES, 0);
    for (int64_t i = 0; finish->bias && i < 2 * LANES; i++)
        finish->wrapped_bias[i] = finish->bias[(finish->wrap_start + i) % channels];
    return finish;
}

enum { PIXEL_BLOCK = 16 };

// Pixels of one sample.
typedef struct {
    int64_t starts[PIXEL_BLOCK];
    real noise[PIXEL_BLOCK];
    int count;
    const real *scale;
} Block;

INLINE void finish_vector(const Finish *f, const Block *block, int64_t c, Lanes lanes) {
    const Activation activation = f->activation;
    const vec scale = block->scale ? load_lanes(block->scale + c, lanes) : splat(1);
    const vec bias = f->bias ? load_lanes(f->bias + c, lanes) : splat(0);
    const real *in = f->in + c, *addend = f->addend && !f->addend_per_pixel ? f->addend + c : NULL;
    real *out = f->out + c;
    const int64_t ahead = f->in != f->out ? PIXEL_BLOCK * f->channels : 0; // or they are in cache
    for (int i = 0, count = block->count; i < count; i++) {
        int64_t at = block->starts[i];
        prefetch_beyond(in + at, ahead);
        vec z = load_lanes(in + at, lanes) * scale +
                (addend ? load_lanes(addend + at, lanes) : splat(block->noise[i]));
        store_lanes(out + at, activate(z + bias, activation), lanes);
    }
}

// Takes pixels from the front, until they leave the first one's sample.
INLINE void fill_block(Block *block, const Finish *f, int64_t base, const int64_t *offsets,
                       int64_t count) {
    int64_t sample = (int64_t)(((double)(base + offsets[0]) + 0.5) * f->per_sample);
    uint64_t size = f->scale ? (uint64_t)f->sample_size : UINT64_MAX;
    int64_t first = f->scale ? sample * f->sample_size : 0;
    int taken = 0;
    for (; taken < t4_min(count, PIXEL_BLOCK) && (uint64_t)(base + offsets[taken] - first) < size;
         taken++) {
        int64_t start = block->starts[taken] = base + offsets[taken];
        block->noise[taken] = f->addend && f->addend_per_pixel
                                  ? f->addend[(int64_t)(((double)start + 0.5) * f->per_pixel)]
                                  : 0;
    }
    block->count = taken;
    block->scale = f->scale ? f->scale + sample * f->channels : NULL;
}

// Whole pixels that follow each other are one run of whole vectors, whatever their channels.
static void finish_flat(const Finish *f, int64_t start, int64_t count) {
    const Activation activation = f->activation;
    const int64_t channels = f->bias ? f->channels : 1, wrap_start = f->bias ? f->wrap_start : 0;
    const int64_t advance = LANES % channels;
    const real *in = f->in + start, *bias = f->bias;
    real *out = f->out + start;
    int64_t channel = 0;
    FOR_EACH_VECTOR(i, lanes, count, {
        const real *biases =
            channel < wrap_start ? bias + channel : f->wrapped_bias + (channel - wrap_start);
        store_lanes(out + i, activate(load_lanes(in + i, lanes) + load(biases), activation), lanes);
        channel += channel + advance < channels ? advance : advance - channels;
    });
}

void finish_pixels(const Finish *f, const real *pixels, const int64_t *offsets, int64_t count,
                   int64_t channel, int64_t width) {
    int64_t base = pixels - f->out;
    if (count > 0 && is_simple(f) && width == f->channels &&
        offsets[count - 1] - offsets[0] == (count - 1) * width) {
        finish_flat(f, base + offsets[0], count * width);
        return;
    }
    Block block;
    for (int64_t done = 0; done < count; done += block.count) {
        fill_block(&block, f, base, offsets + done, count - done);
        FOR_EACH_VECTOR(c, lanes, width, finish_vector(f, &block, channel + c, lanes));
    }
}

void finish_run(const Finish *f, const real *first, int64_t pixels) {
    if (is_simple(f)) {
        finish_flat(f, first - f->out, pixels * f->channels);
        return;
    }
    enum { BLOCK = PIXEL_BLOCK / 2 }; // the processor still takes their memory for one stream
    int64_t offsets[BLOCK];
    for (int i = 0; i < BLOCK; i++)
        offsets[i] = i * f->channels;
    for (int64_t pixel = 0; pixel < pixels; pixel += BLOCK)
        finish_pixels(f, first + pixel * f->channels, offsets, t4_min(BLOCK, pixels - pixel), 0,
                      f->channels);
}

static void finish_range(const void *job, T4Range range) {
    const Finish *f = job;
    finish_run(f, f->out + range.begin * f->channels, range.end - range.begin);
}

void VARIANT(epilogue)(Tensor4D *out, const Tensor4D *in, const T4Epilogue *epilogue) {
    Finish finish;
    int64_t channels = out->shape.dims[1], pixels = t4_numel(out) / channels;
    prepare_finish(&finish, epilogue, out->data, channels, t4_count_from(out->shape, 2));
    finish.in = in->data;
    t4_parallel(t4_parts_for(pixels, pass_cycles(t4_numel(out))), pixels, finish_range, &finish);
}
