// Chooses a Winograd tiling by its cost, and finds tiles and pieces in memory.
#include "cpu/kernels/tile.h"
#include "cpu/kernels/winograd.h"

// ---- Planning

static Tiling tiling_of(const Axis *axis, int taps) {
    if (taps == 1)
        return (Tiling){1, 1, 1, 1, 1, axis->taps, 1, axis->count};
    int64_t divisor = greatest_common_divisor(axis->in_step, axis->tap_step);
    Tiling t = {POINTS, taps, POINTS + 1 - taps, .phase_step = axis->in_step / divisor,
                .lattice = axis->tap_step / divisor};
    t.phases = t4_min(t.phase_step, axis->taps);
    t.pieces = t.phases * t4_ceil_div(t4_ceil_div(axis->taps, t.phase_step), taps);
    t.tiles = t.lattice * t4_ceil_div(t4_ceil_div(axis->count, t.lattice), t.results);
    return t;
}

static Winograd candidate(const Correlation *c, int taps, bool along_height, bool along_width) {
    Winograd w = {c,
                  .dimensions = along_height + along_width,
                  .planes = 1,
                  .taps = taps,
                  .results = POINTS + 1 - taps,
                  .tiles = c->batch,
                  .pieces = 1};
    const bool transformed[AXES] = {false, along_height, along_width};
    for (int i = 0; i < AXES; i++) {
        w.axes[i] = tiling_of(&c->axes[i], transformed[i] ? taps : 1);
        w.planes *= w.axes[i].points;
        w.tiles *= w.axes[i].tiles;
        w.pieces *= w.axes[i].pieces;
    }
    w.depth = w.pieces * c->in_channels;
    w.piece_stride = t4_round_up(c->in_channels, LANES);
    w.width = panel_width(c->out_channels);
    w.panels = t4_ceil_div(c->out_channels, w.width);
    return w;
}

// The time of the busiest thread. Transforms are bound by the second-level cache, at a few cycles
// for each vector of each plane.
static double cycles_of(const Winograd *w) {
    const double transform = 4, locating = 2.5;
    int64_t tiles = t4_ceil_div(w->tiles, w->tile_parts);
    int64_t columns = t4_min(t4_ceil_div(w->panels, w->panel_parts) * w->width, w->c->out_channels);
    double in_vectors = (double)t4_ceil_div(w->c->in_channels, LANES);
    double out_vectors = (double)t4_ceil_div(columns, LANES), pieces = (double)w->pieces;
    double a_tile =
        pieces * (transform * in_vectors + locating) + transform * out_vectors + locating;
    int64_t repeats = weights_spill(w) ? t4_ceil_div(tiles, LONG_BLOCK) : 1;
    double weights = (double)(repeats * w->depth) * out_vectors * 1.5 * transform;
    double products = 1.08 * product_cycles(t4_round_up(tiles, 2), w->depth, columns);
    return w->planes * ((double)tiles * a_tile + weights + products) +
           40 * (double)tiles * (pieces + 1) + 2000;
}

static void keep_if_better(Winograd *best, double *best_cycles, Winograd w, int threads) {
    for (w.panel_parts = 1; w.panel_parts <= t4_min(threads, w.panels); w.panel_parts++) {
        w.tile_parts = (int)t4_min(threads / w.panel_parts, w.tiles);
        double cycles = cycles_of(&w);
        if (cycles < *best_cycles) {
            *best_cycles = cycles;
            *best = w;
        }
    }
}

bool plan_winograd(Winograd *w, const Correlation *c) {
    if (c->groups > 1 || tap_count(c) < 2)
        return false;
    double direct = product_cycles(result_count(c), tap_count(c) * c->in_channels, c->out_channels);
    if (c->out_channels < LANES && c->in_channels >= LANES) // the narrow products
        direct *= fmin(1, (1.2 * (double)c->out_channels + 2) / (double)LANES);
    int threads = t4_parts_for(INT64_MAX, direct / 3);
    direct /= t4_parts_for(INT64_MAX, direct);
    double best = direct;
    for (int axes = 1; axes <= 3; axes++) {
        bool height = axes & 1, width = axes & 2;
        if ((height && c->axes[HEIGHT].taps < 2) || (width && c->axes[WIDTH].taps < 2))
            continue;
        for (int taps = 2; taps < POINTS; taps++)
            keep_if_better(w, &best, candidate(c, taps, height, width), threads);
    }
    return best < direct;
}

// ---- Locating

// The offsets of a tile along one axis.
typedef struct {
    int count;
    int64_t offsets[POINTS];
} Line;

static const int64_t OUTSIDE = INT64_MIN / 4; // stays negative whatever is added

INLINE Line line_of(int count, int64_t first, int64_t step, int64_t size, int64_t stride) {
    Line line = {.count = count};
    UNROLL
    for (int i = 0; i < POINTS; i++) {
        int64_t index = first + i * step;
        line.offsets[i] = (uint64_t)index < (uint64_t)size ? index * stride : OUTSIDE;
    }
    return line;
}

// The depth axis is never transformed, so its line has one entry.
INLINE int fill_grid(int64_t *offsets, int64_t base, const Line lines[AXES]) {
    int count = 0;
    for (int y = 0; y < lines[HEIGHT].count; y++) {
        int64_t row = base + lines[DEPTH].offsets[0] + lines[HEIGHT].offsets[y];
        for (int x = 0; x < lines[WIDTH].count; x++)
            offsets[count++] = row + lines[WIDTH].offsets[x];
    }
    return count;
}

// Returns the tile's sample, and gives its first result along each axis.
INLINE int64_t find_tile(const Winograd *w, int64_t tile, int64_t first[AXES]) {
    UNROLL
    for (int i = WIDTH; i >= 0; i--) {
        const Tiling *t = &w->axes[i];
        int64_t index = t->tiles == 1 ? 0 : tile % t->tiles;
        int64_t residue = t->lattice == 1 ? 0 : index % t->lattice;
        first[i] = residue + (index - residue) * t->results;
        tile = t->tiles == 1 ? tile : tile / t->tiles;
    }
    return tile;
}

// The piece's first tap along each axis.
INLINE void find_piece(const Winograd *w, int64_t piece, int64_t first[AXES]) {
    first[DEPTH] = first[HEIGHT] = first[WIDTH] = 0;
    for (int i = WIDTH; piece > 0; i--) {
        const Tiling *t = &w->axes[i];
        int64_t index = piece % t->pieces;
        first[i] = index % t->phases + index / t->phases * t->taps * t->phase_step;
        piece /= t->pieces;
    }
}

int locate_results(const Winograd *w, int64_t tile, int64_t *offsets) {
    const Correlation *c = w->c;
    int64_t first[AXES], sample = find_tile(w, tile, first), stride = c->out_channels;
    Line lines[AXES];
    UNROLL
    for (int i = WIDTH; i >= 0; i--) {
        lines[i] = line_of(w->axes[i].results, first[i], w->axes[i].lattice, c->axes[i].count,
                           c->axes[i].out_step * stride);
        stride *= c->axes[i].out_size;
    }
    return fill_grid(offsets, out_offset(c, sample, 0, 0, 0), lines);
}

int locate_taps(const Winograd *w, int64_t piece, int64_t *offsets) {
    int64_t first[AXES], base = 0;
    find_piece(w, piece, first);
    Line lines[AXES];
    for (int i = 0; i < AXES; i++) {
        const Axis *axis = &w->c->axes[i];
        lines[i] = line_of(w->axes[i].taps, first[i], w->axes[i].phase_step, axis->taps,
                           axis->weight_step);
        base += axis->weight_first;
    }
    return fill_grid(offsets, base, lines);
}

INLINE int locate_inputs(const Winograd *w, int64_t sample, const int64_t *result, int64_t piece,
                         int64_t *offsets) {
    int64_t tap[AXES], stride = w->c->in_channels;
    find_piece(w, piece, tap);
    Line lines[AXES];
    UNROLL
    for (int i = WIDTH; i >= 0; i--) {
        const Axis *axis = &w->c->axes[i];
        int64_t first = axis->in_first + result[i] * axis->in_step + tap[i] * axis->tap_step;
        lines[i] = line_of(w->axes[i].points, first, w->axes[i].lattice * axis->in_step,
                           axis->in_size, stride);
        stride *= axis->in_size;
    }
    return fill_grid(offsets, sample * stride, lines);
}

void spread_inputs(const Winograd *w, T4Range tiles, Planes to) {
    const Correlation *c = w->c;
    Transform *spread = spreader(w->dimensions);
    TileTransform transform = {.planes = to.data, to.stride, c->in_channels};
    int64_t result[AXES], offsets[MOST_PLANES];
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        int64_t sample = find_tile(w, tile, result);
        transform.scale = c->in_scale ? c->in_scale + sample * c->in_channels : NULL;
        for (int64_t piece = 0; piece < w->pieces; piece++) {
            int count = locate_inputs(w, sample, result, piece, offsets);
            aim_transform(&transform, c->in, offsets, count, w->zeros);
            spread(&transform);
            transform.planes += w->piece_stride;
        }
    }
}

// Where a tile's rows of inputs or of results begin or end.
static const real *row_edge(const Winograd *w, int64_t tile, bool inputs, bool end) {
    const Correlation *c = w->c;
    int64_t first[AXES], pixel = find_tile(w, tile, first);
    for (int i = 0; i < AXES; i++) {
        const Axis *a = &c->axes[i];
        int64_t result = first[i] + (end ? (w->axes[i].results - 1) * w->axes[i].lattice : 0);
        int64_t size = inputs ? a->in_size : a->out_size;
        int64_t at = a->out_first + result * a->out_step;
        if (inputs)
            at = a->in_first + result * a->in_step + (end ? (a->taps - 1) * a->tap_step : 0);
        pixel = pixel * size + t4_max(0, t4_min(at, size - 1));
    }
    return inputs ? c->in + (pixel + end) * c->in_channels
                  : c->out + (pixel + end) * c->out_channels;
}

void look_at_tiles(const Winograd *w, Lookahead *ahead, T4Range inputs, T4Range results,
                   int64_t rows) {
    const T4Range ranges[LOOKAHEADS] = {inputs, results};
    for (int i = 0; i < LOOKAHEADS; i++)
        if (ranges[i].begin < ranges[i].end)
            look_ahead(&ahead[i], row_edge(w, ranges[i].begin, i == 0, false),
                       row_edge(w, ranges[i].end - 1, i == 0, true),
                       w->planes * t4_ceil_div(rows, 8));
}
