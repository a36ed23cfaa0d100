// The CUDA back end's tables.
#include "cuda/kernels/kernel.cuh"

namespace t4_cuda {

#define TABLE_ENTRY(name, parameters) name<T>,

template <class T> static const T4Kernels *table() {
    static const T4Kernels kernels = {T4_KERNELS(TABLE_ENTRY)};
    return &kernels;
}

static const T4Kernels *kernels_for(T4Dtype compute_dtype) {
    return compute_dtype == T4_F64 ? table<double>() : table<float>();
}

static const T4Capture CAPTURE = {begin_capture, end_capture, launch_graph, destroy_graph};

} // namespace t4_cuda

using namespace t4_cuda;

const T4Backend t4_cuda_backend = {open_device, pool_for,    upload,  download,
                                   synchronize, kernels_for, &CAPTURE};
