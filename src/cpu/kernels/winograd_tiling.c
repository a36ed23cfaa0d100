// Finds Winograd's tiles and pieces in memory.
#include "cpu/kernels/winograd.h"

// ---- Pieces

static bool is_full(const Winograd *w, int axis, int64_t piece) {
    for (int inner = WIDTH; inner > axis; inner--)
        piece /= w->axes[inner].pieces;
    return piece % w->axes[axis].pieces < w->axes[axis].full_pieces;
}

static void find_first_taps(const Winograd *w, int64_t piece, int64_t first[AXES]) {
    for (int i = WIDTH; i >= 0; piece /= w->axes[i--].pieces) {
        const Tiling *t = &w->axes[i];
        int64_t index = piece % t->pieces;
        first[i] = index % t->phases + index / t->phases * t->taps * t->phase_step;
    }
}

// In this order the pieces that a plane needs follow each other.
enum { SHORT_IN_WIDTH, FULL, SHORT_IN_HEIGHT, SHORT_IN_BOTH, KINDS };

static int kind_of(const Winograd *w, int64_t piece) {
    if (is_full(w, HEIGHT, piece))
        return is_full(w, WIDTH, piece) ? FULL : SHORT_IN_WIDTH;
    return is_full(w, WIDTH, piece) ? SHORT_IN_HEIGHT : SHORT_IN_BOTH;
}

static void order_pieces(Winograd *w) {
    int64_t starts[KINDS + 1] = {0}, placed = 0;
    for (int kind = 0; kind < KINDS; kind++) {
        for (int64_t piece = 0; piece < w->pieces; piece++)
            if (kind_of(w, piece) == kind)
                find_first_taps(w, piece, w->first_taps + AXES * placed++);
        starts[kind + 1] = placed * w->group_inputs;
    }
    int height = w->axes[HEIGHT].points, width = w->axes[WIDTH].points;
    for (int plane = 0; plane < w->planes; plane++) {
        Span depth = {0, w->depth};
        if (height > 1 && plane / width == height - 1)
            depth = overlap(depth, (Span){starts[SHORT_IN_WIDTH], starts[FULL + 1]});
        if (width > 1 && plane % width == width - 1)
            depth = overlap(depth, (Span){starts[FULL], starts[SHORT_IN_HEIGHT + 1]});
        w->depths[plane] = depth;
    }
}

bool open_winograd(Winograd *w) {
    w->zeros = t4_allocate(t4_max(w->piece_stride, w->panels * w->width), sizeof(real));
    w->first_taps = t4_allocate_raw(AXES * w->pieces + w->depth, sizeof(int64_t));
    w->depths = t4_allocate_raw(w->planes, sizeof(Span));
    if (!w->zeros || !w->first_taps || !w->depths)
        return false;
    order_pieces(w);
    int64_t *offset = w->depth_offsets = w->first_taps + AXES * w->pieces;
    for (int64_t piece = 0; piece < w->pieces; piece++)
        for (int64_t channel = 0; channel < w->group_inputs; channel++)
            *offset++ = piece * w->piece_stride + channel;
    return true;
}

void close_winograd(Winograd *w) {
    t4_deallocate(w->depths);
    t4_deallocate(w->first_taps);
    t4_deallocate(w->zeros);
}

// ---- Tiles

// Along one axis: entry i has the index first + i * step, if that is below `size`.
typedef struct {
    int64_t first, step, size, stride;
} Line;

INLINE int64_t offset_along(Line line, int64_t i) {
    int64_t index = line.first + i * line.step;
    return (uint64_t)index < (uint64_t)line.size ? index * line.stride : OUTSIDE;
}

// The axis that is not `inner` has one entry, unless both are transformed. The depth always has.
INLINE void fill_places(Places *places, const Winograd *w, int count, int64_t base,
                        const Line lines[AXES]) {
    const Line outer = w->inner == WIDTH ? lines[HEIGHT] : lines[WIDTH];
    const Line inner = w->inner == WIDTH ? lines[WIDTH] : lines[HEIGHT];
    base += offset_along(lines[DEPTH], 0);
#pragma omp simd
    for (int64_t i = 0; i < PITCH; i++) {
        places->rows[i] = base + offset_along(outer, i);
        places->columns[i] = offset_along(inner, i);
    }
    places->height = w->dimensions == 2 ? count : 1;
    places->width = count;
}

// Returns the tile's sample, and gives its first result along each axis.
INLINE int64_t find_tile(const Winograd *w, int64_t tile, int64_t first[AXES]) {
    UNROLL
    for (int i = WIDTH; i >= 0; i--) {
        const Tiling *t = &w->axes[i];
        int64_t index = t->tiles == 1 ? 0 : tile % t->tiles;
        int64_t residue = t->lattice == 1 ? 0 : index % t->lattice;
        first[i] = residue + (index - residue) * t->results - t->lead;
        tile = t->tiles == 1 ? tile : tile / t->tiles;
    }
    return tile;
}

int64_t locate_results(const Winograd *w, int64_t tile, Places *places) {
    const Correlation *c = w->c;
    int64_t first[AXES], sample = find_tile(w, tile, first), stride = c->out_channels;
    Line lines[AXES];
    UNROLL
    for (int i = WIDTH; i >= 0; i--) {
        lines[i] =
            (Line){first[i], w->axes[i].lattice, c->axes[i].count, c->axes[i].out_step * stride};
        stride *= c->axes[i].out_size;
    }
    fill_places(places, w, w->axes[w->inner].results, out_offset(c, sample, 0, 0, 0), lines);
    return sample;
}

void locate_taps(const Winograd *w, int64_t piece, Places *places) {
    int64_t base = 0;
    Line lines[AXES];
    for (int i = 0; i < AXES; i++) {
        const Axis *axis = &w->c->axes[i];
        lines[i] = (Line){w->first_taps[piece * AXES + i], w->axes[i].phase_step, axis->taps,
                          axis->weight_step};
        base += axis->weight_first;
    }
    fill_places(places, w, w->transforms->taps, base, lines);
}

INLINE void locate_inputs(const Winograd *w, int64_t sample, const int64_t *result, int64_t piece,
                          Places *places) {
    const int64_t *tap = w->first_taps + piece * AXES;
    int64_t stride = w->c->in_channels;
    Line lines[AXES];
    UNROLL
    for (int i = WIDTH; i >= 0; i--) {
        const Axis *axis = &w->c->axes[i];
        int64_t first = axis->in_first + result[i] * axis->in_step + tap[i] * axis->tap_step;
        lines[i] = (Line){first, w->axes[i].lattice * axis->in_step, axis->in_size, stride};
        stride *= axis->in_size;
    }
    fill_places(places, w, w->transforms->points, sample * stride, lines);
}

void spread_inputs(const Winograd *w, T4Range tiles, Planes to) {
    const Correlation *c = w->c;
    TileTransform transform = {.planes = to.data, to.stride, c->in_channels};
    Places places;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        int64_t result[AXES], sample = find_tile(w, tile, result);
        transform.scale = c->in_scale ? c->in_scale + sample * c->in_channels : NULL;
        for (int64_t piece = 0; piece < w->pieces; piece++) {
            locate_inputs(w, sample, result, piece, &places);
            aim_transform(&transform, c->in, &places, w->zeros);
            w->transforms->spread(&transform);
            transform.planes += w->piece_stride;
        }
    }
}

void interpolate_inputs(const Winograd *w, T4Range tiles, int64_t piece, Columns columns,
                        Planes from, int64_t pitch, real *outside) {
    TileTransform transform = {.planes = from.data, from.stride, columns.count};
    Places places;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++, transform.planes += pitch) {
        int64_t result[AXES], sample = find_tile(w, tile, result);
        locate_inputs(w, sample, result, piece, &places);
        aim_transform(&transform, w->c->in + columns.first, &places, outside);
        w->transforms->interpolate(&transform);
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
                   int64_t steps) {
    const T4Range ranges[LOOKAHEADS] = {inputs, results};
    for (int i = 0; i < LOOKAHEADS; i++)
        if (ranges[i].begin < ranges[i].end)
            look_ahead(&ahead[i], row_edge(w, ranges[i].begin, i == 0, false),
                       row_edge(w, ranges[i].end - 1, i == 0, true), w->planes * steps);
}
