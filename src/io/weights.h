// Matching named tensors with those of a file, for weights and checkpoints alike.
#ifndef T4_IO_WEIGHTS_H
#define T4_IO_WEIGHTS_H

#include "io/text.h"
#include "tensor4d/weights.h"

// Adds a finding for each tensor that is missing, unexpected or of another shape.
void t4_compare_tensors(const T4TensorFile *file, T4Tensors tensors, T4LoadOptions options,
                        T4Findings *findings);
// Overwrites tensors that have been compared.
bool t4_read_tensors(const T4TensorFile *file, T4Tensors tensors, T4LoadOptions options);

#endif
