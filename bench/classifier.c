// A classifier's step: forward, cross entropy, backward and Adam, on one fixed batch.
#include "bench.h"

#include <stdlib.h>

enum { CLASSES = 10, WARM_UPS = 4, LEAST_TIMINGS = 8, MOST_TIMINGS = 1 << 16, GPU_BURST = 50 };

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

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median_ms(Training *training, double least_seconds) {
    static double times[MOST_TIMINGS];
    int burst = t4_current_device() == T4_CUDA ? GPU_BURST : 1, count = 0;
    seconds_for(WARM_UPS * burst, run_step, training);
    double total = 0;
    do {
        times[count] = seconds_for(burst, run_step, training);
        total += times[count++];
    } while (!t4_error() && count < MOST_TIMINGS &&
             (count < LEAST_TIMINGS || total < least_seconds));
    qsort(times, count, sizeof *times, ascending);
    return 1e3 * (times[(count - 1) / 2] + times[count / 2]) / 2 / burst;
}

double classifier_ms(const Workload *workload, BenchSettings settings) {
    Training training = {.net = workload->build(), .batch = t4_randn(workload->input)};
    if (workload->input.rank == 4)
        training.batch = t4_channels_last(training.batch);
    training.labels = random_labels(training.net, training.batch);
    training.adam = t4_adam(t4_parameters(training.net), .lr = 1e-3);
    training.replay = settings.replay ? t4_replay_new(train_step, &training) : NULL;

    double ms = median_ms(&training, settings.seconds);
    if (t4_skipped_count(training.adam) > 0)
        t4_fail("steps were skipped, so the time is not that of the whole work");

    t4_replay_free(training.replay);
    t4_free_optimizer(training.adam);
    t4_free_module(training.net);
    return ms;
}
