// The gradients of a norm: a pass for the sums, and an elementwise one.
//
// With dz the gradient of the activation's input and means over each statistic's values,
//   x_grad = rstd * (w dz - mean(w dz) - x_hat * mean(w dz x_hat)).
#include "cuda/kernels/norm.cuh"

namespace t4_cuda {

template <class T, int W> struct Backward {
    using Sums = Pair<Pack<T, W>>;
    Norm<T> n;
    const T *grad;

    // dz and x_hat.
    __device__ Sums at(int64_t row, int64_t channel) const {
        Pack<T, W> x_hat = n.template normalised<W>(row, channel),
                   dy = load<W>(grad + row * n.channels + channel);
        return {n.activation.through_activation(n.affine(x_hat, row, channel), dy), x_hat};
    }
};

// Sums of dz and of dz x_hat, each either [samples, channels], or one for each statistic.
template <class T> struct Totals { T *plain, *weighted; };

template <class T> static Totals<T> new_totals(int64_t count) {
    T *plain = workspace<T>(count);
    return {plain, plain ? workspace<T>(count) : nullptr};
}

template <class T, int W>
static void sum_over_pixels(const Backward<T, W> &b, Folding size, Totals<T> out) {
    using Sums = Pair<Pack<T, W>>;
    fold<Sums>(
        size,
        [=] __device__(int64_t sample, int64_t pixel, int64_t pack) {
            Sums terms = b.at(sample * size.rows + pixel, pack * W);
            return Sums{terms.first, terms.first * terms.second};
        },
        [=] __device__(int64_t sample, int64_t pack, Sums sums) {
            store_if_wanted(out.plain, (sample * size.columns + pack) * W, sums.first);
            store_if_wanted(out.weighted, (sample * size.columns + pack) * W, sums.second);
        });
}

// Each channel counts with its weight. Without the channels' sums, each sample has one pixel.
template <class T>
static void sum_over_groups(const Backward<T, 1> &b, Totals<T> of_channels, Totals<T> out) {
    using Sums = Pair<Pack<T, 1>>;
    int64_t size = b.n.group_size.size;
    Divisor groups = b.n.groups;
    fold<Sums>(
        {b.n.samples * groups.size, size, 1},
        [=] __device__(int64_t statistic, int64_t i, int64_t) {
            int64_t sample = statistic, channel = groups.peel(sample) * size + i,
                    at = statistic * size + i;
            Pack<T, 1> weight = load_or<1>(b.n.weight, channel, (T)1);
            if (of_channels.plain)
                return Sums{weight * of_channels.plain[at], weight * of_channels.weighted[at]};
            Sums terms = b.at(sample, channel);
            return Sums{weight * terms.first, weight * terms.first * terms.second};
        },
        [=] __device__(int64_t statistic, int64_t, Sums sums) {
            out.plain[statistic] = sums.first[0];
            out.weighted[statistic] = sums.second[0];
        });
}

template <class T, int W>
static void sum_over_samples(const Norm<T> &n, Totals<T> of_channels, Totals<T> out) {
    using Sums = Pair<Pack<T, W>>;
    int64_t channels = n.channels;
    fold<Sums>(
        {1, n.samples, channels / W},
        [=] __device__(int64_t, int64_t sample, int64_t pack) {
            int64_t at = sample * channels + pack * W;
            return Sums{load<W>(of_channels.plain + at), load<W>(of_channels.weighted + at)};
        },
        [=] __device__(int64_t, int64_t pack, Sums sums) {
            store_if_wanted(out.plain, pack * W, sums.first);
            store_if_wanted(out.weighted, pack * W, sums.second);
        });
}

// Writes the parameters' gradients, and gives the totals of each statistic, or NULLs on an error.
template <class T, int W>
static Totals<T> sum_gradients(const Backward<T, W> &b, Totals<T> parameters) {
    const Norm<T> &n = b.n;
    Folding by_sample = {n.samples, n.pixels.size, n.channels / W};
    if (n.per_channel) { // the parameters' gradients are the totals, but for the weight
        Totals<T> totals = {parameters.plain ? parameters.plain : workspace<T>(n.channels),
                            parameters.weighted ? parameters.weighted : workspace<T>(n.channels)};
        sum_over_pixels(b, by_sample, totals);
        return totals;
    }
    bool for_parameters = parameters.plain || parameters.weighted;
    Totals<T> totals = new_totals<T>(n.samples * n.groups), of_channels = {};
    if (!totals.weighted)
        return {};
    if (n.pixels.size > 1) {
        if (!(of_channels = new_totals<T>(n.samples * n.channels)).weighted)
            return {};
        sum_over_pixels(b, by_sample, of_channels);
        if (for_parameters)
            sum_over_samples<T, W>(n, of_channels, parameters);
    } else if (for_parameters) {
        sum_over_pixels(b, {1, n.samples, n.channels / W}, parameters);
    }
    sum_over_groups<T>({n, b.grad}, of_channels, totals);
    return totals;
}

template <class T, int W> static void backward(const T4NormGrads *grads, const T4Norm *norm) {
    Scope scope;
    Backward<T, W> b = {{norm, false}, reading<T>(grads->grad)};
    bool measured = norm->kind != T4_NORM_FIXED;
    Totals<T> totals = {writing<T>(grads->bias_grad), writing<T>(grads->weight_grad)};
    if (measured || totals.plain || totals.weighted) {
        totals = sum_gradients(b, totals);
        if (!totals.plain || !totals.weighted)
            return;
    }
    T *x_grad = writing<T>(grads->x_grad), *addend_grad = writing<T>(grads->addend_grad);
    T share = (T)(1 / (double)(b.n.pixels.size * b.n.group_size.size));
    Divisor packs = b.n.channels / W;
    for_each(t4_numel(grads->x_grad) / W, [=] __device__(int64_t i) {
        int64_t row = i, channel = packs.peel(row) * W;
        Pair<Pack<T, W>> terms = b.at(row, channel);
        Pack<T, W> weight = load_or<W>(b.n.weight, channel, (T)1), slope = weight * terms.first;
        if (measured) {
            Pack<T, W> drift =
                terms.second * b.n.template statistics<W>(totals.weighted, row, channel);
            if (b.n.centred)
                drift = drift + b.n.template statistics<W>(totals.plain, row, channel);
            slope = slope - (b.n.per_channel ? drift * weight : drift) * share;
        }
        store_if_wanted(addend_grad, i * W, terms.first);
        store(x_grad + i * W, slope * b.n.template statistics<W>(b.n.rstd, row, channel));
    });
}

template <class T> void norm_backward(const T4NormGrads *grads, const T4Norm *norm) {
    bool wide =
        norm_fits_packs(norm) && fit_packs(0, grads->grad, grads->x_grad, grads->weight_grad,
                                           grads->bias_grad, grads->addend_grad);
    BY_WIDTH(wide, backward)(grads, norm);
}

INSTANTIATE(norm_backward, (const T4NormGrads *, const T4Norm *))

} // namespace t4_cuda
