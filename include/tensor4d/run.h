// A training run: a folder with a checkpoint, the model's weights, metrics and their curves.
//
//     T4Run *run = t4_run(out, .resume = resume);
//     t4_run_setting(run, "architecture", "%s", name);
//     t4_run_track_model(run, "model", net);
//     t4_run_track_optimizer(run, "adam", adam);
//     t4_run_track_loader(run, "train", loader);
//     t4_run_start(run);
//     while (t4_loader_epoch(loader) < epochs) {
//         for (T4Batch batch; t4_next(loader, &batch); t4_run_step(run))
//             ...
//         t4_run_log(run, {"accuracy", t4_accuracy(net, test, NULL)});
//         t4_run_save(run);
//     }
//     t4_run_free(run);
//
// A resumed run goes on with the same bits as one that was never stopped.
#ifndef TENSOR4D_RUN_H
#define TENSOR4D_RUN_H

#include "loader.h"
#include "optim.h"

T4_API_BEGIN

typedef struct T4Run T4Run;

typedef struct {
    bool resume;         // continues the folder's run, or starts afresh if nothing was saved yet
    double save_seconds; // t4_run_step() saves when the last checkpoint is this old
    bool catch_signals;  // SIGINT and SIGTERM save and stop; another, a second later, kills
} T4RunOptions;

#define T4_RUN_OPTIONS(...) \
    T4_OPTIONS(T4RunOptions, .save_seconds = 240, .catch_signals = true, __VA_ARGS__)
T4RunOptions t4_run_defaults(void);

// Creates and locks the folder. One that holds a run is refused unless `.resume` is set. With a
// NULL folder the run only counts steps, and writes nothing.
#define t4_run(folder, ...) t4_run_with(folder, T4_RUN_OPTIONS(__VA_ARGS__))
T4Run *t4_run_with(const char *folder, T4RunOptions options);
void t4_run_free(T4Run *run);

// ---- What a checkpoint holds, besides the step count and the thread's random state. Each thing
// has a name of its own, and must stay alive while the run is used.

void t4_run_track_module(T4Run *run, const char *name, T4Module *module);
// The same for the one module that is also written to model.safetensors with every checkpoint.
void t4_run_track_model(T4Run *run, const char *name, T4Module *module);
// Its moments, its counts and so its place in its schedule.
void t4_run_track_optimizer(T4Run *run, const char *name, T4Optimizer *optimizer);
// Its position. Resuming on another data set is refused.
void t4_run_track_loader(T4Run *run, const char *name, T4Loader *loader);
// Your own values. A tensor is restored in place.
void t4_run_track_tensor(T4Run *run, const char *name, Tensor4D *tensor);
void t4_run_track_double(T4Run *run, const char *name, double *value);
void t4_run_track_int64(T4Run *run, const char *name, int64_t *value);

// Something that defines the run, printf-style. Resuming with another value is refused. Settings
// are also the metadata of model.safetensors, so give all that is needed to rebuild the model.
void t4_run_setting(T4Run *run, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// ---- Running

// Restores all that is tracked, if there is a checkpoint to resume, and prints "resuming at step
// N". If the checkpoint does not fit, the error names the differences and nothing is changed.
bool t4_run_start(T4Run *run);

// Counts a finished step, and saves if it is time. After SIGINT or SIGTERM it saves and raises an
// error that says so, which ends loaders. Returns false if there is an error.
bool t4_run_step(T4Run *run);
int64_t t4_run_steps(const T4Run *run);

// Writes checkpoint.safetensors, model.safetensors and curves.svg. Each is replaced whole or not at
// all. Refuses while there is an error or a parameter is not finite, so that the last good
// checkpoint stays. Also reports steps that the optimizers have skipped.
bool t4_run_save(T4Run *run);

typedef struct {
    const char *name;
    double value;
} T4Metric;

// Adds a line with the step count to metrics.jsonl: t4_run_log(run, {"loss", 0.3}, {"p", p}).
// Resuming drops the lines that came after the checkpoint.
#define t4_run_log(run, ...) t4_run_log_with(run, T4_LIST(T4Metric, __VA_ARGS__))
bool t4_run_log_with(T4Run *run, int count, const T4Metric *metrics);

// The path of a file of your own in the folder, printf-style, lent until the next call. NULL if the
// run has no folder.
const char *t4_run_path(T4Run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Creates a folder and those above it, unless they exist.
bool t4_make_folder(const char *path);

T4_API_END

#endif
