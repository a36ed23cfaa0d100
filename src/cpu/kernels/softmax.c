// Softmax and cross entropy. Rows go in blocks that stay in the cache over a few passes. Vectors
// run along a long row, or else across rows, so that ten classes still fill every vector: short
// rows that lie one after another are transposed for that.
#include "cpu/indices.h"
#include "cpu/kernels/copy.h"
#include "cpu/kernels/vector_math.h"

enum { FEW_CLASSES = 32, TILE_ROWS = 64, MOST_ROWS = 1024, CYCLES_PER_VECTOR = 25 };
// About how many values a block has if its vectors run along rows, and if across.
enum { VALUES_ALONG = 2048, VALUES_ACROSS = 32768 };

typedef enum { PROBABILITIES, LOGARITHMS, LOSSES, PROBABILITIES_GRAD, LOGARITHMS_GRAD } Result;

typedef struct {
    Result result;
    T4Rows rows;
    const real *x;      // for the two gradients, the forward pass's result
    real *out;          // like x, or one value a row for LOSSES
    const real *grad;   // like x
    real scale, offset; // of the PROBABILITIES, which makes them cross entropy's gradient
    const Tensor4D *labels;
    real smoothing;
    int64_t block_rows;
} Job;

// Lines of neighbouring values. Each is a row or, `across`, one class of all the block's rows.
typedef struct {
    int64_t rows, lines, length, stride;
    const real *x, *grad;
    real *out;
    const real *next_x, *next_out; // the following block, which is fetched during the arithmetic
} Block;

// One number for each row of a block.
typedef union {
    real of[MOST_ROWS];
    vec vectors[MOST_ROWS / LANE_COUNT];
} Numbers;

INLINE void set_numbers(Numbers *numbers, const Block *block, real value) {
    for (int64_t i = 0; i * LANES < block->rows; i++)
        numbers->vectors[i] = splat(value);
}

// Those for the vector at position i of a line.
INLINE vec numbers_at(const Numbers *numbers, int64_t line, int64_t i, bool across) {
    return across ? load(numbers->of + i) : splat(numbers->of[line]);
}

// Adds a vector to its rows' sums: at once if `across`, and else to `partial` until the line ends.
INLINE void add_up(Numbers *sums, vec *partial, int64_t i, Lanes lanes, vec terms, bool across) {
    if (across)
        store(sums->of + i, load(sums->of + i) + terms);
    else
        *partial += keep_first(lanes, terms, splat(0));
}

// ---- Forward

// With `top` a row's maximum, the sums are of exp(x - top) and of x - top.
typedef struct {
    Numbers top, exp_sum, shifted_sum;
} Summary;

INLINE void find_tops(Numbers *tops, Block block, bool across) {
    set_numbers(tops, &block, -INFINITY);
    for (int64_t line = 0; line < block.lines; line++) {
        const real *x = block.x + line * block.stride;
        vec top = splat(-INFINITY);
        FOR_EACH_VECTOR(i, lanes, block.length, {
            vec values = load_lanes(x + i, lanes);
            if (across)
                store(tops->of + i, at_least(values, load(tops->of + i)));
            else
                top = at_least(keep_first(lanes, values, splat(-INFINITY)), top);
        });
        if (across)
            continue;
        UNROLL
        for (int round = 0; round < LANE_HALVINGS; round++)
            top = at_least(zip_low(top, top), zip_high(top, top));
        tops->of[line] = top[0];
    }
}

// Leaves the powers in `out` for PROBABILITIES, and sums the shifted values for LOSSES.
INLINE void sum_powers(Summary *summary, Block block, Result result, bool across) {
    set_numbers(&summary->exp_sum, &block, 0);
    set_numbers(&summary->shifted_sum, &block, 0);
    for (int64_t line = 0; line < block.lines; line++) {
        vec powers = splat(0), shifts = splat(0);
        FOR_EACH_VECTOR(i, lanes, block.length, {
            int64_t at = line * block.stride + i;
            __builtin_prefetch(block.next_x + at, 0, 2);
            if (result != LOSSES)
                __builtin_prefetch(block.next_out + at, 0, 2);
            vec shifted =
                load_lanes(block.x + at, lanes) - numbers_at(&summary->top, line, i, across);
            vec power = v_exp(shifted);
            add_up(&summary->exp_sum, &powers, i, lanes, power, across);
            if (result == LOSSES)
                add_up(&summary->shifted_sum, &shifts, i, lanes, shifted, across);
            if (result == PROBABILITIES)
                store_lanes(block.out + at, power, lanes);
        });
        if (!across)
            summary->exp_sum.of[line] = sum_of_lanes(powers);
        if (!across && result == LOSSES)
            summary->shifted_sum.of[line] = sum_of_lanes(shifts);
    }
}

// Turns each row's sum of powers into its factor for PROBABILITIES, and else into its logarithm.
INLINE void normalise(const Job *job, Summary *summary, Block block, Result result, bool across) {
    Numbers *sums = &summary->exp_sum;
    const real scale = job->scale, offset = job->offset;
    for (int64_t i = 0; i * LANES < block.rows; i++)
        sums->vectors[i] =
            result == PROBABILITIES ? scale / sums->vectors[i] : v_log(sums->vectors[i]);
    for (int64_t line = 0; result != LOSSES && line < block.lines; line++) {
        FOR_EACH_VECTOR(i, lanes, block.length, {
            int64_t at = line * block.stride + i;
            vec sum = numbers_at(sums, line, i, across);
            vec top = numbers_at(&summary->top, line, i, across);
            vec value = result == LOGARITHMS ? load_lanes(block.x + at, lanes) - top - sum
                                             : load_lanes(block.out + at, lanes) * sum + offset;
            store_lanes(block.out + at, value, lanes);
        });
    }
}

INLINE void forward_as(const Job *job, Summary *summary, Block block, Result result, bool across) {
    sum_powers(summary, block, result, across);
    normalise(job, summary, block, result, across);
}

INLINE void forward(const Job *job, Summary *summary, Block block, bool across) {
    find_tops(&summary->top, block, across);
    if (job->result == PROBABILITIES)
        forward_as(job, summary, block, PROBABILITIES, across);
    else if (job->result == LOGARITHMS)
        forward_as(job, summary, block, LOGARITHMS, across);
    else
        forward_as(job, summary, block, LOSSES, across);
}

static void forward_across(const Job *job, Summary *summary, Block block) {
    forward(job, summary, block, true);
}

static void forward_transposed(const Job *job, Summary *summary, Block block) {
    vec room[FEW_CLASSES * TILE_ROWS / LANE_COUNT];
    real *tile = (real *)room;
    int64_t rows = block.rows, classes = block.length;
    transpose(tile, TILE_ROWS, block.x, classes, classes, rows);
    forward_across(
        job, summary,
        (Block){rows, classes, rows, TILE_ROWS, tile, NULL, tile, block.next_x, block.next_out});
    if (job->result != LOSSES)
        transpose(block.out, classes, tile, TILE_ROWS, rows, classes);
}

// The labels' part of the losses, or of their gradient, for a block that starts at row `first`.
static void apply_labels(Job job, const Summary *summary, Block block, int64_t first) {
    const int64_t row_step = job.rows.inner == 1 ? job.rows.classes : 1;
    const real sure = 1 - job.smoothing, spread = job.smoothing / (real)job.rows.classes;
    for (int64_t row = 0; row < block.rows; row++) {
        int64_t label = t4_index_at(job.labels->data, job.labels->dtype, first + row);
        int64_t at = row * row_step + label * job.rows.inner;
        if (job.result == PROBABILITIES) {
            block.out[at] -= sure * job.scale;
            continue;
        }
        real loss = summary->exp_sum.of[row] - sure * (block.x[at] - summary->top.of[row]);
        job.out[first + row] = spread > 0 ? loss - spread * summary->shifted_sum.of[row] : loss;
    }
}

// ---- Backward

INLINE void backward_as(Block block, bool logarithms, bool across) {
    Numbers sums;
    set_numbers(&sums, &block, 0);
    for (int64_t line = 0; line < block.lines; line++) {
        vec partial = splat(0);
        FOR_EACH_VECTOR(i, lanes, block.length, {
            int64_t at = line * block.stride + i;
            vec grad = load_lanes(block.grad + at, lanes);
            add_up(&sums, &partial, i, lanes,
                   logarithms ? grad : grad * load_lanes(block.x + at, lanes), across);
        });
        if (!across)
            sums.of[line] = sum_of_lanes(partial);
    }
    for (int64_t line = 0; line < block.lines; line++) {
        FOR_EACH_VECTOR(i, lanes, block.length, {
            int64_t at = line * block.stride + i;
            __builtin_prefetch(block.next_x + at, 0, 2);
            __builtin_prefetch(block.grad + (block.next_x - block.x) + at, 0, 2);
            vec y = load_lanes(block.x + at, lanes), grad = load_lanes(block.grad + at, lanes);
            vec sum = numbers_at(&sums, line, i, across);
            store_lanes(block.out + at, logarithms ? grad - v_exp(y) * sum : y * (grad - sum),
                        lanes);
        });
    }
}

INLINE void backward(const Job *job, Block block, bool across) {
    if (job->result == LOGARITHMS_GRAD)
        backward_as(block, true, across);
    else
        backward_as(block, false, across);
}

// ---- Blocks

static bool is_tiled(const Job *job) {
    return job->rows.inner == 1 && job->rows.classes <= FEW_CLASSES && !job->grad;
}

// The block that starts at row `first`, and ends at `end` at the latest.
static Block block_from(const Job *job, int64_t first, int64_t end) {
    int64_t classes = job->rows.classes, inner = job->rows.inner;
    int64_t rows = t4_min(end - first, job->block_rows);
    Block block = {rows, .lines = rows, .length = classes, .stride = classes};
    if (inner > 1) {
        rows = t4_min(rows, inner - first % inner);
        block = (Block){rows, .lines = classes, .length = rows, .stride = inner};
    }
    int64_t start = t4_row_start(job->rows, first), next = t4_row_start(job->rows, first + rows);
    block.x = job->x + start;
    block.next_x = job->x + next;
    block.grad = job->grad ? job->grad + start : NULL;
    block.out = job->result == LOSSES ? NULL : job->out + start;
    block.next_out = job->result == LOSSES ? NULL : job->out + next;
    return block;
}

static void do_rows(const void *arguments, T4Range range) {
    const Job *job = arguments;
    Summary summary;
    for (int64_t first = range.begin; first < range.end;) {
        Block block = block_from(job, first, range.end);
        if (job->grad && job->rows.inner > 1)
            backward(job, block, true);
        else if (job->grad)
            backward(job, block, false);
        else if (job->rows.inner > 1)
            forward_across(job, &summary, block);
        else if (is_tiled(job))
            forward_transposed(job, &summary, block);
        else
            forward(job, &summary, block, false);
        if (job->labels)
            apply_labels(*job, &summary, block, first);
        first += block.rows;
    }
}

static void run(Job job) {
    int64_t classes = job.rows.classes;
    if (job.rows.inner > 1)
        job.block_rows = t4_round_up(t4_ceil_div(VALUES_ACROSS, classes), 4 * LANES);
    else
        job.block_rows = is_tiled(&job) ? TILE_ROWS : t4_ceil_div(VALUES_ALONG, classes);
    job.block_rows = t4_min(job.block_rows, MOST_ROWS);
    double cycles = (double)(job.rows.count * classes) / (double)LANES * CYCLES_PER_VECTOR;
    t4_parallel(t4_parts_for(job.rows.count, cycles), job.rows.count, do_rows, &job);
}

void VARIANT(softmax)(Tensor4D *out, const Tensor4D *x, T4Rows rows, bool logarithm) {
    run((Job){logarithm ? LOGARITHMS : PROBABILITIES, rows, x->data, out->data, .scale = 1});
}

void VARIANT(softmax_backward)(Tensor4D *x_grad, const Tensor4D *y, const Tensor4D *grad,
                               T4Rows rows, bool logarithm) {
    run((Job){logarithm ? LOGARITHMS_GRAD : PROBABILITIES_GRAD, rows, y->data, x_grad->data,
              .grad = grad->data});
}

void VARIANT(cross_entropy)(const T4CrossEntropy *loss) {
    if (!t4_check_indices(loss->labels, loss->rows.classes, "label"))
        return;
    Job job = {LOSSES,
               loss->rows,
               loss->logits->data,
               values_of(loss->losses),
               .labels = loss->labels,
               .smoothing = (real)loss->smoothing};
    if (loss->logits_grad) {
        job.result = PROBABILITIES;
        job.out = loss->logits_grad->data;
        job.scale = *values_of(loss->grad) / (real)loss->rows.count;
        job.offset = -job.scale * job.smoothing / (real)loss->rows.classes;
    }
    run(job);
}
