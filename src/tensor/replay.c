// Runs a step: plainly the first time, which creates what is created on first use, then as a graph.
#include "tensor4d/replay.h"

#include "tensor/backend.h"
#include "tensor/graph.h"
#include "tensor/thread.h"
#include "tensor4d/gpu.h"

#include <string.h>

enum { SLOTS = T4_MAX_STEP_TENSORS, MAX_VARIANTS = 8 };

// All that the library's own host code branches on. It has no padding, so memcmp() compares it.
typedef struct {
    int precision, cudnn, recording, unused;
    struct {
        int64_t dims[T4_MAX_RANK];
        T4Layout order;
        int rank; // -1 for a NULL input
        T4Dtype dtype;
    } inputs[SLOTS];
} Signature;

typedef struct {
    Signature signature;
    uint64_t last_call; // 0 while it is unused
    T4Graph *graph;
    Tensor4D *inputs[SLOTS];
    Tensor4D *outputs[SLOTS]; // lent by the graph
} Variant;

struct T4Replay {
    void (*step)(T4Step *step);
    void *context;
    Tensor4D *results[SLOTS];
    const char *obstacle;
    uint64_t calls;
    Variant variants[MAX_VARIANTS];
};

// Takes over the handle `tensor`.
static void replace(Tensor4D **slot, Tensor4D *tensor) {
    t4_free(*slot);
    *slot = t4_own(tensor);
}

static Tensor4D *alias_or_null(const Tensor4D *tensor) {
    return tensor ? t4_bare_alias(tensor) : NULL;
}

static void call_step(T4Replay *replay, Tensor4D *const *inputs) {
    T4Scope scope = t4_scope_begin();
    T4Step step = {.context = replay->context};
    for (int i = 0; i < SLOTS; i++)
        step.inputs[i] = alias_or_null(inputs[i]);
    replay->step(&step);
    Tensor4D *results[SLOTS];
    for (int i = 0; i < SLOTS; i++)
        results[i] = alias_or_null(step.results[i]);
    for (int i = 0; i < SLOTS; i++)
        replace(&replay->results[i], results[i]);
    t4_scope_end(scope);
}

// ---- A graph for each signature

static Signature signature_of(Tensor4D *const *inputs) {
    Signature signature = {(int)t4_precision(), t4_uses_cudnn(),
                           .recording = t4_recording_enabled()};
    for (int i = 0; i < SLOTS; i++) {
        int rank = signature.inputs[i].rank = inputs[i] ? inputs[i]->shape.rank : -1;
        signature.inputs[i].dtype = t4_dtype(inputs[i]);
        for (int axis = 0; axis < rank; axis++) {
            signature.inputs[i].dims[axis] = inputs[i]->shape.dims[axis];
            signature.inputs[i].order.axes[axis] = t4_order_of(inputs[i]).axes[axis];
        }
    }
    return signature;
}

static void drop_graph(Variant *variant) {
    t4_graph_free(variant->graph);
    variant->graph = NULL;
    for (int i = 0; i < SLOTS; i++) {
        replace(&variant->inputs[i], NULL);
        variant->outputs[i] = NULL;
    }
}

// NULL for a new signature, which then takes the place of the one that was used longest ago.
static Variant *known_variant(T4Replay *replay, Tensor4D *const *inputs) {
    Signature signature = signature_of(inputs);
    Variant *oldest = replay->variants;
    for (Variant *variant = oldest; variant < replay->variants + MAX_VARIANTS; variant++) {
        if (variant->last_call && memcmp(&variant->signature, &signature, sizeof signature) == 0) {
            variant->last_call = ++replay->calls;
            return variant;
        }
        if (variant->last_call < oldest->last_call)
            oldest = variant;
    }
    drop_graph(oldest);
    *oldest = (Variant){signature, .last_call = ++replay->calls};
    return NULL;
}

static bool copy_inputs(Variant *variant, Tensor4D *const *inputs) {
    for (int i = 0; i < SLOTS; i++) {
        if (inputs[i] && !variant->inputs[i])
            variant->inputs[i] = t4_own(t4_empty_like(inputs[i]));
        if (inputs[i] && !t4_copy_into(variant->inputs[i], inputs[i]))
            return false;
    }
    return true;
}

// The caller gets copies, so that a result that it holds on to keeps its values.
static void copy_outputs(T4Replay *replay, const Variant *variant) {
    for (int i = 0; i < SLOTS; i++) {
        const Tensor4D *output = variant->outputs[i];
        replace(&replay->results[i],
                output ? t4_copy_as(output, t4_order_of(output), output->dtype) : NULL);
    }
}

static void capture(T4Replay *replay, Variant *variant) {
    variant->graph = t4_graph_begin(t4_current_device());
    if (!variant->graph)
        return;
    call_step(replay, variant->inputs);
    for (int i = 0; i < SLOTS; i++) {
        if (replay->results[i])
            variant->outputs[i] = t4_graph_output(variant->graph, replay->results[i]);
        replace(&replay->results[i], NULL);
    }
    t4_graph_end(variant->graph);
    replay->obstacle = t4_graph_obstacle(variant->graph);
}

static void run_as_graph(T4Replay *replay, Variant *variant, Tensor4D *const *inputs) {
    if (variant->graph && t4_graph_is_stale(variant->graph))
        drop_graph(variant);
    if (copy_inputs(variant, inputs)) {
        if (variant->graph)
            t4_graph_launch(variant->graph);
        else
            capture(replay, variant);
        copy_outputs(replay, variant);
    }
    if (t4_error()) // the graph may lack kernels
        drop_graph(variant);
    for (int i = 0; replay->obstacle && i < MAX_VARIANTS; i++)
        drop_graph(&replay->variants[i]);
}

// ---- The public functions

T4Replay *t4_replay_new(void (*step)(T4Step *step), void *context) {
    if (!step)
        return t4_fail("replay: the step is NULL");
    T4Replay *replay = t4_allocate(1, sizeof *replay);
    if (replay) {
        replay->step = step;
        replay->context = context;
    }
    return replay;
}

void t4_replay_free(T4Replay *replay) {
    if (!replay)
        return;
    for (int i = 0; i < MAX_VARIANTS; i++)
        drop_graph(&replay->variants[i]);
    for (int i = 0; i < SLOTS; i++)
        t4_free(replay->results[i]);
    t4_deallocate(replay);
}

// While an error stands the step's own code has to run, since it then holds back the optimizer.
static bool may_use_graphs(const T4Replay *replay) {
    return t4_backend(t4_current_device())->capture && !replay->obstacle && !t4_error() &&
           !t4_is_capturing();
}

bool t4_replay_with(T4Replay *replay, int count, Tensor4D *const *inputs) {
    if (!t4_given(replay) || (count > 0 && !t4_given(inputs)))
        return false;
    if (count < 0 || count > SLOTS)
        return t4_fail("replay: a step takes 0 to %d inputs, not %d", SLOTS, count);
    Tensor4D *all_inputs[SLOTS] = {0};
    for (int i = 0; i < count; i++) {
        if (inputs[i] && inputs[i]->device != t4_current_device())
            return t4_fail("replay: input %s is on %s, and the step runs on %s", T4_DIMS(inputs[i]),
                           t4_device_name(inputs[i]->device), t4_device_name(t4_current_device()));
        all_inputs[i] = inputs[i];
    }

    uint64_t failures = t4_failure_count();
    Variant *variant = may_use_graphs(replay) ? known_variant(replay, all_inputs) : NULL;
    if (variant)
        run_as_graph(replay, variant, all_inputs);
    else
        call_step(replay, all_inputs);
    return failures == t4_failure_count();
}

Tensor4D *t4_replay_result(const T4Replay *replay, int index) {
    if (!t4_given(replay))
        return NULL;
    if (index < 0 || index >= SLOTS)
        return t4_fail("replay: there is no result number %d", index);
    return replay->results[index];
}

const char *t4_replay_obstacle(const T4Replay *replay) {
    return replay ? replay->obstacle : NULL;
}
