// For one vector of channels the weights stay in registers and slide along a row. Each column of
// input is loaded once, and added to the few results that it reaches, which wait in registers too.
#include "cpu/kernels/window.h"

#include "cpu/kernels/lookahead.h"

#include <string.h>

enum { MOST_TAPS = 7, SEGMENT_BYTES = 16 << 10 };

typedef struct {
    int taps, up, down;
} Form;

// A segment of a row of results, and the rows of input under it.
typedef struct {
    Span x;
    real *out;                         // the row's first pixel
    const real *in[MOST_TAPS + 1];     // likewise; zeros for a row outside
    real *weights[MOST_TAPS + 1];      // each one's first tap, or its sums
    const void *next_in[2], *next_out; // how far the next row's inputs and results are prefetched
} Row;

typedef void Slide(const Window *window, const Row *row);

typedef struct {
    const Window *window;
    Slide *slide;
    int64_t segment, segments;
    const real *zeros;
    real *sums; // of the weights' gradient, for each part
    int64_t sums_size;
} Job;

// ---- Sliding. A step takes `down` columns and finishes `up` results.

INLINE int waiting_results(Form form) {
    return (form.taps + form.down - 1) / form.down;
}

// The tap with which a step's column reaches a waiting result, or a negative number.
INLINE int tap_between(Form form, int column, int result) {
    return form.taps - (result + 1) * form.down + column;
}

// The oldest waiting result in the first step, and that step's first column.
typedef struct {
    int64_t result, column;
} Position;

INLINE Position start_of(const Window *window, const Row *row, Form form) {
    int64_t result = row->x.begin - (waiting_results(form) - 1), pad = window->x.pad;
    result += (pad - form.taps + 1 - result) & (form.up - 1);
    return (Position){result, (result * form.down - pad + tap_between(form, 0, 0)) / form.up};
}

// Memory is fetched fastest in order, which is not the order of the steps.
INLINE void prefetch_vector(const void **next) {
    prefetch_far(*next, 0);
    *next = address_beyond(*next, VEC_BYTES);
}

INLINE void prefetch_column(Row *row, Form form) {
    UNROLL
    for (int i = 0; i < form.down; i++)
        prefetch_vector(&row->next_in[i]);
}

INLINE void filter_vector(const Window *window, Row *row, int64_t channel, Lanes lanes, Form form) {
    const int rows = (form.taps + form.up - 1) / form.up, waiting = waiting_results(form);
    const int64_t step = window->channels;
    vec weights[MOST_TAPS][MOST_TAPS], sums[MOST_TAPS + 2] = {0};
    UNROLL
    for (int y = 0; y < rows; y++) {
        UNROLL
        for (int x = 0; x < form.taps; x++)
            weights[y][x] = load_lanes(
                row->weights[y] + x * window->tap_step + (window->shared ? 0 : channel), lanes);
    }
    for (Position at = start_of(window, row, form); at.result < row->x.end;) {
        UNROLL
        for (int i = 0; i < form.down; i++, at.column++) {
            if ((uint64_t)at.column >= (uint64_t)window->x.in)
                continue;
            prefetch_column(row, form);
            UNROLL
            for (int y = 0; y < rows; y++) {
                vec value = load_lanes(row->in[y] + at.column * step + channel, lanes);
                UNROLL
                for (int j = 0; j < waiting; j++)
                    if (tap_between(form, i, j) >= 0)
                        sums[j] += weights[y][tap_between(form, i, j)] * value;
            }
        }
        UNROLL
        for (int j = 0; j < form.up; j++, at.result++) {
            if (at.result < row->x.begin || at.result >= row->x.end)
                continue;
            prefetch_vector(&row->next_out);
            store_lanes(row->out + at.result * step + channel, sums[j], lanes);
        }
        UNROLL
        for (int j = 0; j < waiting; j++)
            sums[j] = sums[j + form.up];
    }
}

// The same steps, with the gradients of the results waiting. It sums `rows` rows of taps.
INLINE void sum_vector(const Window *window, Row *row, int first, int rows, int64_t channel,
                       Lanes lanes, Form form) {
    const int waiting = waiting_results(form);
    const int64_t step = window->channels;
    vec sums[MOST_TAPS][MOST_TAPS] = {0}, grads[MOST_TAPS] = {0};
    for (Position at = start_of(window, row, form); at.result < row->x.end; at.result++) {
        UNROLL
        for (int j = 0; j < waiting; j++)
            grads[j] = j + 1 < waiting ? grads[j + 1] : splat(0);
        int64_t newest = at.result + waiting - 1;
        if (newest < row->x.end) {
            prefetch_vector(&row->next_out);
            grads[waiting - 1] = load_lanes(row->out + newest * step + channel, lanes);
        }
        UNROLL
        for (int i = 0; i < form.down; i++, at.column++) {
            if ((uint64_t)at.column >= (uint64_t)window->x.in)
                continue;
            prefetch_column(row, form);
            UNROLL
            for (int y = 0; y < rows; y++) {
                vec value = load_lanes(row->in[first + y] + at.column * step + channel, lanes);
                UNROLL
                for (int j = 0; j < waiting; j++)
                    if (tap_between(form, i, j) >= 0)
                        sums[y][tap_between(form, i, j)] += grads[j] * value;
            }
        }
    }
    UNROLL
    for (int y = 0; y < rows; y++) {
        UNROLL
        for (int x = 0; x < form.taps; x++) {
            real *sum = row->weights[first + y] + x * t4_round_up(step, LANES) + channel;
            store(sum, load(sum) + sums[y][x]);
        }
    }
}

INLINE void filter_row(const Window *shared, const Row *given, Form form) {
    const Window window = *shared;
    Row row = *given;
    FOR_EACH_VECTOR(channel, lanes, window.channels,
                    filter_vector(&window, &row, channel, lanes, form));
}

INLINE void sum_row(const Window *shared, const Row *given, Form form) {
    const Window window = *shared;
    Row row = *given;
    const int rows = (form.taps + 1) * form.taps < VEC_REGISTERS ? form.taps : 2;
    for (int first = 0; first < form.taps; first += rows)
        FOR_EACH_VECTOR(channel, lanes, window.channels,
                        sum_vector(&window, &row, first, rows, channel, lanes, form));
}

// Double precision is for checking, and gets by with the commonest size.
#if T4_BITS == 32
#define SIZES(X) X(3) X(4) X(5) X(7)
#else
#define SIZES(X) X(3)
#endif

#define DEFINE_SLIDE(kind, taps, up, down)                                            \
    static void kind##_##taps##_##up##_##down(const Window *window, const Row *row) { \
        kind##_row(window, row, (Form){taps, up, down});                              \
    }
#define DEFINE_SLIDES(taps)          \
    DEFINE_SLIDE(filter, taps, 1, 1) \
    DEFINE_SLIDE(filter, taps, 1, 2) \
    DEFINE_SLIDE(filter, taps, 2, 1) DEFINE_SLIDE(sum, taps, 1, 1) DEFINE_SLIDE(sum, taps, 1, 2)
SIZES(DEFINE_SLIDES)

static const struct {
    Slide *filters[2], *sums[2], *doubler; // the first two by down - 1
} SLIDES[MOST_TAPS + 1] = {
#define SLIDES_ROW(taps)                                  \
    [taps] = {{filter_##taps##_1_1, filter_##taps##_1_2}, \
              {sum_##taps##_1_1, sum_##taps##_1_2},       \
              filter_##taps##_2_1},
    SIZES(SLIDES_ROW)};

bool window_suits(const T4FirAxis *y, const T4FirAxis *x) {
    return y->taps == x->taps && y->up == x->up && y->down == x->down && x->up * x->down <= 2 &&
           x->taps <= MOST_TAPS && SLIDES[x->taps].doubler;
}

// ---- Rows. Units run down a segment of columns, so that the rows that they share stay in cache.

static Row row_of(const Job *job, int64_t unit, real *sums) {
    const Window *w = job->window;
    int64_t y = unit % w->y.out, strip = unit / w->y.out, sample = strip / job->segments;
    int64_t x = strip % job->segments * job->segment, taps = w->y.taps;
    int64_t in_pitch = w->x.in * w->channels, out_pitch = w->x.out * w->channels;
    Row row = {{x, t4_min(x + job->segment, w->x.out)},
               .out = w->out + (sample * w->y.out + y) * out_pitch};
    T4FirStart start = t4_fir_start(&w->y, y);
    for (int64_t i = 0; i <= taps; i++) {
        int64_t tap = start.tap + i * w->y.up, input = start.input + i;
        bool inside = tap < taps && input >= 0 && input < w->y.in;
        row.in[i] = inside ? w->in + (sample * w->y.in + input) * in_pitch : job->zeros;
        row.weights[i] = sums ? sums + i * taps * t4_round_up(w->channels, LANES)
                              : w->weights + t4_min(tap, taps - 1) * taps * w->tap_step;
    }
    int64_t below = sample * w->y.in + start.input + t4_ceil_div(taps, w->y.up);
    int64_t left = t4_max(t4_fir_start(&w->x, x).input, 0) * w->channels;
    for (int i = 0; i < 2; i++)
        row.next_in[i] =
            address_beyond(w->in, ((below + i) * in_pitch + left) * (int64_t)sizeof(real));
    row.next_out = address_beyond(row.out, (out_pitch + x * w->channels) * (int64_t)sizeof(real));
    return row;
}

static void run_rows(const void *context, T4Range range) {
    const Job *job = context;
    real *sums = job->sums ? job->sums + range.part * job->sums_size : NULL;
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        Row row = row_of(job, unit, sums);
        job->slide(job->window, &row);
        if (job->window->finish)
            finish_run(job->window->finish, row.out + row.x.begin * job->window->channels,
                       length_of(row.x));
    }
}

static void add_parts(const Job *job, int parts) {
    const Window *w = job->window;
    for (int64_t tap = 0; tap < w->y.taps * w->x.taps; tap++) {
        real *to = w->weights + tap * w->channels;
        const real *sums = job->sums + tap * t4_round_up(w->channels, LANES);
        memcpy(to, sums, w->channels * sizeof(real));
        for (int part = 1; part < parts; part++)
            add_run(to, sums + part * job->sums_size, w->channels);
    }
}

static void run(const Window *w, Slide *slide, bool sums) {
    int64_t longest = t4_max(SEGMENT_BYTES / (w->channels * (int64_t)sizeof(real)), 32);
    Job job = {w, slide, .segments = t4_ceil_div(w->x.out, longest)};
    job.segment = t4_ceil_div(w->x.out, job.segments);
    job.segments = t4_ceil_div(w->x.out, job.segment);
    int64_t units = w->batch * job.segments * w->y.out, padded = t4_round_up(w->channels, LANES);
    double vectors = (double)(units * job.segment * padded) / (double)LANES;
    int parts = t4_parts_for(units, vectors * (4 + (double)(w->y.taps * w->x.taps) / 2));
    job.sums_size = sums ? (w->y.taps + 1) * w->x.taps * padded : 0;
    real *memory = t4_allocate(parts * job.sums_size + w->x.in * w->channels, sizeof(real));
    if (!memory)
        return;
    job.sums = sums ? memory : NULL;
    job.zeros = memory + parts * job.sums_size;
    t4_parallel(parts, units, run_rows, &job);
    if (sums)
        add_parts(&job, parts);
    t4_deallocate(memory);
}

void window_filter(const Window *window) {
    const T4FirAxis *x = &window->x;
    run(window, x->up == 2 ? SLIDES[x->taps].doubler : SLIDES[x->taps].filters[x->down - 1], false);
}

void window_weight_grad(const Window *window) {
    run(window, SLIDES[window->x.taps].sums[window->x.down - 1], true);
}
