// Winograd's forward form, which also computes input gradients.
//
// A thread takes a block of tiles through spreading, products and collapsing while they stay in its
// cache. If its transformed weights fit there too, it keeps them. If not, it takes longer blocks,
// and for each transforms a few weights at a time and uses them at once.
#include "cpu/kernels/winograd.h"

// The tiles of a block that some planes need, as rows of the products.
typedef struct {
    int64_t inputs[LONG_BLOCK], products[LONG_BLOCK], count;
} Rows;

// Along an axis.
typedef enum { FIRST_POINT, INNER_POINT, LAST_POINT, POINT_KINDS } PointKind;

// One thread's memory.
typedef struct {
    real *outside; // takes the results that are outside the output
    real *flipped; // transposed weights [taps, WEIGHT_BLOCK, width]
    Planes inputs, products, weights;
    Lookahead ahead[LOOKAHEADS];
    Rows (*rows)[POINT_KINDS];
} Scratch;

typedef struct {
    const Winograd *w;
    int64_t block; // tiles
    bool keeps_weights;
    int64_t input_stride, product_stride, weight_stride; // of one plane
    real *scratch;
    int64_t scratch_size;
} Job;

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

static void evaluate_weights(const Winograd *w, int64_t panel, T4Range depth, Planes to,
                             real *flipped) {
    int64_t channels = w->group_inputs;
    for (int64_t k = depth.begin, rows; k < depth.end; k += rows, to.data += rows * w->width) {
        rows = t4_min(t4_min(depth.end - k, WEIGHT_BLOCK), channels - k % channels);
        T4Range range = {0, k % channels, k % channels + rows};
        evaluate_channels(w, panel, k / channels, range, to, flipped);
    }
}

static bool is_needed(const int64_t *results, int count, PointKind kind) {
    return kind == INNER_POINT || results[kind == FIRST_POINT ? 0 : count - 1] >= 0;
}

// What a skipped product leaves in its plane goes only to results that are outside.
static void list_rows(const Winograd *w, T4Range tiles, const Scratch *s, bool skips) {
    for (int i = 0; i < POINT_KINDS * POINT_KINDS; i++)
        s->rows[i / POINT_KINDS][i % POINT_KINDS].count = 0;
    Places results;
    for (int64_t row = 0; row < tiles.end - tiles.begin; row++) {
        locate_results(w, tiles.begin + row, &results);
        for (int i = 0; i < POINT_KINDS * POINT_KINDS; i++) {
            PointKind down = i / POINT_KINDS, across = i % POINT_KINDS;
            Rows *rows = &s->rows[down][across];
            rows->inputs[rows->count] = row * w->pieces * w->piece_stride;
            rows->products[rows->count] = row * w->width;
            rows->count += !skips || (is_needed(results.rows, results.height, down) &&
                                      is_needed(results.columns, results.width, across));
        }
    }
}

static PointKind kind_of(int point, int points) {
    return point == 0 ? FIRST_POINT : point == points - 1 ? LAST_POINT : INNER_POINT;
}

// `weights` start at the beginning of `depth`.
static void multiply_planes(const Winograd *w, int64_t panel, T4Range depth, Planes weights,
                            Scratch *s) {
    const real *inputs = s->inputs.data + columns_of(w, panel).inputs;
    Panel product = {.b_stride = w->width,
                     .columns = t4_round_up(columns_of(w, panel).count, LANES),
                     .accumulate = depth.begin > 0,
                     .ahead = s->ahead};
    for (int plane = 0, points = w->transforms->points; plane < w->planes; plane++) {
        const Rows *rows =
            &s->rows[kind_of(plane / points, points)][kind_of(plane % points, points)];
        Span needed = overlap((Span){depth.begin, depth.end}, w->depths[plane]);
        product.a = inputs + plane * s->inputs.stride;
        product.a_rows = rows->inputs;
        product.a_depth = w->depth_offsets + needed.begin;
        product.b = weights.data + plane * weights.stride + (needed.begin - depth.begin) * w->width;
        product.c = s->products.data + plane * s->products.stride;
        product.c_rows = rows->products;
        product.rows = rows->count;
        product.depth = length_of(needed);
        if (product.depth > 0 || !product.accumulate)
            multiply_panel(&product);
    }
}

static void finish_inside(const Correlation *c, const Places *results, int64_t channel,
                          int64_t width) {
    int64_t offsets[MOST_POINTS * MOST_POINTS], inside = 0;
    for (int y = 0; y < results->height; y++) {
        for (int x = 0; x < results->width; x++) {
            offsets[inside] = results->rows[y] + results->columns[x];
            inside += offsets[inside] >= 0;
        }
    }
    finish_pixels(c->finish, c->out, offsets, inside, channel, width);
}

// Collapsing applies any epilogue that has no addend.
static void collapse_results(const Winograd *w, int64_t panel, T4Range tiles, const Scratch *s) {
    const Finish *finish = w->c->finish;
    int64_t channel = columns_of(w, panel).first;
    TileTransform transform = {.planes = s->products.data,
                               s->products.stride,
                               columns_of(w, panel).count,
                               .activation = finish && !finish->addend ? &finish->activation : NULL,
                               .bias = finish && finish->bias ? finish->bias + channel : NULL};
    Places results;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++, transform.planes += w->width) {
        int64_t sample = locate_results(w, tile, &results);
        if (finish && finish->scale)
            transform.scale = finish->scale + sample * finish->channels + channel;
        aim_transform(&transform, w->c->out + channel, &results, s->outside);
        w->transforms->collapse_results(&transform);
        if (finish && finish->addend)
            finish_inside(w->c, &results, channel, transform.channels);
    }
}

// ---- One thread

static Planes kept_weights(const Job *job, const Scratch *s, int64_t index) {
    return (Planes){s->weights.data + index * job->w->planes * s->weights.stride,
                    s->weights.stride};
}

static void multiply_by_fresh_weights(const Job *job, int64_t panel, Scratch *s) {
    for (int64_t first = 0; first < job->w->depth; first += WEIGHT_BLOCK) {
        T4Range depth = {0, first, t4_min(first + WEIGHT_BLOCK, job->w->depth)};
        evaluate_weights(job->w, panel, depth, s->weights, s->flipped);
        multiply_planes(job->w, panel, depth, s->weights, s);
    }
}

static void correlate_share(const void *context, T4Range range) {
    const Job *job = context;
    const Winograd *w = job->w;
    Share share = share_of(w, range.part);
    Rows rows[POINT_KINDS][POINT_KINDS];
    Scratch s = scratch_of(job, range.part);
    s.rows = rows;
    T4Range all = {.end = w->depth}, panels = share.panels;
    for (int64_t panel = panels.begin; job->keeps_weights && panel < panels.end; panel++)
        evaluate_weights(w, panel, all, kept_weights(job, &s, panel - panels.begin), s.flipped);

    for (int64_t first = share.tiles.begin; first < share.tiles.end; first += job->block) {
        int64_t count = t4_min(job->block, share.tiles.end - first);
        T4Range tiles = {0, first, first + count};
        T4Range next = {0, tiles.end, t4_min(tiles.end + job->block, share.tiles.end)};
        // In short blocks the uneven rows would cost what skipping saves.
        if (first == share.tiles.begin || count < job->block || !job->keeps_weights)
            list_rows(w, tiles, &s, !job->keeps_weights);
        spread_inputs(w, tiles, s.inputs);
        if (job->keeps_weights)
            look_at_tiles(w, s.ahead, next, tiles,
                          prefetches_in(count, w->depth) * (panels.end - panels.begin));
        for (int64_t panel = panels.begin; panel < panels.end; panel++) {
            if (job->keeps_weights)
                multiply_planes(w, panel, all, kept_weights(job, &s, panel - panels.begin), &s);
            else
                multiply_by_fresh_weights(job, panel, &s);
            collapse_results(w, panel, tiles, &s);
        }
    }
}

static Job job_for(const Winograd *w) {
    int64_t tiles = t4_ceil_div(w->tiles, w->tile_parts);
    int64_t block =
        tiles_that_fit(w, w->dimensions == 1 ? 2 * TILE_ROWS : short_block(w, w->width));
    Job job = {w, .keeps_weights = !weights_spill(w) && tiles > block};
    job.block = job.keeps_weights ? block : tile_block(w, LONG_BLOCK);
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
    job.scratch = new_workspaces(parts, &job.scratch_size);
    if (job.scratch && open_winograd(w))
        t4_parallel(parts, parts, correlate_share, &job);
    close_winograd(w);
    t4_deallocate(job.scratch);
}
