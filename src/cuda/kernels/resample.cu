// Average pooling and interpolation. The shared formulas divide and work in double, both slow on a
// GPU, so a first small kernel puts their results into a table for each axis.
#include "cuda/kernels/image.cuh"

namespace t4_cuda {

template <class T> struct AxisTable {
    T4Span *spans;
    T *weights; // `longest` for each span
    int64_t longest;
};

// An upper bound on the length of a span, from the sizes alone.
static int64_t longest_span(T4AxisMap map) {
    if (map.kind == T4_RESAMPLE_WINDOW)
        return map.adjoint ? t4_min(t4_ceil_div(map.kernel, map.stride), map.out)
                           : t4_min(map.kernel, map.in);
    int64_t read = map.adjoint ? map.out : map.in, written = map.adjoint ? map.in : map.out;
    return t4_min(2 * t4_ceil_div(read, written) + 2, read);
}

template <class T> static AxisTable<T> tabulate(T4AxisMap map) {
    int64_t count = map.adjoint ? map.in : map.out, longest = longest_span(map);
    AxisTable<T> table = {workspace<T4Span>(count), workspace<T>(count * longest), longest};
    if (!table.spans || !table.weights)
        return {};
    for_each(count, [=] __device__(int64_t written) {
        T4Span span = table.spans[written] = t4_resample_span(map, written);
        for (int64_t read = span.begin; read < span.end; read++)
            table.weights[written * longest + read - span.begin] =
                (T)t4_resample_weight(map, written, read);
    });
    return table;
}

template <class T, int W>
static void apply(Tensor4D *y, const Tensor4D *x, AxisTable<T> rows, AxisTable<T> columns) {
    T *out = writing<T>(y);
    const T *in = reading<T>(x);
    Image image(x);
    for_each_spot<W>(y, [=] __device__(int64_t offset, Spot spot) {
        T4Span down = rows.spans[spot.y], across = columns.spans[spot.x];
        Pack<T, W> sum = {};
        for (int64_t i = down.begin; i < down.end; i++) {
            Pack<T, W> line = {};
            for (int64_t j = across.begin; j < across.end; j++)
                line = line + load<W>(in + image.offset(spot, i, j)) *
                                  columns.weights[spot.x * columns.longest + j - across.begin];
            sum = sum + line * rows.weights[spot.y * rows.longest + i - down.begin];
        }
        store(out + offset, sum);
    });
}

template <class T>
void resample(Tensor4D *y, const Tensor4D *x, T4AxisMap rows, T4AxisMap columns) {
    Scope scope;
    AxisTable<T> down = tabulate<T>(rows), across = tabulate<T>(columns);
    if (down.spans && across.spans)
        BY_WIDTH(fit_packs(x->shape.dims[1], y, x), apply)(y, x, down, across);
}

T4_RESAMPLE_KERNELS(INSTANTIATE)

} // namespace t4_cuda
