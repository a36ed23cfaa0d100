// Looking at tensors, and checking gradients.
#ifndef TENSOR4D_INSPECT_H
#define TENSOR4D_INSPECT_H

#include "tensor.h"

#include <stdio.h>

T4_API_BEGIN

typedef struct {
    FILE *file;       // standard output if NULL
    const char *name; // goes before the shape
    int digits;       // after the point
    int64_t limit;    // a tensor with more elements shows only the ends of its axes
} T4PrintOptions;

#define T4_PRINT_OPTIONS(...) T4_OPTIONS(T4PrintOptions, .digits = 4, .limit = 1000, __VA_ARGS__)
T4PrintOptions t4_print_defaults(void);

// Prints the shape, dtype and device, and then the values in aligned rows.
#define t4_print(tensor, ...) t4_print_with(tensor, T4_PRINT_OPTIONS(__VA_ARGS__))
bool t4_print_with(const Tensor4D *tensor, T4PrintOptions options);

// It has the form of a T4CustomOp's forward function, but runs with recording on.
typedef Tensor4D *T4CheckedFunction(Tensor4D *const *inputs, const void *attributes);

typedef struct {
    const void *attributes; // passed on to the function
    int order;              // gradients up to this order are checked
    double step;            // of the central differences
    double tolerance;       // relative to the gradient's norm
} T4GradientCheckOptions;

#define T4_GRADIENT_CHECK_OPTIONS(...) \
    T4_OPTIONS(T4GradientCheckOptions, .order = 2, .step = 1e-6, .tolerance = 1e-5, __VA_ARGS__)
T4GradientCheckOptions t4_gradient_check_defaults(void);

// Compares a function's gradients with finite differences along random directions, for those of
// its inputs that require gradients. A mismatch is an error that names the order and the input.
//
// The function gets floating-point inputs as f64, and others and NULLs as they are. Every call of
// it draws the same random numbers. Keep the inputs away from kinks, such as ReLU's at 0.
#define t4_check_gradients(function, count, inputs, ...) \
    t4_check_gradients_with(function, count, inputs, T4_GRADIENT_CHECK_OPTIONS(__VA_ARGS__))
bool t4_check_gradients_with(T4CheckedFunction *function, int count, Tensor4D *const *inputs,
                             T4GradientCheckOptions options);

T4_API_END

#endif
