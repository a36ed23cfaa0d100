// What the parts of the simulation share.
#ifndef CUDA_SIM_SIM_H
#define CUDA_SIM_SIM_H

#include "tensor/convert.h"

#include <cuda_runtime.h>
#include <functional>
#include <mutex>

namespace sim {

// Each call into the runtime holds this lock.
using Guard = std::lock_guard<std::recursive_mutex>;
inline std::recursive_mutex runtime_lock;

// Ends the process with a message: src/cuda has done what a card does not allow.
[[noreturn]] void violation(const char *what);

inline void require(bool holds, const char *otherwise) {
    if (!holds)
        violation(otherwise);
}

// ---- streams.cpp

// Work runs only when the host waits for it, so code that forgets to wait reads stale data.
void enqueue(cudaStream_t stream, std::function<void()> work);
void finish_all_streams();
bool is_capturing(cudaStream_t stream);
bool any_capture();
// For a call such as cudaMalloc(), which only a capture in the relaxed mode allows.
void note_unsafe_call();

// ---- memory.cpp

// Device memory is mapped only between these two, so the host faults if it touches any.
void open_memory();
void close_memory(bool all_work_is_done);
// That the bytes lie within one live allocation.
void require_device(const void *start, size_t bytes);

// ---- threads.cpp

void run_grid(dim3 grid, dim3 size, const Kernel &kernel);

// ---- For the libraries

// TF32 keeps 10 bits of the significand.
inline float rounded_to_tf32(float value) {
    return isnan(value) ? value : t4_bits_float((t4_float_bits(value) + 0x1000U) & ~0x1FFFU);
}

} // namespace sim

#endif
