// The elementwise formulas on a run of values, for kernels that fuse one.
#ifndef T4_CPU_MAP_H
#define T4_CPU_MAP_H

#include "cpu/kernels/kernel.h"

// out[i] = map(a[i], b[i]). `b` may be NULL where the formula has no use for it.
#define map_run VARIANT(map_run)
void map_run(T4Map map, real *out, const real *a, const real *b, int64_t count);

#endif
