// Matrix products of tensors with any strides.
#include "cuda/blas.cuh"
#include "cuda/kernels/epilogue.cuh"

namespace t4_cuda {

// cuBLAS needs neighbours along one axis, and lines that do not overlap along the other.
static bool describe(Matrices *matrices, const Tensor4D *tensor) {
    const int64_t *size = tensor->shape.dims, *stride = tensor->strides;
    int64_t batch_stride = size[0] > 1 ? stride[0] : 0;
    for (int along = 2; along >= 1; along--) {
        int across = 3 - along;
        int64_t pitch = size[across] > 1 ? stride[across] : size[along];
        if ((stride[along] == 1 || size[along] == 1) && pitch >= size[along] && batch_stride >= 0) {
            *matrices = {reading(tensor), pitch, batch_stride, along == 1};
            return true;
        }
    }
    return false;
}

// Copies the operand if its strides or its dtype do not suit, but not once for each broadcast.
static bool prepare(Matrices *matrices, const Tensor4D *tensor, T4Dtype dtype) {
    Tensor4D distinct = *tensor;
    if (distinct.strides[0] == 0)
        distinct.shape.dims[0] = 1;
    bool suits = describe(matrices, &distinct);
    if (suits && tensor->dtype == dtype)
        return true;
    T4Layout order = suits && matrices->transposed ? T4Layout{{0, 2, 1}} : t4_row_major_order(3);
    const Tensor4D *copy = t4_copy_as(&distinct, order, dtype);
    return copy && describe(matrices, copy);
}

template <class T>
void matmul(Tensor4D *out, const Tensor4D *a, const Tensor4D *b, const T4Epilogue *epilogue) {
    Scope scope;
    Arithmetic arithmetic = arithmetic_for(out->dtype, false);
    int64_t m = a->shape.dims[1], k = a->shape.dims[2], n = b->shape.dims[2];
    Product product = {a->shape.dims[0], m, n, k, {}, {}, {writing(out), n, m * n, false}, false};
    if (prepare(&product.a, a, arithmetic.operands) &&
        prepare(&product.b, b, arithmetic.operands)) {
        multiply(product, arithmetic);
        run_epilogue<T>(out, out, epilogue, n, 1);
    }
}

INSTANTIATE(matmul, (Tensor4D *, const Tensor4D *, const Tensor4D *, const T4Epilogue *))

} // namespace t4_cuda
