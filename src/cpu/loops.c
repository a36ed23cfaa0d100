#include "cpu/loops.h"

#include "cpu/parallel.h"

#include <stdlib.h>

// Threads split a row only at multiples of this, which keeps vectors and cache lines whole.
enum { COLUMN_UNIT = 256 };

typedef struct {
    const T4Loops *loops;
    int64_t all_rows;
    bool by_columns;
    void (*sweep)(const T4Patch *patch, const void *arguments);
    const void *arguments;
    int64_t element_size[T4_MAX_OPERANDS];
} Job;

// `index` has a position on each axis.
static void aim_patch(T4Patch *patch, const Job *job, const int64_t *index) {
    const T4Loops *loops = job->loops;
    for (int i = 0; i < loops->operands; i++) {
        int64_t element = 0;
        for (int axis = 0; axis < loops->rank; axis++)
            element += index[axis] * loops->stride[axis][i];
        patch->data[i] = (char *)loops->tensors[i]->data + element * job->element_size[i];
    }
}

static void sweep_range(const void *context, T4Range range) {
    const Job *job = context;
    const T4Loops *loops = job->loops;
    T4Range rows = range, columns = {.end = loops->size[0]};
    if (job->by_columns) {
        rows = (T4Range){.end = job->all_rows};
        columns.begin = range.begin * COLUMN_UNIT;
        columns.end = t4_min(range.end * COLUMN_UNIT, columns.end);
    }
    T4Patch patch = {.columns = columns.end - columns.begin,
                     .row_stride = loops->stride[1],
                     .column_stride = loops->stride[0]};
    int64_t index[T4_MAX_RANK] = {columns.begin};
    for (int64_t axis = 1, row = rows.begin; row > 0; row /= loops->size[axis++])
        index[axis] = row % loops->size[axis];
    for (int64_t row = rows.begin; row < rows.end; row += patch.rows) {
        patch.rows = t4_min(rows.end - row, loops->size[1] - index[1]);
        aim_patch(&patch, job, index);
        job->sweep(&patch, job->arguments);
        index[1] = 0;
        for (int axis = 2; axis < loops->rank && ++index[axis] == loops->size[axis]; axis++)
            index[axis] = 0;
    }
}

// How many elements the work is worth. A short row costs as much as a cache line. A thin part of a
// large tensor lies in the caches of all the threads that wrote it, and is best left with them.
static int64_t weight_of(const T4Loops *loops, int64_t rows) {
    enum { LINE = 16, MOST_GAIN = 64 };
    int64_t elements = rows * t4_max(loops->size[0], LINE), span = 0;
    int outermost = loops->rank - 1;
    for (int i = 0; i < loops->operands; i++)
        span = t4_max(span, loops->size[outermost] * llabs(loops->stride[outermost][i]));
    return t4_max(elements, t4_min(span, elements * MOST_GAIN));
}

void t4_sweep(const T4Loops *loops, double cycles,
              void (*sweep)(const T4Patch *patch, const void *arguments), const void *arguments) {
    Job job = {loops, 1, .sweep = sweep, .arguments = arguments};
    for (int axis = 1; axis < loops->rank; axis++)
        job.all_rows *= loops->size[axis];
    for (int i = 0; i < loops->operands; i++)
        job.element_size[i] = (int64_t)t4_dtype_size(loops->tensors[i]->dtype);
    int64_t column_units = t4_ceil_div(loops->size[0], COLUMN_UNIT);
    int64_t threads = t4_threads();
    job.by_columns = job.all_rows % threads && job.all_rows < t4_min(column_units, 8 * threads);
    int64_t units = job.by_columns ? column_units : job.all_rows;
    double total = cycles * (double)weight_of(loops, job.all_rows);
    t4_parallel(t4_parts_for(units, total), units, sweep_range, &job);
}
