#include "cpu/kernels/pack.h"

#include "cpu/kernels/copy.h"

// How many offsets from the first are neighbours in memory.
static int64_t run_length(const int64_t *offsets, int64_t count) {
    int64_t run = 1;
    while (run < count && offsets[run] == offsets[0] + run)
        run++;
    return run;
}

static void pack_transposed(real *to, int64_t width, const real *b, const int64_t *offsets,
                            int64_t depth, int64_t columns, int64_t step) {
    for (int64_t k = 0, run; k < depth; k += run) {
        run = run_length(offsets + k, depth - k);
        if (run >= 4) {
            transpose(to + k * width, width, b + offsets[k], step, run, columns);
            continue;
        }
        for (int64_t i = k; i < k + run; i++)
            for (int64_t n = 0; n < columns; n++)
                to[i * width + n] = b[offsets[i] + n * step];
    }
}

void pack_panel(real *to, int64_t width, const real *b, const int64_t *offsets, int64_t depth,
                int64_t columns, int64_t step) {
    if (step == 1) {
        for (int64_t k = 0; k < depth; k++)
            for (int64_t n = 0; n < columns; n += LANES)
                store(to + k * width + n, load_lanes(b + offsets[k] + n, columns - n));
        return;
    }
    for (int64_t k = 0; columns % LANES && k < depth; k++)
        store(to + k * width + columns / LANES * LANES, splat(0));
    pack_transposed(to, width, b, offsets, depth, columns, step);
}

#if BF16_PRODUCTS
void pair_panel(real *packed, int64_t width, int64_t depth, int64_t columns) {
    for (int64_t k = 0; k < depth; k += 2) {
        for (int64_t n = 0; n < columns; n += LANES) {
            vec second = k + 1 < depth ? load(packed + (k + 1) * width + n) : splat(0);
            store(packed + k / 2 * width + n, pair_bf16(load(packed + k * width + n), second));
        }
    }
}

// Into [rows, stride], where neighbouring values are along the depth.
static void pair_along_depth(const Panel *p, real *copy, int64_t stride) {
    for (int64_t k = 0, run; k < p->depth; k += run) {
        run = run_length(p->a_depth + k, p->depth - k);
        for (int64_t m = 0; m < p->rows; m++) {
            uint16_t *to = (uint16_t *)(copy + m * stride) + k;
            const real *from = p->a + p->a_rows[m] + p->a_depth[k];
            FOR_EACH_VECTOR(i, lanes, run, store_bf16(to + i, load_lanes(from + i, lanes), lanes));
        }
    }
    for (int64_t m = 0; p->depth % 2 && m < p->rows; m++)
        store_bf16((uint16_t *)(copy + m * stride) + p->depth, splat(0), 1);
}

// Into [depth / 2, stride], where they are along the rows.
static void pair_along_rows(const Panel *p, real *copy, int64_t stride) {
    for (int64_t m = 0, run; m < p->rows; m += run) {
        run = run_length(p->a_rows + m, p->rows - m);
        for (int64_t k = 0; k < p->depth; k += 2) {
            const real *first = p->a + p->a_rows[m] + p->a_depth[k];
            const real *second = k + 1 < p->depth ? p->a + p->a_rows[m] + p->a_depth[k + 1] : NULL;
            FOR_EACH_VECTOR(i, lanes, run, {
                vec pairs = pair_bf16(load_lanes(first + i, lanes),
                                      second ? load_lanes(second + i, lanes) : splat(0));
                store_lanes(copy + k / 2 * stride + m + i, pairs, lanes);
            });
        }
    }
}

Panel with_paired_rows(Panel panel, real *copy, int64_t *a_rows, int64_t *a_depth) {
    bool along_rows = run_length(panel.a_rows, panel.rows) >
                      run_length(panel.a_depth, t4_min(panel.depth, panel.rows));
    int64_t pairs = t4_ceil_div(panel.depth, 2),
            stride = t4_round_up(along_rows ? panel.rows : pairs, LANES);
    (along_rows ? pair_along_rows : pair_along_depth)(&panel, copy, stride);
    fill_multiples(a_rows, panel.rows, along_rows ? 1 : stride);
    fill_multiples(a_depth, pairs, along_rows ? stride : 1);
    panel.a = copy;
    panel.a_rows = a_rows;
    panel.a_depth = a_depth;
    panel.depth = pairs;
    panel.paired = true;
    return panel;
}
#endif
