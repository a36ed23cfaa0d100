// The epilogue, for a kernel to apply to pixels that it has just written and still has in cache.
#ifndef T4_CPU_EPILOGUE_H
#define T4_CPU_EPILOGUE_H

#include "cpu/kernels/kernel.h"

typedef struct {
    real *out;
    const real *in; // where the values are read; usually `out`
    const real *scale, *addend, *bias;
    int64_t channels, sample_size;
    bool addend_per_pixel;
    real slope, gain, clamp;
} Finish;

enum { SHORTEST_PERIOD = 8 * LANE_COUNT, LONGEST_PERIOD = 2048 };

// A run of whole pixels that is whole vectors too, and long enough for a loop; or else one pixel.
INLINE int64_t vector_period(int64_t channels) {
    int64_t period = channels;
    while (period % LANES || period < SHORTEST_PERIOD)
        period *= 2;
    return period <= LONGEST_PERIOD ? period : channels;
}

// Fills `finish` and returns it, or returns NULL if there is no epilogue.
#define prepare_finish VARIANT(prepare_finish)
const Finish *prepare_finish(Finish *finish, const T4Epilogue *epilogue, real *out,
                             int64_t channels, int64_t pixels);

// Whether there is at most a bias and a ReLU, which products apply in their registers.
INLINE bool is_simple(const Finish *f) {
    return f && !f->scale && !f->addend && f->gain == 1 && f->clamp == INFINITY &&
           (f->slope == 0 || f->slope == 1);
}

// Finishes `width` channels, from `channel` on, of the pixels that start at pixels + offsets[i].
#define finish_pixels VARIANT(finish_pixels)
void finish_pixels(const Finish *finish, const real *pixels, const int64_t *offsets, int64_t count,
                   int64_t channel, int64_t width);

#endif
