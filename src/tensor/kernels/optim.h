// An optimizer's step over all its parameters, as one kernel.
#ifndef T4_TENSOR_KERNELS_OPTIM_H
#define T4_TENSOR_KERNELS_OPTIM_H

#include "tensor/portable.h"
#include "tensor/schedule.h"
#include "tensor/tensor.h"

typedef enum { T4_SGD, T4_ADAM, T4_ADAMW, T4_RMSPROP } T4UpdateRule;

enum { T4_MAX_SKIPS_IN_A_ROW = 20 };

// One parameter. Each pointer is to device memory, and the arrays are dense in one order.
typedef struct {
    int64_t count; // at least 1
    T4Dtype dtype; // of `values` and `grad`: the table's, or f16 or bf16 in the f32 table
    void *values;
    const void *grad;
    void *first, *second; // the moments, in the table's dtype; NULL where the rule has none
    float *master;        // the unrounded values of an f16 or bf16 parameter, else NULL
    int64_t *steps;       // how often this parameter has been updated
    const double *lr;     // its group's rate, before the schedule
    double weight_decay;
} T4UpdatedTensor;

// Scalars in device memory.
typedef struct {
    int64_t *steps, *skips, *skips_in_a_row;
    float *was_skipped;
    double *grad_norm;
} T4StepCounters;

typedef struct {
    T4UpdateRule rule;
    bool nesterov;
    double first_decay, second_decay; // of the moments: momentum or beta1, and beta2 or alpha
    double eps, grad_scale, max_grad_norm, max_grad_value;
    T4Schedule schedule;
    T4StepCounters counters;
} T4Update;

// optimizer_step  `tensors` is a host array, which may be empty. Under a device fault that the host
//                 has not yet reported, it sets *was_skipped and does nothing else. Otherwise:
//                 1. Sum the squares of all gradients, in a fixed order and without overflowing
//                    f32, and call t4_judge_step(). If the skips in a row are too many, raise a
//                    fault that ends in t4_fail_skipped_steps().
//                 2. Unless *was_skipped, apply updated_value() of tensor/update_formula.h with
//                    t4_update_factors() to each value, and then add 1 to the tensor's *steps. An
//                    f16 or bf16 value starts from its master if that rounds to it, and else from
//                    itself, as the user has written it since.
//                 3. Add 1 to the counters' *steps.
#define T4_OPTIM_KERNELS(X) \
    X(optimizer_step, (const T4Update *update, int count, const T4UpdatedTensor *tensors))

// Records whether the step is skipped. Returns true if that is one skip in a row too many.
T4_PORTABLE bool t4_judge_step(const T4Update *update, double sum_of_squares) {
    const T4StepCounters *counters = &update->counters;
    bool skipped = !(sum_of_squares < INFINITY);
    int64_t in_a_row = skipped ? *counters->skips_in_a_row + 1 : 0;
    *counters->grad_norm = sqrt(sum_of_squares) * update->grad_scale;
    *counters->was_skipped = skipped ? 1.0F : 0.0F;
    *counters->skips += skipped;
    *counters->skips_in_a_row = in_a_row % T4_MAX_SKIPS_IN_A_ROW;
    return in_a_row == T4_MAX_SKIPS_IN_A_ROW;
}

static inline void t4_fail_skipped_steps(void) {
    t4_fail("the gradients were not finite in %d steps in a row; lower the learning rate, or find "
            "the cause with T4_CHECK_FINITE=1",
            T4_MAX_SKIPS_IN_A_ROW);
}

// What all values of one tensor share in one step.
typedef struct {
    double grad_scale, grad_limit;
    double l2, shrink; // weight decay, as a gradient or as a factor
    double first_decay, second_decay;
    double rate, root_scale, eps; // the first two hold Adam's bias corrections
} T4UpdateFactors;

T4_PORTABLE T4UpdateFactors t4_update_factors(const T4Update *update,
                                              const T4UpdatedTensor *tensor) {
    int64_t step = *update->counters.steps;
    double lr = t4_scheduled_lr(&update->schedule, *tensor->lr, step);
    double clipping = fmin(1.0, update->max_grad_norm / (*update->counters.grad_norm + 1e-6));
    T4UpdateFactors factors;
    factors.grad_scale = update->grad_scale * clipping;
    factors.grad_limit = update->max_grad_value;
    factors.l2 = update->rule == T4_ADAMW ? 0 : tensor->weight_decay;
    factors.shrink = update->rule == T4_ADAMW ? 1 - lr * tensor->weight_decay : 1;
    factors.first_decay = t4_scheduled_momentum(&update->schedule, update->first_decay, step);
    factors.second_decay = update->second_decay;
    factors.rate = lr;
    factors.root_scale = 1;
    factors.eps = update->eps;
    if (update->rule == T4_ADAM || update->rule == T4_ADAMW) {
        double updates = (double)(*tensor->steps + 1);
        factors.rate /= 1 - pow(factors.first_decay, updates);
        factors.root_scale /= sqrt(1 - pow(factors.second_decay, updates));
    }
    return factors;
}

#endif
