// What the two kinds of norm kernel share.
#ifndef T4_CPU_NORM_H
#define T4_CPU_NORM_H

#include "cpu/kernels/map.h"

// Layer and RMS norm, whose statistics run along a row.
#define row_norm_forward VARIANT(row_norm_forward)
void row_norm_forward(real *y, const T4Norm *norm);
#define row_norm_backward VARIANT(row_norm_backward)
void row_norm_backward(const T4NormGrads *grads, const T4Norm *norm);

INLINE bool activates(const T4Norm *norm) {
    return norm->activation.formula != T4_IDENTITY;
}

// z_grad = grad times the activation's slope at `z`, which is spoiled.
INLINE void through_activation(T4Map activation, real *z_grad, real *z, const real *grad,
                               int64_t count) {
#define SAVES_OUTPUT(id, name, saves, bend) [id] = T4_SAVES_##saves,
    static const bool saves_output[T4_FUNCTION_COUNT] = {T4_FUNCTIONS(SAVES_OUTPUT)};
    if (saves_output[activation.formula] && activation.formula != T4_RELU) // whose sign is z's
        map_run(activation, z, z, NULL, count);
    activation.kind = T4_MAP_SLOPE;
    map_run(activation, z_grad, z, grad, count);
}

#endif
