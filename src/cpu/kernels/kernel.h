// What every CPU kernel includes.
#ifndef T4_CPU_KERNEL_H
#define T4_CPU_KERNEL_H

#include "cpu/kernels/simd.h"
#include "cpu/parallel.h"
#include "tensor/backend.h"

// The name of this instruction set's and precision's copy of a function: t4_cpu_map_avx2_32.
#define VARIANT(name) T4_JOIN(T4_JOIN(t4_cpu_##name##_, T4_ISA), T4_JOIN(_, T4_BITS))

#define DECLARE_KERNEL(name, parameters) void VARIANT(name) parameters;
T4_KERNELS(DECLARE_KERNEL)

static const T4Dtype REAL_DTYPE = BY_PRECISION(T4_F32, T4_F64);

// A tensor's values, or NULL for no tensor.
INLINE real *values_of(const Tensor4D *tensor) {
    return tensor ? tensor->data : NULL;
}

// Workspace with undefined contents, or NULL and an error. Release it with t4_deallocate().
INLINE real *new_workspace(int64_t count) {
    return t4_allocate_raw(count, sizeof(real));
}

// The same for each part of a parallel job. `*count` grows to the distance between two.
INLINE real *new_workspaces(int parts, int64_t *count) {
    size_t size = *count * sizeof(real);
    real *workspaces = t4_allocate_for_threads(parts, &size);
    *count = (int64_t)(size / sizeof(real));
    return workspaces;
}

INLINE void add_run(real *sums, const real *values, int64_t count) {
    FOR_EACH_VECTOR(
        i, lanes, count,
        store_lanes(sums + i, load_lanes(sums + i, lanes) + load_lanes(values + i, lanes), lanes));
}

// A stretch of pixels, rows or taps, without its end.
typedef struct {
    int64_t begin, end;
} Span;

INLINE int64_t length_of(Span span) {
    return span.end - span.begin;
}

// The part of `span` that is within `limits`. If there is none, it is empty but still within
// `span`.
INLINE Span overlap(Span span, Span limits) {
    int64_t begin = t4_min(t4_max(span.begin, limits.begin), span.end);
    return (Span){begin, t4_max(begin, t4_min(span.end, limits.end))};
}

// About how many cycles one pass over that many values in memory takes, for t4_parts_for().
INLINE double pass_cycles(int64_t count) {
    return (double)count * sizeof(real) / 16;
}

#endif
