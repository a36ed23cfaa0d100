// Optimizers, schedules and weight averages, with PyTorch's formulas and defaults. All that changes
// from step to step lives on the parameters' device, so a step never waits for it and can be
// replayed.
#ifndef TENSOR4D_OPTIM_H
#define TENSOR4D_OPTIM_H

#include "module.h"

T4_API_BEGIN

typedef struct T4Optimizer T4Optimizer;

// ---- Making one

typedef struct {
    double lr;
    double weight_decay; // added to the gradient; AdamW shrinks the weights instead
    double momentum;     // SGD and RMSprop
    bool nesterov;       // SGD
    double beta1, beta2; // Adam and AdamW
    double alpha;        // RMSprop
    double eps;          // all but SGD

    // Done to the gradients of all groups before a step, in this order.
    double grad_scale;     // a factor: 1.0 / n gives the mean of n backward passes
    double max_grad_norm;  // scales them all so that their joint norm is at most this
    double max_grad_value; // clamps each value
} T4OptimizerOptions;

#define T4_OPTIMIZER_OPTIONS(...)                                                           \
    T4_OPTIONS(T4OptimizerOptions, .lr = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .alpha = 0.99, \
               .eps = 1e-8, .grad_scale = 1, .max_grad_norm = INFINITY,                     \
               .max_grad_value = INFINITY, __VA_ARGS__)
#define T4_ADAMW_OPTIONS(...) T4_OPTIMIZER_OPTIONS(.weight_decay = 1e-2, __VA_ARGS__)
#define T4_RMSPROP_OPTIONS(...) T4_OPTIMIZER_OPTIONS(.lr = 1e-2, __VA_ARGS__)
T4OptimizerOptions t4_sgd_defaults(void);
T4OptimizerOptions t4_adam_defaults(void);
T4OptimizerOptions t4_adamw_defaults(void);
T4OptimizerOptions t4_rmsprop_defaults(void);

// `parameters` is t4_parameters(module) or T4_TENSORS(a, b): dense leaves on one device, of which
// all or none are f64. The optimizer shares their data, so either may be freed first. For f16 and
// bf16 parameters it keeps f32 copies, so that small updates add up.
#define t4_sgd(parameters, ...) t4_sgd_with(parameters, T4_OPTIMIZER_OPTIONS(__VA_ARGS__))
T4Optimizer *t4_sgd_with(T4Tensors parameters, T4OptimizerOptions options);

#define t4_adam(parameters, ...) t4_adam_with(parameters, T4_OPTIMIZER_OPTIONS(__VA_ARGS__))
T4Optimizer *t4_adam_with(T4Tensors parameters, T4OptimizerOptions options);

#define t4_adamw(parameters, ...) t4_adamw_with(parameters, T4_ADAMW_OPTIONS(__VA_ARGS__))
T4Optimizer *t4_adamw_with(T4Tensors parameters, T4OptimizerOptions options);

#define t4_rmsprop(parameters, ...) t4_rmsprop_with(parameters, T4_RMSPROP_OPTIONS(__VA_ARGS__))
T4Optimizer *t4_rmsprop_with(T4Tensors parameters, T4OptimizerOptions options);

// NULL is ignored.
void t4_free_optimizer(T4Optimizer *optimizer);

// NaN, the default, stands for the value that the optimizer was made with.
typedef struct {
    double lr, weight_decay;
} T4GroupOptions;

#define T4_GROUP_OPTIONS(...) \
    T4_OPTIONS(T4GroupOptions, .lr = NAN, .weight_decay = NAN, __VA_ARGS__)
T4GroupOptions t4_group_defaults(void);

// Adds a group with settings of its own; the first parameters are group 0. Parameters that the
// optimizer has already move to the new group.
#define t4_add_group(optimizer, parameters, ...) \
    t4_add_group_with(optimizer, parameters, T4_GROUP_OPTIONS(__VA_ARGS__))
bool t4_add_group_with(T4Optimizer *optimizer, T4Tensors parameters, T4GroupOptions options);

// ---- Stepping

// Adds the gradient of `loss` to the optimizer's parameters alone or, given NULL, to every leaf.
// Gradients add up until a step. t4_grad_of() lends them, to read or change before it.
bool t4_backward(Tensor4D *loss, T4Optimizer *optimizer);
// The same, but on several ranks it leaves the averaging to the next t4_backward() or t4_step(), as
// a NULL optimizer does too. That saves messages where several passes add up to one step.
bool t4_backward_locally(Tensor4D *loss, T4Optimizer *optimizer);

// Applies the gradients and clears them. A parameter without one is left alone, state and all.
//
// If any gradient is not finite, the step is skipped: parameters stay, running statistics go back
// to what they were before the step's forward passes, and the schedule moves on. The 20th skip in
// a row is an error. While there is an error, a step is skipped too, and returns false.
bool t4_step(T4Optimizer *optimizer);

// Clears the gradients without a step.
void t4_clear_grads(T4Optimizer *optimizer);

// Sets a group's rate, which a schedule takes as its peak. Replayed steps see the change.
bool t4_set_lr(T4Optimizer *optimizer, int group, double lr);

// These four wait for the device, and give NaN or -1 on an error.
double t4_lr(const T4Optimizer *optimizer, int group);  // the rate that the next step will use
int64_t t4_step_count(const T4Optimizer *optimizer);    // skipped ones included
int64_t t4_skipped_count(const T4Optimizer *optimizer); // for gradients that were not finite
double t4_grad_norm(const T4Optimizer *optimizer);      // at the last step, before clipping

// Lends an f32 scalar on the device: 1 if the last step was skipped, else 0.
Tensor4D *t4_step_was_skipped(const T4Optimizer *optimizer);

// These lend lists that last until a group or a schedule is added. The state is all that the
// optimizer and its schedule have learnt: t4_assign() it into one that was made the same way, to
// resume exactly. Its names are "steps", "lr.0" and the like, and "3.exp_avg" and the like for
// parameter number 3.
T4Tensors t4_optimizer_parameters(const T4Optimizer *optimizer);
T4Tensors t4_optimizer_state(T4Optimizer *optimizer);

// ---- Schedules
//
// A schedule is a function of the optimizer's step count, which t4_step() evaluates on the device:
// there is nothing to advance, save or free. It applies to all groups, and replaces the one before.
// Past its end, the rate stays at its last value.

typedef struct {
    int64_t warmup;     // steps of linear rise before the schedule starts; not for one-cycle
    double warmup_from; // the first step's share of the rate
    double gamma;       // step: the factor
    double min_lr;      // cosine: the final rate

    // One-cycle.
    double rise;                        // the share of the steps that go up
    double div_factor;                  // the peak rate over the first
    double final_div_factor;            // the first rate over the last
    bool cycle_momentum;                // the momentum, or Adam's beta1, moves against the rate
    double base_momentum, max_momentum; // between these
} T4ScheduleOptions;

#define T4_SCHEDULE_OPTIONS(...)                                                     \
    T4_OPTIONS(T4ScheduleOptions, .warmup_from = 1.0 / 3, .gamma = 0.1, .rise = 0.3, \
               .div_factor = 25, .final_div_factor = 1e4, .cycle_momentum = true,    \
               .base_momentum = 0.85, .max_momentum = 0.95, __VA_ARGS__)
T4ScheduleOptions t4_schedule_defaults(void);

// Multiplies the rate by `.gamma` every `period` steps.
#define t4_step_schedule(optimizer, period, ...) \
    t4_step_schedule_with(optimizer, period, T4_SCHEDULE_OPTIONS(__VA_ARGS__))
bool t4_step_schedule_with(T4Optimizer *optimizer, int64_t period, T4ScheduleOptions options);

// Half a cosine down to `.min_lr`. `steps` includes the warm-up.
#define t4_cosine_schedule(optimizer, steps, ...) \
    t4_cosine_schedule_with(optimizer, steps, T4_SCHEDULE_OPTIONS(__VA_ARGS__))
bool t4_cosine_schedule_with(T4Optimizer *optimizer, int64_t steps, T4ScheduleOptions options);

// A warm-up of `steps`, then a constant rate.
#define t4_warmup_schedule(optimizer, steps, ...) \
    t4_warmup_schedule_with(optimizer, steps, T4_SCHEDULE_OPTIONS(__VA_ARGS__))
bool t4_warmup_schedule_with(T4Optimizer *optimizer, int64_t steps, T4ScheduleOptions options);

// Up to the optimizer's rate and down again, along cosines.
#define t4_one_cycle_schedule(optimizer, steps, ...) \
    t4_one_cycle_schedule_with(optimizer, steps, T4_SCHEDULE_OPTIONS(__VA_ARGS__))
bool t4_one_cycle_schedule_with(T4Optimizer *optimizer, int64_t steps, T4ScheduleOptions options);

// ---- Weight averages
//
// An average is a second module, built like the model and started with t4_copy_state(). Run and
// save it as any other: it has no further state.

typedef struct {
    double decay;
    Tensor4D *decay_tensor; // one value, instead of `decay`: it can change in a replayed step
} T4AverageOptions;

#define T4_AVERAGE_OPTIONS(...) T4_OPTIONS(T4AverageOptions, .decay = 0.999, __VA_ARGS__)
T4AverageOptions t4_average_defaults(void);

// Sets each parameter to decay * average + (1 - decay) * model, and copies the buffers. It does
// nothing if the last step of `optimizer`, which may be NULL, was skipped, or there is an error.
#define t4_update_average(average, model, optimizer, ...) \
    t4_update_average_with(average, model, optimizer, T4_AVERAGE_OPTIONS(__VA_ARGS__))
bool t4_update_average_with(T4Module *average, T4Module *model, const T4Optimizer *optimizer,
                            T4AverageOptions options);

T4_API_END

#endif
