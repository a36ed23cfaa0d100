#include "cpu/kernels/tile.h"

enum { TALLEST = 8, MOST_ACCUMULATORS = VEC_REGISTERS * 3 / 4 };

INLINE void store_tile(const Panel *panel, int64_t first_row, vec sums[TALLEST][PANEL_VECTORS],
                       int height, int vectors, Lanes tail) {
    real *c = panel->c;
    const int64_t *c_rows = panel->c_rows + first_row, rows = panel->rows - first_row;
    bool accumulate = panel->accumulate;
    const bool activates = panel->activation != NULL;
    const Activation activation = activates ? *panel->activation : (Activation){0};
    UNROLL
    for (int m = 0; m < height; m++) {
        if (m >= rows)
            break;
        real *row = c + c_rows[m];
        UNROLL
        for (int v = 0; v < vectors; v++) {
            Lanes lanes = v == vectors - 1 ? tail : LANES;
            vec sum = accumulate ? sums[m][v] + load_lanes(row + v * LANES, lanes) : sums[m][v];
            store_lanes(row + v * LANES, activates ? activate(sum, activation) : sum, lanes);
        }
    }
}

INLINE void add_step(vec sums[TALLEST][PANEL_VECTORS], const real *const *a, int64_t offset,
                     const real *b, int height, int vectors, bool paired) {
    vec b_row[PANEL_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        b_row[v] = load(b + v * LANES);
    UNROLL
    for (int m = 0; m < height; m++) {
        vec factor = splat(a[m][offset]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[m][v] = paired ? add_pair_products(sums[m][v], factor, b_row[v])
                                : sums[m][v] + factor * b_row[v];
    }
}

// Rows past the panel's end repeat its last one, and are not stored.
INLINE void multiply_tile(const Panel *panel, int64_t first_row, int height, int vectors,
                          bool paired) {
    const real *a[TALLEST];
    vec sums[TALLEST][PANEL_VECTORS];
    int64_t rows = panel->rows - first_row;
    Lanes tail = panel->columns - (vectors - 1) * LANES;
    vec bias[PANEL_VECTORS] = {0};
    UNROLL
    for (int v = 0; v < vectors; v++)
        if (panel->bias)
            bias[v] = load_lanes(panel->bias + v * LANES, v == vectors - 1 ? tail : LANES);
    UNROLL
    for (int m = 0; m < height; m++) {
        a[m] = panel->a + panel->a_rows[first_row + t4_min(m, rows - 1)];
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[m][v] = bias[v];
    }

    for (int64_t m = 0; panel->accumulate && m < t4_min(height, rows); m++) {
        UNROLL
        for (int v = 0; v < vectors; v += 64 / VEC_BYTES)
            __builtin_prefetch(panel->c + panel->c_rows[first_row + m] + v * LANES, 1);
    }

    const real *b = panel->b;
    const int64_t b_stride = panel->b_stride, *end = panel->a_depth + panel->depth;
    for (const int64_t *offset = panel->a_depth; offset != end;) {
        for (int i = 0; panel->ahead && i < LOOKAHEADS; i++)
            prefetch_some(&panel->ahead[i]);
        const int64_t *pause = offset + t4_min(end - offset, PREFETCH_DEPTH);
        for (; offset != pause; offset++, b += b_stride)
            add_step(sums, a, *offset, b, height, vectors, paired);
    }

    store_tile(panel, first_row, sums, height, vectors, tail);
}

INLINE void multiply_rows(const Panel *panel, int vectors, bool paired) {
    const int tallest = vectors * TALLEST > MOST_ACCUMULATORS ? 6 : TALLEST;
    int64_t row = 0;
    for (; panel->rows - row > 4; row += tallest)
        multiply_tile(panel, row, tallest, vectors, paired);
    if (panel->rows - row > 2)
        multiply_tile(panel, row, 4, vectors, paired);
    else if (panel->rows - row > 0)
        multiply_tile(panel, row, 2, vectors, paired);
}

INLINE void multiply_by_width(const Panel *panel, bool paired) {
    int64_t vectors = t4_ceil_div(panel->columns, LANES);
    if (vectors == PANEL_VECTORS)
        multiply_rows(panel, PANEL_VECTORS, paired);
    else if (vectors == 1)
        multiply_rows(panel, 1, paired);
#if VEC_REGISTERS == 32
    else if (vectors == 2)
        multiply_rows(panel, 2, paired);
    else
        multiply_rows(panel, 3, paired);
#endif
}

void multiply_panel(const Panel *panel) {
    if (BF16_PRODUCTS && panel->paired)
        multiply_by_width(panel, true);
    else
        multiply_by_width(panel, false);
}
