// Checks indices before a kernel follows them, since its threads cannot fail.
#ifndef T4_CPU_INDICES_H
#define T4_CPU_INDICES_H

#include "tensor/tensor.h"

// Whether all are within 0 .. count - 1. Fails on the first that is not, and calls it `what`.
bool t4_check_indices(const Tensor4D *indices, int64_t count, const char *what);

#endif
