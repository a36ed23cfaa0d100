// What operations that take indices or labels share.
#ifndef T4_OPS_INDEX_H
#define T4_OPS_INDEX_H

#include "ops/op.h"

// `indices` as i32 or i64, for a kernel. Fails unless they are integers on the device of `values`.
Tensor4D *t4_as_indices(Tensor4D *indices, const Tensor4D *values);

#endif
