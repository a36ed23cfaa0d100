// The fewest nested loops that go through tensors of one shape and any strides.
#ifndef T4_TENSOR_LOOPS_H
#define T4_TENSOR_LOOPS_H

#include "tensor/tensor.h"

enum { T4_MAX_OPERANDS = 4 };

// Axis 0 is the innermost ("columns") and axis 1 the next ("rows"). There are at least those two.
typedef struct {
    int operands, rank;
    const Tensor4D *tensors[T4_MAX_OPERANDS];
    int64_t size[T4_MAX_RANK];
    int64_t stride[T4_MAX_RANK][T4_MAX_OPERANDS];
} T4Loops;

// Follows the first tensor's memory order, and merges the axes that all step through evenly.
T4Loops t4_plan_loops(int count, const Tensor4D *const *tensors);
// Makes another axis the rows.
void t4_swap_into_rows(T4Loops *loops, int axis);
// The outer axis along which a copy's source has neighbouring values, if its target has them along
// the innermost and the source has not. Otherwise 0.
int t4_axis_to_transpose(const T4Loops *loops);

#endif
