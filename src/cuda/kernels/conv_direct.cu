// Convolutions whose matrix products would be too thin: depthwise ones, small groups, and the
// forward pass of a first layer. They are bound by memory, and always work at full precision.
#include "cuda/kernels/conv.cuh"
#include "cuda/kernels/fold.cuh"

namespace t4_cuda {

enum { SMALL_GROUP = 16, SHORT_SUM = 32 };

static __host__ __device__ bool is_depthwise(const Geometry &g) {
    return g.group_in == 1 && g.group_out == 1;
}

// The values of x that a pack of output channels reads: one each if depthwise, else one for all.
template <int W, class T>
static __device__ Pack<T, W> inputs_at(const Geometry &g, const T *address) {
    return is_depthwise(g) ? load<W>(address) : splat<W>(*address);
}

template <class T, int W>
static void forward(const T4Conv *conv, const Tensor4D *input, const Geometry &g) {
    const T *x = reading<T>(input), *weight = reading<T>(conv->weight);
    T *y = writing<T>(conv->y);
    Epilogue<T> finish(conv->epilogue, g.out_channels, g.positions);
    Divisor packs = g.out_channels / W, group_out = g.group_out;
    for_each(g.batch * g.positions * packs.size, [=] __device__(int64_t position) {
        int64_t channel = packs.peel(position) * W,
                first_input = group_out.quotient(channel) * g.group_in;
        Pack<T, W> sum = {};
        g.each_tap<false>(g.place_of(position, g.out), [&](int64_t tap, int64_t pixel) {
            for (int64_t i = 0; pixel >= 0 && i < g.group_in; i++)
                sum = sum + inputs_at<W>(g, x + pixel * g.in_channels + first_input + i) *
                                load<W>(weight + (tap * g.group_in + i) * g.out_channels + channel);
        });
        store(y + position * g.out_channels + channel, finish.apply(sum, position, channel));
    });
}

// Wide only if depthwise.
template <class T, int W>
static void input_grad(const T4Conv *conv, const Tensor4D *grad, const Geometry &g) {
    const T *y = reading<T>(grad), *weight = reading<T>(conv->weight);
    T *x = writing<T>(conv->x);
    Epilogue<T> finish(conv->epilogue, g.in_channels, g.pixels);
    Divisor packs = g.in_channels / W, group_in = g.group_in;
    for_each(g.batch * g.pixels * packs.size, [=] __device__(int64_t pixel) {
        int64_t channel = packs.peel(pixel) * W, group = channel, i = group_in.peel(group);
        int64_t first = group * g.group_out;
        Pack<T, W> sum = {};
        g.each_tap<true>(g.place_of(pixel, g.in), [&](int64_t tap, int64_t position) {
            for (int64_t o = first; position >= 0 && o < first + g.group_out; o++)
                sum = sum + load<W>(y + position * g.out_channels + o) *
                                load<W>(weight + (tap * g.group_in + i) * g.out_channels + o);
        });
        store(x + pixel * g.in_channels + channel, finish.apply(sum, pixel, channel));
    });
}

template <class T, int W>
static void weight_grad(const T4Conv *conv, const Tensor4D *input, const Geometry &g) {
    const T *x = reading<T>(input), *y = reading<T>(conv->y);
    T *weight = writing<T>(conv->weight);
    Divisor group_in = g.group_in, group_out = g.group_out;
    int64_t channels = g.out_channels;
    fold<Pack<T, W>>(
        {g.taps * g.group_in, g.batch * g.positions, channels / W},
        [=] __device__(int64_t tap, int64_t position, int64_t pack) {
            int64_t in_channel = group_in.peel(tap) + group_out.quotient(pack * W) * g.group_in;
            int64_t pixel = g.pixel_under(g.place_of(position, g.out), tap);
            if (pixel < 0)
                return Pack<T, W>{};
            return inputs_at<W>(g, x + pixel * g.in_channels + in_channel) *
                   load<W>(y + position * channels + pack * W);
        },
        [=] __device__(int64_t row, int64_t pack, Pack<T, W> sum) {
            store(weight + row * channels + pack * W, sum);
        });
}

template <class T> bool convolve_directly(Pass pass, const T4Conv *conv, const Geometry &g) {
    bool small_groups = g.groups > 1 && g.group_in * g.group_out <= SMALL_GROUP;
    if (!small_groups && !(pass == Pass::FORWARD && g.taps * g.group_in <= SHORT_SUM))
        return false;
    Scope scope;
    const Tensor4D *read = pass == Pass::INPUT_GRAD ? conv->y : conv->x;
    if (!(read = as_operand<T>(read, conv->in_scale, read->dtype)))
        return true;
    bool wide =
        fit_packs(is_depthwise(g) ? g.groups : g.group_out, conv->x, conv->weight, conv->y) &&
        epilogue_fits_packs(conv->epilogue);
    if (pass == Pass::FORWARD)
        BY_WIDTH(wide, forward)(conv, read, g);
    else if (pass == Pass::INPUT_GRAD)
        BY_WIDTH(wide && is_depthwise(g), input_grad)(conv, read, g);
    else
        BY_WIDTH(wide, weight_grad)(conv, read, g);
    return true;
}

template bool convolve_directly<float>(Pass, const T4Conv *, const Geometry &);
template bool convolve_directly<double>(Pass, const T4Conv *, const Geometry &);

} // namespace t4_cuda
