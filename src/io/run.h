// The inside of a run. docs/checkpoints.md describes its files.
#ifndef T4_IO_RUN_H
#define T4_IO_RUN_H

#include "io/file.h"
#include "io/text.h"
#include "tensor4d/run.h"

#define T4_CHECKPOINT_FILE "checkpoint.safetensors"
#define T4_MODEL_FILE "model.safetensors"
#define T4_METRICS_FILE "metrics.jsonl"
#define T4_CURVES_FILE "curves.svg"
#define T4_VERSION_KEY "checkpoint_version"

// One of the pointers is set.
typedef struct {
    char *name;
    T4Module *module;
    T4Optimizer *optimizer;
    T4Loader *loader;
    Tensor4D *tensor;
    double *real;
    int64_t *integer;
} T4Tracked;

struct T4Run {
    char *folder; // NULL if nothing is written
    T4RunOptions options;
    int lock; // the folder's descriptor, or -1
    bool started, catches_signals;
    int heard_signal; // one that any rank has caught

    T4Tracked *tracked;
    int64_t tracked_count;
    T4Module *model;
    json_t *settings;

    int64_t steps;
    int64_t metrics_bytes; // the length of the metrics file at the last checkpoint
    int64_t skips_reported;
    double saved_at;
    T4Path lent_path;
};

// ---- run.c

// Whether the run has been started, and there is no error. Not having been started is one.
bool t4_run_is_going(const T4Run *run);

// Whether it has a folder, and this is rank 0.
bool t4_run_writes(const T4Run *run);

// ---- checkpoint.c

bool t4_write_checkpoint(const T4Run *run, const char *path);
bool t4_read_checkpoint(T4Run *run, const char *path);
// Gives every rank what a checkpoint of rank 0 would hold.
bool t4_broadcast_run(T4Run *run);

// ---- metrics.c

// Even an empty file marks the folder as a run's, so that its pictures are never taken for data.
bool t4_create_metrics(const T4Run *run);
bool t4_has_metrics(const T4Run *run);
// Syncs the metrics file and notes its length; and cuts it back to that.
bool t4_sync_metrics(T4Run *run);
bool t4_rewind_metrics(const T4Run *run);

// ---- curves.c

// Does nothing if there are no metrics.
bool t4_draw_curves(const char *metrics_path, const char *svg_path);

// ---- signals.c. The handlers are in place while any run of the process wants them.

void t4_catch_signals(void);
void t4_release_signals(void);
// SIGINT, SIGTERM or 0.
int t4_caught_signal(void);

#endif
