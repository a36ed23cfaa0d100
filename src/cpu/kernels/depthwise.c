// Convolution with one channel a group: vectors across channels, one row of results at a time.
#include "cpu/kernels/correlation.h"
#include "cpu/kernels/lookahead.h"

#include <string.h>

enum { WIDEST = 8, SEGMENT = 256 };

// The i < count for which first + i * step is inside the input.
INLINE Span inside(const Axis *axis, int64_t first, int64_t step, int64_t count) {
    int64_t begin = first >= 0 ? 0 : t4_ceil_div(-first, step), room = axis->in_size - first;
    int64_t end = room > (count - 1) * step ? count : t4_ceil_div(t4_max(room, 0), step);
    return (Span){t4_min(begin, end), end};
}

INLINE int64_t position(const Axis *axis, int64_t result, int64_t tap) {
    return axis->in_first + result * axis->in_step + tap * axis->tap_step;
}

INLINE Span taps_inside(const Axis *axis, int64_t result) {
    return inside(axis, position(axis, result, 0), axis->tap_step, axis->taps);
}

INLINE Span results_inside(const Axis *axis, int64_t tap) {
    return inside(axis, position(axis, 0, tap), axis->in_step, axis->count);
}

// A unit of work: a row of results, or a segment of a long one.
typedef struct {
    int64_t sample, z, y;
    Span x, z_taps, y_taps;
} Row;

static int64_t unit_count(const Correlation *c) {
    return result_count(c) / c->axes[WIDTH].count * t4_ceil_div(c->axes[WIDTH].count, SEGMENT);
}

static Row row_of(const Correlation *c, int64_t unit) {
    int64_t segments = t4_ceil_div(c->axes[WIDTH].count, SEGMENT), x = unit % segments * SEGMENT;
    int64_t plane = unit / segments / c->axes[HEIGHT].count;
    Row row = {plane / c->axes[DEPTH].count, plane % c->axes[DEPTH].count,
               unit / segments % c->axes[HEIGHT].count,
               .x = {x, t4_min(x + SEGMENT, c->axes[WIDTH].count)}};
    row.z_taps = taps_inside(&c->axes[DEPTH], row.z);
    row.y_taps = taps_inside(&c->axes[HEIGHT], row.y);
    return row;
}

INLINE int64_t weight_offset(const Correlation *c, int64_t z, int64_t y, int64_t x) {
    const Axis *a = c->axes;
    return a[DEPTH].weight_first + z * a[DEPTH].weight_step + a[HEIGHT].weight_first +
           y * a[HEIGHT].weight_step + a[WIDTH].weight_first + x * a[WIDTH].weight_step;
}

INLINE int64_t tap_offset(const Correlation *c, const Row *row, int64_t x, const int64_t *tap) {
    return in_offset(c, row->sample, position(&c->axes[DEPTH], row->z, tap[DEPTH]),
                     position(&c->axes[HEIGHT], row->y, tap[HEIGHT]),
                     position(&c->axes[WIDTH], x, tap[WIDTH]));
}

// The next row's inputs and results, or their gradients, to be fetched in `steps` steps.
static void look_at_next_row(const Correlation *c, Lookahead *ahead, int64_t unit, int64_t steps) {
    Row row = row_of(c, t4_min(unit + 1, unit_count(c) - 1));
    if (c->axes[WIDTH].count > SEGMENT || row.y_taps.begin == row.y_taps.end ||
        row.z_taps.begin == row.z_taps.end)
        return;
    int64_t z = position(&c->axes[DEPTH], row.z, row.z_taps.end - 1);
    int64_t top = position(&c->axes[HEIGHT], row.y, row.y_taps.begin);
    int64_t bottom = position(&c->axes[HEIGHT], row.y, row.y_taps.end - 1) + 1;
    look_ahead(&ahead[0], c->in + in_offset(c, row.sample, z, top, 0),
               c->in + in_offset(c, row.sample, z, bottom, 0), steps);
    const real *out = c->out + out_offset(c, row.sample, row.z, row.y, 0);
    if (c->axes[WIDTH].out_step == 1)
        look_ahead(&ahead[1], out, out + c->axes[WIDTH].count * c->out_channels, steps);
}

static int parts_for(const Correlation *c) {
    double cycles = (double)(result_count(c) * t4_ceil_div(c->in_channels, LANES));
    return t4_parts_for(unit_count(c), cycles * (double)(tap_count(c) + 4));
}

// ---- Forward

// A box of taps, as counts and steps through the input and the weights.
typedef struct {
    int64_t count[AXES], in_step[AXES], weight_step[AXES];
    int64_t pixel_step, out_step;
    Lookahead *ahead;
} Box;

INLINE void correlate_vector(const Box *box, real *out, const real *in, const real *weight,
                             Lanes lanes, int pixels) {
    vec sums[WIDEST] = {0};
    for (int i = 0; pixels > 1 && i < LOOKAHEADS; i++)
        prefetch_some(&box->ahead[i]);
    for (int64_t z = 0; z < box->count[DEPTH]; z++) {
        for (int64_t y = 0; y < box->count[HEIGHT]; y++) {
            int64_t at = z * box->in_step[DEPTH] + y * box->in_step[HEIGHT];
            int64_t tap = z * box->weight_step[DEPTH] + y * box->weight_step[HEIGHT];
            for (int64_t x = 0; x < box->count[WIDTH]; x++) {
                vec factor = load_lanes(weight + tap + x * box->weight_step[WIDTH], lanes);
                const real *from = in + at + x * box->in_step[WIDTH];
                UNROLL
                for (int p = 0; p < pixels; p++)
                    sums[p] += factor * load_lanes(from + p * box->pixel_step, lanes);
            }
        }
    }
    UNROLL
    for (int p = 0; p < pixels; p++)
        store_lanes(out + p * box->out_step, sums[p], lanes);
}

// Neighbouring results that have the same taps inside the input.
INLINE void correlate_pixels(const Correlation *c, Box *box, const Row *row, int64_t x,
                             int pixels) {
    Span x_taps = taps_inside(&c->axes[WIDTH], x);
    box->count[WIDTH] = x_taps.end - x_taps.begin;
    const int64_t tap[AXES] = {row->z_taps.begin, row->y_taps.begin, x_taps.begin};
    bool any = box->count[DEPTH] && box->count[HEIGHT] && box->count[WIDTH];
    const real *in = c->in + (any ? tap_offset(c, row, x, tap) : 0);
    const real *weight = c->weight + (any ? weight_offset(c, tap[0], tap[1], tap[2]) : 0);
    real *out = c->out + out_offset(c, row->sample, row->z, row->y, x);
    const Box taps = *box;
    FOR_EACH_VECTOR(i, lanes, c->in_channels,
                    correlate_vector(&taps, out + i, in + i, weight + i, lanes, pixels));
}

static void correlate_row(const Correlation *c, Box *box, const Row *row, Span interior) {
    interior = overlap(interior, row->x);
    int64_t length = interior.end - interior.begin;
    for (int64_t x = row->x.begin; x < row->x.end;) {
        if (x < interior.begin || x >= interior.end || length < WIDEST / 2) {
            correlate_pixels(c, box, row, x++, 1);
        } else if (length >= WIDEST && interior.end - x > WIDEST / 2) {
            x = t4_min(x + WIDEST, interior.end); // the last block overlaps the one before
            correlate_pixels(c, box, row, x - WIDEST, WIDEST);
        } else {
            x = t4_min(x + WIDEST / 2, interior.end);
            correlate_pixels(c, box, row, x - WIDEST / 2, WIDEST / 2);
        }
    }
}

static void correlate_range(const Correlation *c, T4Range range) {
    const Axis *width = &c->axes[WIDTH];
    Lookahead ahead[LOOKAHEADS] = {0};
    int64_t steps = t4_ceil_div(c->in_channels, LANES) * t4_max(width->count / WIDEST, 1);
    Box box = {.ahead = ahead,
               .pixel_step = width->in_step * c->in_channels,
               .out_step = width->out_step * c->out_channels};
    for (int i = 0; i < AXES; i++) {
        box.in_step[i] = c->axes[i].tap_step * in_offset(c, 0, i == DEPTH, i == HEIGHT, i == WIDTH);
        box.weight_step[i] = c->axes[i].weight_step;
    }
    int64_t offsets[SEGMENT];
    for (int i = 0; c->finish && i < t4_min(SEGMENT, width->count); i++)
        offsets[i] = i * box.out_step;
    Span interior = overlap(results_inside(width, 0), results_inside(width, width->taps - 1));

    for (int64_t unit = range.begin; unit < range.end; unit++) {
        Row row = row_of(c, unit);
        box.count[DEPTH] = row.z_taps.end - row.z_taps.begin;
        box.count[HEIGHT] = row.y_taps.end - row.y_taps.begin;
        look_at_next_row(c, ahead, unit, steps);
        correlate_row(c, &box, &row, interior);
        if (c->finish)
            finish_pixels(c->finish, c->out + out_offset(c, row.sample, row.z, row.y, row.x.begin),
                          offsets, row.x.end - row.x.begin, 0, c->out_channels);
    }
}

typedef struct {
    const Correlation *phases;
    int64_t count;
    int chunks;
} Phases;

// Phases share their input and fill the same rows, so they take turns on chunks that stay in cache.
static void correlate_chunks(const void *job, T4Range range) {
    const Phases *all = job;
    for (int64_t chunk = range.begin; chunk < range.end; chunk++)
        for (const Correlation *c = all->phases; c < all->phases + all->count; c++)
            correlate_range(c, t4_range_of((int)chunk, all->chunks, unit_count(c)));
}

void depthwise_correlate(const Correlation *phases, int64_t count) {
    int parts = parts_for(phases);
    int64_t bytes = count * result_count(phases) * phases->out_channels * (int64_t)sizeof(real);
    int64_t chunks = count == 1 ? parts : t4_round_up(t4_min(bytes >> 17, 1 << 20) + 1, parts);
    t4_parallel(parts, chunks, correlate_chunks, &(Phases){phases, count, (int)chunks});
}

// ---- Weight gradient

typedef struct {
    const Correlation *c;
    real *sums; // all the weights, for each part
    int64_t size;
} WeightJob;

INLINE void add_products(real *sums, const real *in, int64_t in_step, const real *grad,
                         int64_t grad_step, int64_t pixels, Lanes lanes) {
    enum { CHAINS = 4 };
    vec chains[CHAINS] = {0};
    for (; pixels >= CHAINS; pixels -= CHAINS, in += CHAINS * in_step, grad += CHAINS * grad_step) {
        UNROLL
        for (int k = 0; k < CHAINS; k++)
            chains[k] +=
                load_lanes(in + k * in_step, lanes) * load_lanes(grad + k * grad_step, lanes);
    }
    for (; pixels > 0; pixels--, in += in_step, grad += grad_step)
        chains[0] += load_lanes(in, lanes) * load_lanes(grad, lanes);
    vec sum = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    store_lanes(sums, load_lanes(sums, lanes) + sum, lanes);
}

static void add_row_products(real *sums, const real *in, int64_t in_step, const real *grad,
                             int64_t pixels, int64_t channels, Lookahead *ahead) {
    FOR_EACH_VECTOR(i, lanes, channels, prefetch_some(&ahead[0]); prefetch_some(&ahead[1]);
                    add_products(sums + i, in + i, in_step, grad + i, channels, pixels, lanes));
}

static void add_row(const Correlation *c, real *sums, const Row *row, Lookahead *ahead) {
    for (int64_t x = 0; x < c->axes[WIDTH].taps; x++) {
        Span span = overlap(results_inside(&c->axes[WIDTH], x), row->x);
        for (int64_t z = row->z_taps.begin; z < row->z_taps.end && span.begin < span.end; z++)
            for (int64_t y = row->y_taps.begin; y < row->y_taps.end; y++)
                add_row_products(sums + weight_offset(c, z, y, x),
                                 c->in + tap_offset(c, row, span.begin, (int64_t[]){z, y, x}),
                                 c->axes[WIDTH].in_step * c->in_channels,
                                 c->out + out_offset(c, row->sample, row->z, row->y, span.begin),
                                 span.end - span.begin, c->in_channels, ahead);
    }
}

static void weight_grad_range(const void *context, T4Range range) {
    const WeightJob *job = context;
    real *sums = memset(job->sums + range.part * job->size, 0, job->size * sizeof(real));
    Lookahead ahead[LOOKAHEADS] = {0};
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        Row row = row_of(job->c, unit);
        look_at_next_row(job->c, ahead, unit,
                         tap_count(job->c) * t4_ceil_div(job->c->in_channels, LANES));
        add_row(job->c, sums, &row, ahead);
    }
}

void depthwise_weight_grad(const Correlation *c) {
    int parts = parts_for(c);
    int64_t count = tap_count(c) * c->in_channels;
    WeightJob job = {c, .size = t4_round_up(count, 64)}; // no two parts share a cache line
    if (!(job.sums = new_workspace(parts * job.size)))
        return;
    t4_parallel(parts, unit_count(c), weight_grad_range, &job);
    for (int64_t i = 0; i < count; i += LANES) {
        vec sum = splat(0);
        for (int part = 0; part < parts; part++)
            sum += load(job.sums + part * job.size + i);
        store_lanes(c->weight + i, sum, count - i);
    }
    t4_deallocate(job.sums);
}
