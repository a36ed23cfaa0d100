// The one product that src/cuda asks of cuBLAS, column-major as there, with its argument checks.
#include "sim.h"

#include <cublas_v2.h>
#include <vector>

struct SimBlas {
    cudaStream_t stream;
    void *workspace;
    size_t workspace_bytes;
};

namespace sim {
namespace {

// An operand after its operation: `rows` by `columns`.
struct Matrix {
    const char *data;
    cudaDataType type;
    bool transposed;
    int64_t rows, columns, leading, stride;

    size_t element_size() const {
        return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
    }
    int64_t offset(int64_t batch, int64_t row, int64_t column) const {
        return batch * stride + (transposed ? column + row * leading : row + column * leading);
    }
    void check(int batches) const {
        require(leading >= (transposed ? columns : rows),
                "cuBLAS: a leading dimension is too small");
        require(stride != 0, "cuBLAS: a batch's stride is 0");
        require_device(data, (offset(batches - 1, rows - 1, columns - 1) + 1) * element_size());
    }

    // Dense and column-major, rounded as the card would round it.
    template <class T> std::vector<T> gathered(int64_t batch, bool tf32) const {
        std::vector<T> dense(rows * columns);
        T *next = dense.data();
        for (int64_t column = 0; column < columns; column++) {
            for (int64_t row = 0; row < rows; row++) {
                int64_t at = offset(batch, row, column);
                T value = type == CUDA_R_16BF ? t4_from_bf16(((const uint16_t *)data)[at])
                                              : ((const T *)data)[at];
                *next++ = tf32 ? rounded_to_tf32((float)value) : value;
            }
        }
        return dense;
    }
};

template <class T>
void multiply(const Matrix &a, const Matrix &b, const Matrix &c, int64_t batch, T alpha, T beta,
              bool tf32) {
    std::vector<T> left = a.gathered<T>(batch, tf32), right = b.gathered<T>(batch, tf32),
                   sums(c.rows);
    for (int64_t column = 0; column < c.columns; column++) {
        std::fill(sums.begin(), sums.end(), 0);
        for (int64_t k = 0; k < a.columns; k++) {
            T factor = right[column * b.rows + k];
            for (int64_t row = 0; row < c.rows; row++)
                sums[row] += left[k * a.rows + row] * factor;
        }
        T *out = (T *)c.data + c.offset(batch, 0, column);
        for (int64_t row = 0; row < c.rows; row++)
            out[row] = alpha * sums[row] + (beta == 0 ? 0 : beta * out[row]);
    }
}

template <class T>
void enqueue_product(cudaStream_t stream, const Matrix &a, const Matrix &b, const Matrix &c,
                     int batches, const void *alpha, const void *beta, bool tf32) {
    enqueue(stream, [=, first = *(const T *)alpha, second = *(const T *)beta] {
        for (int batch = 0; batch < batches; batch++)
            multiply(a, b, c, batch, first, second, tf32);
    });
}

bool is_supported(cudaDataType operands, cudaDataType result, cublasComputeType_t compute) {
    if (compute == CUBLAS_COMPUTE_64F)
        return operands == CUDA_R_64F && result == CUDA_R_64F;
    return result == CUDA_R_32F &&
           (operands == CUDA_R_32F || (operands == CUDA_R_16BF && compute == CUBLAS_COMPUTE_32F));
}

} // namespace
} // namespace sim

using namespace sim;

const char *cublasGetStatusString(cublasStatus_t /*status*/) {
    return "CUBLAS_STATUS_SUCCESS";
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    Guard guard(runtime_lock);
    note_unsafe_call();
    *handle = new SimBlas{};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    *handle = {stream, nullptr, 0};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    require((uintptr_t)workspace % 256 == 0, "cuBLAS: the workspace is not aligned to 256 bytes");
    *handle = {handle->stream, workspace, bytes};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t
cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op,
                           int m, int n, int k, const void *alpha, const void *a,
                           cudaDataType a_type, int lda, long long a_stride, const void *b,
                           cudaDataType b_type, int ldb, long long b_stride, const void *beta,
                           void *c, cudaDataType c_type, int ldc, long long c_stride, int batch,
                           cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
    Guard guard(runtime_lock);
    require(m > 0 && n > 0 && k > 0 && batch > 0, "cuBLAS: a size is not positive");
    require(a_type == b_type && is_supported(a_type, c_type, compute),
            "cuBLAS: no such mix of types");
    require(handle->workspace || !is_capturing(handle->stream),
            "cuBLAS would allocate during a graph capture");
    if (handle->workspace)
        require_device(handle->workspace, handle->workspace_bytes);
    Matrix left = {(const char *)a, a_type, a_op == CUBLAS_OP_T, m, k, lda, a_stride};
    Matrix right = {(const char *)b, b_type, b_op == CUBLAS_OP_T, k, n, ldb, b_stride};
    Matrix out = {(const char *)c, c_type, false, m, n, ldc, c_stride};
    for (const Matrix &matrix : {left, right, out})
        matrix.check(batch);
    auto queue = compute == CUBLAS_COMPUTE_64F ? enqueue_product<double> : enqueue_product<float>;
    queue(handle->stream, left, right, out, batch, alpha, beta,
          compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    return CUBLAS_STATUS_SUCCESS;
}
