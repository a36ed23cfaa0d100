// T4_PROFILE=1 and T4_CHECK_FINITE=1, which watch each outermost operation.
#ifndef T4_TENSOR_DIAGNOSTICS_H
#define T4_TENSOR_DIAGNOSTICS_H

#include "tensor/tensor.h"

typedef struct {
    const char *name;
    bool backward;
    double start_time;
} T4Call;

// Whether an environment variable is set to something other than 0.
bool t4_switched_on(const char *variable);

void t4_diagnose_begin(T4Call *call);
void t4_diagnose_end(const T4Call *call, int count, Tensor4D *const *results);

#endif
