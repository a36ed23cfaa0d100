// The epilogue, for a kernel to apply to pixels that it has just written and still has in cache.
#ifndef T4_CPU_EPILOGUE_H
#define T4_CPU_EPILOGUE_H

#include "cpu/kernels/kernel.h"

// A leaky ReLU with gain and clamp. A plain ReLU's `lowest` is 0, which keeps -inf from meeting 0.
typedef struct {
    real lowest, gain, negative_gain, clamp;
    bool only_bounds; // `lowest` is all that there is to it
} Activation;

// The same as leaky_clamp_value() in fewer instructions.
INLINE vec activate(vec z, Activation a) {
    if (a.only_bounds)
        return at_least(z, splat(a.lowest));
    z = at_least(z, splat(a.lowest)) * pick(z > 0, splat(a.gain), splat(a.negative_gain));
    return at_most(at_least(z, splat(-a.clamp)), splat(a.clamp));
}

typedef struct {
    real *out;
    const real *in; // where the values are read; usually `out`
    const real *scale, *addend, *bias;
    int64_t channels, sample_size;
    bool addend_per_pixel;
    bool activates;
    Activation activation;
    double per_pixel, per_sample; // products with these are faster than divisions
    // The bias from channel `wrap_start` on, for the vectors that run on into the next pixel.
    real wrapped_bias[2 * LANE_COUNT];
    int64_t wrap_start;
} Finish;

// Fills `finish` and returns it, or returns NULL if there is no epilogue.
#define prepare_finish VARIANT(prepare_finish)
const Finish *prepare_finish(Finish *finish, const T4Epilogue *epilogue, real *out,
                             int64_t channels, int64_t pixels);

// Whether there is at most a bias and an activation, which products apply in their registers.
INLINE bool is_simple(const Finish *f) {
    return f && !f->scale && !f->addend;
}

// Finishes `width` channels, from `channel` on, of the pixels that start at pixels + offsets[i].
// The offsets rise.
#define finish_pixels VARIANT(finish_pixels)
void finish_pixels(const Finish *finish, const real *pixels, const int64_t *offsets, int64_t count,
                   int64_t channel, int64_t width);
// The same for all channels of pixels that follow each other.
#define finish_run VARIANT(finish_run)
void finish_run(const Finish *finish, const real *first, int64_t pixels);

#endif
