// upfirdn2d and filtered_lrelu in tiles. A thread takes a tile of a group of planes through all
// passes while it stays in its second-level cache: rows on the way in, then columns, and rows on
// the way out. So a column of fine samples is made, activated and used up within the first-level
// cache.
#ifndef T4_CPU_FIR_TILES_H
#define T4_CPU_FIR_TILES_H

#include "cpu/kernels/fir_planes.h"

// A tile along one axis, from the results back to the input. Without a chain `made` is `computed`.
typedef struct {
    Span wanted, computed; // results
    Span needed, made;     // what the last filter reads, and what the first one writes
    Span fine;             // both of those
    Span owned;            // the fine samples whose signs this tile notes
    Span in;
} Cut;

typedef struct {
    Tensor4D *out;
    const Tensor4D *in;
    const T4FilteredLrelu *chain; // or NULL, and then there is only the first filter
    Filter first, last;
    real safe_input; // no smaller input can make a fine sample reach the clamp
    int64_t x_tiles, y_tiles;
    int64_t line_size, source_size, fine_size, result_size; // in pixels
    real *workspace;
    int64_t workspace_size;
} FirJob;

typedef struct {
    int64_t group;
    Cut x, y;
} FirTile;

INLINE bool ends_with_rows(const FirJob *job) {
    return job->chain && !job->last.run_grid;
}

// An odd pitch spreads a line across the grid over the sets of the cache.
INLINE int64_t pitch_of(Span span) {
    return length_of(span) | 1;
}

// Chooses the tiles for so many threads, and the size of each one's workspace. Returns their count.
#define plan_fir_tiles VARIANT(plan_fir_tiles)
int64_t plan_fir_tiles(FirJob *job, int threads);
#define fir_tile_of VARIANT(fir_tile_of)
FirTile fir_tile_of(const FirJob *job, int64_t unit);

// A task for t4_parallel(), on a FirJob.
#define run_fir_tiles VARIANT(run_fir_tiles)
void run_fir_tiles(const void *context, T4Range units);

#endif
