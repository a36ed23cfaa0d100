// Matrix products for other operations.
#ifndef T4_OPS_PRODUCT_H
#define T4_OPS_PRODUCT_H

#include "ops/op.h"

// [B, M, K] times [B, K, N] into a row-major [B, M, N], with an epilogue as a T4Producer takes it.
// K must not be 0.
Tensor4D *t4_stack_product(Tensor4D *a, Tensor4D *b, const T4Epilogue *epilogue);

#endif
