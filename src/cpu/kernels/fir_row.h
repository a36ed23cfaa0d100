// Filtering of single rows. A row is an array of vectors, one for each pixel.
#ifndef T4_CPU_FIR_ROW_H
#define T4_CPU_FIR_ROW_H

#include "cpu/kernels/kernel.h"

// Rows are filtered in whole blocks, so each has this much room before and after it.
enum { FIR_BLOCK = 8 };

// Rows whose filtered forms are summed, each with a set of weights.
typedef struct {
    int64_t count;
    const vec **rows;
    const real **weights;
} RowTerms;

// Writes axis->out results, and zeros over whatever else it touches within FIR_BLOCK of them. The
// rows must be readable, and zero outside the image, over all of fir_row_reach().
typedef void RowFilter(vec *out, const T4FirAxis *axis, const RowTerms *terms);

// The fastest filter for `sets` sets of weights, which it may rewrite into a form of its own.
// `mirrored` promises that there will be an even count of terms, and that terms i and
// count - 1 - i have equal weights.
RowFilter *VARIANT(choose_row_filter)(const T4FirAxis *axis, real *weights, int64_t sets,
                                      bool mirrored);

// out[x] = the sum of the terms' rows at x, each times its first weight.
void VARIANT(blend_rows)(vec *out, int64_t width, const RowTerms *terms);

// A stretch of pixels or rows, without its end.
typedef struct {
    int64_t begin, end;
} Span;

// The pixels of an input row that are read or written.
static inline Span fir_row_reach(const T4FirAxis *axis) {
    int64_t first = t4_fir_start(axis, 0).input;
    int64_t last = t4_fir_start(axis, axis->out + FIR_BLOCK).input + axis->taps;
    return (Span){t4_min(first, 0) - FIR_BLOCK, t4_max(last, axis->in) + FIR_BLOCK};
}

#endif
