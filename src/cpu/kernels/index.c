// Gather and scatter-add. Where one index serves a whole run, as in an embedding, they move
// vectors.
#include "cpu/indices.h"
#include "cpu/kernels/kernel.h"
#include "cpu/loops.h"

#include <string.h>

enum { PICKED, WHOLE, INDEX, OPERANDS };

// The patches leave the indexed axis of `whole` at 0, and for scatter_add that of all three.
typedef struct {
    T4Dtype index_dtype;
    int64_t element_size, length;
    int64_t axis_stride[OPERANDS];
} Job;

static bool is_one_run(const T4Patch *patch) {
    const int64_t *step = patch->column_stride;
    return step[INDEX] == 0 && step[PICKED] == 1 && step[WHOLE] == 1;
}

INLINE void gather_elements(const T4Patch *patch, const Job *job, int64_t size) {
    const int64_t *down = patch->row_stride, *across = patch->column_stride;
    int64_t run = is_one_run(patch) ? patch->columns : 1;
    for (int64_t row = 0; row < patch->rows; row++) {
        char *picked = (char *)patch->data[PICKED] + row * down[PICKED] * size;
        const char *whole = (char *)patch->data[WHOLE] + row * down[WHOLE] * size;
        for (int64_t column = 0; column < patch->columns; column += run) {
            int64_t index = t4_index_at(patch->data[INDEX], job->index_dtype,
                                        row * down[INDEX] + column * across[INDEX]);
            const char *from =
                whole + (column * across[WHOLE] + index * job->axis_stride[WHOLE]) * size;
            if (run > 1)
                memcpy(picked, from, run * size);
            else
                memcpy(picked + column * across[PICKED] * size, from, size);
        }
    }
}

static void gather_patch(const T4Patch *patch, const void *arguments) {
    const Job *job = arguments;
    if (job->element_size == sizeof(real)) // a constant size makes each copy one move
        gather_elements(patch, job, sizeof(real));
    else
        gather_elements(patch, job, job->element_size);
}

// One thread takes the whole axis, so the order of each sum is fixed.
static void scatter_patch(const T4Patch *patch, const void *arguments) {
    const Job job = *(const Job *)arguments;
    const int64_t *down = patch->row_stride, *across = patch->column_stride;
    const int64_t *along = job.axis_stride;
    // Columns go together where they are neighbours in memory, and else one by one.
    int64_t band = across[PICKED] == 1 ? patch->columns : 1;
    for (int64_t row = 0; row < patch->rows; row++) {
        real *whole = (real *)patch->data[WHOLE] + row * down[WHOLE];
        for (int64_t first = 0; first < patch->columns; first += band) {
            for (int64_t k = 0; k < job.length; k++) {
                const real *picked =
                    (real *)patch->data[PICKED] + row * down[PICKED] + k * along[PICKED];
                for (int64_t column = first; column < first + band; column++) {
                    int64_t at = row * down[INDEX] + k * along[INDEX] + column * across[INDEX];
                    int64_t index = t4_index_at(patch->data[INDEX], job.index_dtype, at);
                    real *sum = whole + index * along[WHOLE] + column * across[WHOLE];
                    if (is_one_run(patch)) {
                        add_run(sum, picked, band);
                        break;
                    }
                    *sum += picked[column * across[PICKED]];
                }
            }
        }
    }
}

static void follow_indices(const Tensor4D *picked, const Tensor4D *whole, const Tensor4D *index,
                           int axis, bool scatters) {
    if (!t4_check_indices(index, whole->shape.dims[axis], "index"))
        return;
    Job job = {index->dtype,
               (int64_t)t4_dtype_size(whole->dtype),
               scatters ? index->shape.dims[axis] : 1,
               {picked->strides[axis], whole->strides[axis], index->strides[axis]}};
    Tensor4D views[OPERANDS] = {*picked, *whole, *index};
    views[WHOLE].strides[axis] = 0;
    views[PICKED].shape.dims[axis] /= job.length;
    T4Loops loops = t4_plan_loops(OPERANDS, (const Tensor4D *[]){views, views + 1, views + 2});
    double cycles = (loops.stride[0][INDEX] ? 3 : pass_cycles(1)) * (double)job.length;
    t4_sweep(&loops, cycles, scatters ? scatter_patch : gather_patch, &job);
}

void VARIANT(gather)(Tensor4D *picked, const Tensor4D *whole, const Tensor4D *index, int axis) {
    follow_indices(picked, whole, index, axis, false);
}

void VARIANT(scatter_add)(Tensor4D *whole, const Tensor4D *picked, const Tensor4D *index,
                          int axis) {
    follow_indices(picked, whole, index, axis, true);
}
