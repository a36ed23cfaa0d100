// Turns tensors of one shape and any strides into two-dimensional blocks for a kernel to sweep.
#ifndef T4_CPU_LOOPS_H
#define T4_CPU_LOOPS_H

#include "tensor/loops.h"

// Strides are in elements.
typedef struct {
    int64_t rows, columns;
    void *data[T4_MAX_OPERANDS];
    const int64_t *row_stride, *column_stride;
} T4Patch;

// Covers all elements with patches, in parallel if that pays at `cycles` an element.
void t4_sweep(const T4Loops *loops, double cycles,
              void (*sweep)(const T4Patch *patch, const void *arguments), const void *arguments);

#endif
