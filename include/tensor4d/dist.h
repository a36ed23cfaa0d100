// Data parallelism. One line at the start of main() lets `mpirun -n N` train one model:
//
//     t4_dist_join();
//
// From then on:
//   - A loader's batch size is global, and each rank gets its share of every batch.
//   - A new optimizer takes its parameters from rank 0, and t4_run_start() all that is tracked.
//   - t4_backward() gives every rank the gradient of the global batch, if the loss is a mean.
//   - t4_step() averages running statistics, t4_run_log() metrics, and t4_accuracy() counts all.
//   - Only rank 0 prints and writes files. The others' standard output is discarded.
//   - Given the same seed, the ranks draw the same random numbers while they set up, and their own
//     from the first training batch, t4_run_start() or t4_backward() on.
//
// Those calls, t4_run_step() and the four at the end of this file are collective: all ranks must
// make them in the same order. An error on one rank becomes an error on all at the next such call,
// and cannot be cleared for good: the job has to end.
#ifndef TENSOR4D_DIST_H
#define TENSOR4D_DIST_H

#include "tensor.h"

T4_API_BEGIN

// Joins the other ranks until the program exits. Call it on the main thread, before choosing a
// device; other threads stay on their own. Ranks on one host divide its cores, unless
// OMP_NUM_THREADS is set, and take a GPU each. It does nothing in a process that was started alone,
// and fails on one of several ranks in a build without MPI.
bool t4_dist_join(void);

// 0 and 1 in a process on its own.
int t4_dist_rank(void);
int t4_dist_ranks(void);

// Each overwrites a tensor on every rank, without history. The mean weighs the ranks by their
// shares of the last training batch, or equally before there was one. Sums and means do not wait
// for a GPU.
bool t4_dist_sum(Tensor4D *tensor);
bool t4_dist_mean(Tensor4D *tensor);
bool t4_dist_broadcast(Tensor4D *tensor); // with rank 0's values

// The same mean of a number, or NaN on an error. A number that all ranks have stays as it is.
double t4_dist_mean_of(double value);

T4_API_END

#endif
