// What the workloads share. Each does exactly the work of its namesake in peer/step_time.py.
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "tensor4d.h"

typedef struct {
    bool replay;        // run steps through t4_replay()
    double seconds;     // the least that a classifier is timed for
    const char *folder; // for the tasks' files
} BenchSettings;

// A row of the table in main.c.
typedef struct Workload Workload;
struct Workload {
    const char *name;
    // Milliseconds a step. It runs in a scope, and its result is ignored after an error.
    double (*measure)(const Workload *workload, BenchSettings settings);
    T4Module *(*build)(void); // a classifier's network
    T4Shape input;            // the batch
};

// timing.c

// How long `count` calls of `work` take, until the device has finished them.
double seconds_for(int count, void (*work)(void *context), void *context);

// The median time of one call, after a warm-up, from bursts of calls.
double median_ms(int burst, double least_seconds, void (*work)(void *context), void *context);

// classifier.c
double classifier_ms(const Workload *workload, BenchSettings settings);

// stylegan.c
double stylegan_ms(const Workload *workload, BenchSettings settings);
double augmented_stylegan_ms(const Workload *workload, BenchSettings settings);
T4Module *small_generator(void);

// tasks.c: what else users wait for, as in peer/tasks.py
double task_ms(const Workload *workload, BenchSettings settings);

// networks.c
T4Module *mnist_cnn(void);
T4Module *lenet(void);
T4Module *resnet9(void);
T4Module *mobile(void);
T4Module *resnet18(void);
T4Module *unet(void);
T4Module *vocoder(void);

#endif
