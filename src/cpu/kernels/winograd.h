// Winograd convolution, for any kernel size, stride, dilation, rank and groups where it pays.
//
// Along each axis the filter is cut into pieces of a few taps that are as far apart as a tile's
// inputs: one piece for each phase of the stride, and more if the filter is long. Pieces then count
// as further input channels. A short piece lacks the last tap, so its weights are 0 at infinity and
// it is left out of those products. Under dilation a tile's results lie on a lattice.
#ifndef T4_CPU_WINOGRAD_H
#define T4_CPU_WINOGRAD_H

#include "cpu/kernels/correlation.h"
#include "cpu/kernels/tile.h"
#include "cpu/kernels/winograd_transforms.h"

// An axis that is not transformed has one point, one tap a piece and one result a tile.
typedef struct {
    int points, taps, results;
    int64_t phase_step;                  // a piece's taps are this many of the filter's apart
    int64_t phases, pieces, full_pieces; // the short ones come last
    int64_t lattice;                     // a tile's results are this many apart
    int64_t tiles;
    // A tile that lacks its first result needs no products at the point 0, and one that lacks its
    // last none at infinity. So if there is room the tiles start this much before the results.
    int64_t lead;
    bool ragged; // whether any tile lacks a result
} Tiling;

// Where weights are transformed again for each block of tiles, a block has at most this many.
enum { LONG_BLOCK = 4 * TILE_ROWS };

typedef struct {
    const Correlation *c;
    Tiling axes[AXES];
    const Transforms *transforms;
    int dimensions, planes;
    int inner; // the last axis that is transformed
    int64_t tiles, pieces;
    int64_t depth;                       // pieces * group_inputs
    int64_t weight_rows;                 // the depth that is multiplied, in all planes together
    int64_t piece_stride;                // in_channels, padded to whole vectors
    int64_t group_inputs, group_outputs; // channels
    int64_t width, panels, group_panels;

    // Threads share nothing that they write: each takes some tiles for some panels of output
    // channels, and transforms all that it needs itself. That repeats a little work, but moving
    // transformed values between cores costs more.
    int tile_parts, panel_parts;

    // From open_winograd().
    real *zeros;            // stands for every pixel and tap outside
    int64_t *first_taps;    // [pieces, AXES]
    int64_t *depth_offsets; // where each step of the depth lies in a row of spread inputs
    Span *depths;           // the part of the depth that each plane needs
} Winograd;

// Finds the cheapest tiling. It leaves `transforms` NULL if the direct product is cheaper still,
// and returns the cycles of the better one. The input gradient is the adjoint form's alone.
#define plan_winograd VARIANT(plan_winograd)
double plan_winograd(Winograd *w, const Correlation *c, Direction direction);

#define winograd_adjoint VARIANT(winograd_adjoint)
void winograd_adjoint(Winograd *w);
#define winograd_correlate VARIANT(winograd_correlate)
void winograd_correlate(Winograd *w);
#define winograd_weight_grad VARIANT(winograd_weight_grad)
void winograd_weight_grad(Winograd *w);

// ---- For those three

// Fills the tables. Close it even if that fails.
#define open_winograd VARIANT(open_winograd)
bool open_winograd(Winograd *w);
#define close_winograd VARIANT(close_winograd)
void close_winograd(Winograd *w);

// Transformed values: one matrix for each point.
typedef struct {
    real *data;
    int64_t stride;
} Planes;

// An odd number of cache lines, so that the planes fall into different sets of the cache.
INLINE int64_t plane_stride_for(int64_t count) {
    const int64_t line = 64 / sizeof(real);
    return (t4_ceil_div(count, line) | 1) * line;
}

// One thread's work.
typedef struct {
    T4Range tiles, panels;
} Share;

INLINE Share share_of(const Winograd *w, int part) {
    return (Share){t4_range_of(part / w->panel_parts, w->tile_parts, w->tiles),
                   t4_range_of(part % w->panel_parts, w->panel_parts, w->panels)};
}

// Of one thread.
INLINE int64_t transformed_weight_bytes(const Winograd *w) {
    int64_t columns = t4_ceil_div(w->panels, w->panel_parts) * w->width;
    return w->weight_rows * columns * (int64_t)sizeof(real);
}

// Whether they are too many for its second-level cache.
INLINE bool weights_spill(const Winograd *w) {
    return transformed_weight_bytes(w) > 1200 << 10;
}

// Whether they leave it room for a short block of tiles as well.
INLINE bool weights_are_few(const Winograd *w) {
    return transformed_weight_bytes(w) < 700 << 10;
}

// The tiles of such a block, in whole register tiles for panels of that width.
INLINE int64_t short_block(const Winograd *w, int64_t width) {
    if (w->planes <= 6 * 6 || !weights_are_few(w))
        return TILE_ROWS;
    return width == PANEL_VECTORS * LANES ? 12 : 16;
}

// Up to `wanted` tiles, as far as their spread inputs stay within 8 MiB.
INLINE int64_t tiles_that_fit(const Winograd *w, int64_t wanted) {
    return t4_min(wanted,
                  (8 << 20) / (w->planes * w->pieces * w->piece_stride * (int64_t)sizeof(real)));
}

// The size of even blocks of a thread's tiles, with at most `most` in each.
INLINE int64_t tile_block(const Winograd *w, int64_t most) {
    int64_t tiles = t4_ceil_div(w->tiles, w->tile_parts);
    return t4_ceil_div(tiles, t4_ceil_div(tiles, tiles_that_fit(w, most)));
}

// A panel's output channels, which belong to one group.
typedef struct {
    int64_t first, count;
    int64_t inputs;  // the group's first input channel
    int64_t weights; // the offset of their first weight
} Columns;

INLINE Columns columns_of(const Winograd *w, int64_t panel) {
    const Correlation *c = w->c;
    int64_t group = c->groups > 1 ? panel / w->group_panels : 0;
    int64_t within = (panel - group * w->group_panels) * w->width;
    return (Columns){group * w->group_outputs + within, t4_min(w->width, w->group_outputs - within),
                     group * w->group_inputs,
                     group * c->weight_group_step + within * c->weight_out_step};
}

enum { WEIGHT_BLOCK = 64 }; // steps of depth that are transformed at once

// The room that it takes to transpose them.
INLINE int64_t flipped_size(const Winograd *w) {
    int64_t taps = w->transforms->taps;
    return w->c->weight_out_step == 1 ? 0 : w->width * WEIGHT_BLOCK * taps * taps;
}

// Transforms up to WEIGHT_BLOCK channels of one piece into rows of `to`.
#define evaluate_channels VARIANT(evaluate_channels)
void evaluate_channels(const Winograd *w, int64_t panel, int64_t piece, T4Range channels, Planes to,
                       real *flipped);

// Writes a row [pieces, piece_stride] for each tile, from row 0 on.
#define spread_inputs VARIANT(spread_inputs)
void spread_inputs(const Winograd *w, T4Range tiles, Planes to);

static const int64_t OUTSIDE = INT64_MIN / 4; // stays negative whatever is added

// Entry (y, x) of a tile is at rows[y] + columns[x], which is negative if it is outside.
typedef struct {
    _Alignas(64) int64_t rows[PITCH], columns[PITCH];
    int height, width;
} Places;

// A tile's results in the output, and then their sample; or a piece's taps in the weights.
#define locate_results VARIANT(locate_results)
int64_t locate_results(const Winograd *w, int64_t tile, Places *places);
#define locate_taps VARIANT(locate_taps)
void locate_taps(const Winograd *w, int64_t piece, Places *places);

// The reverse of spread_inputs() for one piece and some channels, which adds to the inputs.
// `outside` takes what falls outside them.
#define interpolate_inputs VARIANT(interpolate_inputs)
void interpolate_inputs(const Winograd *w, T4Range tiles, int64_t piece, Columns columns,
                        Planes from, int64_t pitch, real *outside);

// Sets the two lookaheads to the inputs of some tiles and the results of some, to be fetched during
// so many steps of each plane's products.
#define look_at_tiles VARIANT(look_at_tiles)
void look_at_tiles(const Winograd *w, Lookahead *ahead, T4Range inputs, T4Range results,
                   int64_t steps);

// Prefetches a run of weights for each tap. They are too many streams for the processor to follow.
INLINE void prefetch_taps(const real *weights, int64_t offset, const Places *taps, int64_t count) {
    for (int y = 0; y < taps->height; y++)
        for (int x = 0; x < taps->width; x++)
            for (int64_t i = 0, at = taps->rows[y] + taps->columns[x]; at >= 0 && i < count;
                 i += 64 / sizeof(real))
                prefetch_far(weights, offset + at + i);
}

INLINE void aim_transform(TileTransform *transform, real *base, const Places *places,
                          real *outside) {
    for (int y = 0; y < places->height; y++) {
        int64_t row = places->rows[y];
#pragma omp simd
        for (int x = 0; x < PITCH; x++)
            transform->values[y][x] =
                row + places->columns[x] < 0 ? outside : base + (row + places->columns[x]);
    }
}

#endif
