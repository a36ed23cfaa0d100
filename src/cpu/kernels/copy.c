// Copies between any strides and dtypes, and fills.
#include "cpu/kernels/copy.h"

#include "cpu/loops.h"
#include "tensor/convert.h"

// ---- Transposition

INLINE void transpose_block(real *out, int64_t out_stride, const real *in, int64_t in_stride,
                            int64_t rows, int64_t columns) {
    vec square[LANE_COUNT];
    UNROLL
    for (int i = 0; i < LANE_COUNT; i++)
        square[i] = i < columns ? load_lanes(in + i * in_stride, first_lanes(rows)) : splat(0);
    transpose_square(square);
    UNROLL
    for (int i = 0; i < LANE_COUNT; i++)
        if (i < rows)
            store_lanes(out + i * out_stride, square[i], first_lanes(columns));
}

void transpose(real *out, int64_t out_stride, const real *in, int64_t in_stride, int64_t rows,
               int64_t columns) {
    enum { STRIP = 64 }; // columns whose source lines stay in the cache from one row to the next
    for (int64_t strip = 0; strip < columns; strip += STRIP) {
        for (int64_t row = 0; row < rows; row += LANES) {
            for (int64_t column = strip; column < t4_min(strip + STRIP, columns); column += LANES) {
                real *to = out + row * out_stride + column;
                const real *from = in + column * in_stride + row;
                if (rows - row >= LANES && columns - column >= LANES)
                    transpose_block(to, out_stride, from, in_stride, LANES, LANES);
                else
                    transpose_block(to, out_stride, from, in_stride, rows - row, columns - column);
            }
        }
    }
}

static void transpose_patch(const T4Patch *patch, const void *unused) {
    (void)unused;
    transpose(patch->data[0], patch->row_stride[0], patch->data[1], patch->column_stride[1],
              patch->rows, patch->columns);
}

// ---- One dtype

#define MOVE_EACH(Type)                 \
    for (int64_t i = 0; i < count; i++) \
    ((Type *)out)[i * out_step] = ((const Type *)in)[i * in_step]

static void move_reals(real *out, const real *in, int64_t in_step, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        Lanes lanes = first_lanes(count - i);
        store_lanes(out + i, in_step ? load_lanes(in + i, lanes) : splat(*in), lanes);
    }
}

static void move_run(void *out, int64_t out_step, const void *in, int64_t in_step, int64_t count,
                     size_t size) {
    if (size == sizeof(real) && out_step == 1 && (in_step == 0 || in_step == 1))
        move_reals(out, in, in_step, count);
    else if (out_step == 1 && in_step == 1)
        memcpy(out, in, count * size);
    else if (size == 1)
        MOVE_EACH(uint8_t);
    else if (size == 2)
        MOVE_EACH(uint16_t);
    else if (size == 4)
        MOVE_EACH(uint32_t);
    else
        MOVE_EACH(uint64_t);
}

// ---- Conversions pass through `real`, which holds every value of the target's dtype

// clang-format off
#define WIDEN_CASE(dtype, Type, widened, narrowed)  \
    case dtype:                                     \
        _Pragma("omp simd")                         \
        for (int64_t i = 0; i < count; i++) {       \
            Type v = ((const Type *)in)[i];         \
            out[i] = (real)(widened);               \
        }                                           \
        break;

#define NARROW_CASE(dtype, Type, widened, narrowed) \
    case dtype:                                     \
        _Pragma("omp simd")                         \
        for (int64_t i = 0; i < count; i++) {       \
            real v = in[i];                         \
            ((Type *)out)[i] = narrowed;            \
        }                                           \
        break;

static void widen(real *out, const void *in, T4Dtype dtype, int64_t count) {
    switch (dtype) { T4_CONVERSIONS(WIDEN_CASE) }
}

static void narrow(void *out, T4Dtype dtype, const real *in, int64_t count) {
    switch (dtype) { T4_CONVERSIONS(NARROW_CASE) }
}
// clang-format on

// One side of a copy along a row.
typedef struct {
    char *data;
    int64_t step, size;
    T4Dtype dtype;
} Side;

static void convert_run(Side out, Side in, int64_t count) {
    enum { CHUNK = 512 };
    real values[CHUNK];
    uint64_t packed[CHUNK];
    for (int64_t done = 0; done < count; done += CHUNK) {
        int64_t length = t4_min(CHUNK, count - done);
        const char *from = in.data + done * in.step * in.size;
        char *to = out.data + done * out.step * out.size;
        if (in.step != 1)
            move_run(packed, 1, from, in.step, length, in.size);
        widen(values, in.step == 1 ? (const void *)from : packed, in.dtype, length);
        narrow(out.step == 1 ? (void *)to : packed, out.dtype, values, length);
        if (out.step != 1)
            move_run(to, out.step, packed, 1, length, out.size);
    }
}

static void copy_patch(const T4Patch *patch, const void *arguments) {
    const T4Loops *loops = arguments;
    Side sides[2];
    for (int i = 0; i < 2; i++) {
        T4Dtype dtype = loops->tensors[i]->dtype;
        sides[i] = (Side){NULL, patch->column_stride[i], (int64_t)t4_dtype_size(dtype), dtype};
    }
    for (int64_t row = 0; row < patch->rows; row++) {
        for (int i = 0; i < 2; i++)
            sides[i].data = (char *)patch->data[i] + row * patch->row_stride[i] * sides[i].size;
        if (sides[0].dtype == sides[1].dtype)
            move_run(sides[0].data, sides[0].step, sides[1].data, sides[1].step, patch->columns,
                     sides[0].size);
        else
            convert_run(sides[0], sides[1], patch->columns);
    }
}

void VARIANT(copy)(Tensor4D *out, const Tensor4D *in) {
    T4Loops loops = t4_plan_loops(2, (const Tensor4D *[]){out, in});
    bool whole_reals = out->dtype == in->dtype && t4_dtype_size(in->dtype) == sizeof(real);
    int axis = whole_reals ? t4_axis_to_transpose(&loops) : 0;
    if (axis)
        t4_swap_into_rows(&loops, axis);
    t4_sweep(&loops, pass_cycles(1), axis ? transpose_patch : copy_patch, &loops);
}

void VARIANT(fill)(Tensor4D *out, double value) {
    _Alignas(double) char element[sizeof(double)];
    real exact = (real)value;
    narrow(element, out->dtype, &exact, 1);
    VARIANT(copy)(out, &(Tensor4D){element, out->shape, .dtype = out->dtype});
}
