// What the norm kernels share.
#ifndef T4_CPU_NORM_H
#define T4_CPU_NORM_H

#include "cpu/kernels/kernel.h"

// ---- norm_rows.c: layer and RMS norm, whose statistics run along a row

#define row_norm_forward VARIANT(row_norm_forward)
void row_norm_forward(real *y, const T4Norm *norm);
#define row_norm_backward VARIANT(row_norm_backward)
void row_norm_backward(const T4NormGrads *grads, const T4Norm *norm);

// ---- norm_passes.c: the loops of batch and group norm

// z = (x - MEAN) * FACTOR + BIAS + addend
// x_grad = z_grad * FACTOR + (x - MEAN) * CENTRED_FACTOR + SHIFT
enum { MEAN, FACTOR, BIAS, CENTRED_FACTOR, SHIFT, COEFFICIENTS };

// A flat run of values. Their coefficients and sums repeat every `period`, and each of those rows
// is padded to whole vectors. If it is `planar` it is whole periods, and each has one entry in the
// rows.
typedef struct {
    const real *x, *addend, *grad;
    real *out;
    int64_t count, period;
    bool planar;
    real *coefficients[COEFFICIENTS];
    real *sums, *products;
    real alpha;
} Stretch;

typedef void NormPass(const Stretch *stretch);

// Adds x - MEAN to the sums, and its square to the products.
#define sum_moments VARIANT(sum_moments)
NormPass sum_moments;
// out = activation(z)
#define normaliser VARIANT(normaliser)
NormPass *normaliser(int activation);
// Adds z_grad to the sums and z_grad * (x - MEAN) to the products, and stores it unless out is
// NULL.
#define gradient_summer VARIANT(gradient_summer)
NormPass *gradient_summer(int activation);
// out = x_grad, with z_grad in `grad`.
#define write_input_gradient VARIANT(write_input_gradient)
NormPass write_input_gradient;

#endif
