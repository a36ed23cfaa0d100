// Winograd's forward form, which also computes input gradients.
//
// With many tiles, the weights are transformed once, and each thread takes a block of tiles through
// spreading, products and collapsing while they stay in its cache. With few tiles, the transformed
// weights would be the larger part, so the roles swap: the tiles are spread once, and each thread
// transforms a block of weights and uses it at once.
#include "cpu/kernels/winograd.h"

#include "cpu/kernels/copy.h"
#include "cpu/kernels/tile.h"

enum {
    WEIGHT_BLOCK = 32, // steps of depth that are transformed at once
    FEW_TILES = 3 * TILE_ROWS,
};

typedef struct {
    const Winograd *w;
    int64_t block; // tiles
    int64_t *depth_offsets, *input_rows, *product_rows;

    // The sizes of one plane, and of all. Those that are shared have data; the others lie in
    // each part's scratch memory.
    Planes inputs, weights, products;
    real *scratch;
    int64_t scratch_size;
} Job;

typedef struct {
    real *outside; // takes the results that are outside the output
    real *flipped; // transposed weights [taps, WEIGHT_BLOCK, width]
    Planes products;
    real *rest; // inputs or weights
    Lookahead ahead[LOOKAHEADS];
} Scratch;

static int64_t flipped_size(const Winograd *w) {
    return w->c->weight_out_step == 1 ? 0 : w->width * WEIGHT_BLOCK * w->taps * w->taps;
}

static Scratch scratch_of(const Job *job, int part) {
    Scratch s = {.outside = job->scratch + part * job->scratch_size, .products = job->products};
    s.flipped = s.outside + job->w->width;
    s.products.data = s.flipped + flipped_size(job->w);
    s.rest = s.products.data + job->w->planes * job->products.stride;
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
        rows = t4_min(depth.end - k, channels - k % channels);
        T4Range range = {0, k % channels, k % channels + rows};
        evaluate_channels(w, panel, k / channels, range, to, flipped);
    }
}

static void multiply_planes(const Job *job, int64_t panel, int64_t tiles, T4Range depth,
                            Planes inputs, Planes weights, Scratch *s) {
    Planes products = s->products;
    Panel product = {.a_rows = job->input_rows,
                     .a_depth = job->depth_offsets + depth.begin,
                     .b_stride = job->w->width,
                     .c_rows = job->product_rows,
                     .rows = tiles,
                     .depth = depth.end - depth.begin,
                     .columns = t4_round_up(columns_of(job->w, panel), LANES),
                     .accumulate = depth.begin > 0,
                     .ahead = s->ahead};
    for (int plane = 0; plane < job->w->planes; plane++) {
        product.a = inputs.data + plane * inputs.stride;
        product.b = weights.data + plane * weights.stride;
        product.c = products.data + plane * products.stride;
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
    int64_t offsets[MOST_PLANES], channel = panel * w->width;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile++, transform.planes += w->width) {
        int count = locate_results(w, tile, offsets);
        aim_transform(&transform, w->c->out + channel, offsets, count, s->outside);
        collapse(&transform);
        if (w->c->finish)
            finish_inside(w->c, offsets, count, channel, transform.channels);
    }
}

// ---- Many tiles

static Planes shared_weights(const Job *job, int64_t panel, int64_t first_row) {
    int64_t start = panel * job->w->planes * job->weights.stride + first_row * job->w->width;
    return (Planes){job->weights.data + start, job->weights.stride};
}

static void evaluate_all_weights(const void *context, T4Range range) {
    const Job *job = context;
    const Winograd *w = job->w;
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        int64_t panel = unit % w->panels, first = unit / w->panels * WEIGHT_BLOCK;
        evaluate_weights(w, panel, (T4Range){0, first, t4_min(first + WEIGHT_BLOCK, w->depth)},
                         shared_weights(job, panel, first), scratch_of(job, range.part).flipped);
    }
}

static void correlate_tiles(const void *context, T4Range range) {
    const Job *job = context;
    const Winograd *w = job->w;
    Scratch s = scratch_of(job, range.part);
    Planes inputs = {s.rest, job->inputs.stride};
    for (int64_t first = range.begin; first < range.end; first += job->block) {
        T4Range tiles = {0, first, t4_min(first + job->block, range.end)};
        spread_inputs(w, tiles, inputs);
        T4Range next = {0, tiles.end, t4_min(tiles.end + job->block, range.end)};
        look_at_tiles(w, s.ahead, next, (T4Range){0}, tiles.end - first);
        for (int64_t panel = 0; panel < w->panels; panel++) {
            multiply_planes(job, panel, tiles.end - first, (T4Range){.end = w->depth}, inputs,
                            shared_weights(job, panel, 0), &s);
            collapse_results(w, panel, tiles, &s);
        }
    }
}

// ---- Few tiles

static void spread_all_inputs(const void *context, T4Range range) {
    const Job *job = context;
    Planes to = {job->inputs.data + job->input_rows[range.begin], job->inputs.stride};
    spread_inputs(job->w, range, to);
}

static void correlate_panels(const void *context, T4Range range) {
    const Job *job = context;
    const Winograd *w = job->w;
    Scratch s = scratch_of(job, range.part);
    Planes weights = {s.rest, job->weights.stride};
    for (int64_t panel = range.begin; panel < range.end; panel++) {
        for (int64_t first = 0; first < w->depth; first += WEIGHT_BLOCK) {
            T4Range depth = {0, first, t4_min(first + WEIGHT_BLOCK, w->depth)};
            evaluate_weights(w, panel, depth, weights, s.flipped);
            multiply_planes(job, panel, w->tiles, depth, job->inputs, weights, &s);
        }
        collapse_results(w, panel, (T4Range){.end = w->tiles}, &s);
    }
}

// ---- Setting up

// Enough tiles to pay for fetching the weights, and few enough to stay in cache beside them.
static int64_t tile_block(const Winograd *w, int parts) {
    int64_t tiles = TILE_ROWS;
    if (w->planes == POINTS || weights_spill(w))
        tiles *= 2;
    return t4_min(tiles, t4_ceil_div(w->tiles, parts));
}

void winograd_correlate(Winograd *w) {
    double cycles = w->planes * product_cycles(w->tiles + 8, w->depth, w->c->out_channels);
    int threads = t4_parts_for(INT64_MAX, cycles);
    bool few = w->tiles <= FEW_TILES && w->panels >= t4_min(threads, 2);
    int parts = (int)t4_min(threads, few ? w->panels : w->tiles);
    int64_t row = w->pieces * w->piece_stride;

    Job job = {w, .block = few ? w->tiles : tile_block(w, parts)};
    job.inputs.stride = plane_stride_for(job.block * row);
    job.weights.stride = plane_stride_for((few ? WEIGHT_BLOCK : w->depth) * w->width);
    job.products.stride = plane_stride_for(job.block * w->width);
    int64_t own = job.products.stride + (few ? job.weights.stride : job.inputs.stride);
    job.scratch_size = plane_stride_for(w->width + flipped_size(w) + w->planes * own);
    int64_t shared = w->planes * (few ? job.inputs.stride : w->panels * job.weights.stride);

    w->zeros = t4_allocate(t4_max(w->piece_stride, w->width), sizeof(real));
    job.scratch = new_workspace(parts * job.scratch_size + shared);
    job.depth_offsets = t4_allocate_raw(w->depth + 2 * job.block, sizeof(int64_t));
    if (w->zeros && job.scratch && job.depth_offsets) {
        job.input_rows = job.depth_offsets + w->depth;
        job.product_rows = job.input_rows + job.block;
        fill_depth_offsets(w, job.depth_offsets);
        fill_multiples(job.input_rows, job.block, row);
        fill_multiples(job.product_rows, job.block, w->width);
        job.inputs.data = job.weights.data = job.scratch + parts * job.scratch_size;

        int64_t units = few ? w->tiles : w->panels * t4_ceil_div(w->depth, WEIGHT_BLOCK);
        t4_parallel((int)t4_min(parts, units), units,
                    few ? spread_all_inputs : evaluate_all_weights, &job);
        t4_parallel(parts, few ? w->panels : w->tiles, few ? correlate_panels : correlate_tiles,
                    &job);
    }
    t4_deallocate(job.depth_offsets);
    t4_deallocate(job.scratch);
    t4_deallocate(w->zeros);
}
