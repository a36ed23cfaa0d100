#include "tensor/loops.h"

static bool continues_last_axis(const T4Loops *loops, int axis) {
    int last = loops->rank - 1;
    for (int i = 0; last >= 0 && i < loops->operands; i++)
        if (loops->tensors[i]->strides[axis] != loops->stride[last][i] * loops->size[last])
            return false;
    return last >= 0;
}

T4Loops t4_plan_loops(int count, const Tensor4D *const *tensors) {
    T4Loops loops = {.operands = count, .size = {1, 1}};
    for (int i = 0; i < count; i++) {
        loops.tensors[i] = tensors[i];
        loops.stride[0][i] = 1;
    }
    T4Layout order = t4_order_of(tensors[0]);
    for (int place = tensors[0]->shape.rank - 1; place >= 0; place--) {
        int axis = order.axes[place];
        int64_t size = tensors[0]->shape.dims[axis];
        if (size == 1)
            continue;
        if (continues_last_axis(&loops, axis)) {
            loops.size[loops.rank - 1] *= size;
            continue;
        }
        for (int i = 0; i < count; i++)
            loops.stride[loops.rank][i] = tensors[i]->strides[axis];
        loops.size[loops.rank++] = size;
    }
    loops.rank = (int)t4_max(loops.rank, 2);
    return loops;
}

static void swap(int64_t *a, int64_t *b) {
    int64_t first = *a;
    *a = *b;
    *b = first;
}

void t4_swap_into_rows(T4Loops *loops, int axis) {
    swap(&loops->size[1], &loops->size[axis]);
    for (int i = 0; i < loops->operands; i++)
        swap(&loops->stride[1][i], &loops->stride[axis][i]);
}

int t4_axis_to_transpose(const T4Loops *loops) {
    if (loops->stride[0][0] != 1 || loops->stride[0][1] == 1 || loops->stride[0][1] == 0)
        return 0;
    for (int axis = 1; axis < loops->rank; axis++)
        if (loops->stride[axis][1] == 1)
            return axis;
    return 0;
}
