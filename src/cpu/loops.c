#include "cpu/loops.h"

#include "cpu/parallel.h"

// Threads split a row only at multiples of this, which keeps vectors and cache lines whole.
enum { COLUMN_UNIT = 256 };

typedef struct {
    const T4Loops *loops;
    int64_t all_rows;
    bool by_columns;
    void (*sweep)(const T4Patch *patch, const void *arguments);
    const void *arguments;
} Job;

static void aim_patch(T4Patch *patch, const T4Loops *loops, int64_t row, int64_t column) {
    int64_t offset[T4_MAX_OPERANDS] = {0};
    for (int axis = 1; row > 0; axis++) {
        int64_t index = row % loops->size[axis];
        row /= loops->size[axis];
        for (int i = 0; i < loops->operands; i++)
            offset[i] += index * loops->stride[axis][i];
    }
    for (int i = 0; i < loops->operands; i++) {
        const Tensor4D *tensor = loops->tensors[i];
        int64_t element = offset[i] + column * loops->stride[0][i];
        patch->data[i] = (char *)tensor->data + element * (int64_t)t4_dtype_size(tensor->dtype);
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
    for (int64_t row = rows.begin; row < rows.end; row += patch.rows) {
        patch.rows = t4_min(rows.end - row, loops->size[1] - row % loops->size[1]);
        aim_patch(&patch, loops, row, columns.begin);
        job->sweep(&patch, job->arguments);
    }
}

void t4_sweep(const T4Loops *loops, double cycles,
              void (*sweep)(const T4Patch *patch, const void *arguments), const void *arguments) {
    Job job = {loops, 1, .sweep = sweep, .arguments = arguments};
    for (int axis = 1; axis < loops->rank; axis++)
        job.all_rows *= loops->size[axis];
    int64_t column_units = t4_ceil_div(loops->size[0], COLUMN_UNIT);
    job.by_columns = job.all_rows < t4_min(column_units, 8 * (int64_t)t4_threads());
    int64_t units = job.by_columns ? column_units : job.all_rows;
    double total = cycles * (double)(job.all_rows * loops->size[0]);
    t4_parallel(t4_parts_for(units, total), units, sweep_range, &job);
}
