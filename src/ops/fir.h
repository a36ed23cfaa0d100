// What upfirdn2d and filtered_lrelu share.
#ifndef T4_OPS_FIR_H
#define T4_OPS_FIR_H

#include "ops/op.h"
#include "tensor4d/stylegan_ops.h"

// A filter as the kernels take it for images like x, or NULL and an error.
Tensor4D *t4_kernel_filter(Tensor4D *filter, const Tensor4D *x);

// Works out the geometry for images of this shape, or fails. `fir` borrows the filter.
bool t4_plan_fir(T4Fir *fir, T4Shape input, const Tensor4D *filter, T4UpfirdnOptions options);
T4Shape t4_fir_result_shape(T4Shape input, const T4Fir *fir);

// The transposed map, which is the gradient. `filter` stands in for the one that `fir` borrowed.
T4Fir t4_fir_adjoint(const T4Fir *fir, const Tensor4D *filter);

#endif
