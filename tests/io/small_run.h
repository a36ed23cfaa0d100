// A small training run with some of all that a checkpoint can hold. The fuzzers use it too, so it
// does without Check.
#ifndef TESTS_IO_SMALL_RUN_H
#define TESTS_IO_SMALL_RUN_H

#include "tensor4d.h"

// Saved by small_run_open(..., 3, 10) after small_run_train(..., 5).
#define VERSION_1_CHECKPOINT "tests/fixtures/checkpoint-v1.safetensors"

typedef struct {
    T4Run *run;
    T4Dataset *data;
    T4Loader *loader;
    T4Module *net;
    T4Optimizer *adam;
    Tensor4D *loss_sum;
    double last_loss;
    int64_t samples_seen;
} SmallRun;

// Takes over `run`, and sets it up without starting it. The batch size is 4.
void small_run_open(SmallRun *small, T4Run *run, int width, int samples);
// Trains until the run has made so many steps, and saves at the end of each epoch.
void small_run_train(SmallRun *small, int64_t steps);
void small_run_close(SmallRun *small);

#endif
