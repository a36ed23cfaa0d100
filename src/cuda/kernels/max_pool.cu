// Max pooling.
#include "cuda/kernels/image.cuh"

namespace t4_cuda {

template <class T, int W>
static void forward(Tensor4D *y, Tensor4D *winners, const Tensor4D *x, T4Window window) {
    T *out = writing<T>(y);
    int32_t *places = writing<int32_t>(winners);
    const T *in = reading<T>(x);
    Image image(x);
    for_each_spot<W>(y, [=] __device__(int64_t offset, Spot spot) {
        int64_t top = spot.y * window.stride[0] - window.pad[0],
                left = spot.x * window.stride[1] - window.pad[1];
        int64_t bottom = lesser(top + window.kernel[0], image.height),
                right = lesser(left + window.kernel[1], image.width);
        top = greater<int64_t>(top, 0);
        left = greater<int64_t>(left, 0);
        Pack<T, W> best = splat<W>((T)-INFINITY);
        Pack<int32_t, W> winner = splat<W>((int32_t)(top * image.width + left));
        for (int64_t row = top; row < bottom; row++) {
            for (int64_t column = left; column < right; column++) {
                Pack<T, W> values = load<W>(in + image.offset(spot, row, column));
                EACH_LANE (i) {
                    if (values[i] > best[i] || isnan(values[i])) {
                        best[i] = values[i];
                        winner[i] = (int32_t)(row * image.width + column);
                    }
                }
            }
        }
        store(out + offset, best);
        store_if_wanted(places, offset, winner);
    });
}

// The windows along one axis that cover a pixel.
struct Covering {
    int64_t kernel, pad, count;
    Divisor stride;

    __device__ int64_t begin(int64_t at) const {
        return stride.quotient(greater<int64_t>(at + pad - kernel + stride.size, 0));
    }
    __device__ int64_t end(int64_t at) const {
        return lesser(stride.quotient(at + pad) + 1, count);
    }
};

template <class T, int W>
static void backward(Tensor4D *x_grad, const Tensor4D *grad, const Tensor4D *winners,
                     T4Window window) {
    T *out = writing<T>(x_grad);
    const T *in = reading<T>(grad);
    const int32_t *places = reading<int32_t>(winners);
    Image pooled(grad);
    Covering rows = {window.kernel[0], window.pad[0], pooled.height, window.stride[0]};
    Covering columns = {window.kernel[1], window.pad[1], pooled.width, window.stride[1]};
    int64_t width = Image(x_grad).width;
    for_each_spot<W>(x_grad, [=] __device__(int64_t offset, Spot spot) {
        Pack<T, W> sum = {};
        for (int64_t row = rows.begin(spot.y); row < rows.end(spot.y); row++) {
            for (int64_t column = columns.begin(spot.x); column < columns.end(spot.x); column++) {
                Pack<int32_t, W> winner = load<W>(places + pooled.offset(spot, row, column));
                Pack<T, W> values = load<W>(in + pooled.offset(spot, row, column));
                EACH_LANE (i)
                    sum[i] += winner[i] == spot.y * width + spot.x ? values[i] : 0;
            }
        }
        store(out + offset, sum);
    });
}

template <class T>
void max_pool(Tensor4D *y, Tensor4D *winners, const Tensor4D *x, T4Window window) {
    BY_WIDTH(fit_packs(x->shape.dims[1], y, winners, x), forward)(y, winners, x, window);
}

template <class T>
void max_pool_backward(Tensor4D *x_grad, const Tensor4D *grad, const Tensor4D *winners,
                       T4Window window) {
    BY_WIDTH(fit_packs(grad->shape.dims[1], x_grad, grad, winners), backward)
    (x_grad, grad, winners, window);
}

T4_POOL_KERNELS(INSTANTIATE)

} // namespace t4_cuda
