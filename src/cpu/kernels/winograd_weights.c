// Transforms weights for Winograd's products.
#include "cpu/kernels/copy.h"
#include "cpu/kernels/winograd.h"

// Transposes each tap's weights into a matrix [rows, width] of `flipped`, and moves `taps` there.
static void flip_taps(const Winograd *w, real *flipped, const real *weights, Places *taps,
                      int64_t rows, int64_t columns) {
    TileTransform from = {0};
    aim_transform(&from, (real *)weights, taps, NULL);
    int64_t size = rows * w->width;
    for (int y = 0; y < taps->height; y++) {
        for (int x = 0; x < taps->width; x++)
            if (from.values[y][x])
                transpose(flipped + (y * taps->width + x) * size, w->width, from.values[y][x],
                          w->c->weight_out_step, rows, columns);
        taps->rows[y] = from.values[y][0] ? y * taps->width * size : OUTSIDE;
    }
    for (int x = 0; x < taps->width; x++)
        taps->columns[x] = from.values[0][x] ? x * size : OUTSIDE;
}

void evaluate_channels(const Winograd *w, int64_t panel, int64_t piece, T4Range channels, Planes to,
                       real *flipped) {
    const Correlation *c = w->c;
    int64_t step = c->weight_in_step, rows = channels.end - channels.begin;
    real *base = c->weight + channels.begin * step + columns_of(w, panel).weights;
    TileTransform transform = {.planes = to.data, to.stride, columns_of(w, panel).count};
    Places taps;
    locate_taps(w, piece, &taps);
    const Places unflipped = taps;
    const real *weights = base;
    if (c->weight_out_step != 1) {
        flip_taps(w, flipped, base, &taps, rows, transform.channels);
        base = flipped;
        step = w->width;
    }
    for (int64_t row = 0; row < rows; row++, transform.planes += w->width) {
        aim_transform(&transform, base + row * step, &taps, w->zeros);
        if (weights_spill(w))
            prefetch_taps(weights,
                          WEIGHT_BLOCK * c->weight_in_step +
                              row * t4_max(c->weight_in_step, c->weight_out_step),
                          &unflipped, w->width);
        w->transforms->evaluate_taps(&transform);
    }
}
