// Reductions over all axes, or over `.axes = T4_AXES(0, 2)`. Sums are taken in a fixed order.
#ifndef TENSOR4D_REDUCE_H
#define TENSOR4D_REDUCE_H

#include "tensor.h"

T4_API_BEGIN

typedef struct {
    T4Axes axes;  // none stands for all
    bool keepdim; // reduced axes stay, with size 1
} T4ReduceOptions;

#define T4_REDUCE_OPTIONS(...) T4_OPTIONS(T4ReduceOptions, .keepdim = false, __VA_ARGS__)
T4ReduceOptions t4_reduce_defaults(void);

// The sum of an integer tensor is i64.
#define t4_sum(x, ...) t4_sum_with(x, T4_REDUCE_OPTIONS(__VA_ARGS__))
Tensor4D *t4_sum_with(Tensor4D *x, T4ReduceOptions options);

#define t4_mean(x, ...) t4_mean_with(x, T4_REDUCE_OPTIONS(__VA_ARGS__))
Tensor4D *t4_mean_with(Tensor4D *x, T4ReduceOptions options);

// t4_mean(t4_square(x)) in one pass.
#define t4_mean_square(x, ...) t4_mean_square_with(x, T4_REDUCE_OPTIONS(__VA_ARGS__))
Tensor4D *t4_mean_square_with(Tensor4D *x, T4ReduceOptions options);

// The biased variance: divided by the count.
#define t4_var(x, ...) t4_var_with(x, T4_REDUCE_OPTIONS(__VA_ARGS__))
Tensor4D *t4_var_with(Tensor4D *x, T4ReduceOptions options);

// NaN wins. Equal maxima share the gradient.
#define t4_amax(x, ...) t4_amax_with(x, T4_REDUCE_OPTIONS(__VA_ARGS__))
Tensor4D *t4_amax_with(Tensor4D *x, T4ReduceOptions options);

// The i64 position of the first maximum, or first NaN, along an axis, which is dropped.
Tensor4D *t4_argmax(Tensor4D *x, int axis);

// Undoes broadcasting: sums x down to a shape that broadcasts to x's.
Tensor4D *t4_sum_to(Tensor4D *x, T4Shape shape);

T4_API_END

#endif
