// Backward and the step.
#include "autograd/journal.h"
#include "autograd/leaves.h"
#include "dist/job.h"
#include "optim/optimizer.h"
#include "tensor/graph.h"

static bool exchange_gradients(T4Optimizer *optimizer, Tensor4D *loss) {
    optimizer->exchanged_at = t4_unwatched_passes();
    return t4_exchange_gradients(loss, (int)optimizer->count, optimizer->parameters);
}

bool t4_backward(Tensor4D *loss, T4Optimizer *optimizer) {
    if (t4_link() && loss && optimizer)
        return exchange_gradients(optimizer, loss);
    return t4_backward_locally(loss, optimizer);
}

bool t4_backward_locally(Tensor4D *loss, T4Optimizer *optimizer) {
    t4_draw_apart();
    return t4_backward_to(loss, optimizer ? optimizer->count : 0,
                          optimizer ? optimizer->parameters : NULL, t4_backward_defaults());
}

void t4_clear_grads(T4Optimizer *optimizer) {
    for (int i = 0; t4_given(optimizer) && i < optimizer->count; i++)
        t4_clear_grad(optimizer->parameters[i]);
}

// The kernel gets bare pointers, so it is here that a captured graph learns of their tensors.
static void *data_of(const Tensor4D *tensor) {
    if (!tensor)
        return NULL;
    t4_capture_note(tensor, true);
    return tensor->data;
}

// Fills optimizer->updated with the parameters that have gradients, and returns how many.
static int gather_updated(T4Optimizer *optimizer) {
    int count = 0;
    for (int i = 0; i < optimizer->count; i++) {
        Tensor4D *parameter = optimizer->parameters[i];
        const Tensor4D *grad = t4_grad_of(parameter);
        if (t4_numel(grad) == 0 || !t4_begin_write(parameter))
            continue;
        const T4Slot *slot = &optimizer->slots[i];
        const T4Group *group = &optimizer->groups[slot->group];
        optimizer->updated[count++] = (T4UpdatedTensor){
            .count = t4_numel(parameter),
            .dtype = parameter->dtype,
            .values = data_of(parameter),
            .grad = data_of(grad),
            .first = data_of(slot->first),
            .second = data_of(slot->second),
            .master = data_of(slot->master),
            .steps = data_of(slot->steps),
            .lr = data_of(group->lr),
            .weight_decay = group->weight_decay,
        };
    }
    return count;
}

static void apply_gradients(T4Optimizer *optimizer) {
    const T4OptimizerOptions *options = &optimizer->options;
    bool is_adam = optimizer->rule == T4_ADAM || optimizer->rule == T4_ADAMW;
    T4Update update = {
        .rule = optimizer->rule,
        .nesterov = options->nesterov,
        .first_decay = is_adam ? options->beta1 : options->momentum,
        .second_decay = is_adam ? options->beta2 : options->alpha,
        .eps = options->eps,
        .grad_scale = options->grad_scale,
        .max_grad_norm = options->max_grad_norm,
        .max_grad_value = options->max_grad_value,
        .schedule = optimizer->schedule,
        .counters = {data_of(optimizer->steps), data_of(optimizer->skips),
                     data_of(optimizer->skips_in_a_row), data_of(optimizer->was_skipped),
                     data_of(optimizer->grad_norm)},
    };
    int count = gather_updated(optimizer);
    t4_kernels(optimizer->parameters[0])->optimizer_step(&update, count, optimizer->updated);
}

// After this, the ranks have the same gradients, running statistics and verdict on errors.
static void agree_on_step(T4Optimizer *optimizer) {
    if (optimizer->exchanged_at != t4_unwatched_passes())
        exchange_gradients(optimizer, NULL);
    int64_t count = 0;
    Tensor4D **statistics = t4_journal_statistics(&count);
    t4_mean_over_ranks(T4_TO_STEP, count, statistics);
    t4_deallocate(statistics);
}

bool t4_step(T4Optimizer *optimizer) {
    if (!t4_given(optimizer))
        return false;
    if (t4_link())
        agree_on_step(optimizer);
    t4_trace_begin(optimizer->name, false);
    if (!t4_error())
        apply_gradients(optimizer);
    if (t4_error())
        t4_fill_values(optimizer->was_skipped, 1);
    t4_journal_settle(optimizer->was_skipped);
    t4_clear_grads(optimizer);
    t4_trace_end(0, NULL);
    return !t4_error();
}
