// The pools of device memory.
#include "cuda/runtime.cuh"

#include <stdlib.h>

extern "C" {
#include "tensor/diagnostics.h"
}

namespace t4_cuda {

// cudaMalloc() aligns to 256 bytes, and cuBLAS asks that of its workspace.
enum { ALIGNMENT = 256, LARGE_BLOCK = 1 << 20 };

// ---- Freeing

struct LateFree {
    void *memory;
    LateFree *next;
};

static pthread_mutex_t free_lock = PTHREAD_MUTEX_INITIALIZER;
static int captures;
static LateFree *late_frees;

// For memory from cudaMalloc(), cudaFree() first waits for the kernels that may still use it.
void free_device_memory(void *memory) {
    Lock lock(&free_lock);
    if (captures == 0) {
        cudaFree(memory);
    } else if (auto *late = static_cast<LateFree *>(malloc(sizeof(LateFree)))) {
        *late = {memory, late_frees};
        late_frees = late;
    }
}

void hold_back_frees() {
    Lock lock(&free_lock);
    captures++;
}

void resume_frees() {
    Lock lock(&free_lock);
    captures--;
    while (captures == 0 && late_frees) {
        LateFree *late = late_frees;
        late_frees = late->next;
        cudaFree(late->memory);
        free(late);
    }
}

// ---- Pools

static void *acquire(size_t bytes) {
    void *segment = nullptr;
    cudaError_t status = cudaMalloc(&segment, bytes);
    if (status == cudaErrorMemoryAllocation)
        cudaGetLastError(); // the pool reports it, with the sizes
    else if (check(status, "allocate memory"))
        return segment;
    return nullptr;
}

static void release(void *segment, size_t /*bytes*/) {
    free_device_memory(segment);
}

static constexpr T4Pool pool_with_segments(size_t bytes) {
    T4Pool pool = {};
    pool.name = "GPU";
    pool.alignment = ALIGNMENT;
    pool.segment_size = bytes;
    pool.acquire = acquire;
    pool.release = release;
    pool.lock = PTHREAD_MUTEX_INITIALIZER;
    return pool;
}

static T4Pool small_pool = pool_with_segments(4 << 20), large_pool = pool_with_segments(64 << 20);

void configure_pools() {
    small_pool.uncached = large_pool.uncached = t4_switched_on("T4_CUDA_UNCACHED");
}

T4Pool *pool_for(size_t bytes) {
    return bytes < LARGE_BLOCK ? &small_pool : &large_pool;
}

} // namespace t4_cuda
