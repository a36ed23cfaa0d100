// Reading an optimizer's state, and setting its rates.
#include "optim/optimizer.h"

static const T4Group *group_at(const T4Optimizer *optimizer, int group) {
    if (!t4_given(optimizer))
        return NULL;
    if (group < 0 || group >= optimizer->group_count)
        return t4_fail("%s: there is no group %d among its %d", optimizer->name, group,
                       (int)optimizer->group_count);
    return &optimizer->groups[group];
}

bool t4_set_lr(T4Optimizer *optimizer, int group, double lr) {
    const T4Group *found = group_at(optimizer, group);
    return found && t4_check_setting(optimizer->name, "lr", lr, 0, INFINITY) &&
           t4_fill(found->lr, lr);
}

static int64_t read_count(const Tensor4D *counter) {
    int64_t count = -1;
    return t4_to_array(counter, &count, T4_I64, 1) ? count : -1;
}

int64_t t4_step_count(const T4Optimizer *optimizer) {
    return read_count(optimizer ? optimizer->steps : NULL);
}

int64_t t4_skipped_count(const T4Optimizer *optimizer) {
    return read_count(optimizer ? optimizer->skips : NULL);
}

double t4_lr(const T4Optimizer *optimizer, int group) {
    const T4Group *found = group_at(optimizer, group);
    int64_t step = found ? t4_step_count(optimizer) : -1;
    return step < 0 ? NAN : t4_scheduled_lr(&optimizer->schedule, t4_item(found->lr), step);
}

double t4_grad_norm(const T4Optimizer *optimizer) {
    return t4_item(optimizer ? optimizer->grad_norm : NULL);
}

Tensor4D *t4_step_was_skipped(const T4Optimizer *optimizer) {
    return t4_given(optimizer) ? optimizer->was_skipped : NULL;
}

T4Tensors t4_optimizer_parameters(const T4Optimizer *optimizer) {
    if (!t4_given(optimizer))
        return T4_FAILED_LIST;
    return (T4Tensors){.count = optimizer->count, .tensors = optimizer->parameters};
}

// ---- The state by name

static bool list_slot(T4TensorList *list, int index, const T4Slot *slot, T4UpdateRule rule) {
    bool is_adam = rule == T4_ADAM || rule == T4_ADAMW;
    Tensor4D *tensors[] = {slot->steps, slot->first, slot->second, slot->master};
    const char *names[] = {"step", is_adam ? "exp_avg" : "momentum_buffer",
                           is_adam ? "exp_avg_sq" : "square_avg", "master"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (tensors[i] && !t4_list_add(list, tensors[i], t4_format("%d.%s", index, names[i])))
            return false;
    return true;
}

static bool list_state(T4TensorList *list, const T4Optimizer *optimizer) {
    bool done = t4_list_add(list, optimizer->steps, t4_format("steps")) &&
                t4_list_add(list, optimizer->skips, t4_format("skips")) &&
                t4_list_add(list, optimizer->skips_in_a_row, t4_format("skips_in_a_row")) &&
                t4_list_add(list, optimizer->was_skipped, t4_format("was_skipped"));
    for (int i = 0; done && i < optimizer->group_count; i++)
        done = t4_list_add(list, optimizer->groups[i].lr, t4_format("lr.%d", i));
    for (int i = 0; done && i < optimizer->count; i++)
        done = list_slot(list, i, &optimizer->slots[i], optimizer->rule);
    return done;
}

T4Tensors t4_optimizer_state(T4Optimizer *optimizer) {
    if (!t4_given(optimizer))
        return T4_FAILED_LIST;
    if (optimizer->state.count > 0 || list_state(&optimizer->state, optimizer))
        return t4_list_view(&optimizer->state);
    t4_list_clear(&optimizer->state);
    return T4_FAILED_LIST;
}
