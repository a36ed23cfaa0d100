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

// Fills `finish` and returns it, or returns NULL if there is no epilogue.
#define prepare_finish VARIANT(prepare_finish)
const Finish *prepare_finish(Finish *finish, const T4Epilogue *epilogue, real *out,
                             int64_t channels, int64_t pixels);

// Finishes `width` channels, from `channel` on, of the pixels that start at pixels + offsets[i].
#define finish_pixels VARIANT(finish_pixels)
void finish_pixels(const Finish *finish, const real *pixels, const int64_t *offsets, int64_t count,
                   int64_t channel, int64_t width);

#endif
