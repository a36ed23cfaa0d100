#include "cpu/indices.h"

#include "cpu/loops.h"
#include "tensor/kernels/index.h"

typedef struct {
    T4Dtype dtype;
    int64_t count;
    int64_t *stray; // stays 0, which is in range, unless one is found
} Search;

static void search_patch(const T4Patch *patch, const void *arguments) {
    const Search search = *(const Search *)arguments;
    for (int64_t row = 0; row < patch->rows && !*search.stray; row++) {
        for (int64_t column = 0; column < patch->columns; column++) {
            int64_t offset = row * patch->row_stride[0] + column * patch->column_stride[0];
            int64_t index = t4_index_at(patch->data[0], search.dtype, offset);
            if ((uint64_t)index >= (uint64_t)search.count) {
                *search.stray = index;
                break;
            }
        }
    }
}

bool t4_check_indices(const Tensor4D *indices, int64_t count, const char *what) {
    Tensor4D distinct = *indices;
    for (int axis = 0; axis < distinct.shape.rank; axis++)
        if (distinct.strides[axis] == 0)
            distinct.shape.dims[axis] = 1;
    T4Loops loops = t4_plan_loops(1, (const Tensor4D *[]){&distinct});
    int64_t stray = 0;
    // No cycles means one thread, so that the same index is reported every time.
    t4_sweep(&loops, 0, search_patch, &(Search){indices->dtype, count, &stray});
    if (stray)
        t4_fail_out_of_range(what, stray, count);
    return !stray;
}
