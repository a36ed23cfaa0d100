// Stands in for the part of the CUDA runtime and language that src/cuda uses, so that the host's
// C++ compiler can build it. docs/gpu.md says what the simulation does and does not catch.
#ifndef CUDA_SIM_CUDA_RUNTIME_H
#define CUDA_SIM_CUDA_RUNTIME_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// ---- The language. One block runs at a time, so its shared memory can be static.

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned along_x = 1, unsigned along_y = 1, unsigned along_z = 1)
        : x(along_x), y(along_y), z(along_z) {}
};

extern dim3 gridDim, blockDim, blockIdx, threadIdx;

namespace sim {
uint64_t shuffle_xor(unsigned mask, uint64_t bits, int distance);
}

void __syncthreads();

template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = sim::shuffle_xor(mask, bits, distance);
    memcpy(&value, &bits, sizeof value);
    return value;
}

inline unsigned __umulhi(unsigned a, unsigned b) {
    return (unsigned)((uint64_t)a * b >> 32);
}

inline int atomicCAS(int *address, int expected, int value) {
    int old = *address;
    *address = old == expected ? value : old;
    return old;
}

// ---- The runtime

enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation, cudaErrorNoDevice };
enum cudaDeviceAttr { cudaDevAttrComputeCapabilityMajor, cudaDevAttrComputeCapabilityMinor };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed };
enum { cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2 };

using cudaStream_t = struct SimStream *;
using cudaEvent_t = struct SimEvent *;
using cudaGraph_t = struct SimGraph *;
using cudaGraphExec_t = struct SimExecutable *;

const char *cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetLastError();
cudaError_t cudaDriverGetVersion(int *version);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int device);

cudaError_t cudaMalloc(void **address, size_t bytes);
cudaError_t cudaMallocHost(void **address, size_t bytes);
cudaError_t cudaFree(void *address);
cudaError_t cudaMemsetAsync(void *address, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    cudaStream_t stream;
};

namespace sim {

// A kernel with its arguments. std::function would do, but every kernel's file reads this header.
struct Kernel {
    virtual void run_thread() const = 0;
    virtual ~Kernel() = default;
};

template <class Call> struct BoundKernel final : Kernel {
    Call call;
    explicit BoundKernel(const Call &bound) : call(bound) {}
    void run_thread() const override {
        call();
    }
};

// Takes over `kernel`.
cudaError_t launch(const cudaLaunchConfig_t &config, const Kernel *kernel);

} // namespace sim

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               const Arguments &...arguments) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): pointers count with their own size
    static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a kernel's arguments must fit 4 KiB");
    static_assert((__is_trivially_copyable(Parameters) && ...), "arguments are copied as bytes");
    auto bind = [kernel](Parameters... copies) { return [=] { kernel(copies...); }; };
    return sim::launch(*config, new sim::BoundKernel(bind(arguments...)));
}

#endif
