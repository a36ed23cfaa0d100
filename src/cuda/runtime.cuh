// The CUDA back end's use of the runtime.
//
// All threads queue their work on one stream, so a block of memory can be handed out again as soon
// as it is freed: whatever used it is ahead in the queue.
#ifndef T4_CUDA_RUNTIME_CUH
#define T4_CUDA_RUNTIME_CUH

#include <cuda_runtime.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "tensor4d/gpu.h"
extern "C" {
#include "tensor/backend.h"
#include "tensor/graph.h"
#include "tensor/thread.h"
}

namespace t4_cuda {

// ---- runtime.cu

// Raises an error that says what could not be done, unless `status` is success.
bool check(cudaError_t status, const char *action);

bool open_device();
// 80 for compute capability 8.0.
int capability();
cudaStream_t work_stream();
// Where this thread's kernels go: the work stream, or the one that it is capturing.
cudaStream_t kernel_stream();
bool synchronize();

// The first error that a kernel has met, until the host reads it. Each thread has one.
struct Fault {
    enum Kind { NONE, INDEX, LABEL, SKIPPED_STEPS };
    int kind;
    int64_t value, count; // of an index or a label that is out of range
};

// In device memory. NULL and an error if there is none to be had.
Fault *fault_record();

bool begin_capture();
void *end_capture();
bool launch_graph(void *graph);
void destroy_graph(void *graph);

// ---- memory.cu

T4Pool *pool_for(size_t bytes);
void configure_pools();
void free_device_memory(void *memory);
// cudaFree() may wait for the whole device, which no capture survives, so it is put off meanwhile.
void hold_back_frees();
void resume_frees();

// ---- transfer.cu

bool upload(void *device_memory, const void *host_memory, size_t bytes);
bool download(void *host_memory, const void *device_memory, size_t bytes);

// ---- Small helpers for host code

class Lock {
  public:
    explicit Lock(pthread_mutex_t *mutex) : held(mutex) {
        pthread_mutex_lock(held);
    }
    Lock(const Lock &) = delete;
    ~Lock() {
        pthread_mutex_unlock(held);
    }

  private:
    pthread_mutex_t *held;
};

// Owns the tensors that a kernel makes for itself. The queue's order lets them go before it runs.
class Scope {
  public:
    Scope() : scope(t4_scope_begin()) {}
    Scope(const Scope &) = delete;
    ~Scope() {
        t4_scope_end(scope);
    }

  private:
    T4Scope scope;
};

// A tensor's data as a kernel's argument, or NULL for an absent one. Always go through these two:
// they are how a captured graph learns what it depends on.
template <class T = void> const T *reading(const Tensor4D *tensor) {
    if (tensor)
        t4_capture_note(tensor, false);
    return tensor ? static_cast<const T *>(tensor->data) : nullptr;
}

template <class T = void> T *writing(const Tensor4D *tensor) {
    if (tensor)
        t4_capture_note(tensor, true);
    return tensor ? static_cast<T *>(tensor->data) : nullptr;
}

// Room for `count` values until the scope ends, aligned to 256 bytes. NULL on an error.
template <class T> T *workspace(int64_t count) {
    return writing<T>(t4_empty(T4Shape{2, {count, sizeof(T)}}, T4_U8, T4_CUDA));
}

} // namespace t4_cuda

#endif
