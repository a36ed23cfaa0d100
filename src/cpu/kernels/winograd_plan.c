// Chooses a Winograd tiling by its cost.
#include "cpu/kernels/tile.h"
#include "cpu/kernels/winograd.h"

static Tiling tiling_of(const Axis *axis, const Transforms *size) {
    if (!size)
        return (Tiling){1, 1, 1, 1, 1, axis->taps, axis->taps, 1, .tiles = axis->count};
    int64_t divisor = greatest_common_divisor(axis->in_step, axis->tap_step);
    Tiling t = {size->points, size->taps, size->points + 1 - size->taps,
                .phase_step = axis->in_step / divisor, .lattice = axis->tap_step / divisor};
    t.phases = t4_min(t.phase_step, axis->taps);
    // Each round of pieces takes taps * phase_step of the filter's taps.
    int64_t round = t.taps * t.phase_step, rest = axis->taps % round;
    t.pieces = t.full_pieces = axis->taps / round * t.phases;
    t.pieces += t4_min(rest, t.phases);
    t.full_pieces += t4_max(rest - (round - t.phase_step), 0);
    t.tiles = t.lattice * t4_ceil_div(t4_ceil_div(axis->count, t.lattice), t.results);
    int64_t spare = t.tiles * t.results - axis->count;
    t.lead = t.lattice == 1 && spare >= 2;
    t.ragged = spare > 0;
    return t;
}

static Winograd candidate(const Correlation *c, int size, bool along_height, bool along_width) {
    Winograd w = {c,
                  .transforms = transforms_for(along_height + along_width, size),
                  .dimensions = along_height + along_width,
                  .planes = 1,
                  .inner = along_width ? WIDTH : HEIGHT,
                  .tiles = c->batch,
                  .pieces = 1,
                  .weight_rows = c->in_channels / c->groups,
                  .group_inputs = c->in_channels / c->groups,
                  .group_outputs = c->out_channels / c->groups};
    const bool transformed[AXES] = {false, along_height, along_width};
    for (int i = 0; i < AXES; i++) {
        const Tiling t = w.axes[i] = tiling_of(&c->axes[i], transformed[i] ? w.transforms : NULL);
        w.planes *= t.points;
        w.tiles *= t.tiles;
        w.pieces *= t.pieces;
        w.weight_rows *= (t.points - 1) * t.pieces + t.full_pieces;
    }
    w.depth = w.pieces * w.group_inputs;
    w.piece_stride = t4_round_up(c->in_channels, LANES);
    w.width = panel_width(w.group_outputs);
    w.group_panels = t4_ceil_div(w.group_outputs, w.width);
    w.panels = c->groups * w.group_panels;
    return w;
}

// Transforms are bound by the second-level cache, at a few cycles for each vector of each plane.
// Eight points by eight are far too many for the registers.
static double transform_cycles(const Winograd *w) {
    return w->planes > 6 * 6 ? 4.2 : 3.2;
}

static const double WEIGHT_TRANSFORM = 6.5;
// No smaller job repays even the planning.
static const double LEAST_CYCLES = 12000;

// How much slower it all is if a block of spread inputs is far too large for that cache.
static double spilling(const Winograd *w, int64_t tiles) {
    int64_t block = tiles_that_fit(w, t4_min(tiles, weights_spill(w) ? LONG_BLOCK : TILE_ROWS));
    int64_t values = w->planes * block * w->pieces * w->piece_stride;
    return values * (int64_t)sizeof(real) > 4 << 20 ? 1.3 : 1;
}

// The time of the busiest thread.
static double cycles_of(const Winograd *w, bool weight_grad) {
    enum { SHORTEST_BLOCK = 6 };
    if (tiles_that_fit(w, SHORTEST_BLOCK) < SHORTEST_BLOCK)
        return INFINITY;
    int64_t tiles = t4_ceil_div(w->tiles, w->tile_parts);
    int64_t columns = t4_min(t4_ceil_div(w->panels, w->panel_parts) * w->width,
                             w->c->groups * t4_round_up(w->group_outputs, LANES));
    double in_vectors = (double)t4_ceil_div(w->c->in_channels, LANES);
    double out_vectors = (double)t4_ceil_div(columns, LANES), pieces = (double)w->pieces;
    double a_tile =
        pieces * (transform_cycles(w) * in_vectors + 1) + transform_cycles(w) * out_vectors + 1;
    int64_t repeats = weights_spill(w) ? t4_ceil_div(tiles, tiles_that_fit(w, LONG_BLOCK)) : 1;
    double weights = (double)(repeats * w->depth) * out_vectors * WEIGHT_TRANSFORM;
    double products =
        1.08 * product_cycles(t4_round_up(tiles, 2), w->weight_rows / w->planes, columns);
    for (const Tiling *t = w->axes; t < w->axes + AXES && !weight_grad && weights_spill(w); t++)
        products *= 1 - (double)(t->ragged + t->lead) / (double)(t->tiles * t->points);
    double merging = weight_grad && w->tile_parts > 1 ? pass_cycles(w->c->weight_count) + 2000 : 0;
    return w->planes * (spilling(w, tiles) * ((double)tiles * a_tile + products) + weights) +
           40 * (double)tiles * (pieces + 1) + merging + 2000;
}

// Its tiles go by whole samples, it keeps all its weights, and it clears the inputs and adds to
// them.
static double adjoint_cycles(const Winograd *w) {
    const Correlation *c = w->c;
    int64_t samples = t4_ceil_div(c->batch, w->tile_parts), tiles = w->tiles / c->batch * samples;
    int64_t weights = w->planes * w->pieces * c->out_channels * w->piece_stride;
    if (weights * (int64_t)sizeof(real) > 2 << 20 || w->panel_parts > 1)
        return INFINITY;
    // Adding to part of a vector waits for the store to its neighbour.
    double in_vectors =
        (double)(w->pieces * (c->in_channels < LANES ? 3 : t4_ceil_div(c->in_channels, LANES)));
    double a_tile =
        transform_cycles(w) * (in_vectors + (double)t4_ceil_div(c->out_channels, LANES)) +
        (double)w->pieces + 1;
    int64_t planes = w->weight_rows / w->group_inputs; // of all pieces
    double products =
        1.08 * (double)planes * product_cycles(tiles, c->out_channels, c->in_channels);
    return (double)tiles * (w->planes * a_tile + 40 * (double)(w->pieces + 1)) + products +
           WEIGHT_TRANSFORM * (double)weights / (double)LANES +
           pass_cycles(in_offset(c, samples, 0, 0, 0)) * (c->finish ? 1.7 : 1) + 2000;
}

static void keep_if_better(Winograd *best, double *best_cycles, Winograd w, int threads,
                           Direction direction) {
    for (w.panel_parts = 1; w.panel_parts <= t4_min(threads, w.panels); w.panel_parts++) {
        w.tile_parts =
            (int)t4_min(threads / w.panel_parts, direction == INPUT_GRAD ? w.c->batch : w.tiles);
        double cycles =
            direction == INPUT_GRAD ? adjoint_cycles(&w) : cycles_of(&w, direction == WEIGHT_GRAD);
        if (cycles < *best_cycles) {
            *best_cycles = cycles;
            *best = w;
        }
    }
}

double plan_winograd(Winograd *w, const Correlation *c, Direction direction) {
    double direct = direct_cycles(c);
    double best = direction == INPUT_GRAD ? INFINITY : direct / t4_parts_for(INT64_MAX, direct);
    int threads = t4_parts_for(INT64_MAX, direct / 3);
    w->transforms = NULL;
    bool possible = !is_depthwise(c) && tap_count(c) > 1 && direct > LEAST_CYCLES;
    for (int axes = 1; possible && axes <= 3; axes++) {
        bool height = axes & 1, width = axes & 2;
        if ((height && c->axes[HEIGHT].taps < 2) || (width && c->axes[WIDTH].taps < 2))
            continue;
        for (int size = 0; size < TILE_SIZES; size++)
            keep_if_better(w, &best, candidate(c, size, height, width), threads, direction);
    }
    return best;
}
