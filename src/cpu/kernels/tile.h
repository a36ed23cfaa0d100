// The register tile, through which every product goes.
#ifndef T4_CPU_TILE_H
#define T4_CPU_TILE_H

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/lookahead.h"
#include "cpu/kernels/simd_bf16.h"

enum {
    PANEL_VECTORS = VEC_REGISTERS / 8, // the most columns of a tile, in vectors
    TILE_ROWS = 24,                    // a multiple of every tile's height
    PREFETCH_DEPTH = 64,               // a tile prefetches once in so many steps
};

// c[c_rows[m] + n] (+)= the sum over k of a[a_rows[m] + a_depth[k]] * b[k * b_stride + n]
//
// Rows of b are read in whole vectors. With the two tables, `a` can be a matrix, its transpose or
// the windows of a picture.
typedef struct {
    const real *a;
    const int64_t *a_rows, *a_depth;
    const real *b;
    int64_t b_stride;
    real *c;
    const int64_t *c_rows;
    int64_t rows, depth, columns;
    bool accumulate;
    bool paired;                  // each value of a and b is two steps of the depth, in bf16
    const real *bias;             // for each column, added as well; or NULL
    const Activation *activation; // applied last, or NULL
    Lookahead *ahead;             // LOOKAHEADS of them, or NULL
} Panel;

#define multiply_panel VARIANT(multiply_panel)
void multiply_panel(const Panel *panel);

INLINE void fill_multiples(int64_t *offsets, int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count; i++)
        offsets[i] = i * stride;
}

// About how often a panel prefetches.
INLINE int64_t prefetches_in(int64_t rows, int64_t depth) {
    return t4_ceil_div(rows, 8) * t4_ceil_div(t4_max(depth, 1), PREFETCH_DEPTH);
}

// The width that cuts `columns` into the fewest and most even panels.
INLINE int64_t panel_width(int64_t columns) {
    int64_t vectors = t4_ceil_div(columns, LANES);
    return t4_ceil_div(vectors, t4_ceil_div(vectors, PANEL_VECTORS)) * LANES;
}

// About how many cycles the tile takes, at two fused multiply-adds a cycle.
INLINE double product_cycles(int64_t rows, int64_t depth, int64_t columns) {
    return (double)rows * (double)t4_ceil_div(columns, LANES) * ((double)depth / 2 + 2);
}

#endif
