// Finding and converting the elements of tensors with any strides and dtypes.
#ifndef T4_CUDA_KERNELS_STRIDED_CUH
#define T4_CUDA_KERNELS_STRIDED_CUH

#include "cuda/kernels/kernel.cuh"
#include "tensor/convert.h"

extern "C" {
#include "tensor/loops.h"
}

namespace t4_cuda {

template <int N> struct Offsets { int64_t of[N]; };

// Turns a thread's index into an offset in each of N tensors. Axis 0 is the fastest.
template <int N> struct Walk {
    int rank = 0;
    int64_t count = 1;
    Divisor size[T4_MAX_RANK];
    int64_t stride[T4_MAX_RANK][N] = {};

    Walk() = default;

    // Over all of the loops, `width` elements at a time.
    Walk(const T4Loops &loops, int width) {
        for (int axis = 0; axis < loops.rank; axis++)
            add(loops, axis, axis == 0 ? width : 1);
    }

    void add(const T4Loops &loops, int axis, int width = 1) {
        if (loops.size[axis] == width)
            return;
        for (int i = 0; i < N && i < loops.operands; i++)
            stride[rank][i] = loops.stride[axis][i] * width;
        size[rank] = loops.size[axis] / width;
        count *= size[rank++].size;
    }

    __device__ Offsets<N> at(int64_t index) const {
        Offsets<N> offsets = {};
#pragma unroll
        for (int axis = 0; axis < T4_MAX_RANK; axis++) {
            bool is_last = axis + 1 >= rank;
            int64_t place = is_last ? index : size[axis].peel(index);
            for (int i = 0; i < N; i++)
                offsets.of[i] += place * stride[axis][i];
            if (is_last)
                break;
        }
        return offsets;
    }
};

// Whether each operand has wide packs along the fastest axis, or is an input that stays put there.
inline bool walk_in_packs(const T4Loops &loops) {
    for (int i = 0; i < loops.operands; i++) {
        if (i > 0 && loops.stride[0][i] == 0)
            continue;
        if (loops.stride[0][i] != 1 || !fit_packs(loops.size[0], loops.tensors[i]))
            return false;
        for (int axis = 1; axis < loops.rank; axis++)
            if (loops.stride[axis][i] % 4 != 0)
                return false;
    }
    return true;
}

template <int W, class T> __device__ Pack<T, W> load_or_splat(const T *address, bool broadcast) {
    return broadcast ? splat<W>(*address) : load<W>(address);
}

#define LOAD_CASE(row, Type, widened, narrowed)                                          \
    case row: {                                                                          \
        Pack<Type, W> stored = load_or_splat<W>((const Type *)data + offset, broadcast); \
        EACH_LANE (i) {                                                                  \
            Type v = stored[i];                                                          \
            values[i] = (T)(widened);                                                    \
        }                                                                                \
    } break;

#define STORE_CASE(row, Type, widened, narrowed) \
    case row: {                                  \
        Pack<Type, W> stored;                    \
        EACH_LANE (i) {                          \
            T v = values[i];                     \
            stored[i] = narrowed;                \
        }                                        \
        store((Type *)data + offset, stored);    \
    } break;

template <class T, int W>
__device__ Pack<T, W> load_as(const void *data, T4Dtype dtype, int64_t offset, bool broadcast) {
    Pack<T, W> values = {};
    switch (dtype) { T4_CONVERSIONS(LOAD_CASE) }
    return values;
}

template <class T, int W>
__device__ void store_as(void *data, T4Dtype dtype, int64_t offset, Pack<T, W> values) {
    switch (dtype) { T4_CONVERSIONS(STORE_CASE) }
}

// Copies one element of `size` bytes, bit for bit.
__device__ inline void move_element(void *out, int64_t to, const void *in, int64_t from, int size) {
    if (size == 4)
        ((uint32_t *)out)[to] = ((const uint32_t *)in)[from];
    else if (size == 8)
        ((uint64_t *)out)[to] = ((const uint64_t *)in)[from];
    else if (size == 2)
        ((uint16_t *)out)[to] = ((const uint16_t *)in)[from];
    else
        ((uint8_t *)out)[to] = ((const uint8_t *)in)[from];
}

} // namespace t4_cuda

#endif
