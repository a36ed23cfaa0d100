// Stands in for the part of cuDNN that src/cuda uses.
#ifndef CUDA_SIM_CUDNN_H
#define CUDA_SIM_CUDNN_H

#include <cuda_runtime.h>

enum cudnnStatus_t { CUDNN_STATUS_SUCCESS, CUDNN_STATUS_NOT_SUPPORTED };
enum cudnnDataType_t { CUDNN_DATA_FLOAT, CUDNN_DATA_BFLOAT16 };
enum cudnnTensorFormat_t { CUDNN_TENSOR_NHWC };
enum cudnnConvolutionMode_t { CUDNN_CROSS_CORRELATION };
enum cudnnMathType_t { CUDNN_DEFAULT_MATH, CUDNN_TENSOR_OP_MATH, CUDNN_FMA_MATH };
enum cudnnDeterminism_t { CUDNN_NON_DETERMINISTIC, CUDNN_DETERMINISTIC };

using cudnnHandle_t = struct SimDnn *;
using cudnnTensorDescriptor_t = struct SimTensor *;
using cudnnFilterDescriptor_t = struct SimFilter *;
using cudnnConvolutionDescriptor_t = struct SimConvolution *;

const char *cudnnGetErrorString(cudnnStatus_t status);
cudnnStatus_t cudnnCreate(cudnnHandle_t *handle);
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream);
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensor);
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filter);
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *conv);
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w);
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w);
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t conv, int pad_h,
                                              int pad_w, int stride_h, int stride_w, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute);
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t conv, int groups);
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t conv, cudnnMathType_t math);

// X(name in calls, name in types, first operand, second operand, result)
#define SIM_CONVOLUTION_PASSES(X)                             \
    X(Forward, Fwd, SimTensor, SimFilter, SimTensor)          \
    X(BackwardData, BwdData, SimFilter, SimTensor, SimTensor) \
    X(BackwardFilter, BwdFilter, SimTensor, SimTensor, SimFilter)

#define SIM_DECLARE_PASS(Pass, Short, A, B, Result)                                            \
    enum cudnnConvolution##Short##Algo_t : int{};                                              \
    struct cudnnConvolution##Short##AlgoPerf_t {                                               \
        cudnnConvolution##Short##Algo_t algo;                                                  \
        cudnnStatus_t status;                                                                  \
        cudnnDeterminism_t determinism;                                                        \
    };                                                                                         \
    cudnnStatus_t cudnnGetConvolution##Pass##Algorithm_v7(                                     \
        SimDnn *, A *, B *, SimConvolution *, Result *, int wanted, int *count,                \
        cudnnConvolution##Short##AlgoPerf_t *offers);                                          \
    cudnnStatus_t cudnnGetConvolution##Pass##WorkspaceSize(                                    \
        SimDnn *, A *, B *, SimConvolution *, Result *, cudnnConvolution##Short##Algo_t,       \
        size_t *bytes);                                                                        \
    cudnnStatus_t cudnnConvolution##Pass(SimDnn *, const void *alpha, A *, const void *a, B *, \
                                         const void *b, SimConvolution *,                      \
                                         cudnnConvolution##Short##Algo_t, void *workspace,     \
                                         size_t bytes, const void *beta, Result *, void *result);
SIM_CONVOLUTION_PASSES(SIM_DECLARE_PASS)

#endif
