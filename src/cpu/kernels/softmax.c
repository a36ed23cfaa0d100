// Softmax and cross entropy. A long row is taken alone. Short ones are transposed into a tile in
// which each lane holds one row, so that ten classes still fill every vector.
#include "cpu/indices.h"
#include "cpu/kernels/copy.h"
#include "cpu/kernels/vector_math.h"

enum { FEW_CLASSES = 64, CYCLES_PER_VECTOR = 25 };

typedef enum { PROBABILITIES, LOGARITHMS, LOSSES } Result;

typedef struct {
    Result result;
    int64_t rows, classes;
    const real *x;
    real *out;          // like x, or one value a row for LOSSES
    real scale, offset; // of the PROBABILITIES, which makes them cross entropy's gradient
    const Tensor4D *labels;
    real smoothing;
} Job;

// Of each lane's row, with `top` its maximum.
typedef struct {
    vec top, exp_sum, shifted_sum;
} Summary;

INLINE Summary summarise(const Job *job, real *exps, const real *x, int64_t count, bool tiled) {
    Summary row = {.top = splat(-INFINITY)};
    for (int64_t i = 0; i < count; i += LANES) {
        vec values = load_lanes(x + i, first_lanes(count - i));
        row.top = at_least(keep_first(count - i, values, row.top), row.top);
    }
    for (int round = 0; !tiled && round < LANE_HALVINGS; round++)
        row.top = at_least(zip_low(row.top, row.top), zip_high(row.top, row.top));
    for (int64_t i = 0; i < count; i += LANES) {
        Lanes lanes = first_lanes(count - i);
        vec shifted = keep_first(count - i, load_lanes(x + i, lanes) - row.top, splat(0));
        vec power = keep_first(count - i, v_exp(shifted), splat(0));
        row.exp_sum += power;
        row.shifted_sum += shifted;
        if (job->result == PROBABILITIES)
            store_lanes(exps + i, power, lanes);
    }
    if (!tiled) {
        row.exp_sum = splat(sum_of_lanes(row.exp_sum));
        row.shifted_sum = splat(sum_of_lanes(row.shifted_sum));
    }
    return row;
}

INLINE void normalise(const Job *job, real *out, const real *x, int64_t count, Summary row) {
    bool logarithms = job->result == LOGARITHMS;
    vec factor = job->scale / row.exp_sum;
    vec offset = logarithms ? -v_log(row.exp_sum) : splat(job->offset);
    for (int64_t i = 0; i < count; i += LANES) {
        Lanes lanes = first_lanes(count - i);
        vec value =
            logarithms ? load_lanes(x + i, lanes) - row.top : load_lanes(out + i, lanes) * factor;
        store_lanes(out + i, value + offset, lanes);
    }
}

INLINE int64_t place_of_label(const Job *job, int64_t row) {
    return row * job->classes + t4_index_at(job->labels->data, job->labels->dtype, row);
}

INLINE void write_losses(const Job *job, int64_t first, int64_t rows, Summary row) {
    real labelled[LANE_COUNT] = {0};
    for (int64_t i = 0; i < rows; i++)
        labelled[i] = job->x[place_of_label(job, first + i)];
    vec loss = v_log(row.exp_sum) - (1 - job->smoothing) * (load(labelled) - row.top);
    if (job->smoothing > 0)
        loss -= job->smoothing / (real)job->classes * row.shifted_sum;
    store_lanes(job->out + first, loss, first_lanes(rows));
}

// Does `rows` rows from `first` on: up to LANES of them through the tile, or else one.
INLINE void do_rows(const Job *job, int64_t first, int64_t rows, real *tile, bool tiled) {
    int64_t classes = job->classes, count = tiled ? classes * LANES : classes;
    const real *x = job->x + first * classes;
    real *out = job->result == LOSSES ? NULL : job->out + first * classes;
    if (tiled)
        transpose(tile, LANES, x, classes, classes, rows);
    Summary summary = summarise(job, tiled ? tile : out, tiled ? tile : x, count, tiled);
    if (job->result == LOSSES) {
        write_losses(job, first, rows, summary);
        return;
    }
    normalise(job, tiled ? tile : out, tiled ? tile : x, count, summary);
    if (tiled)
        transpose(out, classes, tile, LANES, rows, classes);
    for (int64_t row = first; job->labels && row < first + rows; row++)
        job->out[place_of_label(job, row)] -= (1 - job->smoothing) * job->scale;
}

static void do_tiles(const void *arguments, T4Range range) {
    const Job job = *(const Job *)arguments;
    vec tile[FEW_CLASSES] = {0};
    for (int64_t row = range.begin * LANES; row < range.end * LANES; row += LANES)
        do_rows(&job, row, t4_min(LANES, job.rows - row), (real *)tile, true);
}

static void do_long_rows(const void *arguments, T4Range range) {
    const Job job = *(const Job *)arguments;
    for (int64_t row = range.begin; row < range.end; row++)
        do_rows(&job, row, 1, NULL, false);
}

static void run(const Job *job) {
    bool tiled = job->classes <= FEW_CLASSES;
    int64_t units = tiled ? t4_ceil_div(job->rows, LANES) : job->rows;
    double cycles = (double)(job->rows * job->classes) / (double)LANES * CYCLES_PER_VECTOR;
    t4_parallel(t4_parts_for(units, cycles), units, tiled ? do_tiles : do_long_rows, job);
}

void VARIANT(softmax)(Tensor4D *out, const Tensor4D *x, int64_t classes, bool logarithm) {
    run(&(Job){logarithm ? LOGARITHMS : PROBABILITIES, t4_numel(x) / classes, classes, x->data,
               out->data, .scale = 1});
}

void VARIANT(cross_entropy)(const T4CrossEntropy *loss) {
    if (!t4_check_indices(loss->labels, loss->classes, "label"))
        return;
    Job job = {LOSSES,
               loss->rows,
               loss->classes,
               loss->logits->data,
               values_of(loss->losses),
               .labels = loss->labels,
               .smoothing = (real)loss->smoothing};
    if (loss->logits_grad) {
        job.result = PROBABILITIES;
        job.out = loss->logits_grad->data;
        job.scale = *values_of(loss->grad) / (real)loss->rows;
        job.offset = -job.scale * job.smoothing / (real)loss->classes;
    }
    run(&job);
}
