// Average pooling and interpolation: linear maps that treat rows and columns separately.
#ifndef T4_TENSOR_KERNELS_RESAMPLE_H
#define T4_TENSOR_KERNELS_RESAMPLE_H

#include "tensor/portable.h"
#include "tensor/tensor.h"

typedef enum {
    T4_RESAMPLE_WINDOW,   // the mean of a sliding window, with zeros outside
    T4_RESAMPLE_ADAPTIVE, // the mean of an even share of the axis
    T4_RESAMPLE_NEAREST,
    T4_RESAMPLE_LINEAR,
} T4ResampleKind;

// A matrix that takes `in` positions to `out`, or with `adjoint` its transpose, from `out` to `in`.
typedef struct {
    T4ResampleKind kind;
    bool adjoint;
    int64_t in, out;
    int64_t kernel, stride, pad; // for T4_RESAMPLE_WINDOW
} T4AxisMap;

typedef struct {
    int64_t begin, end;
} T4Span;

// The next three take no heed of `adjoint`, and serve the two after them.

// Where output o lies among the inputs, for T4_RESAMPLE_LINEAR.
T4_PORTABLE double t4_linear_source(T4AxisMap map, int64_t o) {
    double source = (double)((2 * o + 1) * map.in - map.out) / (double)(2 * map.out);
    return fmin(fmax(source, 0.0), (double)(map.in - 1));
}

// The inputs of output o, padding included.
T4_PORTABLE T4Span t4_inputs_of(T4AxisMap map, int64_t o) {
    T4Span span = {o * map.in / map.out, ((o + 1) * map.in + map.out - 1) / map.out};
    if (map.kind == T4_RESAMPLE_WINDOW) {
        span.begin = o * map.stride - map.pad;
        span.end = span.begin + map.kernel;
    } else if (map.kind == T4_RESAMPLE_NEAREST) {
        // In f32 as in PyTorch, so that a place on the line between two pixels falls the same way.
        int64_t nearest = (int64_t)((float)o * ((float)map.in / (float)map.out));
        span.begin = nearest < map.in ? nearest : map.in - 1;
        span.end = span.begin + 1;
    } else if (map.kind == T4_RESAMPLE_LINEAR) {
        span.begin = (int64_t)floor(t4_linear_source(map, o));
        span.end = (int64_t)ceil(t4_linear_source(map, o)) + 1;
    }
    return span;
}

// How many outputs have inputs that begin, or else end, at or before `place`. Both only rise.
T4_PORTABLE int64_t t4_outputs_up_to(T4AxisMap map, int64_t place, bool by_begin) {
    int64_t low = 0, high = map.out;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        T4Span inputs = t4_inputs_of(map, middle);
        if ((by_begin ? inputs.begin : inputs.end) <= place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// The positions that are read for one that is written. There may be none.
T4_PORTABLE T4Span t4_resample_span(T4AxisMap map, int64_t written) {
    if (map.adjoint) {
        T4Span outputs = {t4_outputs_up_to(map, written, false),
                          t4_outputs_up_to(map, written, true)};
        return outputs;
    }
    T4Span span = t4_inputs_of(map, written);
    span.begin = span.begin < 0 ? 0 : span.begin;
    span.end = span.end > map.in ? map.in : span.end;
    return span;
}

// The weight of a position within that span.
T4_PORTABLE double t4_resample_weight(T4AxisMap map, int64_t written, int64_t read) {
    int64_t o = map.adjoint ? read : written, i = map.adjoint ? written : read;
    if (map.kind == T4_RESAMPLE_LINEAR)
        return 1 - fabs(t4_linear_source(map, o) - (double)i);
    T4Span inputs = t4_inputs_of(map, o);
    return 1 / (double)(inputs.end - inputs.begin);
}

// resample   Both are dense channels-last [N, C, H, W]. Over the spans of r and c:
//            y[r][c] = sum_i weight(rows, r, i) * sum_j weight(columns, c, j) * x[i][j]
#define T4_RESAMPLE_KERNELS(X) \
    X(resample, (Tensor4D * y, const Tensor4D *x, T4AxisMap rows, T4AxisMap columns))

#endif
