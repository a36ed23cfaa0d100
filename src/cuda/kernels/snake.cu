// Snake and its gradients.
#include "cuda/kernels/fold.cuh"

namespace t4_cuda {

// t4_snake_divisor(), without leaving T for each element.
template <class T> static __device__ T divisor_of(T beta) {
    return fabs(beta) < (T)T4_SNAKE_LEAST_DIVISOR ? (T)t4_snake_divisor(beta) : beta;
}

template <class T, int W> static void forward(Tensor4D *y, const T4Snake *snake) {
    T *out = writing<T>(y);
    const T *x = reading<T>(snake->x), *alpha = reading<T>(snake->alpha),
            *beta = reading<T>(snake->beta);
    Divisor packs = t4_numel(snake->alpha) / W;
    for_each(t4_numel(y) / W, [=] __device__(int64_t index) {
        int64_t row = index, channel = packs.peel(row) * W;
        Pack<T, W> values = load<W>(x + index * W);
        EACH_LANE (i) {
            T wave = sin(alpha[channel + i] * values[i]);
            values[i] += wave * wave / divisor_of(beta[channel + i]);
        }
        store(out + index * W, values);
    });
}

template <class T> void snake_forward(Tensor4D *y, const T4Snake *snake) {
    BY_WIDTH(fit_packs(t4_numel(snake->alpha), y, snake->x), forward)(y, snake);
}

template <class T> void snake_backward(const T4SnakeGrads *grads, const T4Snake *snake) {
    const T *x = reading<T>(snake->x), *alpha = reading<T>(snake->alpha),
            *beta = reading<T>(snake->beta);
    const T *grad = reading<T>(grads->grad);
    T *x_grad = writing<T>(grads->x_grad), *alpha_grad = writing<T>(grads->alpha_grad),
      *beta_grad = writing<T>(grads->beta_grad);
    int64_t channels = t4_numel(snake->alpha);
    fold<Pair<T>>(
        {1, t4_numel(snake->x) / channels, channels},
        [=] __device__(int64_t, int64_t row, int64_t channel) {
            int64_t at = row * channels + channel;
            T value = x[at], dy = grad[at], angle = alpha[channel] * value;
            T wave = sin(angle), doubled = 2 * wave * cos(angle);
            x_grad[at] = dy * (1 + alpha[channel] * doubled / divisor_of(beta[channel]));
            return Pair<T>{dy * value * doubled, dy * wave * wave};
        },
        [=] __device__(int64_t, int64_t channel, Pair<T> sums) {
            alpha_grad[channel] = sums.first / divisor_of(beta[channel]);
            beta_grad[channel] = (T)(sums.second * t4_snake_beta_slope(beta[channel]));
        });
}

T4_SNAKE_KERNELS(INSTANTIATE)

} // namespace t4_cuda
