#include "cpu/kernels/tile.h"

enum { TALLEST = 8, MOST_ACCUMULATORS = VEC_REGISTERS * 3 / 4 };

INLINE void store_row(real *c, const vec *sums, int vectors, Lanes tail, bool accumulate) {
    UNROLL
    for (int v = 0; v < vectors - 1; v++)
        store(c + v * LANES, accumulate ? sums[v] + load(c + v * LANES) : sums[v]);
    real *last = c + (vectors - 1) * LANES;
    vec sum = sums[vectors - 1];
    store_lanes(last, accumulate ? sum + load_lanes(last, tail) : sum, tail);
}

INLINE void prefetch_some(Lookahead *ahead) {
    const char *next = ahead->next, *stop = next + t4_min(ahead->bytes_a_tile, ahead->end - next);
    for (; next < stop; next += 64)
        __builtin_prefetch(next, 0, 2);
    ahead->next = next;
}

// Rows past the panel's end repeat its last one, and are not stored.
INLINE void multiply_tile(const Panel *panel, int64_t first_row, int height, int vectors) {
    const real *a[TALLEST];
    vec sums[TALLEST][PANEL_VECTORS];
    int64_t rows = panel->rows - first_row;
    UNROLL
    for (int m = 0; m < height; m++) {
        a[m] = panel->a + panel->a_rows[first_row + t4_min(m, rows - 1)];
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[m][v] = splat(0);
    }

    for (int i = 0; panel->ahead && i < LOOKAHEADS; i++)
        prefetch_some(&panel->ahead[i]);

    const real *b = panel->b;
    const int64_t b_stride = panel->b_stride, *end = panel->a_depth + panel->depth;
    for (const int64_t *offset = panel->a_depth; offset != end; offset++, b += b_stride) {
        vec b_row[PANEL_VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++)
            b_row[v] = load(b + v * LANES);
        UNROLL
        for (int m = 0; m < height; m++) {
            vec factor = splat(a[m][*offset]);
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[m][v] += factor * b_row[v];
        }
    }

    real *c = panel->c;
    const int64_t *c_rows = panel->c_rows + first_row;
    Lanes tail = first_lanes(panel->columns - (vectors - 1) * LANES);
    bool accumulate = panel->accumulate;
    UNROLL
    for (int m = 0; m < height; m++)
        if (m < rows)
            store_row(c + c_rows[m], sums[m], vectors, tail, accumulate);
}

INLINE void multiply_rows(const Panel *panel, int vectors) {
    const int tallest = vectors * TALLEST > MOST_ACCUMULATORS ? 6 : TALLEST;
    int64_t row = 0;
    for (; panel->rows - row > 4; row += tallest)
        multiply_tile(panel, row, tallest, vectors);
    if (panel->rows - row > 2)
        multiply_tile(panel, row, 4, vectors);
    else if (panel->rows - row > 0)
        multiply_tile(panel, row, 2, vectors);
}

void multiply_panel(const Panel *panel) {
    int64_t vectors = t4_ceil_div(panel->columns, LANES);
    if (vectors == PANEL_VECTORS)
        multiply_rows(panel, PANEL_VECTORS);
    else if (vectors == 1)
        multiply_rows(panel, 1);
#if VEC_REGISTERS == 32
    else if (vectors == 2)
        multiply_rows(panel, 2);
    else
        multiply_rows(panel, 3);
#endif
}
