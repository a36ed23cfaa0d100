// Winograd's forward form, which also computes input gradients.
//
// A thread takes a block of tiles through spreading, products and collapsing while they stay in its
// cache. If its transformed weights fit there too, it keeps them. If not, it takes longer blocks,
// and for each transforms a few weights at a time and uses them at once.
#include "cpu/kernels/winograd.h"

#include "cpu/kernels/copy.h"

enum { WEIGHT_BLOCK = 64 }; // steps of depth that are transformed at once

// One thread's memory.
typedef struct {
    real *outside; // takes the results that are outside the output
    real *flipped; // transposed weights [taps, WEIGHT_BLOCK, width]
    Planes inputs, products, weights;
    Lookahead ahead[LOOKAHEADS];
} Scratch;

typedef struct {
    const Winograd *w;
    int64_t block; // tiles
    bool keeps_weights;
    int64_t *depth_offsets, *input_rows, *product_rows;
    int64_t input_stride, product_stride, weight_stride; // of one plane
    real *scratch;
    int64_t scratch_size;
} Job;

static int64_t flipped_size(const Winograd *w) {
    return w->c->weight_out_step == 1 ? 0 : w->width * WEIGHT_BLOCK * w->taps * w->taps;
}

static Scratch scratch_of(const Job *job, int part) {
    const Winograd *w = job->w;
    Scratch s = {.outside = job->scratch + part * job->scratch_size};
    s.flipped = s.outside + w->width;
    s.inputs = (Planes){s.flipped + flipped_size(w), job->input_stride};
    s.products = (Planes){s.inputs.data + w->planes * job->input_stride, job->product_stride};
    s.weights = (Planes){s.products.data + w->planes * job->product_stride, job->weight_stride};
    return s;
}

// ---- The three stages

// Up to WEIGHT_BLOCK channels of one piece, as rows of `to`.
static void evaluate_channels(const Winograd *w, int64_t panel, int64_t piece, T4Range channels,
                              Planes to, real *flipped) {
    const Correlation *c = w->c;
    int64_t offsets[MOST_PLANES], step = c->weight_in_step, rows = channels.end - channels.begin;
    int count = locate_taps(w, piece, offsets);
    real *base = c->weight + channels.begin * step + panel * w->width * c->weight_out_step;
    TileTransform transform = {.planes = to.data, to.stride, columns_of(w, panel)};
    if (c->weight_out_step != 1) {
        for (int i = 0; i < count; i++) {
            if (offsets[i] < 0)
                continue;
            transpose(flipped + i * rows * w->width, w->width, base + offsets[i],
                      c->weight_out_step, rows, transform.channels);
            offsets[i] = i * rows * w->width;
        }
        base = flipped;
        step = w->width;
    }
    Transform *evaluate = evaluator(w->dimensions, w->taps);
    for (int64_t row = 0; row < rows; row++, transform.planes += w->width) {
        aim_transform(&transform, base + row * step, offsets, count, w->zeros);
        evaluate(&transform);
    }
}

static void evaluate_weights(const Winograd *w, int64_t panel, T4Range depth, Planes to,
                             real *flipped) {
    int64_t channels = w->c->in_channels;
    for (int64_t k = depth.begin, rows; k < depth.end; k += rows, to.data += rows * w->width) {
        rows = t4_min(t4_min(depth.end - k, WEIGHT_BLOCK), channels - k % channels);
        T4Range range = {0, k % channels, k % channels + rows};
        evaluate_channels(w, panel, k / channels, range, to, flipped);
    }
}

static void multiply_planes(const Job *job, int64_t panel, int64_t tiles, T4Range depth,
                            Planes weights, Scratch *s) {
    Panel product = {.a_rows = job->input_rows,
                     .a_depth = job->depth_offsets + depth.begin,
                     .b_stride = job->w->width,
                     .c_rows = job->product_rows,
                     .rows = tiles,
                     .depth = depth.end - depth.begin,
                     .accumulate = depth.begin > 0,
                     .ahead = s->ahead};
    // Collapsing adds the plane of the point 1 to every result once, so the bias goes there.
    const Finish *finish = job->w->c->finish;
    bool adds_bias = is_simple(finish) && finish->bias && depth.begin == 0;
    const real *bias = adds_bias ? finish->bias + panel * job->w->width : NULL;
    int64_t columns = columns_of(job->w, panel);
    int bias_plane = job->w->dimensions == 2 ? POINTS + 1 : 1;
    for (int plane = 0; plane < job->w->planes; plane++) {
        product.a = s->inputs.data + plane * s->inputs.stride;
        product.b = weights.data + plane * weights.stride;
        product.c = s->products.data + plane * s->products.stride;
        product.bias = plane == bias_plane ? bias : NULL;
        product.columns = product.bias ? columns : t4_round_up(columns, LANES);
        multiply_panel(&product);
    }
}

static void finish_inside(const Correlation *c, int64_t *offsets, int count, int64_t channel,
                          int64_t width) {
    int inside = 0;
    for (int i = 0; i < count; i++) {
        offsets[inside] = offsets[i];
        inside += offsets[i] >= 0;
    }
    finish_pixels(c->finish, c->out, offsets, inside, channel, width);
}

static void collapse_results(const Winograd *w, int64_t panel, T4Range tiles, const Scratch *s) {
    Transform *collapse = collapser(w->dimensions, w->results);
    TileTransform transform = {
        .planes = s->products.data, s->products.stride, columns_of(w, panel)};
    transform.rectify = is_simple(w->c->finish) && w->c->finish->slope == 0;
    int64_t offsets[MOST_PLANES], channel = panel * w->width;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++, transform.planes += w->width) {
        int count = locate_results(w, tile, offsets);
        aim_transform(&transform, w->c->out + channel, offsets, count, s->outside);
        collapse(&transform);
        if (w->c->finish && !is_simple(w->c->finish))
            finish_inside(w->c, offsets, count, channel, transform.channels);
    }
}

// ---- One thread

static Planes kept_weights(const Job *job, const Scratch *s, int64_t index) {
    return (Planes){s->weights.data + index * job->w->planes * s->weights.stride,
                    s->weights.stride};
}

static void multiply_by_fresh_weights(const Job *job, int64_t panel, int64_t tiles, Scratch *s) {
    for (int64_t first = 0; first < job->w->depth; first += WEIGHT_BLOCK) {
        T4Range depth = {0, first, t4_min(first + WEIGHT_BLOCK, job->w->depth)};
        evaluate_weights(job->w, panel, depth, s->weights, s->flipped);
        multiply_planes(job, panel, tiles, depth, s->weights, s);
    }
}

static void correlate_share(const void *context, T4Range range) {
    const Job *job = context;
    const Winograd *w = job->w;
    Share share = share_of(w, range.part);
    Scratch s = scratch_of(job, range.part);
    T4Range all = {.end = w->depth}, panels = share.panels;
    for (int64_t panel = panels.begin; job->keeps_weights && panel < panels.end; panel++)
        evaluate_weights(w, panel, all, kept_weights(job, &s, panel - panels.begin), s.flipped);

    for (int64_t first = share.tiles.begin; first < share.tiles.end; first += job->block) {
        int64_t count = t4_min(job->block, share.tiles.end - first);
        T4Range tiles = {0, first, first + count};
        T4Range next = {0, tiles.end, t4_min(tiles.end + job->block, share.tiles.end)};
        spread_inputs(w, tiles, s.inputs);
        if (job->keeps_weights)
            look_at_tiles(w, s.ahead, next, (T4Range){0}, count);
        for (int64_t panel = panels.begin; panel < panels.end; panel++) {
            if (job->keeps_weights)
                multiply_planes(job, panel, count, all, kept_weights(job, &s, panel - panels.begin),
                                &s);
            else
                multiply_by_fresh_weights(job, panel, count, &s);
            collapse_results(w, panel, tiles, &s);
        }
    }
}

static Job job_for(const Winograd *w) {
    int64_t tiles = t4_ceil_div(w->tiles, w->tile_parts);
    int64_t short_block = w->planes == POINTS ? 2 * TILE_ROWS : TILE_ROWS;
    Job job = {w, .keeps_weights = !weights_spill(w) && tiles > short_block};
    job.block = job.keeps_weights ? short_block : tile_block(w, LONG_BLOCK);
    job.input_stride = plane_stride_for(job.block * w->pieces * w->piece_stride);
    job.product_stride = plane_stride_for(job.block * w->width);
    job.weight_stride = plane_stride_for((job.keeps_weights ? w->depth : WEIGHT_BLOCK) * w->width);
    int64_t panels = job.keeps_weights ? t4_ceil_div(w->panels, w->panel_parts) : 1;
    int64_t planes =
        w->planes * (job.input_stride + job.product_stride + panels * job.weight_stride);
    job.scratch_size = plane_stride_for(w->width + flipped_size(w) + planes);
    return job;
}

void winograd_correlate(Winograd *w) {
    Job job = job_for(w);
    int parts = w->tile_parts * w->panel_parts;
    w->zeros = t4_allocate(t4_max(w->piece_stride, w->width), sizeof(real));
    job.scratch = new_workspaces(parts, &job.scratch_size);
    job.depth_offsets = t4_allocate_raw(w->depth + 2 * job.block, sizeof(int64_t));
    if (w->zeros && job.scratch && job.depth_offsets) {
        job.input_rows = job.depth_offsets + w->depth;
        job.product_rows = job.input_rows + job.block;
        fill_depth_offsets(w, job.depth_offsets);
        fill_multiples(job.input_rows, job.block, w->pieces * w->piece_stride);
        fill_multiples(job.product_rows, job.block, w->width);
        t4_parallel(parts, parts, correlate_share, &job);
    }
    t4_deallocate(job.depth_offsets);
    t4_deallocate(job.scratch);
    t4_deallocate(w->zeros);
}
