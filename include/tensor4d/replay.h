// A whole training step as one launch. On a GPU the step's work is captured as a CUDA graph and
// replayed; on the CPU the step simply runs. Both give what calling it in a scope would give.
//
//     static void train_step(T4Step *step) {
//         Model *model = step->context;
//         Tensor4D *logits = t4_forward(model->net, step->inputs[0]);
//         step->results[0] = t4_cross_entropy(logits, step->inputs[1]);
//         t4_backward(step->results[0], model->adam);
//         t4_step(model->adam);
//     }
//
//     T4Replay *replay = t4_replay_new(train_step, &model);
//     for (T4Batch batch; t4_next(loader, &batch);)
//         t4_replay(replay, batch.images, batch.labels);
//     printf("last loss %g\n", t4_item(t4_replay_result(replay, 0)));
//     t4_replay_free(replay);
//
// A replay repeats the step's kernels and not its C code. So all that varies from call to call
// must be a tensor: an input, or one that the step reaches through its context and that is written
// in place between calls. Counters, branches, t4_seed() and changes of mode or learning rate belong
// outside, with one T4Replay for each kind of step. Random tensors and dropout are fresh on every
// call, and the same as without a replay.
#ifndef TENSOR4D_REPLAY_H
#define TENSOR4D_REPLAY_H

#include "tensor.h"

T4_API_BEGIN

enum { T4_MAX_STEP_TENSORS = 8 };

// What a step gets, and where it puts its results. It runs in a scope of its own.
typedef struct {
    void *context;
    Tensor4D *inputs[T4_MAX_STEP_TENSORS];  // without their histories, and only to be read
    Tensor4D *results[T4_MAX_STEP_TENSORS]; // to fill in, as many as you like
} T4Step;

typedef struct T4Replay T4Replay;

// A replay belongs to the thread that made it.
T4Replay *t4_replay_new(void (*step)(T4Step *step), void *context);
void t4_replay_free(T4Replay *replay);

// Runs the step once on the current device, where the inputs must be. Any of them may be NULL.
// Each set of input shapes gets a graph of its own when it comes a second time. Returns false if
// the step failed. It does not wait for the device.
#define t4_replay(replay, ...) t4_replay_with(replay, T4_LIST(Tensor4D *, __VA_ARGS__))
bool t4_replay_with(T4Replay *replay, int count, Tensor4D *const *inputs);

// Lends a result of the last call, without its history, or gives NULL if the step set none there.
// It lasts until the next call; t4_detach() it to hold it longer.
Tensor4D *t4_replay_result(const T4Replay *replay, int index);

// Why a GPU runs this step kernel by kernel, or NULL if nothing stands in the way of a graph. That
// happens to a step that reads a tensor on the host, or makes one that outlives it, such as a
// gradient that no optimizer step clears.
const char *t4_replay_obstacle(const T4Replay *replay);

T4_API_END

#endif
