// Gathering by positions, and adding back to them.
#include "cuda/kernels/strided.cuh"

namespace t4_cuda {

enum { PICKED, INDEX, WHOLE };

// Walks `picked` and `index`, and `whole` as far as it goes along with them.
static Walk<3> walk_together(const Tensor4D *picked, const Tensor4D *index, const Tensor4D *whole,
                             int axis) {
    Tensor4D in_step = *whole;
    in_step.shape = picked->shape;
    in_step.strides[axis] = 0;
    const Tensor4D *tensors[] = {picked, index, &in_step};
    return {t4_plan_loops(3, tensors), 1};
}

template <class T>
void gather(Tensor4D *picked, const Tensor4D *whole, const Tensor4D *index, int axis) {
    Fault *fault = fault_record();
    if (!fault)
        return;
    Walk<3> walk = walk_together(picked, index, whole, axis);
    void *target = writing(picked);
    const void *source = reading(whole), *positions = reading(index);
    int64_t count = whole->shape.dims[axis], stride = whole->strides[axis];
    int size = (int)t4_dtype_size(whole->dtype);
    T4Dtype dtype = index->dtype;
    for_each(walk.count, [=] __device__(int64_t i) {
        Offsets<3> at = walk.at(i);
        int64_t position = t4_index_at(positions, dtype, at.of[INDEX]);
        position = check_range(fault, Fault::INDEX, position, count) ? position : 0;
        move_element(target, at.of[PICKED], source, at.of[WHOLE] + position * stride, size);
    });
}

// Atomic additions would come in any order. Instead a thread goes along a whole line of `picked`,
// and adds the values for those positions that it owns. Few lines get more owners each.
template <class T>
void scatter_add(Tensor4D *whole, const Tensor4D *picked, const Tensor4D *index, int axis) {
    enum { MAX_OWNERS = 256, LEAST_VALUES_AN_OWNER = 8 };
    Fault *fault = fault_record();
    if (!fault)
        return;
    Tensor4D starts = *picked;
    starts.shape.dims[axis] = 1;
    Walk<3> walk = walk_together(&starts, index, whole, axis);
    T *target = writing<T>(whole);
    const T *source = reading<T>(picked);
    const void *positions = reading(index);
    int64_t count = whole->shape.dims[axis], length = picked->shape.dims[axis], owners = 1;
    while (owners < t4_min(t4_min(count, MAX_OWNERS), length / LEAST_VALUES_AN_OWNER) &&
           owners * walk.count < FULL_GRID * WARP)
        owners *= 2;
    Offsets<3> stride = {{picked->strides[axis], index->strides[axis], whole->strides[axis]}};
    Divisor lines = walk.count;
    T4Dtype dtype = index->dtype;
    for_each(owners * walk.count, [=] __device__(int64_t owner) {
        Offsets<3> at = walk.at(lines.peel(owner));
        for (int64_t i = 0; i < length; i++) {
            int64_t position = t4_index_at(positions, dtype, at.of[INDEX] + i * stride.of[INDEX]);
            if ((position & (owners - 1)) == owner &&
                check_range(fault, Fault::INDEX, position, count))
                target[at.of[WHOLE] + position * stride.of[WHOLE]] +=
                    source[at.of[PICKED] + i * stride.of[PICKED]];
        }
    });
}

T4_INDEX_KERNELS(INSTANTIATE)

} // namespace t4_cuda
