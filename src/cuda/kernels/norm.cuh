// What the forward and backward passes of a norm share.
#ifndef T4_CUDA_KERNELS_NORM_CUH
#define T4_CUDA_KERNELS_NORM_CUH

#include "cuda/kernels/fold.cuh"
#include "cuda/kernels/formulas.cuh"

namespace t4_cuda {

// x as [samples, pixels, channels]. For one statistic a channel, the batch is a single sample.
template <class T> struct Norm {
    int64_t samples, channels, groups;
    Divisor pixels, group_size;
    bool per_channel, per_row, centred;
    const T *x, *weight, *bias, *addend;
    T *mean, *rstd;
    Formula<T> activation;

    Norm(const T4Norm *norm, bool writes_statistics)
        : samples(norm->samples), channels(norm->channels), groups(norm->groups),
          pixels(norm->pixels),
          per_channel(norm->kind == T4_NORM_BATCH || norm->kind == T4_NORM_FIXED),
          per_row(norm->kind == T4_NORM_LAYER || norm->kind == T4_NORM_RMS),
          centred(norm->kind != T4_NORM_RMS), x(reading<T>(norm->x)),
          weight(reading<T>(norm->weight)), bias(reading<T>(norm->bias)),
          addend(reading<T>(norm->addend)),
          mean(writes_statistics ? writing<T>(norm->mean) : (T *)reading<T>(norm->mean)),
          rstd(writes_statistics ? writing<T>(norm->rstd) : (T *)reading<T>(norm->rstd)),
          activation(norm->activation) {
        if (per_channel) {
            pixels = samples * pixels.size;
            samples = 1;
        }
        groups = per_channel ? channels : per_row ? 1 : groups;
        group_size = channels / groups;
    }

    // From an array with one value a statistic.
    template <int W>
    __device__ Pack<T, W> statistics(const T *values, int64_t row, int64_t channel) const {
        if (per_channel)
            return load<W>(values + channel);
        Pack<T, W> pack;
        values += pixels.quotient(row) * groups;
        EACH_LANE (i)
            pack[i] = values[group_size.quotient(channel + i)];
        return pack;
    }

    template <int W> __device__ Pack<T, W> normalised(int64_t row, int64_t channel) const {
        Pack<T, W> values = load<W>(x + row * channels + channel);
        if (centred)
            values = values - statistics<W>(mean, row, channel);
        return values * statistics<W>(rstd, row, channel);
    }

    // The activation's input.
    template <int W>
    __device__ Pack<T, W> affine(Pack<T, W> x_hat, int64_t row, int64_t channel) const {
        return x_hat * load_or<W>(weight, channel, (T)1) + load_or<W>(bias, channel, (T)0) +
               load_or<W>(addend, row * channels + channel, (T)0);
    }
};

inline bool norm_fits_packs(const T4Norm *norm) {
    return fit_packs(norm->channels, norm->x, norm->weight, norm->bias, norm->addend, norm->mean,
                     norm->rstd);
}

} // namespace t4_cuda

#endif
