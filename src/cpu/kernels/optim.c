// An optimizer's step. All parameters form one row of blocks, which the threads share evenly: once
// to measure the gradients, and once to apply them.
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/vector_math.h"
#include "tensor/convert.h"

#include "tensor/update_formula.h"

enum { BLOCK = 2048 };

typedef struct {
    const T4Update *update;
    int count;
    const T4UpdatedTensor *tensors;
    double *sums; // of the squared gradients, one for each part
} Job;

// A stretch of one tensor's values.
typedef struct {
    int64_t start, stop;
} Stretch;

// What falls into `range` of a tensor that begins at `*block`, which moves on to the next tensor.
static Stretch stretch_in(T4Range range, const T4UpdatedTensor *tensor, int64_t *block) {
    Stretch stretch = {t4_max(range.begin - *block, 0) * BLOCK,
                       t4_min((range.end - *block) * BLOCK, tensor->count)};
    *block += t4_ceil_div(tensor->count, BLOCK);
    return stretch;
}

// ---- f16 and bf16, a block at a time

static void widen(real *to, const uint16_t *from, int64_t count, T4Dtype dtype) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] = dtype == T4_F16 ? t4_from_f16(from[i]) : t4_from_bf16(from[i]);
}

static void narrow(uint16_t *to, const real *from, int64_t count, T4Dtype dtype) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] = dtype == T4_F16 ? t4_to_f16((float)from[i]) : t4_to_bf16((float)from[i]);
}

static const real *gradient_block(const T4UpdatedTensor *tensor, int64_t start, int64_t count,
                                  real buffer[BLOCK]) {
    if (tensor->dtype == REAL_DTYPE)
        return (const real *)tensor->grad + start;
    widen(buffer, (const uint16_t *)tensor->grad + start, count, tensor->dtype);
    return buffer;
}

// Where the user has written a value, its master no longer rounds to it, and takes it over.
static void refresh_master(real *master, const uint16_t *values, int64_t count, T4Dtype dtype) {
    uint16_t rounded[BLOCK];
    real widened[BLOCK];
    narrow(rounded, master, count, dtype);
    widen(widened, values, count, dtype);
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        master[i] = rounded[i] == values[i] ? master[i] : widened[i];
}

// ---- Measuring

static double sum_of_squares(const real *values, int64_t count) {
    enum { CHAINS = 4 };
    vec sums[CHAINS] = {0};
    int64_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        UNROLL
        for (int chain = 0; chain < CHAINS; chain++) {
            vec value = load(values + i + chain * LANES);
            sums[chain] += value * value;
        }
    }
    for (; i < count; i += LANES) {
        vec value = load_lanes(values + i, count - i);
        sums[0] += value * value;
    }
    double sum = sum_of_lanes(sums[0] + sums[1] + sums[2] + sums[3]);
    if (isinf(sum)) { // perhaps only the squares are too large for f32
        sum = 0;
        for (i = 0; i < count; i++)
            sum += (double)values[i] * values[i];
    }
    return sum;
}

static void measure_task(const void *argument, T4Range range) {
    const Job *job = argument;
    real buffer[BLOCK];
    double sum = 0;
    int64_t block = 0;
    for (int i = 0; i < job->count; i++) {
        const T4UpdatedTensor *tensor = &job->tensors[i];
        Stretch stretch = stretch_in(range, tensor, &block);
        for (int64_t start = stretch.start; start < stretch.stop; start += BLOCK) {
            int64_t count = t4_min(BLOCK, stretch.stop - start);
            sum += sum_of_squares(gradient_block(tensor, start, count, buffer), count);
        }
    }
    job->sums[range.part] = sum;
}

// ---- Applying

// `factors` is a copy, so that the compiler knows that the stores leave it alone.
static void update_block(const T4Update *update, T4UpdateFactors factors, real *values,
                         const real *grad, real *firsts, real *seconds, int64_t count) {
    const T4UpdateRule rule = update->rule;
    const bool nesterov = update->nesterov;
    for (int64_t i = 0; i < count; i += LANES) {
        Lanes lanes = count - i;
        vec first = firsts ? load_lanes(firsts + i, lanes) : splat(0);
        vec second = seconds ? load_lanes(seconds + i, lanes) : splat(0);
        vec value = updated_value(rule, nesterov, &factors, load_lanes(values + i, lanes),
                                  load_lanes(grad + i, lanes), &first, &second);
        store_lanes(values + i, value, lanes);
        if (firsts)
            store_lanes(firsts + i, first, lanes);
        if (seconds)
            store_lanes(seconds + i, second, lanes);
    }
}

static real *offset(void *array, int64_t start) {
    return array ? (real *)array + start : NULL;
}

static void update_stretch(const T4Update *update, const T4UpdatedTensor *tensor, Stretch stretch) {
    T4UpdateFactors factors = t4_update_factors(update, tensor);
    real buffer[BLOCK];
    for (int64_t start = stretch.start; start < stretch.stop; start += BLOCK) {
        int64_t count = t4_min(BLOCK, stretch.stop - start);
        uint16_t *halves = tensor->master ? (uint16_t *)tensor->values + start : NULL;
        real *values = (real *)(halves ? tensor->master : tensor->values) + start;
        if (halves)
            refresh_master(values, halves, count, tensor->dtype);
        update_block(update, factors, values, gradient_block(tensor, start, count, buffer),
                     offset(tensor->first, start), offset(tensor->second, start), count);
        if (halves)
            narrow(halves, values, count, tensor->dtype);
    }
}

static void update_task(const void *argument, T4Range range) {
    const Job *job = argument;
    int64_t block = 0;
    for (int i = 0; i < job->count; i++) {
        Stretch stretch = stretch_in(range, &job->tensors[i], &block);
        if (stretch.start < stretch.stop)
            update_stretch(job->update, &job->tensors[i], stretch);
    }
}

void VARIANT(optimizer_step)(const T4Update *update, int count, const T4UpdatedTensor *tensors) {
    int64_t blocks = 0, values = 0;
    for (int i = 0; i < count; i++) {
        blocks += t4_ceil_div(tensors[i].count, BLOCK);
        values += tensors[i].count;
    }
    // Both passes split alike, so a thread finds its gradients in its own cache.
    int parts = t4_parts_for(blocks, 2 * pass_cycles(values));
    Job job = {update, count, tensors, t4_allocate(parts, sizeof(double))};
    if (!job.sums)
        return;
    t4_parallel(parts, blocks, measure_task, &job);
    double sum = 0;
    for (int part = 0; part < parts; part++)
        sum += job.sums[part];
    if (t4_judge_step(update, sum))
        t4_fail_skipped_steps();

    if (*update->counters.was_skipped == 0) {
        t4_parallel(parts, blocks, update_task, &job);
        for (int i = 0; i < count; i++)
            ++*tensors[i].steps;
    }
    ++*update->counters.steps;
    t4_deallocate(job.sums);
}
