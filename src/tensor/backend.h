// What a device must provide: memory, transfers and one table of kernels.
//
// Each family of kernels has a header in kernels/ with its arguments, its contract and a list
// X(name, (parameters)). A back end defines one function for each entry.
//
// The operations check all arguments and allocate all outputs first. Unless its contract says
// otherwise, a kernel gets tensors of its table's dtype (f32 or f64), on its own device, none of
// them empty. A kernel that cannot go on calls t4_fail() and returns.
#ifndef T4_TENSOR_BACKEND_H
#define T4_TENSOR_BACKEND_H

#include "tensor/kernels/conv.h"
#include "tensor/kernels/elementwise.h"
#include "tensor/kernels/fir.h"
#include "tensor/kernels/grid_sample.h"
#include "tensor/kernels/index.h"
#include "tensor/kernels/norm.h"
#include "tensor/kernels/optim.h"
#include "tensor/kernels/pool.h"
#include "tensor/kernels/resample.h"
#include "tensor/kernels/snake.h"
#include "tensor/kernels/softmax.h"
#include "tensor/memory.h"

#define T4_KERNELS(X)         \
    T4_CONV_KERNELS(X)        \
    T4_ELEMENTWISE_KERNELS(X) \
    T4_INDEX_KERNELS(X)       \
    T4_FIR_KERNELS(X)         \
    T4_GRID_SAMPLE_KERNELS(X) \
    T4_NORM_KERNELS(X)        \
    T4_OPTIM_KERNELS(X)       \
    T4_POOL_KERNELS(X)        \
    T4_RESAMPLE_KERNELS(X)    \
    T4_SNAKE_KERNELS(X)       \
    T4_SOFTMAX_KERNELS(X)

#define T4_KERNEL_POINTER(name, parameters) void(*name) parameters;

typedef struct {
    T4_KERNELS(T4_KERNEL_POINTER)
} T4Kernels;

// Capturing a thread's kernels, to launch them all at once. tensor/graph.h has the other half.
typedef struct {
    bool (*begin)(void); // from now on the thread's kernels are noted down, and do not run
    void *(*end)(void);  // NULL and an error if that gave no graph
    bool (*launch)(void *graph);
    void (*destroy)(void *graph);
} T4Capture;

typedef struct {
    // Readies the device for the calling thread, or fails with one line that says why it cannot.
    bool (*open)(void);
    // The pool that a tensor of this size comes from.
    T4Pool *(*pool)(size_t bytes);
    // The host memory may be reused as soon as either returns.
    bool (*upload)(void *device_memory, const void *host_memory, size_t bytes);
    bool (*download)(void *host_memory, const void *device_memory, size_t bytes);
    // Waits for queued work, and raises any fault that it met.
    bool (*synchronize)(void);
    const T4Kernels *(*kernels)(T4Dtype compute_dtype);
    const T4Capture *capture; // NULL for a device without graphs
} T4Backend;

extern const T4Backend t4_cpu_backend;
extern const T4Backend t4_cuda_backend; // in builds with T4_WITH_CUDA

// NULL and an error if this build lacks the device.
const T4Backend *t4_backend(T4Device device);
// The kernels for a tensor's device and compute dtype.
const T4Kernels *t4_kernels(const Tensor4D *tensor);

// Runs the map kernel on operands of any one dtype that broadcast to `out`. Unused ones are NULL.
bool t4_map_into(Tensor4D *out, T4Map map, const Tensor4D *a, const Tensor4D *b, const Tensor4D *c);

#endif
