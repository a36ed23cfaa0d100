// A filter's weights as the kernels read them.
#ifndef T4_CUDA_KERNELS_FIR_CUH
#define T4_CUDA_KERNELS_FIR_CUH

#include "cuda/kernels/kernel.cuh"

namespace t4_cuda {

// With the flip already applied.
template <class T> struct Weights {
    const T *first;     // the weight of tap (0, 0)
    int step, row_step; // row_step is 0 for a separable filter
    T gain;

    explicit Weights(const T4Fir &fir) : step(fir.flip ? 1 : -1), gain((T)fir.gain) {
        first = reading<T>(fir.filter) + (fir.flip ? 0 : t4_numel(fir.filter) - 1);
        row_step = fir.filter->shape.rank == 1 ? 0 : step * (int)fir.x.taps;
    }

    __host__ __device__ bool is_separable() const {
        return row_step == 0;
    }
    // Of a separable filter along either axis.
    __device__ T along(int tap) const {
        return first[tap * step];
    }
    // Their product is the weight of a tap, without the gain.
    __device__ T of_row(int y) const {
        return is_separable() ? along(y) : 1;
    }
    __device__ T in_row(int y, int x) const {
        return first[y * row_step + x * step];
    }
};

} // namespace t4_cuda

#endif
