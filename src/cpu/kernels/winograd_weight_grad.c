// Winograd's weight gradient: for each point, the product over tiles of the spread inputs and the
// evaluated output gradients, collapsed to taps.
//
// A thread transforms a block of tiles at a time. If all its sums fit its cache beside a short
// block, it keeps them to the end. If not, it takes longer blocks, and for each finishes a few
// weights at a time. Threads that split the tiles each sum into weights of their own.
#include "cpu/kernels/winograd.h"

#include <string.h>

enum { ROW_BLOCK = TILE_ROWS };

typedef struct {
    const Winograd *w;
    int64_t block; // tiles
    bool keeps_sums;
    int64_t sum_sets; // of planes: one for each panel if the sums are kept
    int64_t input_rows[2 * LONG_BLOCK], sum_rows[ROW_BLOCK];
    int64_t input_stride, grad_stride, sum_stride; // of one plane
    real *scratch;
    int64_t scratch_size, own_weights, weight_count; // own_weights is an offset in scratch
} Job;

// One thread's work and memory.
typedef struct {
    Share share;
    real *weights;
    real *inputs, *sums, *grads; // planes; the gradients have a set for each panel
    Lookahead ahead[LOOKAHEADS];
} Task;

static real *grads_of(const Job *job, const Task *task, int64_t panel) {
    return task->grads + (panel - task->share.panels.begin) * job->w->planes * job->grad_stride;
}

static real *sums_of(const Job *job, const Task *task, int64_t panel, int64_t first_row) {
    int64_t set = (panel - task->share.panels.begin) * job->w->planes * job->sum_stride;
    return task->sums + (job->keeps_sums ? set + first_row * job->w->width : 0);
}

static void evaluate_grads(const Job *job, const Task *task, T4Range tiles) {
    const Winograd *w = job->w;
    TileTransform transform = {.plane_stride = job->grad_stride};
    Places results;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        int64_t sample = locate_results(w, tile, &results);
        const real *scale = w->c->out_scale ? w->c->out_scale + sample * w->c->out_channels : NULL;
        for (int64_t panel = task->share.panels.begin; panel < task->share.panels.end; panel++) {
            aim_transform(&transform, w->c->out + columns_of(w, panel).first, &results, w->zeros);
            transform.planes = grads_of(job, task, panel) + (tile - tiles.begin) * w->width;
            transform.channels = columns_of(w, panel).count;
            transform.scale = scale ? scale + columns_of(w, panel).first : NULL;
            w->transforms->evaluate_results(&transform);
        }
    }
}

// What a short piece's rows hold at infinity goes only to the taps that it lacks.
static void multiply_planes(const Job *job, Task *task, int64_t tiles, int64_t panel, T4Range rows,
                            bool add) {
    const Winograd *w = job->w;
    const real *inputs = task->inputs + columns_of(w, panel).inputs;
    Panel product = {.a_depth = job->input_rows,
                     .b_stride = w->width,
                     .depth = tiles,
                     .columns = t4_round_up(columns_of(w, panel).count, LANES),
                     .accumulate = add,
                     .ahead = task->ahead};
    for (int plane = 0; plane < w->planes; plane++) {
        Span needed = overlap((Span){rows.begin, rows.end}, w->depths[plane]);
        product.a = inputs + plane * job->input_stride;
        product.a_rows = w->depth_offsets + needed.begin;
        product.rows = length_of(needed);
        product.b = grads_of(job, task, panel) + plane * job->grad_stride;
        product.c = sums_of(job, task, panel, rows.begin) + plane * job->sum_stride;
        product.c_rows = job->sum_rows + (needed.begin - rows.begin);
        multiply_panel(&product);
    }
}

static void collapse_weights(const Job *job, const Task *task, int64_t panel, T4Range rows,
                             bool add) {
    const Winograd *w = job->w;
    const Correlation *c = w->c;
    TileTransform transform = {.plane_stride = job->sum_stride,
                               .channels = columns_of(w, panel).count};
    real sums[MOST_POINTS][MOST_POINTS][PANEL_VECTORS * LANE_COUNT];
    for (int i = 0; i < MOST_POINTS * MOST_POINTS; i++)
        transform.values[i / MOST_POINTS][i % MOST_POINTS] = sums[i / MOST_POINTS][i % MOST_POINTS];
    Places taps = {0};
    for (int64_t row = rows.begin; row < rows.end; row++) {
        int64_t channel = row % w->group_inputs;
        if (row == rows.begin || channel == 0)
            locate_taps(w, row / w->group_inputs, &taps);
        real *weights = task->weights + channel * c->weight_in_step + columns_of(w, panel).weights;
        if (weights_spill(w))
            prefetch_taps(weights, ROW_BLOCK * c->weight_in_step, &taps, w->width);
        if (!add)
            aim_transform(&transform, weights, &taps, sums[0][0]);
        transform.planes = sums_of(job, task, panel, rows.begin) + (row - rows.begin) * w->width;
        w->transforms->collapse_taps(&transform);
        for (int y = 0; add && y < taps.height; y++)
            for (int x = 0; x < taps.width; x++)
                if (taps.rows[y] + taps.columns[x] >= 0)
                    add_run(weights + taps.rows[y] + taps.columns[x], sums[y][x],
                            transform.channels);
    }
}

static void sum_block(const Job *job, Task *task, T4Range tiles) {
    const Winograd *w = job->w;
    const Share *share = &task->share;
    bool first = tiles.begin == share->tiles.begin, last = tiles.end == share->tiles.end;
    spread_inputs(w, tiles, (Planes){task->inputs, job->input_stride});
    evaluate_grads(job, task, tiles);
    T4Range next = {0, tiles.end, t4_min(tiles.end + job->block, share->tiles.end)};
    look_at_tiles(w, task->ahead, next, next,
                  prefetches_in(w->depth, tiles.end - tiles.begin) *
                      (share->panels.end - share->panels.begin));
    for (int64_t panel = share->panels.begin; panel < share->panels.end; panel++) {
        for (int64_t row = 0; row < w->depth; row += ROW_BLOCK) {
            T4Range rows = {0, row, t4_min(row + ROW_BLOCK, w->depth)};
            multiply_planes(job, task, tiles.end - tiles.begin, panel, rows,
                            job->keeps_sums && !first);
            if (last || !job->keeps_sums)
                collapse_weights(job, task, panel, rows, !job->keeps_sums && !first);
        }
    }
}

// Threads with the same tiles have different panels, so they can share these.
static real *own_weights(const Job *job, int64_t tile_part) {
    int64_t part = tile_part * job->w->panel_parts;
    return part ? job->scratch + part * job->scratch_size + job->own_weights : job->w->c->weight;
}

static void sum_share(const void *context, T4Range range) {
    const Job *job = context;
    const Winograd *w = job->w;
    Task task = {share_of(w, range.part), .inputs = job->scratch + range.part * job->scratch_size};
    T4Range tiles = task.share.tiles;
    task.weights = own_weights(job, tiles.part);
    task.sums = task.inputs + w->planes * job->input_stride;
    task.grads = task.sums + job->sum_sets * w->planes * job->sum_stride;
    for (int64_t first = tiles.begin; first < tiles.end; first += job->block)
        sum_block(job, &task, (T4Range){0, first, t4_min(first + job->block, tiles.end)});
}

static void add_other_weights(const void *context, T4Range range) {
    const Job *job = context;
    for (int other = 1; other < job->w->tile_parts; other++)
        add_run(job->w->c->weight + range.begin, own_weights(job, other) + range.begin,
                range.end - range.begin);
}

static Job job_for(const Winograd *w) {
    int64_t panels = t4_ceil_div(w->panels, w->panel_parts);
    int64_t longest = weights_spill(w) || w->dimensions == 1 ? 2 * LONG_BLOCK : LONG_BLOCK;
    Job job = {w, .keeps_sums = w->dimensions == 2 && weights_are_few(w) &&
                                w->tiles > longest * w->tile_parts};
    job.block = tile_block(w, job.keeps_sums ? 2 * short_block(w, w->width) : longest);
    job.sum_sets = job.keeps_sums ? panels : 1;
    job.input_stride = plane_stride_for(job.block * w->pieces * w->piece_stride);
    job.grad_stride = plane_stride_for(job.block * w->width);
    job.sum_stride = plane_stride_for((job.keeps_sums ? w->depth : ROW_BLOCK) * w->width);
    job.own_weights =
        w->planes * (job.input_stride + job.sum_sets * job.sum_stride + panels * job.grad_stride);
    job.weight_count = w->c->weight_count;
    job.scratch_size = job.own_weights + (w->tile_parts > 1 ? job.weight_count : 0);
    fill_multiples(job.input_rows, job.block, w->pieces * w->piece_stride);
    fill_multiples(job.sum_rows, ROW_BLOCK, w->width);
    return job;
}

void winograd_weight_grad(Winograd *w) {
    Job job = job_for(w);
    int parts = w->tile_parts * w->panel_parts;
    int64_t others = (w->tile_parts - 1) * job.weight_count;
    job.scratch = new_workspaces(parts, &job.scratch_size);
    if (job.scratch && open_winograd(w)) {
        bool has_gaps = tap_count(w->c) * w->group_inputs * w->c->out_channels < job.weight_count;
        for (int other = 1; has_gaps && other < w->tile_parts; other++) // for the dropped taps
            memset(own_weights(&job, other), 0, job.weight_count * sizeof(real));
        t4_parallel(parts, parts, sum_share, &job);
        t4_parallel(t4_parts_for(job.weight_count, pass_cycles(others)), job.weight_count,
                    add_other_weights, &job);
    }
    close_winograd(w);
    t4_deallocate(job.scratch);
}
