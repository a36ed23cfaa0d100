// Winograd's weight gradient: for each point, the product over all tiles of the spread inputs and
// the evaluated output gradients, collapsed to taps.
//
// With many tiles, each thread sums its own tiles for all weights, and the sums are added at the
// end. With few, the sums would be the larger part, so all tiles are transformed first, and each
// thread finishes a block of weights at a time.
#include "cpu/kernels/tile.h"
#include "cpu/kernels/winograd.h"

enum { ROW_BLOCK = TILE_ROWS, TILE_BLOCK = 96 };

typedef struct {
    const Winograd *w;
    int parts;
    int64_t block; // tiles
    int64_t *depth_offsets, *input_rows, *sum_rows;
    int64_t input_stride, grad_stride, sum_stride; // of one plane
    real *tiles, *sums;                            // shared, or one for each part
    int64_t tiles_size, sums_size;
} Job;

// A set of transformed tiles is the inputs' planes, and then the gradients' for each panel.
static real *grads_in(const Job *job, real *tiles, int64_t panel) {
    return tiles + job->w->planes * (job->input_stride + panel * job->grad_stride);
}

static void transform_tiles(const Job *job, T4Range range, real *tiles, int64_t first_row) {
    const Winograd *w = job->w;
    spread_inputs(w, range, (Planes){tiles + job->input_rows[first_row], job->input_stride});
    Transform *evaluate = evaluator(w->dimensions, w->results);
    TileTransform transform = {.plane_stride = job->grad_stride};
    int64_t offsets[MOST_PLANES];
    for (int64_t tile = range.begin, row = first_row; tile < range.end; tile++, row++) {
        int count = locate_results(w, tile, offsets);
        for (int64_t panel = 0; panel < w->panels; panel++) {
            aim_transform(&transform, w->c->out + panel * w->width, offsets, count, w->zeros);
            transform.planes = grads_in(job, tiles, panel) + row * w->width;
            transform.channels = columns_of(w, panel);
            evaluate(&transform);
        }
    }
}

// Sums `count` tiles into the rows `rows` of one panel's weights.
static void multiply_planes(const Job *job, real *tiles, int64_t count, int64_t panel, T4Range rows,
                            real *sums, bool accumulate, Lookahead *ahead) {
    Panel product = {.a_rows = job->depth_offsets + rows.begin,
                     .a_depth = job->input_rows,
                     .b_stride = job->w->width,
                     .c_rows = job->sum_rows,
                     .rows = rows.end - rows.begin,
                     .depth = count,
                     .columns = t4_round_up(columns_of(job->w, panel), LANES),
                     .accumulate = accumulate,
                     .ahead = ahead};
    for (int plane = 0; plane < job->w->planes; plane++) {
        product.a = tiles + plane * job->input_stride;
        product.b = grads_in(job, tiles, panel) + plane * job->grad_stride;
        product.c = sums + plane * job->sum_stride;
        multiply_panel(&product);
    }
}

// `sums` starts at the first of `rows`.
static void collapse_weights(const Job *job, int64_t panel, T4Range rows, real *sums) {
    const Winograd *w = job->w;
    const Correlation *c = w->c;
    Transform *collapse = collapser(w->dimensions, w->taps);
    TileTransform transform = {.plane_stride = job->sum_stride, .channels = columns_of(w, panel)};
    int64_t offsets[MOST_PLANES];
    real outside[PANEL_VECTORS * LANE_COUNT];
    int count = 0;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t channel = row % c->in_channels;
        if (row == rows.begin || channel == 0)
            count = locate_taps(w, row / c->in_channels, offsets);
        aim_transform(&transform, c->weight + channel * c->weight_in_step + panel * w->width,
                      offsets, count, outside);
        transform.planes = sums + (row - rows.begin) * w->width;
        collapse(&transform);
    }
}

// A unit is a block of rows of one panel.
static int64_t unit_count(const Winograd *w) {
    return w->panels * t4_ceil_div(w->depth, ROW_BLOCK);
}

static T4Range rows_of(const Winograd *w, int64_t unit, int64_t *panel) {
    int64_t blocks = t4_ceil_div(w->depth, ROW_BLOCK), first = unit % blocks * ROW_BLOCK;
    *panel = unit / blocks;
    return (T4Range){0, first, t4_min(first + ROW_BLOCK, w->depth)};
}

// ---- Many tiles

static real *sums_of(const Job *job, int part, int64_t panel) {
    return job->sums + part * job->sums_size + panel * job->w->planes * job->sum_stride;
}

static void sum_tiles(const void *context, T4Range range) {
    const Job *job = context;
    real *tiles = job->tiles + range.part * job->tiles_size;
    Lookahead ahead[LOOKAHEADS] = {0};
    for (int64_t first = range.begin; first < range.end; first += job->block) {
        int64_t count = t4_min(job->block, range.end - first);
        transform_tiles(job, (T4Range){0, first, first + count}, tiles, 0);
        T4Range next = {0, first + count, t4_min(first + count + job->block, range.end)};
        look_at_tiles(job->w, ahead, next, next, job->w->depth * job->w->panels);
        for (int64_t panel = 0; panel < job->w->panels; panel++)
            multiply_planes(job, tiles, count, panel, (T4Range){.end = job->w->depth},
                            sums_of(job, range.part, panel), first > range.begin, ahead);
    }
}

static void merge_sums(const void *context, T4Range range) {
    const Job *job = context;
    const Winograd *w = job->w;
    for (int64_t unit = range.begin, panel; unit < range.end; unit++) {
        T4Range rows = rows_of(w, unit, &panel);
        real *sums = sums_of(job, 0, panel) + rows.begin * w->width;
        for (int64_t part = 1; part < job->parts; part++) {
            for (int64_t plane = 0; plane < w->planes; plane++) {
                real *sum = sums + plane * job->sum_stride;
                for (int64_t i = 0; i < (rows.end - rows.begin) * w->width; i += LANES)
                    store(sum + i, load(sum + i) + load(sum + part * job->sums_size + i));
            }
        }
        collapse_weights(job, panel, rows, sums);
    }
}

// ---- Few tiles

static void transform_all_tiles(const void *context, T4Range range) {
    const Job *job = context;
    transform_tiles(job, range, job->tiles, range.begin);
}

static void finish_weights(const void *context, T4Range range) {
    const Job *job = context;
    real *sums = job->sums + range.part * job->sums_size;
    for (int64_t unit = range.begin, panel; unit < range.end; unit++) {
        T4Range rows = rows_of(job->w, unit, &panel);
        multiply_planes(job, job->tiles, job->w->tiles, panel, rows, sums, false, NULL);
        collapse_weights(job, panel, rows, sums);
    }
}

// ---- Setting up

void winograd_weight_grad(Winograd *w) {
    double cycles = w->planes * product_cycles(w->tiles + 8, w->depth, w->c->out_channels);
    int64_t row = w->pieces * w->piece_stride, columns = w->panels * w->width;
    Job job = {w, .parts = t4_parts_for(w->tiles, cycles)};
    bool few = w->tiles * (row + columns) < 2 * w->depth * columns * job.parts;
    int unit_parts = t4_parts_for(unit_count(w), cycles);

    job.block = few ? w->tiles : t4_min(TILE_BLOCK, t4_ceil_div(w->tiles, job.parts));
    int64_t rows = few ? ROW_BLOCK : w->depth;
    job.input_stride = plane_stride_for(job.block * row);
    job.grad_stride = plane_stride_for(job.block * w->width);
    job.sum_stride = plane_stride_for(rows * w->width);
    job.tiles_size = w->planes * (job.input_stride + w->panels * job.grad_stride);
    job.sums_size = w->planes * job.sum_stride * (few ? 1 : w->panels);

    w->zeros = t4_allocate(t4_max(w->piece_stride, w->width), sizeof(real));
    job.tiles = new_workspace(job.tiles_size * (few ? 1 : job.parts));
    job.sums = new_workspace(job.sums_size * (few ? unit_parts : job.parts));
    job.depth_offsets = t4_allocate_raw(w->depth + job.block + rows, sizeof(int64_t));
    if (w->zeros && job.tiles && job.sums && job.depth_offsets) {
        job.input_rows = job.depth_offsets + w->depth;
        job.sum_rows = job.input_rows + job.block;
        fill_depth_offsets(w, job.depth_offsets);
        fill_multiples(job.input_rows, job.block, row);
        fill_multiples(job.sum_rows, rows, w->width);
        t4_parallel(job.parts, w->tiles, few ? transform_all_tiles : sum_tiles, &job);
        t4_parallel(unit_parts, unit_count(w), few ? finish_weights : merge_sums, &job);
    }
    t4_deallocate(job.depth_offsets);
    t4_deallocate(job.sums);
    t4_deallocate(job.tiles);
    t4_deallocate(w->zeros);
}
