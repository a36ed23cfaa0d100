// The epilogue, for a kernel to apply as it writes.
#ifndef T4_CUDA_KERNELS_EPILOGUE_CUH
#define T4_CUDA_KERNELS_EPILOGUE_CUH

#include "cuda/kernels/formulas.cuh"

namespace t4_cuda {

// For an output of [samples * pixels, channels] in memory. Without a T4Epilogue it changes nothing.
template <class T> struct Epilogue {
    const T *scale = nullptr, *addend = nullptr, *bias = nullptr;
    bool addend_per_pixel = false;
    T slope = 1, gain = 1, clamp = INFINITY;
    int64_t channels;
    Divisor pixels;

    Epilogue(const T4Epilogue *from, int64_t channel_count, int64_t pixel_count)
        : channels(channel_count), pixels(pixel_count) {
        if (!from)
            return;
        scale = reading<T>(from->scale);
        addend = reading<T>(from->addend);
        bias = reading<T>(from->bias);
        addend_per_pixel = t4_shape(from->addend).dims[1] == 1;
        slope = (T)from->slope;
        gain = (T)from->gain;
        clamp = (T)from->clamp;
    }

    template <int W>
    __device__ Pack<T, W> scaled(Pack<T, W> z, int64_t row, int64_t channel) const {
        return scale ? z * load<W>(scale + pixels.quotient(row) * channels + channel) : z;
    }

    template <int W> __device__ Pack<T, W> apply(Pack<T, W> z, int64_t row, int64_t channel) const {
        z = scaled(z, row, channel);
        if (addend)
            z = z + (addend_per_pixel ? splat<W>(addend[row])
                                      : load<W>(addend + row * channels + channel));
        if (bias)
            z = z + load<W>(bias + channel);
        EACH_LANE (i)
            z[i] = Formulas<T>::leaky_clamp_value(z[i] * gain, slope, clamp);
        return z;
    }

    // From the gradient of y to that of z.
    template <int W> __device__ Pack<T, W> backward(Pack<T, W> grad, Pack<T, W> y) const {
        using F = Formulas<T>;
        EACH_LANE (i)
            grad[i] = F::through_slope(grad[i] * gain, F::leaky_clamp_slope(y[i], slope, clamp));
        return grad;
    }
};

inline bool epilogue_fits_packs(const T4Epilogue *epilogue) {
    return !epilogue || fit_packs(0, epilogue->scale, epilogue->addend, epilogue->bias);
}

// A pass of its own over dense tensors, which may be one. A NULL epilogue makes no pass.
template <class T>
void run_epilogue(Tensor4D *out, const Tensor4D *in, const T4Epilogue *epilogue, int64_t channels,
                  int64_t pixels);

} // namespace t4_cuda

#endif
