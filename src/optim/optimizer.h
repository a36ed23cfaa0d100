// The inside of T4Optimizer.
#ifndef T4_OPTIM_OPTIMIZER_H
#define T4_OPTIM_OPTIMIZER_H

#include "layers/list.h"
#include "tensor/backend.h"
#include "tensor/thread.h"
#include "tensor4d/autograd.h"
#include "tensor4d/optim.h"

// What is kept for one parameter. The tensors are as in T4UpdatedTensor.
typedef struct {
    Tensor4D *steps, *first, *second, *master;
    int group;
} T4Slot;

typedef struct {
    Tensor4D *lr;
    double weight_decay;
} T4Group;

struct T4Optimizer {
    const char *name;
    T4UpdateRule rule;
    T4OptimizerOptions options;
    T4Schedule schedule;
    T4Device device;

    int64_t count;
    Tensor4D **parameters; // aliases, which share their leaves' gradients
    T4Slot *slots;
    T4UpdatedTensor *updated; // room for a step's arguments, so that it allocates nothing

    uint64_t exchanged_at; // t4_unwatched_passes() when the ranks last averaged the gradients

    int64_t group_count;
    T4Group *groups;

    Tensor4D *steps, *skips, *skips_in_a_row, *was_skipped, *grad_norm; // as in T4StepCounters
    T4TensorList state;                                                 // made when it is asked for
};

// Gives each parameter a first moment, if it has none.
bool t4_ensure_momentum(T4Optimizer *optimizer);

// Whether `value` is at least `low` and below `limit`. Fails with a message if not.
bool t4_check_setting(const char *caller, const char *name, double value, double low, double limit);

#endif
