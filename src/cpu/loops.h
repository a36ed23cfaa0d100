// Turns tensors of one shape and any strides into two-dimensional blocks for a kernel to sweep.
#ifndef T4_CPU_LOOPS_H
#define T4_CPU_LOOPS_H

#include "tensor/tensor.h"

enum { T4_MAX_OPERANDS = 4 };

// Axis 0 is the innermost ("columns") and axis 1 the next ("rows"). There are at least those two.
typedef struct {
    int operands, rank;
    const Tensor4D *tensors[T4_MAX_OPERANDS];
    int64_t size[T4_MAX_RANK];
    int64_t stride[T4_MAX_RANK][T4_MAX_OPERANDS];
} T4Loops;

// Strides are in elements.
typedef struct {
    int64_t rows, columns;
    void *data[T4_MAX_OPERANDS];
    const int64_t *row_stride, *column_stride;
} T4Patch;

// Follows the first tensor's memory order, and merges the axes that all step through evenly.
T4Loops t4_plan_loops(int count, const Tensor4D *const *tensors);
// Makes another axis the rows.
void t4_swap_into_rows(T4Loops *loops, int axis);
// Covers all elements with patches, in parallel if that pays at `cycles` an element.
void t4_sweep(const T4Loops *loops, double cycles,
              void (*sweep)(const T4Patch *patch, const void *arguments), const void *arguments);

#endif
