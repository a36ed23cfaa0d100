// Gather and scatter-add. Where one index serves a whole run, as in an embedding, they move
// vectors.
#include "cpu/indices.h"
#include "cpu/kernels/kernel.h"
#include "cpu/loops.h"

#include <string.h>

enum { PICKED, WHOLE, INDEX, OPERANDS };

// Elements that are moved in one go, each to or from the place that its own index gives.
typedef struct {
    char *picked, *whole;
    const char *index;
    int64_t count;
    const int64_t *step;
} Line;

// The patches leave the indexed axis of `whole` at 0, and for scatter_add that of all three.
typedef struct {
    T4Dtype index_dtype;
    int64_t element_size, length, count;
    int64_t axis_stride[OPERANDS];
    bool *strayed;  // set by any thread that skips an index out of range
    Line first_row; // for scatter_rows()
} Job;

INLINE bool is_in_range(const Job *job, int64_t index) {
    if (__builtin_expect((uint64_t)index < (uint64_t)job->count, 1))
        return true;
    __atomic_store_n(job->strayed, true, __ATOMIC_RELAXED);
    return false;
}

// The processor sees no pattern in picks from a row, so the next one is fetched for it, if the
// picks are enough to touch most of it.
INLINE void prefetch_next_row(const char *row, int64_t bytes, int64_t picks) {
    enum { CACHE_LINE = 64, MOST_BYTES = 16384 };
    if (bytes <= t4_min(picks * CACHE_LINE, MOST_BYTES))
        for (int64_t i = 0; i < bytes; i += CACHE_LINE)
            __builtin_prefetch(row + bytes + i);
}

// `stride` is that of the indexed axis.
INLINE void move_elements(Line line, Job job, T4Dtype dtype, int64_t size, int64_t stride,
                          bool scatters) {
    const int64_t picked_step = line.step[PICKED], whole_step = line.step[WHOLE];
    const int64_t index_step = line.step[INDEX];
#pragma GCC unroll 4
    for (int64_t i = 0; i < line.count; i++) {
        int64_t index = t4_index_at(line.index, dtype, i * index_step);
        if (!is_in_range(&job, index))
            continue;
        char *picked = line.picked + i * picked_step * size;
        char *whole = line.whole + (i * whole_step + index * stride) * size;
        if (scatters)
            *(real *)whole += *(real *)picked;
        else
            memcpy(picked, whole, size);
    }
}

// Picks along the fastest axis of all three tensors have constant steps, which saves instructions.
INLINE void move_reals(Line line, const Job *job, T4Dtype dtype, bool scatters) {
    static const int64_t along_rows[OPERANDS] = {[PICKED] = 1, [INDEX] = 1};
    int64_t stride = job->axis_stride[WHOLE];
    if (stride != 1 || memcmp(line.step, along_rows, sizeof along_rows) != 0) {
        move_elements(line, *job, dtype, sizeof(real), stride, scatters);
        return;
    }
    line.step = along_rows;
    prefetch_next_row(line.whole, job->count * (int64_t)sizeof(real), line.count);
    move_elements(line, *job, dtype, sizeof(real), 1, scatters);
}

// Constant sizes make each element one move.
INLINE void move_line(Line line, const Job *job, bool scatters) {
    int64_t size = scatters ? (int64_t)sizeof(real) : job->element_size;
    if (line.step[INDEX] == 0 && line.step[PICKED] == 1 && line.step[WHOLE] == 1) {
        int64_t index = t4_index_at(line.index, job->index_dtype, 0);
        if (!is_in_range(job, index))
            return;
        char *whole = line.whole + index * job->axis_stride[WHOLE] * size;
        if (scatters)
            add_run((real *)whole, (real *)line.picked, line.count);
        else
            memcpy(line.picked, whole, line.count * size);
    } else if (size != sizeof(real)) {
        move_elements(line, *job, job->index_dtype, size, job->axis_stride[WHOLE], scatters);
    } else if (job->index_dtype == T4_I32) {
        move_reals(line, job, T4_I32, scatters);
    } else {
        move_reals(line, job, T4_I64, scatters);
    }
}

INLINE Line moved_on(Line line, const Job *job, const int64_t *step, int64_t steps) {
    line.picked += steps * step[PICKED] * job->element_size;
    line.whole += steps * step[WHOLE] * job->element_size;
    line.index += steps * step[INDEX] * (job->index_dtype == T4_I32 ? 4 : 8);
    return line;
}

INLINE Line row_of(const T4Patch *patch, const Job *job, int64_t row) {
    Line first = {patch->data[PICKED], patch->data[WHOLE], patch->data[INDEX], patch->columns,
                  patch->column_stride};
    return moved_on(first, job, patch->row_stride, row);
}

static void gather_patch(const T4Patch *patch, const void *job) {
    for (int64_t row = 0; row < patch->rows; row++)
        move_line(row_of(patch, job, row), job, false);
}

// One thread takes the whole axis, so the order of each sum is fixed. Lines run across the columns
// where those are neighbours in memory, and else along the axis.
static void scatter_patch(const T4Patch *patch, const void *arguments) {
    const Job *job = arguments;
    const int64_t along[] = {job->axis_stride[PICKED], 0, job->axis_stride[INDEX]};
    bool across = patch->column_stride[PICKED] == 1 && patch->columns > 1;
    for (int64_t row = 0; row < patch->rows; row++) {
        Line line = row_of(patch, job, row);
        if (!across) {
            line.count = job->length;
            line.step = along;
        }
        for (int64_t i = 0; i < (across ? job->length : patch->columns); i++)
            move_line(moved_on(line, job, across ? along : patch->column_stride, i), job, true);
    }
}

// Rows of an embedding's gradient. The units are those of `whole`, so each has one writer.
static void scatter_rows(const void *arguments, T4Range range) {
    const Job *job = arguments;
    const int64_t along[] = {job->axis_stride[PICKED], 0, job->axis_stride[INDEX]};
    for (int64_t i = 0; i < job->length; i++) {
        Line line = moved_on(job->first_row, job, along, i);
        int64_t index = t4_index_at(line.index, job->index_dtype, 0);
        if (is_in_range(job, index) && index >= range.begin && index < range.end)
            move_line(line, job, true);
    }
}

static void follow_indices(const Tensor4D *picked, const Tensor4D *whole, const Tensor4D *index,
                           int axis, bool scatters) {
    bool strayed = false;
    Job job = {index->dtype,
               (int64_t)t4_dtype_size(whole->dtype),
               scatters ? index->shape.dims[axis] : 1,
               whole->shape.dims[axis],
               {picked->strides[axis], whole->strides[axis], index->strides[axis]},
               .strayed = &strayed};
    Tensor4D views[OPERANDS] = {*picked, *whole, *index};
    views[WHOLE].strides[axis] = 0;
    views[PICKED].shape.dims[axis] /= job.length;
    T4Loops loops = t4_plan_loops(OPERANDS, (const Tensor4D *[]){views, views + 1, views + 2});
    double cycles = (loops.stride[0][INDEX] ? 2 : pass_cycles(1)) * (double)job.length;
    job.first_row = (Line){picked->data, whole->data, index->data, loops.size[0], loops.stride[0]};
    if (scatters && loops.size[1] == 1 && loops.stride[0][INDEX] == 0)
        t4_parallel(t4_parts_for(job.count, cycles * (double)loops.size[0]), job.count,
                    scatter_rows, &job);
    else
        t4_sweep(&loops, cycles, scatters ? scatter_patch : gather_patch, &job);
    if (strayed)
        t4_check_indices(index, job.count, "index");
}

void VARIANT(gather)(Tensor4D *picked, const Tensor4D *whole, const Tensor4D *index, int axis) {
    follow_indices(picked, whole, index, axis, false);
}

void VARIANT(scatter_add)(Tensor4D *whole, const Tensor4D *picked, const Tensor4D *index,
                          int axis) {
    follow_indices(picked, whole, index, axis, true);
}
