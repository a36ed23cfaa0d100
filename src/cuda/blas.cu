#include "cuda/blas.cuh"

#include <cublas_v2.h>

namespace t4_cuda {

enum { MAX_BATCH = 65535 }; // what fits a grid's z

static pthread_mutex_t handle_lock = PTHREAD_MUTEX_INITIALIZER;
static cublasHandle_t handle;

static bool check_blas(cublasStatus_t status) {
    return status == CUBLAS_STATUS_SUCCESS || t4_fail("cuBLAS: %s", cublasGetStatusString(status));
}

Arithmetic arithmetic_for(T4Dtype dtype, bool is_convolution) {
    T4Precision precision = t4_precision();
    if (dtype != T4_F32 || capability() < 80 || precision == T4_PRECISION_FP32)
        return {dtype, dtype, false};
    if (precision == T4_PRECISION_BF16)
        return {T4_BF16, dtype, false};
    return {dtype, dtype, is_convolution};
}

// A workspace from the pool keeps cuBLAS from allocating inside a graph, and its results the same
// from run to run. The sizes are those that NVIDIA recommends. Setting the stream forgets the
// workspace, so the order matters.
static bool prepare_handle() {
    int64_t bytes = capability() >= 90 ? 32 << 20 : 4 << 20;
    char *memory = workspace<char>(bytes);
    return memory && (handle || check_blas(cublasCreate(&handle))) &&
           check_blas(cublasSetStream(handle, kernel_stream())) &&
           check_blas(cublasSetWorkspace(handle, memory, bytes));
}

static cudaDataType data_type(T4Dtype dtype) {
    return dtype == T4_F64 ? CUDA_R_64F : dtype == T4_BF16 ? CUDA_R_16BF : CUDA_R_32F;
}

static cublasComputeType_t compute_type(Arithmetic arithmetic) {
    if (arithmetic.result == T4_F64)
        return CUBLAS_COMPUTE_64F;
    return arithmetic.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

static cublasOperation_t operation(const Matrices &matrices) {
    return matrices.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

static void *from(int64_t first, const Matrices &matrices, T4Dtype dtype) {
    return (char *)matrices.data + first * matrices.batch_stride * (int64_t)t4_dtype_size(dtype);
}

// The documentation rules out a stride of 0, so a broadcast batch goes one matrix at a time.
static int64_t stride_of(const Matrices &matrices) {
    return t4_max(matrices.batch_stride, 1);
}

// cuBLAS is column-major, so it sees each row-major matrix transposed, and is asked for
// out^T = b^T * a^T. The pitch is then its leading dimension.
static bool multiply_part(const Product &product, Arithmetic arithmetic, int64_t first, int count) {
    // Alpha and beta have the compute type.
    static const float FLOATS[] = {0, 1};
    static const double DOUBLES[] = {0, 1};
    auto number = [&](int i) {
        return arithmetic.result == T4_F64 ? (const void *)&DOUBLES[i] : &FLOATS[i];
    };
    const Matrices &a = product.a, &b = product.b, &out = product.out;
    cudaDataType type = data_type(arithmetic.operands);
    // clang-format off
    return check_blas(cublasGemmStridedBatchedEx(
        handle, operation(b), operation(a), (int)product.n, (int)product.m, (int)product.k,
        number(1),
        from(first, b, arithmetic.operands), type, (int)b.pitch, stride_of(b),
        from(first, a, arithmetic.operands), type, (int)a.pitch, stride_of(a),
        number(product.accumulate),
        from(first, out, arithmetic.result), data_type(arithmetic.result), (int)out.pitch,
        out.batch_stride, count, compute_type(arithmetic), CUBLAS_GEMM_DEFAULT));
    // clang-format on
}

void multiply(const Product &product, Arithmetic arithmetic) {
    if ((product.m | product.n | product.k | product.a.pitch | product.b.pitch |
         product.out.pitch) > INT32_MAX) {
        t4_fail("cuBLAS: a matrix may have at most 2^31 - 1 rows and as many columns");
        return;
    }
    Scope scope;
    Lock lock(&handle_lock);
    bool going = prepare_handle();
    int64_t step = product.a.batch_stride && product.b.batch_stride ? MAX_BATCH : 1;
    for (int64_t first = 0; going && first < product.batch; first += step)
        going = multiply_part(product, arithmetic, first, (int)t4_min(step, product.batch - first));
}

} // namespace t4_cuda
