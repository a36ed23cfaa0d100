// Runs a step.
#include "tensor4d/replay.h"

#include "tensor/memory.h"
#include "tensor/thread.h"

struct T4Replay {
    void (*step)(T4Step *step);
    void *context;
    Tensor4D *results[T4_MAX_STEP_TENSORS];
    const char *obstacle;
};

T4Replay *t4_replay_new(void (*step)(T4Step *step), void *context) {
    if (!step)
        return t4_fail("replay: the step is NULL");
    T4Replay *replay = t4_allocate(1, sizeof *replay);
    if (replay)
        *replay = (T4Replay){.step = step, .context = context};
    return replay;
}

static void set_result(T4Replay *replay, int index, Tensor4D *result) {
    t4_free(replay->results[index]);
    replay->results[index] = t4_own(result);
}

void t4_replay_free(T4Replay *replay) {
    for (int i = 0; replay && i < T4_MAX_STEP_TENSORS; i++)
        set_result(replay, i, NULL);
    t4_deallocate(replay);
}

bool t4_replay_with(T4Replay *replay, int count, Tensor4D *const *inputs) {
    if (!t4_given(replay) || (count > 0 && !t4_given(inputs)))
        return false;
    if (count < 0 || count > T4_MAX_STEP_TENSORS)
        return t4_fail("replay: a step takes 0 to %d inputs, not %d", T4_MAX_STEP_TENSORS, count);
    uint64_t failures = t4_failure_count();
    T4Scope scope = t4_scope_begin();
    T4Step step = {.context = replay->context};
    for (int i = 0; i < count; i++)
        step.inputs[i] = inputs[i] ? t4_bare_alias(inputs[i]) : NULL;
    replay->step(&step);
    for (int i = 0; i < T4_MAX_STEP_TENSORS; i++)
        set_result(replay, i, step.results[i] ? t4_bare_alias(step.results[i]) : NULL);
    t4_scope_end(scope);
    return failures == t4_failure_count();
}

Tensor4D *t4_replay_result(const T4Replay *replay, int index) {
    if (!t4_given(replay))
        return NULL;
    if (index < 0 || index >= T4_MAX_STEP_TENSORS)
        return t4_fail("replay: there is no result number %d", index);
    return replay->results[index];
}

const char *t4_replay_obstacle(const T4Replay *replay) {
    return replay ? replay->obstacle : NULL;
}
