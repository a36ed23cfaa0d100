// Normalisation: a pass for the statistics, and an elementwise one.
#include "cuda/kernels/norm.cuh"

namespace t4_cuda {

// Merged as by Chan, Golub and LeVeque. The values are taken relative to the first of their kind,
// so a large mean costs no digits.
template <class T, int W> struct Moments {
    Pack<T, W> mean, squares; // the sum of squared distances from the mean
    T count;

    __device__ Moments operator+(const Moments &other) const {
        T total = count + other.count, share = other.count / total;
        Pack<T, W> step = other.mean - mean;
        return {mean + step * share, squares + other.squares + step * step * (count * share),
                total};
    }
};

template <class T> struct StatisticWriter {
    T *mean, *rstd, *running_mean, *running_var;
    T eps, momentum;
    bool centred;

    __device__ void write(int64_t index, T average, T squares, T count) const {
        if (mean)
            mean[index] = centred ? average : 0;
        rstd[index] = 1 / sqrt(squares / count + (centred ? 0 : average * average) + eps);
        if (running_mean) {
            running_mean[index] = (1 - momentum) * running_mean[index] + momentum * average;
            running_var[index] =
                (1 - momentum) * running_var[index] + momentum * squares / (count - 1);
        }
    }
};

// Over the pixels. The moments of each channel go to `partial` if there is one, and else are final.
template <class T, int W>
static void measure_channels(const Norm<T> &n, StatisticWriter<T> writer, Moments<T, 1> *partial) {
    const T *x = n.x;
    int64_t channels = n.channels, sample_size = n.pixels.size * channels;
    fold<Moments<T, W>>(
        {n.samples, n.pixels.size, channels / W},
        [=] __device__(int64_t sample, int64_t pixel, int64_t pack) {
            const T *first = x + sample * sample_size + pack * W;
            return Moments<T, W>{load<W>(first + pixel * channels) - load<W>(first), {}, 1};
        },
        [=] __device__(int64_t sample, int64_t pack, Moments<T, W> sum) {
            const T *first = x + sample * sample_size + pack * W;
            EACH_LANE (i) {
                int64_t index = sample * channels + pack * W + i;
                if (partial)
                    partial[index] = {{{sum.mean[i]}}, {{sum.squares[i]}}, sum.count};
                else
                    writer.write(index, first[i] + sum.mean[i], sum.squares[i], sum.count);
            }
        });
}

// Over the channels of each group. Without `partial`, each sample has one pixel.
template <class T>
static void measure_groups(const Norm<T> &n, StatisticWriter<T> writer,
                           const Moments<T, 1> *partial) {
    const T *x = n.x;
    int64_t size = n.group_size.size, sample_size = n.pixels.size * n.channels;
    Divisor groups = n.groups;
    auto first_of = [=] __device__(int64_t statistic) {
        int64_t group = groups.peel(statistic);
        return x + statistic * sample_size + group * size;
    };
    fold<Moments<T, 1>>(
        {n.samples * n.groups, size, 1},
        [=] __device__(int64_t statistic, int64_t channel, int64_t) {
            Moments<T, 1> own =
                partial ? partial[statistic * size + channel] : Moments<T, 1>{{}, {}, 1};
            const T *first = first_of(statistic);
            own.mean[0] += first[channel] - first[0];
            return own;
        },
        [=] __device__(int64_t statistic, int64_t, Moments<T, 1> sum) {
            writer.write(statistic, *first_of(statistic) + sum.mean[0], sum.squares[0], sum.count);
        });
}

template <class T, int W>
static bool measure(const Norm<T> &n, double eps, const T4RunningStatistics *running) {
    StatisticWriter<T> writer = {n.mean,
                                 n.rstd,
                                 writing<T>(running ? running->mean : nullptr),
                                 writing<T>(running ? running->var : nullptr),
                                 (T)eps,
                                 running ? (T)running->momentum : 0,
                                 n.centred};
    if (n.per_channel) {
        measure_channels<T, W>(n, writer, nullptr);
        return true;
    }
    Moments<T, 1> *partial = nullptr;
    if (n.pixels.size > 1) {
        if (!(partial = workspace<Moments<T, 1>>(n.samples * n.channels)))
            return false;
        measure_channels<T, W>(n, writer, partial);
    }
    measure_groups<T>(n, writer, partial);
    return true;
}

template <class T, int W>
static void forward(Tensor4D *y, const T4Norm *norm, const T4RunningStatistics *running) {
    Scope scope;
    bool measures = norm->kind != T4_NORM_FIXED;
    Norm<T> n(norm, measures);
    if (measures && !measure<T, W>(n, norm->eps, running))
        return;
    T *out = writing<T>(y);
    Divisor packs = n.channels / W;
    for_each(t4_numel(y) / W, [=] __device__(int64_t i) {
        int64_t row = i, channel = packs.peel(row) * W;
        store(out + i * W, n.activation.activate(
                               n.affine(n.template normalised<W>(row, channel), row, channel)));
    });
}

template <class T>
void norm_forward(Tensor4D *y, const T4Norm *norm, const T4RunningStatistics *running) {
    BY_WIDTH(norm_fits_packs(norm) && starts_a_pack(y), forward)(y, norm, running);
}

INSTANTIATE(norm_forward, (Tensor4D *, const T4Norm *, const T4RunningStatistics *))

} // namespace t4_cuda
