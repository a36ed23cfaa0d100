// Making optimizers, and adding parameters to them.
#include "optim/optimizer.h"

#include "dist/job.h"

#include <float.h>

bool t4_check_setting(const char *caller, const char *name, double value, double low,
                      double limit) {
    if (value >= low && value < limit)
        return true;
    if (value >= low && limit < INFINITY)
        return t4_fail("%s: %s is %g, and must be below %g", caller, name, value, limit);
    if (low == DBL_MIN)
        return t4_fail("%s: %s is %g, and must be finite and positive", caller, name, value);
    return t4_fail("%s: %s is %g, and must be finite and at least %g", caller, name, value, low);
}

static Tensor4D *filled(Tensor4D *tensor, double value) {
    if (t4_fill_values(tensor, value))
        return t4_own(tensor);
    t4_free(tensor);
    return NULL;
}

static Tensor4D *new_scalar(const T4Optimizer *optimizer, T4Dtype dtype, double value) {
    return filled(t4_empty(T4_SCALAR, dtype, optimizer->device), value);
}

static Tensor4D *new_moment(const Tensor4D *parameter) {
    return filled(t4_empty_in(parameter->shape, t4_order_of(parameter),
                              t4_compute_dtype(parameter->dtype), parameter->device),
                  0);
}

// ---- Parameters

static void free_slot(T4Slot *slot) {
    t4_free(slot->steps);
    t4_free(slot->first);
    t4_free(slot->second);
    t4_free(slot->master);
}

static void keep_first_parameters(T4Optimizer *optimizer, int count) {
    while (optimizer->count > count) {
        optimizer->count--;
        t4_free(optimizer->parameters[optimizer->count]);
        free_slot(&optimizer->slots[optimizer->count]);
    }
}

static bool uses_momentum(const T4Optimizer *optimizer) {
    return optimizer->rule == T4_ADAM || optimizer->rule == T4_ADAMW ||
           optimizer->options.momentum != 0 || optimizer->schedule.cycle_momentum;
}

static bool fill_slot(T4Slot *slot, const T4Optimizer *optimizer, const Tensor4D *parameter) {
    bool is_half = parameter->dtype != t4_compute_dtype(parameter->dtype);
    return (slot->steps = new_scalar(optimizer, T4_I64, 0)) &&
           (!uses_momentum(optimizer) || (slot->first = new_moment(parameter))) &&
           (optimizer->rule == T4_SGD || (slot->second = new_moment(parameter))) &&
           (!is_half || (slot->master = new_moment(parameter)));
}

bool t4_ensure_momentum(T4Optimizer *optimizer) {
    for (int i = 0; i < optimizer->count; i++) {
        T4Slot *slot = &optimizer->slots[i];
        if (slot->first)
            continue;
        t4_list_clear(&optimizer->state);
        if (!(slot->first = new_moment(optimizer->parameters[i])))
            return false;
    }
    return true;
}

static bool can_update(const T4Optimizer *optimizer, const Tensor4D *parameter) {
    const T4NodeHeader *node = (const T4NodeHeader *)parameter->node;
    const Tensor4D *first = optimizer->count ? optimizer->parameters[0] : parameter;
    const char *fault = NULL;
    if (!node || !node->is_leaf)
        fault = node ? "was computed from others, and is no leaf" : "does not require gradients";
    else if (!t4_is_dense(parameter))
        fault = "is a view with gaps or repeats";
    else if (parameter->device != optimizer->device)
        fault = "is on another device than the first";
    else if (t4_compute_dtype(parameter->dtype) != t4_compute_dtype(first->dtype))
        fault = "mixes f64 with another dtype";
    return !fault || t4_fail("%s: parameter %s %s", optimizer->name, T4_DIMS(parameter), fault);
}

// Adds a zeroed element to each of the arrays that have one for each parameter.
static bool add_slot(T4Optimizer *optimizer) {
    int64_t slots = optimizer->count, updated = optimizer->count;
    return T4_APPEND(optimizer->slots, slots) && T4_APPEND(optimizer->updated, updated) &&
           T4_APPEND(optimizer->parameters, optimizer->count);
}

static T4Slot *slot_of(const T4Optimizer *optimizer, const Tensor4D *parameter) {
    for (int i = 0; i < optimizer->count; i++)
        if (optimizer->parameters[i]->node == parameter->node)
            return &optimizer->slots[i];
    return NULL;
}

// On failure the caller drops the last slot, which may be incomplete.
static bool include(T4Optimizer *optimizer, const Tensor4D *parameter) {
    if (!t4_given(parameter) || !can_update(optimizer, parameter))
        return false;
    if (slot_of(optimizer, parameter))
        return true;
    int64_t index = optimizer->count;
    if (!add_slot(optimizer))
        return false;
    optimizer->parameters[index] = t4_own(t4_alias(parameter));
    return t4_dist_broadcast(optimizer->parameters[index]) &&
           fill_slot(&optimizer->slots[index], optimizer, parameter);
}

// ---- Groups

static bool has_parameters(const char *caller, T4Tensors parameters) {
    if (parameters.count <= 0)
        return t4_fail("%s: there are no parameters", caller);
    return t4_given(parameters.tensors) && t4_given(parameters.tensors[0]);
}

static bool append_group(T4Optimizer *optimizer, double lr, double weight_decay) {
    if (!t4_check_setting(optimizer->name, "lr", lr, 0, INFINITY) ||
        !t4_check_setting(optimizer->name, "weight_decay", weight_decay, 0, INFINITY))
        return false;
    Tensor4D *rate = new_scalar(optimizer, T4_F64, lr);
    T4Group *group = rate ? T4_APPEND(optimizer->groups, optimizer->group_count) : NULL;
    if (group)
        *group = (T4Group){rate, weight_decay};
    else
        t4_free(rate);
    return group != NULL;
}

bool t4_add_group_with(T4Optimizer *optimizer, T4Tensors parameters, T4GroupOptions options) {
    if (!t4_given(optimizer) || !has_parameters(optimizer->name, parameters))
        return false;
    int old_count = optimizer->count;
    bool done = true;
    for (int i = 0; done && i < parameters.count; i++)
        done = include(optimizer, parameters.tensors[i]);
    const T4OptimizerOptions *usual = &optimizer->options;
    if (!done ||
        !append_group(optimizer, isnan(options.lr) ? usual->lr : options.lr,
                      isnan(options.weight_decay) ? usual->weight_decay : options.weight_decay)) {
        keep_first_parameters(optimizer, old_count);
        return false;
    }
    for (int i = 0; i < parameters.count; i++)
        slot_of(optimizer, parameters.tensors[i])->group = optimizer->group_count - 1;
    t4_list_clear(&optimizer->state);
    return true;
}

// ---- Optimizers

void t4_free_optimizer(T4Optimizer *optimizer) {
    if (!optimizer)
        return;
    keep_first_parameters(optimizer, 0);
    for (int i = 0; i < optimizer->group_count; i++)
        t4_free(optimizer->groups[i].lr);
    t4_free(optimizer->steps);
    t4_free(optimizer->skips);
    t4_free(optimizer->skips_in_a_row);
    t4_free(optimizer->was_skipped);
    t4_free(optimizer->grad_norm);
    t4_list_clear(&optimizer->state);
    t4_deallocate(optimizer->parameters);
    t4_deallocate(optimizer->slots);
    t4_deallocate(optimizer->updated);
    t4_deallocate(optimizer->groups);
    t4_deallocate(optimizer);
}

static bool check_options(const char *name, T4UpdateRule rule, const T4OptimizerOptions *options) {
    if (options->nesterov && (rule != T4_SGD || options->momentum == 0))
        return t4_fail("%s: nesterov is for SGD with a momentum", name);
    if (options->momentum != 0 && rule != T4_SGD && rule != T4_RMSPROP)
        return t4_fail("%s: momentum is for SGD and RMSprop; set beta1 instead", name);
    if (!(options->max_grad_norm > 0 && options->max_grad_value > 0))
        return t4_fail("%s: max_grad_norm and max_grad_value must be positive", name);
    return t4_check_setting(name, "momentum", options->momentum, 0, INFINITY) &&
           t4_check_setting(name, "beta1", options->beta1, 0, 1) &&
           t4_check_setting(name, "beta2", options->beta2, 0, 1) &&
           t4_check_setting(name, "alpha", options->alpha, 0, 1) &&
           t4_check_setting(name, "eps", options->eps, 0, INFINITY) &&
           t4_check_setting(name, "grad_scale", options->grad_scale, DBL_MIN, INFINITY);
}

static T4Optimizer *new_optimizer(const char *name, T4UpdateRule rule, T4Tensors parameters,
                                  T4OptimizerOptions options) {
    if (!has_parameters(name, parameters) || !check_options(name, rule, &options))
        return NULL;
    T4Optimizer *optimizer = t4_allocate(1, sizeof *optimizer);
    if (!optimizer)
        return NULL;
    *optimizer = (T4Optimizer){name, rule, options, .device = parameters.tensors[0]->device};
    if ((optimizer->steps = new_scalar(optimizer, T4_I64, 0)) &&
        (optimizer->skips = new_scalar(optimizer, T4_I64, 0)) &&
        (optimizer->skips_in_a_row = new_scalar(optimizer, T4_I64, 0)) &&
        (optimizer->was_skipped = new_scalar(optimizer, T4_F32, 0)) &&
        (optimizer->grad_norm = new_scalar(optimizer, T4_F64, 0)) &&
        // A first sum connects the ranks' GPUs, while all are known to be well.
        t4_add_group(optimizer, parameters) && t4_dist_sum(optimizer->grad_norm))
        return optimizer;
    t4_free_optimizer(optimizer);
    return NULL;
}

T4Optimizer *t4_sgd_with(T4Tensors parameters, T4OptimizerOptions options) {
    return new_optimizer("sgd", T4_SGD, parameters, options);
}

T4Optimizer *t4_adam_with(T4Tensors parameters, T4OptimizerOptions options) {
    return new_optimizer("adam", T4_ADAM, parameters, options);
}

T4Optimizer *t4_adamw_with(T4Tensors parameters, T4OptimizerOptions options) {
    return new_optimizer("adamw", T4_ADAMW, parameters, options);
}

T4Optimizer *t4_rmsprop_with(T4Tensors parameters, T4OptimizerOptions options) {
    return new_optimizer("rmsprop", T4_RMSPROP, parameters, options);
}

T4OptimizerOptions t4_sgd_defaults(void) {
    return T4_OPTIMIZER_OPTIONS();
}

T4OptimizerOptions t4_adam_defaults(void) {
    return T4_OPTIMIZER_OPTIONS();
}

T4OptimizerOptions t4_adamw_defaults(void) {
    return T4_ADAMW_OPTIONS();
}

T4OptimizerOptions t4_rmsprop_defaults(void) {
    return T4_RMSPROP_OPTIONS();
}

T4GroupOptions t4_group_defaults(void) {
    return T4_GROUP_OPTIONS();
}
