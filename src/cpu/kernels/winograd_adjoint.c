// The input gradient as the forward pass in reverse: each tile of the output's gradient is
// evaluated, multiplied and interpolated, and added to the inputs under it. That takes no more
// tiles than the forward pass, where a correlation of its own has to cover the inputs' rim as well
// and, under a stride, transforms the gradient again for each phase.
//
// The same serves a forward pass whose padding makes it the input gradient of another.
// Tiles overlap in what they write, so threads take whole samples. Each keeps all the weights.
#include "cpu/kernels/winograd.h"

#include <string.h>

typedef struct {
    const Winograd *w;
    Winograd reverse; // with the two sides' channels swapped, for the weights and their panels
    int64_t block;    // tiles
    int64_t *depth_offsets, grad_rows[TILE_ROWS], product_rows[TILE_ROWS];
    int64_t grad_stride, product_stride, weight_stride; // of one plane
    real *scratch;
    int64_t scratch_size;
} Job;

// One thread's memory.
typedef struct {
    real *outside, *flipped;
    Planes grads, products;
    real *weights; // a set of planes for each piece and panel
    Lookahead ahead[LOOKAHEADS];
} Scratch;

static Scratch scratch_of(const Job *job, int part) {
    Scratch s = {.outside = job->scratch + part * job->scratch_size};
    s.flipped = s.outside + job->reverse.width;
    s.grads = (Planes){s.flipped + flipped_size(&job->reverse), job->grad_stride};
    s.products = (Planes){s.grads.data + job->w->planes * job->grad_stride, job->product_stride};
    s.weights = s.products.data + job->w->planes * job->product_stride;
    return s;
}

static real *weights_of(const Job *job, const Scratch *s, int64_t piece, int64_t panel) {
    return s->weights + (piece * job->reverse.panels + panel) * job->w->planes * job->weight_stride;
}

static void evaluate_weights(const Job *job, const Scratch *s, int64_t piece, int64_t panel) {
    for (int64_t first = 0, count = job->w->c->out_channels; first < count; first += WEIGHT_BLOCK) {
        Planes to = {weights_of(job, s, piece, panel) + first * job->reverse.width,
                     job->weight_stride};
        T4Range channels = {0, first, t4_min(first + WEIGHT_BLOCK, count)};
        evaluate_channels(&job->reverse, panel, piece, channels, to, s->flipped);
    }
}

static void evaluate_grads(const Job *job, const Scratch *s, T4Range tiles) {
    const Correlation *c = job->w->c;
    TileTransform transform = {.plane_stride = s->grads.stride, c->out_channels};
    Places results;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++) {
        int64_t sample = locate_results(job->w, tile, &results);
        aim_transform(&transform, c->out, &results, job->w->zeros);
        transform.planes = s->grads.data + job->grad_rows[tile - tiles.begin];
        transform.scale = c->out_scale ? c->out_scale + sample * c->out_channels : NULL;
        job->w->transforms->evaluate_results(&transform);
    }
}

static void multiply_planes(const Job *job, Scratch *s, int64_t tiles, int64_t piece,
                            int64_t panel) {
    const Winograd *w = job->w;
    Panel product = {.a_rows = job->grad_rows,
                     .a_depth = job->depth_offsets,
                     .b_stride = job->reverse.width,
                     .c_rows = job->product_rows,
                     .rows = tiles,
                     .columns = t4_round_up(columns_of(&job->reverse, panel).count, LANES),
                     .ahead = s->ahead};
    for (int plane = 0; plane < w->planes; plane++) {
        int64_t first = piece * w->group_inputs;
        bool needed = first >= w->depths[plane].begin && first < w->depths[plane].end;
        product.a = s->grads.data + plane * s->grads.stride;
        product.b = weights_of(job, s, piece, panel) + plane * job->weight_stride;
        product.c = s->products.data + plane * s->products.stride;
        product.depth = needed ? w->c->out_channels : 0;
        multiply_panel(&product);
    }
}

static void run_samples(const void *context, T4Range samples) {
    const Job *job = context;
    const Winograd *w = job->w;
    Scratch s = scratch_of(job, samples.part);
    int64_t panels = job->reverse.panels, sets = w->pieces * panels;
    for (int64_t set = 0; set < sets; set++)
        evaluate_weights(job, &s, set / panels, set % panels);

    int64_t each = w->tiles / w->c->batch, end = samples.end * each, cleared = samples.begin;
    int64_t size = in_offset(w->c, 1, 0, 0, 0), finished = samples.begin;
    for (int64_t first = samples.begin * each; first < end; first += job->block) {
        T4Range tiles = {0, first, t4_min(first + job->block, end)};
        T4Range next = {0, tiles.end, t4_min(tiles.end + job->block, end)};
        for (; cleared * each < tiles.end; cleared++)
            memset(w->c->in + cleared * size, 0, size * sizeof(real));
        evaluate_grads(job, &s, tiles);
        look_at_tiles(w, s.ahead, next, next, prefetches_in(job->block, w->c->out_channels) * sets);
        for (int64_t set = 0; set < sets; set++) {
            multiply_planes(job, &s, tiles.end - tiles.begin, set / panels, set % panels);
            interpolate_inputs(w, tiles, set / panels, columns_of(&job->reverse, set % panels),
                               s.products, job->reverse.width, s.outside);
        }
        for (; w->c->finish && (finished + 1) * each <= tiles.end; finished++)
            finish_run(w->c->finish, w->c->in + finished * size, size / w->c->in_channels);
    }
}

static Job job_for(const Winograd *w, const Correlation *swapped) {
    Job job = {w, .reverse = *w};
    Winograd *reverse = &job.reverse;
    reverse->c = swapped;
    reverse->group_outputs = swapped->out_channels;
    reverse->width = panel_width(swapped->out_channels);
    reverse->panels = t4_ceil_div(swapped->out_channels, reverse->width);
    job.block = short_block(w, reverse->width);
    int64_t row = t4_round_up(swapped->in_channels, LANES);
    fill_multiples(job.grad_rows, TILE_ROWS, row);
    fill_multiples(job.product_rows, TILE_ROWS, reverse->width);
    job.grad_stride = plane_stride_for(job.block * row);
    job.product_stride = plane_stride_for(job.block * reverse->width);
    job.weight_stride = plane_stride_for(swapped->in_channels * reverse->width);
    int64_t plane =
        job.grad_stride + job.product_stride + w->pieces * reverse->panels * job.weight_stride;
    job.scratch_size = reverse->width + flipped_size(reverse) + w->planes * plane;
    return job;
}

void winograd_adjoint(Winograd *w) {
    if (open_winograd(w)) {
        Correlation swapped = with_sides_swapped(*w->c);
        Job job = job_for(w, &swapped);
        job.scratch = new_workspaces(w->tile_parts, &job.scratch_size);
        job.depth_offsets = t4_allocate_raw(swapped.in_channels, sizeof(int64_t));
        if (job.scratch && job.depth_offsets) {
            fill_multiples(job.depth_offsets, swapped.in_channels, 1);
            t4_parallel(w->tile_parts, w->c->batch, run_samples, &job);
        }
        t4_deallocate(job.depth_offsets);
        t4_deallocate(job.scratch);
    }
    close_winograd(w);
}
