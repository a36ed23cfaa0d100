// Transposition, for kernels that rearrange an operand.
#ifndef T4_CPU_COPY_H
#define T4_CPU_COPY_H

#include "cpu/kernels/kernel.h"

// out[row * out_stride + column] = in[column * in_stride + row]
#define transpose VARIANT(transpose)
void transpose(real *out, int64_t out_stride, const real *in, int64_t in_stride, int64_t rows,
               int64_t columns);

#endif
