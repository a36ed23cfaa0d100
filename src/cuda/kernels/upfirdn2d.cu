// upfirdn2d. Each result reads only the taps that meet a real sample.
#include "cuda/kernels/fir.cuh"
#include "cuda/kernels/image.cuh"

namespace t4_cuda {

// A separable filter with more products than this for each result goes along one axis at a time.
enum { MOST_PRODUCTS_IN_ONE_PASS = 16 };

// `count` taps from `tap` on, `up` apart, meet the inputs from `input` on.
struct Meeting {
    int64_t input;
    int tap, count;
};

struct Axis {
    T4FirAxis fir;
    Divisor up;
    bool filtered; // if not, each result is its input

    __device__ Meeting meeting(int64_t result) const {
        if (!filtered)
            return {result, 0, 1};
        int64_t place = result * fir.down - fir.pad;
        if (place + fir.taps <= 0)
            return {0, 0, 0};
        int64_t first = place > 0 ? up.quotient(place + fir.up - 1) : 0;
        int64_t end = lesser(up.quotient(place + fir.taps - 1) + 1, fir.in);
        return {first, (int)(first * fir.up - place), (int)greater<int64_t>(end - first, 0)};
    }
};

template <class T, int W>
static void filter_packs(Tensor4D *out, const Tensor4D *in, Axis rows, Axis columns,
                         Weights<T> weights) {
    T *target = writing<T>(out);
    const T *source = reading<T>(in);
    Image image(in);
    for_each_spot<W>(out, [=] __device__(int64_t offset, Spot spot) {
        Meeting down = rows.meeting(spot.y), across = columns.meeting(spot.x);
        Pack<T, W> sum = {};
        for (int i = 0, y = down.tap; i < down.count; i++, y += (int)rows.fir.up) {
            const T *values = source + image.offset(spot, down.input + i, across.input);
            Pack<T, W> line = {};
            for (int j = 0, x = across.tap; j < across.count; j++, x += (int)columns.fir.up)
                line = line + load<W>(values + j * image.channels) *
                                  (columns.filtered ? weights.in_row(y, x) : 1);
            sum = sum + line * (rows.filtered ? weights.of_row(y) : 1);
        }
        store(target + offset, rows.filtered ? sum * weights.gain : sum);
    });
}

template <class T> void upfirdn2d(Tensor4D *out, const Tensor4D *in, const T4Fir *fir) {
    Scope scope;
    Weights<T> weights(*fir);
    Axis rows = {fir->y, fir->y.up, true}, columns = {fir->x, fir->x.up, true};
    auto pass = BY_WIDTH(fit_packs(in->shape.dims[1], out, in), filter_packs);
    int64_t products = t4_ceil_div(fir->y.taps, fir->y.up) * t4_ceil_div(fir->x.taps, fir->x.up);
    if (weights.is_separable() && products > MOST_PRODUCTS_IN_ONE_PASS) {
        T4Shape shape = in->shape;
        shape.dims[3] = fir->x.out;
        Tensor4D *halfway = t4_empty_in(shape, t4_channels_last_order(4), in->dtype, T4_CUDA);
        if (!halfway)
            return;
        pass(halfway, in, {rows.fir, rows.up, false}, columns, weights);
        columns.filtered = false;
        in = halfway;
    }
    pass(out, in, rows, columns, weights);
}

INSTANTIATE(upfirdn2d, (Tensor4D *, const Tensor4D *, const T4Fir *))

} // namespace t4_cuda
