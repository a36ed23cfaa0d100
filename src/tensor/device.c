// Finds the back end of a device.
#include "tensor/backend.h"
#include "tensor/thread.h"

#include <string.h>

static _Thread_local T4Device current_device = T4_CPU;

const char *t4_device_name(T4Device device) {
    return device == T4_CPU ? "cpu" : "cuda";
}

const T4Backend *t4_backend(T4Device device) {
    if (device == T4_CPU)
        return &t4_cpu_backend;
    if (device != T4_CUDA)
        return t4_fail("there is no device number %d", (int)device);
#ifdef T4_WITH_CUDA
    return &t4_cuda_backend;
#else
    return t4_fail("this build has no CUDA support; rebuild with `make CUDA=1`");
#endif
}

const T4Kernels *t4_kernels(const Tensor4D *tensor) {
    return t4_backend(tensor->device)->kernels(t4_compute_dtype(tensor->dtype));
}

bool t4_set_device(T4Device device) {
    const T4Backend *backend = t4_backend(device);
    if (!backend || !backend->open())
        return false;
    current_device = device;
    return true;
}

bool t4_set_device_named(const char *name) {
    if (!t4_given(name))
        return false;
    for (T4Device device = T4_CPU; device <= T4_CUDA; device++)
        if (strcmp(name, t4_device_name(device)) == 0)
            return t4_set_device(device);
    return t4_fail("unknown device \"%s\"; the devices are cpu and cuda", name);
}

T4Device t4_current_device(void) {
    return current_device;
}

bool t4_synchronize(void) {
    return t4_backend(current_device)->synchronize() && !t4_error();
}

// A back end has one pool, or one for small and one for large blocks.
T4Memory t4_memory(T4Device device) {
    const T4Backend *backend = t4_backend(device);
    if (!backend)
        return (T4Memory){0};
    T4Memory large = t4_pool_usage(backend->pool(SIZE_MAX));
    if (backend->pool(0) == backend->pool(SIZE_MAX))
        return large;
    T4Memory small = t4_pool_usage(backend->pool(0));
    return (T4Memory){large.in_use + small.in_use, large.peak + small.peak,
                      large.reserved + small.reserved};
}

void t4_trim_memory(T4Device device) {
    const T4Backend *backend = t4_backend(device);
    if (backend) {
        t4_pool_trim(backend->pool(0));
        t4_pool_trim(backend->pool(SIZE_MAX));
    }
    if (device == T4_CPU)
        t4_trim_thread_workspaces();
}
