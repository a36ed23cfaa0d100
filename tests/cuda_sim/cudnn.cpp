// cuDNN's three convolution passes as plain loops over NHWC data, with its checks of the shapes.
#include "sim.h"

#include <cudnn.h>
#include <vector>

struct SimDnn {
    cudaStream_t stream;
};

struct SimTensor {
    cudnnDataType_t type;
    int n, c, h, w;

    size_t count() const {
        return (size_t)n * c * h * w;
    }
    size_t offset(int sample, int y, int x) const {
        return (((size_t)sample * h + y) * w + x) * c;
    }
};

struct SimFilter : SimTensor {};

struct SimConvolution {
    int pad[2], stride[2], dilation[2], groups;
    cudnnMathType_t math;
};

namespace sim {
namespace {

// The heuristics offer all of these, in this order. Only the last may be run.
enum Algorithm { UNSUPPORTED, NOT_DETERMINISTIC, TOO_HUNGRY, GOOD, ALGORITHMS };
enum Role { X, WEIGHT, Y };
constexpr size_t WORKSPACE = 1000;

struct Problem {
    SimTensor shapes[3];
    void *data[3];
    SimConvolution conv;
    Role result;

    size_t bytes(int role) const {
        return shapes[role].count() * (shapes[role].type == CUDNN_DATA_FLOAT ? 4 : 2);
    }
};

void check(const Problem &problem) {
    const auto &[x, weight, y] = problem.shapes;
    const SimConvolution &conv = problem.conv;
    auto out_size = [&](int axis, int in, int taps) {
        return 1 + (in + 2 * conv.pad[axis] - ((taps - 1) * conv.dilation[axis] + 1)) /
                       conv.stride[axis];
    };
    require(x.n == y.n && x.c == weight.c * conv.groups && y.c == weight.n &&
                y.c % conv.groups == 0 && y.h == out_size(0, x.h, weight.h) &&
                y.w == out_size(1, x.w, weight.w),
            "cuDNN: the shapes do not fit");
    require(x.type == weight.type && x.type == y.type, "cuDNN: no such mix of types");
    for (int role : {X, WEIGHT, Y})
        require_device(problem.data[role], problem.bytes(role));
}

std::vector<float> values_of(const Problem &problem, int role) {
    std::vector<float> values(problem.shapes[role].count());
    for (size_t i = 0; role != problem.result && i < values.size(); i++) {
        if (problem.shapes[role].type == CUDNN_DATA_BFLOAT16)
            values[i] = t4_from_bf16(((const uint16_t *)problem.data[role])[i]);
        else
            values[i] = ((const float *)problem.data[role])[i];
        if (problem.conv.math != CUDNN_FMA_MATH)
            values[i] = rounded_to_tf32(values[i]);
    }
    return values;
}

// One tap of one position. The three arguments point to its channels.
void add_products(const Problem &problem, float *x, float *weight, float *y) {
    const SimTensor &filter = problem.shapes[WEIGHT];
    for (int out = 0; out < filter.n; out++) {
        float *inputs = x + out / (filter.n / problem.conv.groups) * filter.c,
              *weights = weight + filter.offset(out, 0, 0);
        for (int i = 0; i < filter.c; i++) {
            if (problem.result == Y)
                y[out] += inputs[i] * weights[i];
            else if (problem.result == X)
                inputs[i] += y[out] * weights[i];
            else
                weights[i] += y[out] * inputs[i];
        }
    }
}

void convolve(const Problem &problem) {
    const auto &[x, weight, y] = problem.shapes;
    const SimConvolution &conv = problem.conv;
    std::vector<float> values[] = {values_of(problem, X), values_of(problem, WEIGHT),
                                   values_of(problem, Y)};
    for (int position = 0; position < y.n * y.h * y.w; position++) {
        for (int tap = 0; tap < weight.h * weight.w; tap++) {
            int row = position / y.w % y.h * conv.stride[0] + tap / weight.w * conv.dilation[0] -
                      conv.pad[0];
            int column =
                position % y.w * conv.stride[1] + tap % weight.w * conv.dilation[1] - conv.pad[1];
            if (row >= 0 && row < x.h && column >= 0 && column < x.w)
                add_products(problem, &values[X][x.offset(position / y.w / y.h, row, column)],
                             &values[WEIGHT][(size_t)tap * weight.c],
                             &values[Y][(size_t)position * y.c]);
        }
    }
    const std::vector<float> &result = values[problem.result];
    for (size_t i = 0; i < result.size(); i++) {
        if (x.type == CUDNN_DATA_BFLOAT16)
            ((uint16_t *)problem.data[problem.result])[i] = t4_to_bf16(result[i]);
        else
            ((float *)problem.data[problem.result])[i] = result[i];
    }
}

// The roles of the first operand, the second and the result.
constexpr Role Forward[] = {X, WEIGHT, Y}, BackwardData[] = {WEIGHT, Y, X},
               BackwardFilter[] = {X, Y, WEIGHT};

cudnnStatus_t run(const SimDnn *handle, const Role *roles, const SimConvolution *conv,
                  int algorithm, std::initializer_list<const SimTensor *> shapes,
                  std::initializer_list<const void *> data) {
    require(algorithm == GOOD, "cuDNN: an algorithm that is unfit or not deterministic");
    Problem problem = {{}, {}, *conv, roles[2]};
    for (int i = 0; i < 3; i++) {
        problem.shapes[roles[i]] = *shapes.begin()[i];
        problem.data[roles[i]] = const_cast<void *>(data.begin()[i]);
    }
    check(problem);
    enqueue(handle->stream, [problem] { convolve(problem); });
    return CUDNN_STATUS_SUCCESS;
}

template <class Offer> cudnnStatus_t list_offers(int wanted, int *count, Offer *offers) {
    for (*count = 0; *count < std::min<int>(wanted, ALGORITHMS); ++*count)
        offers[*count] = {decltype(offers->algo)(*count),
                          *count == UNSUPPORTED ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS,
                          *count == NOT_DETERMINISTIC ? CUDNN_NON_DETERMINISTIC
                                                      : CUDNN_DETERMINISTIC};
    return CUDNN_STATUS_SUCCESS;
}

template <class Object> cudnnStatus_t create(Object **object) {
    *object = new Object{};
    return CUDNN_STATUS_SUCCESS;
}

template <class Place, class Value> cudnnStatus_t set(Place &place, const Value &value) {
    place = value;
    return CUDNN_STATUS_SUCCESS;
}

} // namespace
} // namespace sim

using namespace sim;

#define DEFINE_PASS(Pass, Short, A, B, Result)                                                     \
    cudnnStatus_t cudnnGetConvolution##Pass##Algorithm_v7(                                         \
        SimDnn *, A *, B *, SimConvolution *, Result *, int wanted, int *count,                    \
        cudnnConvolution##Short##AlgoPerf_t *offers) {                                             \
        return list_offers(wanted, count, offers);                                                 \
    }                                                                                              \
    cudnnStatus_t cudnnGetConvolution##Pass##WorkspaceSize(                                        \
        SimDnn *, A *, B *, SimConvolution *, Result *, cudnnConvolution##Short##Algo_t algorithm, \
        size_t *bytes) {                                                                           \
        return set(*bytes, (int)algorithm == TOO_HUNGRY ? SIZE_MAX : WORKSPACE);                   \
    }                                                                                              \
    cudnnStatus_t cudnnConvolution##Pass(                                                          \
        SimDnn *handle, const void *alpha, A *a_shape, const void *a, B *b_shape, const void *b,   \
        SimConvolution *conv, cudnnConvolution##Short##Algo_t algorithm, void *workspace,          \
        size_t bytes, const void *beta, Result *shape, void *result) {                             \
        Guard guard(runtime_lock);                                                                 \
        require(*(const float *)alpha == 1 && *(const float *)beta == 0 && bytes >= WORKSPACE,     \
                "cuDNN: unexpected factors, or too little workspace");                             \
        require_device(workspace, bytes);                                                          \
        return run(handle, Pass, conv, algorithm, {a_shape, b_shape, shape}, {a, b, result});      \
    }
SIM_CONVOLUTION_PASSES(DEFINE_PASS)

const char *cudnnGetErrorString(cudnnStatus_t /*status*/) {
    return "CUDNN_STATUS_NOT_SUPPORTED";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    return create(handle);
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensor) {
    return create(tensor);
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filter) {
    return create(filter);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *conv) {
    return create(conv);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    return set(handle->stream, stream);
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor,
                                         cudnnTensorFormat_t /*format*/, cudnnDataType_t type,
                                         int n, int c, int h, int w) {
    return set(*tensor, SimTensor{type, n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t /*format*/, int k, int c, int h,
                                         int w) {
    return set(*filter, SimFilter{{type, k, c, h, w}});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t conv, int pad_h,
                                              int pad_w, int stride_h, int stride_w, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t /*mode*/,
                                              cudnnDataType_t compute) {
    require(pad_h >= 0 && pad_w >= 0 && compute == CUDNN_DATA_FLOAT, "cuDNN: no such convolution");
    return set(
        *conv,
        SimConvolution{
            {pad_h, pad_w}, {stride_h, stride_w}, {dilation_h, dilation_w}, 1, CUDNN_DEFAULT_MATH});
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t conv, int groups) {
    return set(conv->groups, groups);
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t conv, cudnnMathType_t math) {
    return set(conv->math, math);
}
