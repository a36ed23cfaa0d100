// Convolution as matrix products. Each position has a row of columns, [groups, taps, group_in],
// that holds the values it reads, so that one batched product serves all groups. The rows are made
// a chunk at a time, in a workspace of bounded size.
#include "cuda/blas.cuh"
#include "cuda/kernels/conv.cuh"
#include "tensor/convert.h"

namespace t4_cuda {

enum { WORKSPACE_BYTES = 64 << 20 };

// Positions first to first + count.
struct Chunk {
    int64_t first, count;
};

static __device__ int64_t column_at(const Geometry &g, int64_t row, int64_t group, int64_t tap) {
    return ((row * g.groups + group) * g.taps + tap) * g.group_in;
}

template <class T, int W> static __device__ Pack<uint16_t, W> to_bf16(Pack<T, W> values) {
    Pack<uint16_t, W> halves;
    EACH_LANE (i)
        halves[i] = t4_to_bf16((float)values[i]);
    return halves;
}

// It applies the input's scale, and rounds to the columns' dtype.
template <class T, int W>
static void im2col(Tensor4D *columns, const T4Conv *conv, const Geometry &g, Chunk chunk) {
    const T *x = reading<T>(conv->x), *scale = reading<T>(conv->in_scale);
    void *target = writing(columns);
    bool rounds = columns->dtype == T4_BF16;
    Divisor packs = g.in_channels / W, group_in = g.group_in;
    for_each(chunk.count * packs.size, [=] __device__(int64_t row) {
        int64_t channel = packs.peel(row) * W, group = channel, i = group_in.peel(group);
        Geometry::Place place = g.place_of(chunk.first + row, g.out);
        Pack<T, W> factor = load_or<W>(scale, place.sample * g.in_channels + channel, (T)1);
        g.each_tap<false>(place, [&](int64_t tap, int64_t pixel) {
            Pack<T, W> values = {};
            if (pixel >= 0)
                values = load<W>(x + pixel * g.in_channels + channel) * factor;
            int64_t at = column_at(g, row, group, tap) + i;
            if (rounds)
                store((uint16_t *)target + at, to_bf16(values));
            else
                store((T *)target + at, values);
        });
    });
}

// Each pixel gathers from the columns, so nothing is added by two threads. A sample that spans
// chunks is summed up in x, and gets its epilogue with the last of them.
template <class T, int W>
static void col2im(const Tensor4D *columns, const T4Conv *conv, const Geometry &g, Chunk chunk) {
    const T *source = reading<T>(columns);
    T *x = writing<T>(conv->x);
    Epilogue<T> finish(conv->epilogue, g.in_channels, g.pixels);
    int64_t end = chunk.first + chunk.count, first_sample = chunk.first / g.positions;
    int64_t samples = t4_ceil_div(end, g.positions) - first_sample;
    Divisor packs = g.in_channels / W, group_in = g.group_in;
    for_each(samples * g.pixels * packs.size, [=] __device__(int64_t index) {
        int64_t channel = packs.peel(index) * W, group = channel, i = group_in.peel(group);
        int64_t pixel = first_sample * g.pixels + index;
        Geometry::Place place = g.place_of(pixel, g.in);
        T *target = x + pixel * g.in_channels + channel;
        Pack<T, W> sum = place.sample * g.positions < chunk.first ? load<W>(target) : Pack<T, W>{};
        g.each_tap<true>(place, [&](int64_t tap, int64_t position) {
            if (position >= chunk.first && position < end)
                sum = sum + load<W>(source + column_at(g, position - chunk.first, group, tap) + i);
        });
        store(target,
              (place.sample + 1) * g.positions <= end ? finish.apply(sum, pixel, channel) : sum);
    });
}

// ---- The products

// Rows from `first` on of a dense tensor whose rows hold one stretch of `width` for each group.
static Matrices by_groups(const Tensor4D *tensor, const Geometry &g, int64_t width, int64_t first,
                          bool transposed) {
    int64_t pitch = g.groups * width;
    return {reading<char>(tensor) + first * pitch * (int64_t)t4_dtype_size(tensor->dtype), pitch,
            width, transposed};
}

struct Operands {
    const Tensor4D *columns, *weight, *y;
    Arithmetic arithmetic;
};

static void multiply_chunk(Pass pass, const Operands &operands, const Geometry &g, Chunk chunk) {
    int64_t depth = g.taps * g.group_in;
    Matrices columns = by_groups(operands.columns, g, depth, 0, pass == Pass::WEIGHT_GRAD);
    Matrices weight = by_groups(operands.weight, g, g.group_out, 0, pass == Pass::INPUT_GRAD);
    Matrices y = by_groups(operands.y, g, g.group_out, chunk.first, false);
    if (pass == Pass::FORWARD)
        multiply({g.groups, chunk.count, g.group_out, depth, columns, weight, y, false},
                 operands.arithmetic);
    else if (pass == Pass::INPUT_GRAD)
        multiply({g.groups, chunk.count, depth, g.group_out, y, weight, columns, false},
                 operands.arithmetic);
    else
        multiply({g.groups, depth, g.group_out, chunk.count, columns, y, weight, chunk.first > 0},
                 operands.arithmetic);
}

// Then x is its own columns.
static bool is_pointwise(const Geometry &g) {
    for (int axis = 0; axis < 3; axis++)
        if (g.stride[axis].size != 1 || g.pad[axis] != 0 || g.in[axis].size != g.out[axis].size)
            return false;
    return g.taps == 1;
}

template <class T>
static void multiply_pointwise(Pass pass, const T4Conv *conv, const Geometry &g,
                               Operands operands) {
    bool writes_x = pass == Pass::INPUT_GRAD;
    operands.columns =
        writes_x ? conv->x : as_operand<T>(conv->x, conv->in_scale, operands.arithmetic.operands);
    if (operands.columns)
        multiply_chunk(pass, operands, g, {0, g.batch * g.positions});
    if (writes_x)
        run_epilogue<T>(conv->x, conv->x, conv->epilogue, g.in_channels, g.pixels);
}

template <class T>
static void multiply_in_chunks(Pass pass, const T4Conv *conv, const Geometry &g,
                               Operands operands) {
    T4Dtype dtype =
        pass == Pass::INPUT_GRAD ? operands.arithmetic.result : operands.arithmetic.operands;
    int64_t row_length = g.taps * g.in_channels, all_rows = g.batch * g.positions;
    int64_t rows = t4_max(1, WORKSPACE_BYTES / (row_length * (int64_t)t4_dtype_size(dtype)));
    rows = t4_min(all_rows, rows > g.positions ? rows - rows % g.positions : rows);
    Tensor4D *columns = t4_empty({2, {rows, row_length}}, dtype, T4_CUDA);
    operands.columns = columns;
    bool wide =
        fit_packs(g.group_in, conv->x, conv->in_scale) && epilogue_fits_packs(conv->epilogue);
    for (int64_t first = 0; columns && first < all_rows; first += rows) {
        Chunk chunk = {first, t4_min(rows, all_rows - first)};
        if (pass != Pass::INPUT_GRAD)
            BY_WIDTH(wide, im2col)(columns, conv, g, chunk);
        multiply_chunk(pass, operands, g, chunk);
        if (pass == Pass::INPUT_GRAD)
            BY_WIDTH(wide, col2im)(columns, conv, g, chunk);
    }
}

template <class T> void convolve_by_columns(Pass pass, const T4Conv *conv, const Geometry &g) {
    Scope scope;
    Operands operands = {nullptr, conv->weight, conv->y, arithmetic_for(conv->x->dtype, true)};
    T4Dtype dtype = operands.arithmetic.operands;
    if (pass != Pass::WEIGHT_GRAD)
        operands.weight = as_operand<T>(conv->weight, nullptr, dtype);
    if (pass != Pass::FORWARD)
        operands.y =
            as_operand<T>(conv->y, pass == Pass::INPUT_GRAD ? conv->in_scale : nullptr, dtype);
    if (!operands.weight || !operands.y)
        return;
    writing(pass == Pass::FORWARD ? conv->y : pass == Pass::INPUT_GRAD ? conv->x : conv->weight);
    if (is_pointwise(g))
        multiply_pointwise<T>(pass, conv, g, operands);
    else
        multiply_in_chunks<T>(pass, conv, g, operands);
    if (pass == Pass::FORWARD)
        run_epilogue<T>(conv->y, conv->y, conv->epilogue, g.out_channels, g.positions);
}

INSTANTIATE(convolve_by_columns, (Pass, const T4Conv *, const Geometry &))

} // namespace t4_cuda
