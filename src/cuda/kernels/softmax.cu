// Softmax and cross entropy. A team of up to a warp of threads takes a row.
#include "cuda/kernels/kernel.cuh"

namespace t4_cuda {

// The threads along a block's x. Their number is a power of two, so no team straddles two warps.
struct Team {
    int64_t row, first, step, classes; // this thread has classes first, first + step, ...
    int64_t start, inner;              // of the row in memory, and between its classes
    bool is_spare; // past the last row: it does that row again, as a shuffle needs the whole warp

    __device__ int64_t at(int64_t i) const {
        return start + i * inner;
    }

    template <class T, class Combine> __device__ T all(T value, Combine combine) const {
        for (int distance = (int)step / 2; distance > 0; distance /= 2)
            value = combine(value, __shfl_xor_sync(0xFFFFFFFFU, value, distance));
        return value;
    }

    template <class T> __device__ T sum(T value) const {
        return all(value, [](T a, T b) { return a + b; });
    }
};

template <class Body> static __global__ void rows_kernel(T4Rows rows, Body body) {
    int64_t wanted = (int64_t)blockIdx.x * blockDim.y + threadIdx.y;
    int64_t row = lesser(wanted, rows.count - 1);
    body(Team{row, threadIdx.x, blockDim.x, rows.classes, t4_row_start(rows, row), rows.inner,
              row != wanted});
}

// Many rows that lie side by side get one thread each, so that neighbours read neighbours.
template <class Body> static void for_each_row(T4Rows rows, Body body) {
    enum { LEAST_CLASSES_A_THREAD = 2 };
    int64_t size = 1,
            largest = rows.inner > 1 && rows.count >= FULL_GRID * WARP ? 1 : (int64_t)WARP;
    while (size < largest && 2 * size * LEAST_CLASSES_A_THREAD <= rows.classes)
        size *= 2;
    int64_t teams = t4_min(BLOCK, t4_round_up(rows.count * size, WARP)) / size;
    launch(rows_kernel<Body>, t4_ceil_div(rows.count, teams), 1, dim3(size, teams), rows, body);
}

template <class T> struct Summary {
    T top, exp_sum, shifted_sum; // the sums are of x - top
};

template <class T> static __device__ Summary<T> summarise(const Team &team, const T *x) {
    T top = -INFINITY, exp_sum = 0, shifted_sum = 0;
    for (int64_t i = team.first; i < team.classes; i += team.step)
        top = fmax(top, x[team.at(i)]);
    top = team.all(top, [](T a, T b) { return fmax(a, b); });
    for (int64_t i = team.first; i < team.classes; i += team.step) {
        exp_sum += exp(x[team.at(i)] - top);
        shifted_sum += x[team.at(i)] - top;
    }
    return {top, team.sum(exp_sum), team.sum(shifted_sum)};
}

template <class T> void softmax(Tensor4D *out, const Tensor4D *x, T4Rows rows, bool logarithm) {
    T *target = writing<T>(out);
    const T *source = reading<T>(x);
    for_each_row(rows, [=] __device__(Team team) {
        Summary<T> summary = summarise(team, source);
        T log_sum = log(summary.exp_sum);
        for (int64_t i = team.first; !team.is_spare && i < team.classes; i += team.step) {
            T shifted = source[team.at(i)] - summary.top;
            target[team.at(i)] = logarithm ? shifted - log_sum : exp(shifted) / summary.exp_sum;
        }
    });
}

template <class T>
void softmax_backward(Tensor4D *x_grad, const Tensor4D *y, const Tensor4D *grad, T4Rows rows,
                      bool logarithm) {
    T *target = writing<T>(x_grad);
    const T *results = reading<T>(y), *grads = reading<T>(grad);
    for_each_row(rows, [=] __device__(Team team) {
        T sum = 0; // a spare team reads nothing, as its row may be overwritten by now
        int64_t classes = team.is_spare ? 0 : team.classes;
        for (int64_t i = team.first; i < classes; i += team.step)
            sum += grads[team.at(i)] * (logarithm ? 1 : results[team.at(i)]);
        sum = team.sum(sum);
        for (int64_t i = team.first; i < classes; i += team.step) {
            T result = results[team.at(i)], incoming = grads[team.at(i)];
            target[team.at(i)] =
                logarithm ? incoming - exp(result) * sum : result * (incoming - sum);
        }
    });
}

template <class T> void cross_entropy(const T4CrossEntropy *loss) {
    Fault *fault = fault_record();
    if (!fault)
        return;
    const T *logits = reading<T>(loss->logits), *grad = reading<T>(loss->grad);
    const void *labels = reading(loss->labels);
    T *losses = writing<T>(loss->losses), *logits_grad = writing<T>(loss->logits_grad);
    T4Dtype dtype = loss->labels->dtype;
    int64_t rows = loss->rows.count, classes = loss->rows.classes;
    T sure = (T)(1 - loss->smoothing), spread = (T)(loss->smoothing / (double)classes);
    for_each_row(loss->rows, [=] __device__(Team team) {
        Summary<T> summary = summarise(team, logits);
        if (team.is_spare)
            return;
        int64_t label = t4_index_at(labels, dtype, team.row);
        bool valid = check_range(fault, Fault::LABEL, label, classes);
        if (losses && team.first == 0) {
            T total =
                log(summary.exp_sum) - (valid ? sure * (logits[team.at(label)] - summary.top) : 0);
            losses[team.row] = spread > 0 ? total - spread * summary.shifted_sum : total;
        }
        for (int64_t i = team.first; logits_grad && i < classes; i += team.step) {
            T wanted = (i == label ? sure : 0) + spread;
            logits_grad[team.at(i)] =
                (exp(logits[team.at(i)] - summary.top) / summary.exp_sum - wanted) *
                (*grad / (T)rows);
        }
    });
}

T4_SOFTMAX_KERNELS(INSTANTIATE)

} // namespace t4_cuda
