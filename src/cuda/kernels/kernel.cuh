// What every CUDA kernel's file includes.
//
// Each entry of the back-end table is a template on T, float or double. Most work on packs of W
// neighbouring values, which a thread moves with one instruction: four floats where the sizes and
// addresses allow it, and otherwise one value.
#ifndef T4_CUDA_KERNELS_KERNEL_CUH
#define T4_CUDA_KERNELS_KERNEL_CUH

#include "cuda/launch.cuh"

namespace t4_cuda {

#define DECLARE_KERNEL(name, parameters) template <class T> void name parameters;
T4_KERNELS(DECLARE_KERNEL)

// For an entry of a list of kernels, and for a name alone.
#define INSTANTIATE(name, parameters)     \
    template void name<float> parameters; \
    template void name<double> parameters;

template <class T, int W> struct alignas(sizeof(T) * W) Pack {
    T lanes[W];

    __device__ T &operator[](int i) {
        return lanes[i];
    }
    __device__ const T &operator[](int i) const {
        return lanes[i];
    }
};

#define EACH_LANE(i) for (int i = 0; i < W; i++)

template <int W, class T> __device__ Pack<T, W> splat(T value) {
    Pack<T, W> pack;
    EACH_LANE (i)
        pack[i] = value;
    return pack;
}

template <int W, class T> __device__ Pack<T, W> load(const T *address) {
    return *reinterpret_cast<const Pack<T, W> *>(address);
}

// From an array that may be absent.
template <int W, class T>
__device__ Pack<T, W> load_or(const T *values, int64_t index, T otherwise) {
    return values ? load<W>(values + index) : splat<W>(otherwise);
}

template <class T, int W> __device__ void store(T *address, Pack<T, W> pack) {
    *reinterpret_cast<Pack<T, W> *>(address) = pack;
}

template <class T, int W>
__device__ void store_if_wanted(T *values, int64_t index, Pack<T, W> pack) {
    if (values)
        store(values + index, pack);
}

#define PACK_OPERATOR(sign)                                                                     \
    template <class T, int W> __device__ Pack<T, W> operator sign(Pack<T, W> a, Pack<T, W> b) { \
        EACH_LANE (i)                                                                           \
            a[i] = a[i] sign b[i];                                                              \
        return a;                                                                               \
    }                                                                                           \
    template <class T, int W> __device__ Pack<T, W> operator sign(Pack<T, W> a, T b) {          \
        return a sign splat<W>(b);                                                              \
    }
PACK_OPERATOR(+)
PACK_OPERATOR(-)
PACK_OPERATOR(*)
PACK_OPERATOR(/)

// Doubles are for checking gradients, and not worth a second copy of each kernel.
template <class T> constexpr int WIDE = sizeof(T) == sizeof(float) ? 4 : 1;

inline bool starts_a_pack(const Tensor4D *tensor) {
    return !tensor || (uintptr_t)tensor->data % (4 * t4_dtype_size(tensor->dtype)) == 0;
}

// Whether dense tensors with rows of this length, some of which may be NULL, split into wide packs.
template <class... Tensors> bool fit_packs(int64_t row_length, const Tensors *...tensors) {
    return row_length % 4 == 0 && (starts_a_pack(tensors) && ...);
}

// The same memory as a row-major tensor of another shape, borrowed.
inline Tensor4D dense_view(const Tensor4D *tensor, T4Shape shape) {
    Tensor4D view = *tensor;
    view.shape = shape;
    t4_set_dense_strides(&view, t4_row_major_order(shape.rank));
    return view;
}

// The wide or the narrow form of a template on T and W.
#define BY_WIDTH(is_wide, function) ((is_wide) ? function<T, WIDE<T>> : function<T, 1>)

} // namespace t4_cuda

#endif
