// Launching kernels, and what their index arithmetic needs.
#ifndef T4_CUDA_LAUNCH_CUH
#define T4_CUDA_LAUNCH_CUH

#include "cuda/runtime.cuh"

namespace t4_cuda {

enum { WARP = 32, BLOCK = 256 };
// Blocks that keep the largest cards busy. A constant, so that sums have one order on every card.
enum { FULL_GRID = 1024 };

template <class... Parameters, class... Arguments>
bool launch_on(cudaStream_t stream, void (*kernel)(Parameters...), dim3 grid, dim3 block,
               const Arguments &...arguments) {
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = block;
    config.stream = stream;
    return check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

// Only a grid's x goes up to 2^31 - 1; y and z end at 65535. So large counts belong in x.
template <class Kernel, class... Arguments>
void launch(Kernel kernel, int64_t grid_x, int64_t grid_y, dim3 block,
            const Arguments &...arguments) {
    if (grid_x > INT32_MAX)
        t4_fail("cuda: %" PRId64 " blocks are more than one launch can have", grid_x);
    else
        launch_on(kernel_stream(), kernel, dim3(grid_x, grid_y), block, arguments...);
}

template <class Body>
__global__ void __launch_bounds__(BLOCK) for_each_kernel(int64_t count, Body body) {
    int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        body(i);
}

// Calls body(i) for each i below `count`, on a thread each. Neighbouring threads get neighbours.
template <class Body> void for_each(int64_t count, Body body) {
    launch(for_each_kernel<Body>, t4_ceil_div(count, BLOCK), 1,
           t4_min(BLOCK, t4_round_up(count, WARP)), count, body);
}

template <class T> __host__ __device__ T lesser(T a, T b) {
    return a < b ? a : b;
}

template <class T> __host__ __device__ T greater(T a, T b) {
    return a > b ? a : b;
}

// A GPU has no instruction for division, so numbers below 2^31 are divided by a multiplication
// (Granlund and Montgomery, "Division by invariant integers using multiplication").
struct Divisor {
    int64_t size;
    uint32_t multiplier = 0;
    int shift = 0;

    Divisor(int64_t by = 1) : size(by) {
        if (size > INT32_MAX)
            return;
        while ((INT64_C(1) << shift) < size)
            shift++;
        multiplier = (uint32_t)((((UINT64_C(1) << shift) - size) << 32) / size + 1);
    }

    __device__ int64_t quotient(int64_t number) const {
        if ((number | size) >> 31)
            return number / size;
        return (__umulhi((uint32_t)number, multiplier) + (uint32_t)number) >> shift;
    }

    // Takes the fastest digit off an index: gives the remainder, and leaves the quotient.
    __device__ int64_t peel(int64_t &index) const {
        int64_t whole = index;
        index = quotient(whole);
        return whole - index * size;
    }
};

// Whether a position is in range. If not, the first such one is kept for the host.
__device__ inline bool check_range(Fault *fault, Fault::Kind kind, int64_t value, int64_t count) {
    if (value >= 0 && value < count)
        return true;
    if (atomicCAS(&fault->kind, Fault::NONE, kind) == Fault::NONE) {
        fault->value = value;
        fault->count = count;
    }
    return false;
}

} // namespace t4_cuda

#endif
