// Matrix products on cuBLAS.
#ifndef T4_CUDA_BLAS_CUH
#define T4_CUDA_BLAS_CUH

#include "cuda/runtime.cuh"

namespace t4_cuda {

// A batch of matrices whose rows are `pitch` elements apart or, if transposed, whose columns are.
struct Matrices {
    const void *data;
    int64_t pitch, batch_stride;
    bool transposed;
};

// How a product treats its operands.
struct Arithmetic {
    T4Dtype operands, result;
    bool tf32;
};

// What the thread's precision means for tensors of this dtype on this card.
Arithmetic arithmetic_for(T4Dtype dtype, bool is_convolution);

// out[m, n] = a[m, k] * b[k, n], or += with `accumulate`. `out` is not transposed.
struct Product {
    int64_t batch, m, n, k;
    Matrices a, b, out;
    bool accumulate;
};

void multiply(const Product &product, Arithmetic arithmetic);

} // namespace t4_cuda

#endif
