// The shared formulas, applied to packs.
#ifndef T4_CUDA_KERNELS_FORMULAS_CUH
#define T4_CUDA_KERNELS_FORMULAS_CUH

#include "cuda/kernels/kernel.cuh"

namespace t4_cuda {

template <class T> struct Formulas {
    using real = T;
    using vec = T;
#define FORMULA static __device__

    // clang-format off
    FORMULA T splat(T value) { return value; }
    FORMULA T pick(bool condition, T a, T b) { return condition ? a : b; }
    FORMULA T v_abs(T x) { return fabs(x); }
    FORMULA T v_floor(T x) { return floor(x); }
    FORMULA T v_round(T x) { return rint(x); }
    FORMULA T v_sqrt(T x) { return sqrt(x); }
    FORMULA T v_exp(T x) { return exp(x); }
    FORMULA T v_expm1(T x) { return expm1(x); }
    FORMULA T v_log(T x) { return log(x); }
    FORMULA T v_log1p(T x) { return log1p(x); }
    FORMULA T v_pow(T x, T p) { return pow(x, p); }
    FORMULA T v_sin(T x) { return sin(x); }
    FORMULA T v_cos(T x) { return cos(x); }
    FORMULA T v_tanh(T x) { return tanh(x); }
    FORMULA T v_erfc(T x) { return erfc(x); }
    // clang-format on

#include "tensor/formulas.h"
};

// A T4Map with its parameters in the kernel's precision. All threads take the same branch, so one
// kernel with a switch costs little more than one kernel for each formula, and compiles far sooner.
template <class T> struct Formula {
    using F = Formulas<T>;
    int id;
    T p, q;

    explicit Formula(T4Map map) : id(map.formula), p((T)map.p), q((T)map.q) {}

#define LANES_CASE(row, expression) \
    case row:                       \
        EACH_LANE (i)               \
            a[i] = expression;      \
        break;
#define VALUE_CASE(row, name, ...) LANES_CASE(row, F::name##_value(a[i], p, q))
#define SLOPE_CASE(row, name, ...) \
    LANES_CASE(row, F::through_slope(grad[i], F::name##_slope(a[i], p, q)))
#define COMBINATION_CASE(row, name, ...) LANES_CASE(row, F::name##_of(a[i], b[i], c[i], p, q))

    template <int W> __device__ Pack<T, W> value(Pack<T, W> a) const {
        switch (id) { T4_FUNCTIONS(VALUE_CASE) }
        return a;
    }

    // `a` is the saved input or output, as the function's row says.
    template <int W> __device__ Pack<T, W> backward(Pack<T, W> a, Pack<T, W> grad) const {
        switch (id) { T4_FUNCTIONS(SLOPE_CASE) }
        return a;
    }

    template <int W> __device__ Pack<T, W> combine(Pack<T, W> a, Pack<T, W> b, Pack<T, W> c) const {
        switch (id) { T4_COMBINATIONS(COMBINATION_CASE) }
        return a;
    }

    // The same two for the activations alone, both from the input.
    template <int W> __device__ Pack<T, W> activate(Pack<T, W> a) const {
        switch (id) { T4_PLAIN_ACTIVATIONS(VALUE_CASE) T4_TUNABLE_ACTIVATIONS(VALUE_CASE) }
        return a;
    }

#define INPUT_SLOPE_CASE(row, name, saves, ...) \
    LANES_CASE(row,                             \
               F::through_slope(                \
                   grad[i],                     \
                   F::name##_slope(T4_SAVES_##saves ? F::name##_value(a[i], p, q) : a[i], p, q)))

    template <int W> __device__ Pack<T, W> through_activation(Pack<T, W> a, Pack<T, W> grad) const {
        switch (id) {
            T4_PLAIN_ACTIVATIONS(INPUT_SLOPE_CASE) T4_TUNABLE_ACTIVATIONS(INPUT_SLOPE_CASE)
        }
        return a;
    }
};

} // namespace t4_cuda

#endif
