// The link's sums for tensors on a GPU, in builds with both MPI=1 and CUDA=1.
#ifndef T4_DIST_MPI_NCCL_SUMS_H
#define T4_DIST_MPI_NCCL_SUMS_H

#include "tensor/tensor.h"

// All ranks must have met before the first, which connects them.
bool t4_nccl_start_sum(Tensor4D *total, const Tensor4D *own);
bool t4_nccl_finish_sums(void);
void t4_nccl_close(bool after_failure);

#endif
