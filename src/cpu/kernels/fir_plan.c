// Cuts a filter's work into tiles.
#include "cpu/kernels/fir_tiles.h"

// A tile's densest grid is about this long on each side, or has this area if it is kept whole.
enum { LONGEST_SIDE = 100, KEPT_AREA = 5000 };
// Beyond its side a column has the last filter's taps, and each filter's blocks round it up.
_Static_assert(LONGEST_SIDE + 4 * T4_FUSED_TAPS_PER_FACTOR + 28 <= TALLEST_COLUMN, "a gate's size");
// A tile computes the pixels around it again, so it is not cut below this for the threads' sake.
enum { THINNEST = 8 };

static Cut cut_of(const FirJob *job, const Pass *first, const Pass *last, int64_t tile,
                  int64_t tiles) {
    int64_t size = (job->chain ? last : first)->axis.out;
    T4Range range = t4_range_of((int)tile, (int)tiles, size);
    Cut cut = {.wanted = {range.begin, range.end}};
    cut.computed = cut.needed = cut.made = whole_blocks(job->chain ? last : first, cut.wanted);
    if (job->chain) {
        cut.needed = reach_of(last, cut.computed);
        int64_t end = range.end < size ? t4_fir_start(&last->axis, range.end).input : INT64_MAX;
        cut.owned = overlap(cut.needed, (Span){0, t4_min(end, first->axis.out)});
        Span inside = overlap(cut.needed, (Span){0, first->axis.out});
        cut.made = whole_blocks(first, (Span){inside.begin, t4_max(inside.end, inside.begin + 1)});
    }
    cut.fine =
        (Span){t4_min(cut.needed.begin, cut.made.begin), t4_max(cut.needed.end, cut.made.end)};
    cut.in = reach_of(first, cut.made);
    return cut;
}

// The groups of a sample share cache lines and pages, and so follow each other.
FirTile fir_tile_of(const FirJob *job, int64_t unit) {
    int64_t channels = job->in->shape.dims[1], tiles = job->x_tiles * job->y_tiles;
    int64_t together = t4_ceil_div(channels, GROUP), tile = unit / together % tiles;
    return (FirTile){unit / together / tiles * together + unit % together,
                     cut_of(job, &job->first.x, &job->last.x, tile % job->x_tiles, job->x_tiles),
                     cut_of(job, &job->first.y, &job->last.y, tile / job->x_tiles, job->y_tiles)};
}

// How many tiles keep the densest grid along an axis within about `most` pixels.
static int64_t tiles_along(const T4FirAxis *axis, int64_t most) {
    return t4_ceil_div(axis->out, t4_min(most, most * axis->up / axis->down + 1));
}

// The longest of each span over the tiles, as its end.
static Cut longest_cut(const FirJob *job, const Pass *first, const Pass *last, int64_t tiles) {
    Cut longest = {0};
    for (int64_t tile = 0; tile < tiles; tile++) {
        Cut cut = cut_of(job, first, last, tile, tiles);
        longest.computed.end = t4_max(longest.computed.end, pitch_of(cut.computed));
        longest.fine.end = t4_max(longest.fine.end, pitch_of(cut.fine));
        longest.in.end = t4_max(longest.in.end, pitch_of(cut.in));
    }
    return longest;
}

static void fit_tiles_to_cache(FirJob *job) {
    const Filter *last = job->chain ? &job->last : &job->first;
    // Without a chain the results have a grid of their own.
    int64_t side = job->chain ? LONGEST_SIDE : LONGEST_SIDE / 2, height = side;
    // A long filter needs tall tiles, or most of the rows that it filters would be their rim.
    if (!job->chain && !last->run_grid)
        height = t4_max(side, 2 * last->y.axis.taps / last->y.axis.up);
    job->y_tiles = tiles_along(&last->y.axis, height);
    height = longest_cut(job, &job->first.y, &job->last.y, job->y_tiles).fine.end;
    job->x_tiles =
        tiles_along(&last->x.axis, job->last.run_grid ? KEPT_AREA / t4_max(height, 32) : side);
}

static int64_t unit_count(const FirJob *job) {
    return group_count(job->in->shape) * job->x_tiles * job->y_tiles;
}

static void fit_tiles_to_threads(FirJob *job, int64_t threads) {
    const int64_t *dims = job->out->shape.dims;
    while (unit_count(job) % threads && unit_count(job) < 8 * threads) {
        int64_t rows = dims[2] / (job->y_tiles + 1), columns = dims[3] / (job->x_tiles + 1);
        if (t4_max(rows, columns) < THINNEST)
            return;
        ++*(rows >= columns ? &job->y_tiles : &job->x_tiles);
    }
}

static void size_workspace(FirJob *job) {
    Cut x = longest_cut(job, &job->first.x, &job->last.x, job->x_tiles);
    Cut y = longest_cut(job, &job->first.y, &job->last.y, job->y_tiles);
    job->line_size = t4_max(x.in.end, x.computed.end);
    job->fine_size = job->chain ? y.fine.end * (job->last.run_grid ? x.fine.end : 2) : 0;
    job->source_size = y.in.end * (job->first.run_grid ? x.in.end : x.fine.end);
    job->result_size = y.computed.end * (ends_with_rows(job) ? x.fine.end : x.computed.end);
    job->workspace_size =
        (job->line_size + job->fine_size + job->source_size + job->result_size) * LANES;
}

int64_t plan_fir_tiles(FirJob *job, int threads) {
    fit_tiles_to_cache(job);
    fit_tiles_to_threads(job, threads);
    size_workspace(job);
    return unit_count(job);
}
