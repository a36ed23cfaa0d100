// A classifier's step: forward, cross entropy, backward and Adam, on one fixed batch.
#include "bench.h"

enum { CLASSES = 10, GPU_BURST = 50 };

typedef struct {
    T4Module *net;
    T4Optimizer *adam;
    Tensor4D *batch, *labels;
    T4Replay *replay; // or NULL
} Training;

static void train_step(T4Step *step) {
    const Training *training = step->context;
    Tensor4D *logits = t4_forward(training->net, training->batch);
    t4_backward(t4_cross_entropy(logits, training->labels), training->adam);
    t4_step(training->adam);
}

static void run_step(void *context) {
    const Training *training = context;
    if (training->replay) {
        t4_replay_with(training->replay, 0, NULL);
        return;
    }
    T4Scope scope = t4_scope_begin();
    train_step(&(T4Step){.context = context});
    t4_scope_end(scope);
}

// A label for each sample, or for each pixel or time step.
static Tensor4D *random_labels(T4Module *net, Tensor4D *batch) {
    T4Scope scope = t4_no_grad_begin();
    T4Shape shape = t4_shape(t4_select(t4_forward(net, batch), 1, 0));
    return t4_scope_return(scope, t4_randint(shape, 0, CLASSES));
}

double classifier_ms(const Workload *workload, BenchSettings settings) {
    Training training = {.net = workload->build(), .batch = t4_randn(workload->input)};
    if (workload->input.rank == 4)
        training.batch = t4_channels_last(training.batch);
    training.labels = random_labels(training.net, training.batch);
    training.adam = t4_adam(t4_parameters(training.net), .lr = 1e-3);
    training.replay = settings.replay ? t4_replay_new(train_step, &training) : NULL;

    double ms = median_ms(t4_current_device() == T4_CUDA ? GPU_BURST : 1, settings.seconds,
                          run_step, &training);
    if (t4_skipped_count(training.adam) > 0)
        t4_fail("steps were skipped, so the time is not that of the whole work");

    t4_replay_free(training.replay);
    t4_free_optimizer(training.adam);
    t4_free_module(training.net);
    return ms;
}
