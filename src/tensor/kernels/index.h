// Kernels that read positions from a tensor, which is i32 or i64.
#ifndef T4_TENSOR_KERNELS_INDEX_H
#define T4_TENSOR_KERNELS_INDEX_H

#include "tensor/portable.h"
#include "tensor/tensor.h"

#include <inttypes.h>

T4_PORTABLE int64_t t4_index_at(const void *indices, T4Dtype dtype, int64_t offset) {
    return dtype == T4_I32 ? ((const int32_t *)indices)[offset]
                           : ((const int64_t *)indices)[offset];
}

// The error for an "index" or a "label" outside 0 .. count - 1. The CPU raises it at once. A GPU
// skips the element and sets its fault flag, and the host raises it at its next read.
static inline void t4_fail_out_of_range(const char *what, int64_t value, int64_t count) {
    t4_fail("%s %" PRId64 " is out of the range 0 to %" PRId64, what, value, count - 1);
}

// All three tensors have one rank and any strides, 0 included for those that are read. `picked`
// has the shape of `index`, and `whole` is at least as large on every axis but `axis`. An element
// of `picked` pairs with that of `whole` at the same place, except that `index` gives its position
// along `axis`.
//
// gather        picked = whole, for any one dtype.
// scatter_add   whole += picked, in the order of rising position of `picked` along `axis`.
#define T4_INDEX_KERNELS(X)                                                                \
    X(gather, (Tensor4D * picked, const Tensor4D *whole, const Tensor4D *index, int axis)) \
    X(scatter_add, (Tensor4D * whole, const Tensor4D *picked, const Tensor4D *index, int axis))

#endif
