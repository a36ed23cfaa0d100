// Fuses t4_bias_act() into the operation that makes its input.
#ifndef T4_OPS_BIAS_ACT_H
#define T4_OPS_BIAS_ACT_H

#include "ops/op.h"

// Makes a dense channels-last tensor, with `epilogue` applied if that is not NULL, and records it
// as if it were not. It must not save its output.
typedef Tensor4D *T4Producer(const void *arguments, const T4Epilogue *epilogue);

// The options' tensors must already be in the compute dtype. `shape` is the output's.
Tensor4D *t4_produce_fused(T4Producer *produce, const void *arguments, T4Shape shape,
                           T4BiasActOptions options);

// Checks scales [N, C] for a tensor of this shape.
bool t4_check_scale(const char *name, const Tensor4D *scale, T4Shape shape);

// x with the history of x times the row-major `scale`, for a kernel that applies the scale itself.
Tensor4D *t4_as_if_scaled(Tensor4D *x, Tensor4D *scale);

// What a producer gives for an empty sum: zeros, through the epilogue.
void t4_write_empty_sum(Tensor4D *out, const T4Epilogue *epilogue);

#endif
