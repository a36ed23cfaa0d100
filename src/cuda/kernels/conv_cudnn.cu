// Convolution over one or two axes on cuDNN, with the first deterministic algorithm that its
// heuristics offer. Nothing is chosen by timing, so every run takes the same one.
#include "cuda/kernels/conv.cuh"

#ifdef T4_WITH_CUDNN
#include "cuda/blas.cuh"

#include <cudnn.h>

namespace t4_cuda {

enum { MAX_WORKSPACE = 1 << 30, MAX_ALGORITHMS = 32, KEPT_PLANS = 512 };

// Compared as bytes, so it has no padding.
struct Problem {
    T4ConvGeometry geometry;
    int pass, dtype, tf32, unused;
};

struct Plan {
    Problem problem;
    int algorithm; // -1 if there is none
    size_t workspace;
};

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t weight;
    cudnnConvolutionDescriptor_t conv;
    Plan plans[KEPT_PLANS];
    int next_plan;
} dnn;

static bool check_dnn(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUCCESS || t4_fail("cuDNN: %s", cudnnGetErrorString(status));
}

static bool open_library() {
    return (dnn.handle || check_dnn(cudnnCreate(&dnn.handle))) &&
           (dnn.x || check_dnn(cudnnCreateTensorDescriptor(&dnn.x))) &&
           (dnn.y || check_dnn(cudnnCreateTensorDescriptor(&dnn.y))) &&
           (dnn.weight || check_dnn(cudnnCreateFilterDescriptor(&dnn.weight))) &&
           (dnn.conv || check_dnn(cudnnCreateConvolutionDescriptor(&dnn.conv))) &&
           check_dnn(cudnnSetStream(dnn.handle, kernel_stream()));
}

// ---- Describing

// cuDNN pads both sides alike, counts in int, and has its fast kernels only for aligned data.
static bool covers(const T4Conv *conv) {
    const T4ConvGeometry &g = conv->geometry;
    for (int axis = 1; axis < 3; axis++) {
        int64_t room = g.in[axis] + 2 * g.pad[axis] - (g.kernel[axis] - 1) * g.dilation[axis] - 1;
        if (g.pad[axis] < 0 || room < 0 || room > INT32_MAX ||
            room / g.stride[axis] + 1 != g.out[axis])
            return false;
    }
    return g.in[0] == 1 && g.out[0] == 1 && g.kernel[0] == 1 && g.pad[0] == 0 &&
           (t4_numel(conv->x) | t4_numel(conv->y) | t4_numel(conv->weight)) <= INT32_MAX &&
           fit_packs(0, conv->x, conv->y);
}

// The default math type allows TF32; only FMA_MATH rules it out.
static cudnnMathType_t math_type(const Problem &problem) {
    return problem.dtype == T4_BF16 ? CUDNN_TENSOR_OP_MATH
           : problem.tf32           ? CUDNN_DEFAULT_MATH
                                    : CUDNN_FMA_MATH;
}

static bool describe_tensor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int64_t batch,
                            int64_t channels, const int64_t *size) {
    return check_dnn(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NHWC, type, (int)batch,
                                                (int)channels, (int)size[1], (int)size[2]));
}

// Sizes are always given as N, C, H, W. An NHWC filter is [out, height, width, in / groups] in
// memory.
static bool describe(const Problem &problem) {
    const T4ConvGeometry &g = problem.geometry;
    cudnnDataType_t type = problem.dtype == T4_BF16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
    return describe_tensor(dnn.x, type, g.batch, g.in_channels, g.in) &&
           describe_tensor(dnn.y, type, g.batch, g.out_channels, g.out) &&
           check_dnn(cudnnSetFilter4dDescriptor(
               dnn.weight, type, CUDNN_TENSOR_NHWC, (int)g.out_channels,
               (int)(g.in_channels / g.groups), (int)g.kernel[1], (int)g.kernel[2])) &&
           check_dnn(cudnnSetConvolution2dDescriptor(dnn.conv, (int)g.pad[1], (int)g.pad[2],
                                                     (int)g.stride[1], (int)g.stride[2],
                                                     (int)g.dilation[1], (int)g.dilation[2],
                                                     CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT)) &&
           check_dnn(cudnnSetConvolutionGroupCount(dnn.conv, (int)g.groups)) &&
           check_dnn(cudnnSetConvolutionMathType(dnn.conv, math_type(problem)));
}

// ---- Planning

// The three passes have calls of one form, on the two operands and the result. Asking for the
// workspace also tells whether an algorithm works with our math type.
template <class Offer, class Ask, class Measure, class A, class B, class Result>
static void choose(Plan *plan, Ask ask, Measure measure, A a, B b, Result result) {
    Offer offers[MAX_ALGORITHMS];
    int count = 0;
    if (ask(dnn.handle, a, b, dnn.conv, result, MAX_ALGORITHMS, &count, offers) !=
        CUDNN_STATUS_SUCCESS)
        return;
    for (const Offer *offer = offers; offer < offers + count && plan->algorithm < 0; offer++)
        if (offer->status == CUDNN_STATUS_SUCCESS && offer->determinism == CUDNN_DETERMINISTIC &&
            measure(dnn.handle, a, b, dnn.conv, result, offer->algo, &plan->workspace) ==
                CUDNN_STATUS_SUCCESS &&
            plan->workspace <= MAX_WORKSPACE)
            plan->algorithm = offer->algo;
}

static const Plan *plan_for(const Problem &problem) {
    for (const Plan &plan : dnn.plans)
        if (memcmp(&plan.problem, &problem, sizeof problem) == 0)
            return &plan;
    Plan *plan = &dnn.plans[dnn.next_plan];
    dnn.next_plan = (dnn.next_plan + 1) % KEPT_PLANS;
    *plan = {problem, -1, 0};
    if (problem.pass == (int)Pass::FORWARD)
        choose<cudnnConvolutionFwdAlgoPerf_t>(plan, cudnnGetConvolutionForwardAlgorithm_v7,
                                              cudnnGetConvolutionForwardWorkspaceSize, dnn.x,
                                              dnn.weight, dnn.y);
    else if (problem.pass == (int)Pass::INPUT_GRAD)
        choose<cudnnConvolutionBwdDataAlgoPerf_t>(plan, cudnnGetConvolutionBackwardDataAlgorithm_v7,
                                                  cudnnGetConvolutionBackwardDataWorkspaceSize,
                                                  dnn.weight, dnn.y, dnn.x);
    else
        choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
            plan, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
            cudnnGetConvolutionBackwardFilterWorkspaceSize, dnn.x, dnn.y, dnn.weight);
    return plan;
}

// ---- Running

// `a` and `b` are the operands in the order of choose(). Alpha and beta are float for bf16 too.
static bool run(const Plan &plan, Tensor4D *result, const Tensor4D *a, const Tensor4D *b) {
    static const float ONE = 1, ZERO = 0;
    char *room = workspace<char>((int64_t)plan.workspace);
    if (!room || !result || !a || !b)
        return false;
    if (plan.problem.pass == (int)Pass::FORWARD)
        return check_dnn(cudnnConvolutionForward(dnn.handle, &ONE, dnn.x, reading(a), dnn.weight,
                                                 reading(b), dnn.conv,
                                                 (cudnnConvolutionFwdAlgo_t)plan.algorithm, room,
                                                 plan.workspace, &ZERO, dnn.y, writing(result)));
    if (plan.problem.pass == (int)Pass::INPUT_GRAD)
        return check_dnn(cudnnConvolutionBackwardData(
            dnn.handle, &ONE, dnn.weight, reading(a), dnn.y, reading(b), dnn.conv,
            (cudnnConvolutionBwdDataAlgo_t)plan.algorithm, room, plan.workspace, &ZERO, dnn.x,
            writing(result)));
    return check_dnn(
        cudnnConvolutionBackwardFilter(dnn.handle, &ONE, dnn.x, reading(a), dnn.y, reading(b),
                                       dnn.conv, (cudnnConvolutionBwdFilterAlgo_t)plan.algorithm,
                                       room, plan.workspace, &ZERO, dnn.weight, writing(result)));
}

// cuDNN's filter is the transpose of our [taps * group_in, out], and its result has the operands'
// dtype.
static void run_on_tensors(const Plan &plan, Pass pass, const T4Conv *conv, const Geometry &g) {
    const T4Layout out_first = {{1, 0}};
    auto dtype = (T4Dtype)plan.problem.dtype;
    Tensor4D weight = dense_view(conv->weight, {2, {g.taps * g.group_in, g.out_channels}});
    const Tensor4D *read =
        as_operand<float>(pass == Pass::INPUT_GRAD ? conv->y : conv->x, conv->in_scale, dtype);
    if (pass == Pass::WEIGHT_GRAD) {
        Tensor4D *filter = t4_empty_in(weight.shape, out_first, dtype, T4_CUDA);
        if (run(plan, filter, read, as_operand<float>(conv->y, nullptr, dtype)))
            t4_copy_into(&weight, filter);
        return;
    }
    bool forward = pass == Pass::FORWARD;
    const Tensor4D *filter = t4_copy_as(&weight, out_first, dtype);
    Tensor4D *out = forward ? conv->y : conv->x;
    Tensor4D *result =
        dtype == T4_F32 ? out : t4_empty_in(out->shape, t4_order_of(out), dtype, T4_CUDA);
    if (run(plan, result, forward ? read : filter, forward ? filter : read) &&
        (result == out || t4_copy_into(out, result)))
        run_epilogue<float>(out, out, conv->epilogue, forward ? g.out_channels : g.in_channels,
                            forward ? g.positions : g.pixels);
}

bool convolve_with_cudnn(Pass pass, const T4Conv *conv, const Geometry &geometry) {
    if (!covers(conv))
        return false;
    Scope scope;
    Lock lock(&library_lock);
    Arithmetic arithmetic = arithmetic_for(T4_F32, true);
    Problem problem = {conv->geometry, (int)pass, arithmetic.operands, arithmetic.tf32, 0};
    if (!open_library() || !describe(problem))
        return true;
    const Plan *plan = plan_for(problem);
    if (plan->algorithm >= 0)
        run_on_tensors(*plan, pass, conv, geometry);
    return plan->algorithm >= 0;
}

} // namespace t4_cuda

#else

bool t4_cuda::convolve_with_cudnn(Pass /*pass*/, const T4Conv * /*conv*/,
                                  const Geometry & /*geometry*/) {
    t4_fail("this build has no cuDNN; install it and rebuild with `make CUDA=1 CUDNN=1`");
    return true;
}

#endif
