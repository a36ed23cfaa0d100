// Spreads a kernel's work over threads.
#ifndef T4_CPU_PARALLEL_H
#define T4_CPU_PARALLEL_H

#include "tensor/tensor.h"

// A stretch of a job's units of work. `part` numbers the stretches, for indexing scratch memory.
typedef struct {
    int part;
    int64_t begin, end;
} T4Range;

// How many parts are worth making of `units` units that take about `cycles` cycles in all.
int t4_parts_for(int64_t units, double cycles);

// The share of `units` that one of `parts` equal parts gets.
T4Range t4_range_of(int part, int parts, int64_t units);

// Runs task(job, range) for each part and waits. The ranges depend on the arguments alone, however
// many threads OpenMP grants, so results are reproducible. A task must not allocate or fail.
void t4_parallel(int parts, int64_t units, void (*task)(const void *job, T4Range range),
                 const void *job);

#endif
