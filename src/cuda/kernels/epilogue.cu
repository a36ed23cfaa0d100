// The epilogue as a pass of its own, and its gradients in another.
#include "cuda/kernels/epilogue.cuh"

#include "cuda/kernels/fold.cuh"

namespace t4_cuda {

template <class T, int W>
static void finish_packs(Tensor4D *out, const Tensor4D *in, const Epilogue<T> &finish) {
    T *target = writing<T>(out);
    const T *source = reading<T>(in);
    Divisor packs = finish.channels / W;
    for_each(t4_numel(out) / W, [=] __device__(int64_t i) {
        int64_t row = i, channel = packs.peel(row) * W;
        store(target + i * W, finish.apply(load<W>(source + i * W), row, channel));
    });
}

template <class T>
void run_epilogue(Tensor4D *out, const Tensor4D *in, const T4Epilogue *epilogue, int64_t channels,
                  int64_t pixels) {
    bool wide = fit_packs(channels, out, in) && epilogue_fits_packs(epilogue);
    if (epilogue)
        BY_WIDTH(wide, finish_packs)(out, in, Epilogue<T>(epilogue, channels, pixels));
}

template <class T> void epilogue(Tensor4D *out, const Tensor4D *in, const T4Epilogue *epilogue) {
    run_epilogue<T>(out, in, epilogue, out->shape.dims[1], t4_count_from(out->shape, 2));
}

// ---- Backward

// Writes the gradients of one pack, and gives its terms of the bias's and the scale's.
template <class T, int W> struct PackGradients {
    Epilogue<T> epilogue;
    const T *grad, *y, *value;
    T *z_grad, *value_grad;

    __device__ Pair<Pack<T, W>> operator()(int64_t row, int64_t channel) const {
        int64_t at = row * epilogue.channels + channel;
        Pack<T, W> dz = load<W>(grad + at), before_scale = load_or<W>(value, at, (T)0);
        if (y)
            dz = epilogue.backward(dz, load<W>(y + at));
        store_if_wanted(z_grad, at, dz);
        if (value_grad)
            store(value_grad + at, epilogue.scaled(dz, row, channel));
        return {dz, dz * before_scale};
    }
};

// `size.outer` is the number of samples, or 1 for sums over the whole batch.
template <class T, int W>
static void sum_gradients(const PackGradients<T, W> &gradients, Folding size, T *bias_sums,
                          T *scale_sums) {
    using Sums = Pair<Pack<T, W>>;
    fold<Sums>(
        size,
        [=] __device__(int64_t sample, int64_t row, int64_t pack) {
            return gradients(sample * size.rows + row, pack * W);
        },
        [=] __device__(int64_t sample, int64_t pack, Sums sums) {
            store_if_wanted(bias_sums, (sample * size.columns + pack) * W, sums.first);
            store_if_wanted(scale_sums, (sample * size.columns + pack) * W, sums.second);
        });
}

template <class T, int W>
static void backward_packs(const T4EpilogueGrads *grads, const T4Epilogue *epilogue) {
    T4Shape shape = grads->grad->shape;
    int64_t samples = shape.dims[0], channels = shape.dims[1], pixels = t4_count_from(shape, 2);
    T4Epilogue needed = *epilogue;
    needed.addend = needed.bias = nullptr;
    PackGradients<T, W> gradients = {
        {&needed, channels, pixels}, reading<T>(grads->grad),
        reading<T>(grads->y),        reading<T>(grads->scale_grad ? grads->value : nullptr),
        writing<T>(grads->z_grad),   writing<T>(grads->value_grad)};
    Divisor packs = channels / W;
    if (grads->scale_grad) {
        Scope scope;
        Tensor4D *per_sample = grads->bias_grad ? t4_empty_like(grads->scale_grad) : nullptr;
        sum_gradients(gradients, {samples, pixels, packs.size}, writing<T>(per_sample),
                      writing<T>(grads->scale_grad));
        if (per_sample) {
            Tensor4D sum = dense_view(grads->bias_grad, {2, {1, channels}});
            reduce<T>(&sum, per_sample, T4_REDUCE_SUM);
        }
    } else if (grads->bias_grad) {
        sum_gradients(gradients, {1, samples * pixels, packs.size}, writing<T>(grads->bias_grad),
                      (T *)nullptr);
    } else {
        for_each(samples * pixels * packs.size, [=] __device__(int64_t row) {
            int64_t channel = packs.peel(row) * W;
            gradients(row, channel);
        });
    }
}

template <class T>
void epilogue_backward(const T4EpilogueGrads *grads, const T4Epilogue *epilogue) {
    bool wide =
        fit_packs(grads->grad->shape.dims[1], grads->grad, grads->y, grads->value, grads->z_grad,
                  grads->value_grad, grads->scale_grad, grads->bias_grad, epilogue->scale);
    BY_WIDTH(wide, backward_packs)(grads, epilogue);
}

INSTANTIATE(run_epilogue, (Tensor4D *, const Tensor4D *, const T4Epilogue *, int64_t, int64_t))
INSTANTIATE(epilogue, (Tensor4D *, const Tensor4D *, const T4Epilogue *))
INSTANTIATE(epilogue_backward, (const T4EpilogueGrads *, const T4Epilogue *))

} // namespace t4_cuda
