// Softmax and cross entropy. A team of up to a warp of threads takes a row.
#include "cuda/kernels/kernel.cuh"

namespace t4_cuda {

// The threads along a block's x. Their number is a power of two, so no team straddles two warps.
struct Team {
    int64_t row, first, step, classes; // this thread has classes first, first + step, ...
    bool is_spare; // past the last row: it does that row again, as a shuffle needs the whole warp

    template <class T, class Combine> __device__ T all(T value, Combine combine) const {
        for (int distance = (int)step / 2; distance > 0; distance /= 2)
            value = combine(value, __shfl_xor_sync(0xFFFFFFFFU, value, distance));
        return value;
    }

    template <class T> __device__ T sum(T value) const {
        return all(value, [](T a, T b) { return a + b; });
    }
};

template <class Body> static __global__ void rows_kernel(int64_t rows, int64_t classes, Body body) {
    int64_t row = (int64_t)blockIdx.x * blockDim.y + threadIdx.y;
    body(Team{lesser(row, rows - 1), threadIdx.x, blockDim.x, classes, row >= rows});
}

template <class Body> static void for_each_row(int64_t rows, int64_t classes, Body body) {
    enum { LEAST_CLASSES_A_THREAD = 2 };
    int64_t size = 1;
    while (size < WARP && 2 * size * LEAST_CLASSES_A_THREAD <= classes)
        size *= 2;
    int64_t teams = t4_min(BLOCK, t4_round_up(rows * size, WARP)) / size;
    launch(rows_kernel<Body>, t4_ceil_div(rows, teams), 1, dim3(size, teams), rows, classes, body);
}

template <class T> struct Summary {
    T top, exp_sum, shifted_sum; // the sums are of x - top
};

template <class T> static __device__ Summary<T> summarise(const Team &team, const T *x) {
    T top = -INFINITY, exp_sum = 0, shifted_sum = 0;
    for (int64_t i = team.first; i < team.classes; i += team.step)
        top = fmax(top, x[i]);
    top = team.all(top, [](T a, T b) { return fmax(a, b); });
    for (int64_t i = team.first; i < team.classes; i += team.step) {
        exp_sum += exp(x[i] - top);
        shifted_sum += x[i] - top;
    }
    return {top, team.sum(exp_sum), team.sum(shifted_sum)};
}

template <class T> void softmax(Tensor4D *out, const Tensor4D *x, int64_t classes, bool logarithm) {
    T *target = writing<T>(out);
    const T *source = reading<T>(x);
    for_each_row(t4_numel(x) / classes, classes, [=] __device__(Team team) {
        const T *row = source + team.row * classes;
        Summary<T> summary = summarise(team, row);
        T log_sum = log(summary.exp_sum);
        for (int64_t i = team.first; !team.is_spare && i < classes; i += team.step) {
            T shifted = row[i] - summary.top;
            target[team.row * classes + i] =
                logarithm ? shifted - log_sum : exp(shifted) / summary.exp_sum;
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
    int64_t rows = loss->rows, classes = loss->classes;
    T sure = (T)(1 - loss->smoothing), spread = (T)(loss->smoothing / (double)classes);
    for_each_row(rows, classes, [=] __device__(Team team) {
        const T *row = logits + team.row * classes;
        Summary<T> summary = summarise(team, row);
        if (team.is_spare)
            return;
        int64_t label = t4_index_at(labels, dtype, team.row);
        bool valid = check_range(fault, Fault::LABEL, label, classes);
        if (losses && team.first == 0) {
            T total = log(summary.exp_sum) - (valid ? sure * (row[label] - summary.top) : 0);
            losses[team.row] = spread > 0 ? total - spread * summary.shifted_sum : total;
        }
        for (int64_t i = team.first; logits_grad && i < classes; i += team.step) {
            T wanted = (i == label ? sure : 0) + spread;
            logits_grad[team.row * classes + i] =
                (exp(row[i] - summary.top) / summary.exp_sum - wanted) * (*grad / (T)rows);
        }
    });
}

T4_SOFTMAX_KERNELS(INSTANTIATE)

} // namespace t4_cuda
