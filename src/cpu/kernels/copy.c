// Copies between any strides and dtypes, and fills.
#include "cpu/kernels/copy.h"

#include "cpu/loops.h"
#include "tensor/convert.h"

#include <stdlib.h>

// ---- Transposition

INLINE void transpose_block(real *out, int64_t out_stride, const real *in, int64_t in_stride,
                            int64_t rows, int64_t columns) {
    vec square[LANE_COUNT];
    UNROLL
    for (int i = 0; i < LANE_COUNT; i++)
        square[i] = i < columns ? load_lanes(in + i * in_stride, rows) : splat(0);
    transpose_square(square);
    UNROLL
    for (int i = 0; i < LANE_COUNT; i++)
        if (i < rows)
            store_lanes(out + i * out_stride, square[i], columns);
}

// The last block of each axis overlaps the one before, which is quicker than masking it. The source
// has more streams than the processor follows by itself.
static void transpose_whole_blocks(real *out, int64_t out_stride, const real *in, int64_t in_stride,
                                   int64_t rows, int64_t columns) {
    enum { STRIP = 256 }; // columns whose source lines stay in the cache from one row to the next
    for (int64_t strip = 0; strip < columns; strip += STRIP) {
        for (int64_t down = 0; down < rows; down += LANES) {
            for (int64_t across = strip; across < t4_min(strip + STRIP, columns); across += LANES) {
                int64_t row = t4_min(down, rows - LANES), column = t4_min(across, columns - LANES);
                const real *from = in + column * in_stride + row;
                UNROLL
                for (int i = 0; i < LANE_COUNT; i++)
                    __builtin_prefetch(from + i * in_stride + 2 * LANES);
                transpose_block(out + row * out_stride + column, out_stride, from, in_stride, LANES,
                                LANES);
            }
        }
    }
}

void transpose(real *out, int64_t out_stride, const real *in, int64_t in_stride, int64_t rows,
               int64_t columns) {
    if (rows >= LANES && columns >= LANES) {
        transpose_whole_blocks(out, out_stride, in, in_stride, rows, columns);
        return;
    }
    for (int64_t row = 0; row < rows; row += LANES)
        for (int64_t column = 0; column < columns; column += LANES)
            transpose_block(out + row * out_stride + column, out_stride,
                            in + column * in_stride + row, in_stride, rows - row, columns - column);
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

INLINE void move_run(void *out, int64_t out_step, const void *in, int64_t in_step, int64_t count,
                     size_t size) {
    if (out_step == 1 && in_step == 1)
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

INLINE vec reversed(vec x) {
#if LANE_COUNT == 16
    return __builtin_shufflevector(x, x, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
#elif LANE_COUNT == 8
    return __builtin_shufflevector(x, x, 7, 6, 5, 4, 3, 2, 1, 0);
#elif LANE_COUNT == 4
    return __builtin_shufflevector(x, x, 3, 2, 1, 0);
#else
    return __builtin_shufflevector(x, x, 1, 0);
#endif
}

// The vector at position i of a run whose step is -1, 0 or 1.
INLINE vec fetch(const real *in, int step, int64_t i) {
    return step == 0 ? splat(*in) : step > 0 ? load(in + i) : reversed(load(in - i - (LANES - 1)));
}

INLINE bool is_zero_bits(const real *value) {
    lane_bits bits;
    memcpy(&bits, value, sizeof bits);
    return bits == 0;
}

// The last vector of a row overlaps the one before, which is quicker than masking it.
INLINE void move_rows(const T4Patch *patch, int step) {
    enum { ROWS_AHEAD = 48, LONG_ROW = 2048 };
    const int64_t rows = patch->rows, count = patch->columns;
    const int64_t out_stride = patch->row_stride[0], in_stride = patch->row_stride[1];
    real *first_out = patch->data[0];
    const real *first_in = patch->data[1];
    for (int64_t row = 0; row < rows; row++) {
        real *out = first_out + row * out_stride;
        const real *in = first_in + row * in_stride;
        if (count < LANES) // the processor does not follow such short accesses by itself
            __builtin_prefetch(in + ROWS_AHEAD * in_stride);
        if (step == 0 && count >= LONG_ROW && is_zero_bits(in)) {
            memset(out, 0, count * sizeof(real)); // which does not read the memory first
        } else if (step == 1 && count >= LONG_ROW) {
            memcpy(out, in, count * sizeof(real)); // likewise
        } else if (count >= LANES) {
            for (int64_t i = 0; i < count - LANES; i += LANES)
                store(out + i, fetch(in, step, i));
            store(out + count - LANES, fetch(in, step, count - LANES));
        } else if (step >= 0) {
            store_tail(out, step ? load_tail(in, count) : splat(*in), count);
        } else {
            move_run(out, 1, in, step, count, sizeof(real));
        }
    }
}

static void vector_patch(const T4Patch *patch, const void *unused) {
    (void)unused;
    if (patch->column_stride[1] == 1)
        move_rows(patch, 1);
    else if (patch->column_stride[1] == 0)
        move_rows(patch, 0);
    else
        move_rows(patch, -1);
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
#if CONVERTS_F16
    if (dtype == T4_F16) {
        FOR_EACH_VECTOR(i, lanes, count,
                        store_lanes(out + i, load_f16((const uint16_t *)in + i, lanes), lanes));
        return;
    }
#endif
    switch (dtype) { T4_CONVERSIONS(WIDEN_CASE) }
}

static void narrow(void *out, T4Dtype dtype, const real *in, int64_t count) {
#if CONVERTS_F16
    if (dtype == T4_F16) {
        FOR_EACH_VECTOR(i, lanes, count,
                        store_f16((uint16_t *)out + i, load_lanes(in + i, lanes), lanes));
        return;
    }
#endif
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
    if (out.step == 1 && in.step == 1 && in.dtype == REAL_DTYPE) {
        narrow(out.data, out.dtype, (const real *)in.data, count);
        return;
    }
    if (out.step == 1 && in.step == 1 && out.dtype == REAL_DTYPE) {
        widen((real *)out.data, in.data, in.dtype, count);
        return;
    }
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
    if (axis) {
        t4_swap_into_rows(&loops, axis);
        t4_sweep(&loops, pass_cycles(1), transpose_patch, NULL);
    } else if (whole_reals && loops.stride[0][0] == 1 && llabs(loops.stride[0][1]) <= 1) {
        t4_sweep(&loops, pass_cycles(1), vector_patch, NULL);
    } else {
        t4_sweep(&loops, pass_cycles(1), copy_patch, &loops);
    }
}

void VARIANT(fill)(Tensor4D *out, double value) {
    _Alignas(double) char element[sizeof(double)];
    real exact = (real)value;
    narrow(element, out->dtype, &exact, 1);
    VARIANT(copy)(out, &(Tensor4D){element, out->shape, .dtype = out->dtype});
}
