// How f32 tensors are multiplied. These settings belong to the calling thread. On the CPU only bf16
// changes anything, and only with AVX-512 BF16, in the products that it makes faster.
#ifndef TENSOR4D_GPU_H
#define TENSOR4D_GPU_H

#include "base.h"

T4_API_BEGIN

// Weights, gradients and sums are f32 in every mode. Cards before compute capability 8.0 have
// neither TF32 nor bf16, and always work as in the strict mode.
typedef enum {
    T4_PRECISION_TF32, // PyTorch's default: TF32 in convolutions, fp32 in matrix products
    T4_PRECISION_FP32, // strict: fp32 everywhere
    T4_PRECISION_BF16, // mixed: convolutions and matrix products round their operands to bf16
} T4Precision;

// The default is T4_PRECISION_TF32, or what the environment variable T4_PRECISION names.
T4Precision t4_precision(void);
bool t4_set_precision(T4Precision precision);
// The same by name, "tf32", "fp32" or "bf16", for a command line.
bool t4_set_precision_named(const char *name);

// Whether convolutions go through cuDNN where it covers them, instead of im2col and cuBLAS. The
// default is false, unless the environment variable T4_CUDNN is 1.
bool t4_uses_cudnn(void);
void t4_use_cudnn(bool enabled);

T4_API_END

#endif
