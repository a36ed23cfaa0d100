// A run's folder, and when it is saved.
#include "io/run.h"

#include "data/dataset.h"
#include "dist/job.h"
#include "tensor/thread.h"
#include "tensor4d/elementwise.h"
#include "tensor4d/progress.h"
#include "tensor4d/reduce.h"
#include "tensor4d/weights.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

T4RunOptions t4_run_defaults(void) {
    return T4_RUN_OPTIONS();
}

// ---- The folder

static bool holds(const T4Run *run, const char *name) {
    return access(t4_path(run->folder, name).text, F_OK) == 0;
}

bool t4_run_writes(const T4Run *run) {
    return run->folder && t4_dist_rank() == 0;
}

static bool claim_folder(T4Run *run) {
    if (!t4_run_writes(run))
        return true;
    if (!t4_make_folder(run->folder))
        return false;
    run->lock = open(run->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (run->lock < 0 || access(run->folder, W_OK) != 0)
        return t4_fail_on_file("write to the folder", run->folder);
    if (flock(run->lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return t4_fail("another run is using the folder %s", run->folder);

    // The checkpoint is written first, so a model without one is not ours to replace.
    bool checkpoint = holds(run, T4_CHECKPOINT_FILE);
    if (!checkpoint && holds(run, T4_MODEL_FILE))
        return t4_fail(
            "%s already holds a model, and no checkpoint to resume; choose another folder",
            run->folder);
    if (!run->options.resume && (checkpoint || t4_has_metrics(run)))
        return t4_fail(
            "%s already holds a run; continue it with --resume, or choose another folder",
            run->folder);
    return true;
}

T4Run *t4_run_with(const char *folder, T4RunOptions options) {
    if (t4_error())
        return NULL;
    if (!folder && options.resume)
        return t4_fail("--resume needs the folder of a run; name it with --out");
    T4Run *run = t4_allocate(1, sizeof *run);
    if (!run)
        return NULL;
    run->options = options;
    run->lock = -1;
    run->settings = json_object();
    if (!folder || ((run->folder = t4_format("%s", folder)) && claim_folder(run)))
        return run;
    t4_run_free(run);
    return NULL;
}

void t4_run_free(T4Run *run) {
    if (!run)
        return;
    if (run->catches_signals)
        t4_release_signals();
    if (run->lock >= 0)
        close(run->lock);
    for (int64_t i = 0; i < run->tracked_count; i++)
        t4_deallocate(run->tracked[i].name);
    t4_deallocate(run->tracked);
    json_decref(run->settings);
    t4_deallocate(run->folder);
    t4_deallocate(run);
}

const char *t4_run_path(T4Run *run, const char *format, ...) {
    if (!t4_given(run) || !run->folder)
        return NULL;
    T4Path name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    run->lent_path = t4_path(run->folder, name.text);
    return run->lent_path.text;
}

// ---- Tracking

static bool is_being_set_up(const T4Run *run) {
    return t4_given(run) && (!run->started || t4_fail("run: it has been started already"));
}

static bool track(T4Run *run, const char *name, const void *thing, T4Tracked item) {
    if (!is_being_set_up(run) || !t4_given(name) || !t4_given(thing))
        return false;
    bool taken = strcmp(name, "run") == 0;
    for (int64_t i = 0; i < run->tracked_count; i++)
        taken = taken || strcmp(name, run->tracked[i].name) == 0;
    if (taken)
        return t4_fail("run: the name \"%s\" is taken", name);
    item.name = t4_format("%s", name);
    T4Tracked *added = item.name ? T4_APPEND(run->tracked, run->tracked_count) : NULL;
    if (added)
        *added = item;
    else
        t4_deallocate(item.name);
    return added != NULL;
}

void t4_run_track_module(T4Run *run, const char *name, T4Module *module) {
    track(run, name, module, (T4Tracked){.module = module});
}

void t4_run_track_model(T4Run *run, const char *name, T4Module *module) {
    if (!t4_given(run))
        return;
    if (run->model)
        t4_fail("run: it has a model already; track others with t4_run_track_module()");
    else if (track(run, name, module, (T4Tracked){.module = module}))
        run->model = module;
}

void t4_run_track_optimizer(T4Run *run, const char *name, T4Optimizer *optimizer) {
    track(run, name, optimizer, (T4Tracked){.optimizer = optimizer});
}

void t4_run_track_loader(T4Run *run, const char *name, T4Loader *loader) {
    track(run, name, loader, (T4Tracked){.loader = loader});
}

void t4_run_track_tensor(T4Run *run, const char *name, Tensor4D *tensor) {
    track(run, name, tensor, (T4Tracked){.tensor = tensor});
}

void t4_run_track_double(T4Run *run, const char *name, double *value) {
    track(run, name, value, (T4Tracked){.real = value});
}

void t4_run_track_int64(T4Run *run, const char *name, int64_t *value) {
    track(run, name, value, (T4Tracked){.integer = value});
}

void t4_run_setting(T4Run *run, const char *key, const char *format, ...) {
    if (!is_being_set_up(run) || !t4_given(key))
        return;
    va_list arguments;
    va_start(arguments, format);
    char *text = t4_format_list(format, arguments), *value = text ? t4_as_utf8(text) : NULL;
    va_end(arguments);
    if (value && json_object_set_new(run->settings, key, json_string(value)) != 0)
        t4_fail("run: the key %s is not valid UTF-8", key);
    t4_deallocate(text);
    t4_deallocate(value);
}

// ---- Saving

static bool write_model(const T4Run *run) {
    T4TensorWriter *writer = t4_tensor_writer();
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (run->settings, key, value)
        t4_tensor_writer_metadata(writer, key, json_string_value(value));
    t4_tensor_writer_add_module(writer, "", run->model);
    return t4_tensor_writer_save(writer, t4_path(run->folder, T4_MODEL_FILE).text);
}

// The files that follow from the checkpoint and the metrics.
static bool write_results(const T4Run *run) {
    return (!run->model || write_model(run)) &&
           t4_draw_curves(t4_path(run->folder, T4_METRICS_FILE).text,
                          t4_path(run->folder, T4_CURVES_FILE).text);
}

static bool check_parameters_finite(const T4Run *run) {
    for (int64_t i = 0; i < run->tracked_count; i++) {
        T4Tracked item = run->tracked[i];
        T4Tensors list = item.module ? t4_parameters(item.module) : (T4Tensors){0};
        for (int j = 0; j < list.count; j++) {
            T4Scope scope = t4_no_grad_begin();
            double zero = t4_item(t4_sum(t4_sub(list.tensors[j], list.tensors[j])));
            t4_scope_end(scope);
            if (zero != 0)
                return t4_fail("%s.%s is not finite at step %" PRId64
                               ", so the last checkpoint is kept; try a lower learning rate",
                               item.name, list.names[j], run->steps);
        }
    }
    return !t4_error();
}

static int64_t count_skips(const T4Run *run) {
    int64_t skips = 0;
    for (int64_t i = 0; i < run->tracked_count; i++)
        if (run->tracked[i].optimizer)
            skips += t4_skipped_count(run->tracked[i].optimizer);
    return skips;
}

static bool is_skipping(const T4Run *run) {
    for (int64_t i = 0; i < run->tracked_count; i++)
        if (run->tracked[i].optimizer &&
            t4_item(t4_step_was_skipped(run->tracked[i].optimizer)) != 0)
            return true;
    return false;
}

static int stop_signal(const T4Run *run) {
    return run->catches_signals ? (int)t4_max(t4_caught_signal(), run->heard_signal) : 0;
}

bool t4_run_is_going(const T4Run *run) {
    return t4_given(run) && !t4_error() &&
           (run->started || t4_fail("run: call t4_run_start() first"));
}

bool t4_run_save(T4Run *run) {
    if (!t4_run_is_going(run))
        return false;
    int64_t skips = count_skips(run);
    if (skips > run->skips_reported)
        t4_note("steps skipped so far, as their gradients were not finite: %" PRId64, skips);
    run->skips_reported = skips;
    if (!t4_run_writes(run))
        return !t4_error();

    run->saved_at = t4_seconds();
    if (!check_parameters_finite(run) || !t4_sync_metrics(run) ||
        !t4_write_checkpoint(run, t4_path(run->folder, T4_CHECKPOINT_FILE).text) ||
        !write_results(run))
        return false;
    if (stop_signal(run))
        return t4_fail("stopped by %s, and saved at step %" PRId64 "; continue with --resume",
                       stop_signal(run) == SIGINT ? "SIGINT" : "SIGTERM", run->steps);
    return true;
}

// ---- Running

static void note_ranks(const T4Run *run) {
    int ranks = t4_dist_ranks();
    for (int64_t i = 0; i < run->tracked_count; i++) {
        const T4Loader *loader = run->tracked[i].loader;
        if (!loader || !t4_loader_is_divided(loader))
            continue;
        int64_t batch = t4_loader_batch_size(loader), share = batch / ranks;
        if (batch % ranks == 0)
            t4_note("%d ranks, %" PRId64 " samples each", ranks, share);
        else
            t4_note("%d ranks, %" PRId64 " or %" PRId64 " samples each", ranks, share, share + 1);
    }
}

bool t4_run_start(T4Run *run) {
    if (!is_being_set_up(run) || t4_error())
        return false;
    note_ranks(run);
    if (run->options.resume && t4_run_writes(run)) {
        bool saved = holds(run, T4_CHECKPOINT_FILE);
        if (saved && !t4_read_checkpoint(run, t4_path(run->folder, T4_CHECKPOINT_FILE).text))
            return false;
        // The process may have been killed between the checkpoint and the results.
        if (!t4_rewind_metrics(run) || (saved && !write_results(run)))
            return false;
        if (saved)
            t4_note("resuming at step %" PRId64, run->steps);
        else
            t4_note("nothing was saved in %s yet, so this run starts afresh", run->folder);
    }
    if ((t4_run_writes(run) && !t4_create_metrics(run)) || (t4_link() && !t4_broadcast_run(run)))
        return false;
    run->catches_signals = run->folder && run->options.catch_signals;
    if (run->catches_signals)
        t4_catch_signals();
    run->saved_at = t4_seconds();
    run->started = true;
    return true;
}

bool t4_run_step(T4Run *run) {
    if (!t4_run_is_going(run))
        return false;
    run->steps++;
    run->heard_signal = (int)t4_max_over_ranks(T4_TO_COUNT_A_STEP, stop_signal(run));
    // A run that is skipping steps may be about to fail, and should then keep its last checkpoint.
    bool due = t4_run_writes(run) && t4_seconds() - run->saved_at >= run->options.save_seconds &&
               !is_skipping(run);
    return due || stop_signal(run) ? t4_run_save(run) : !t4_error();
}

int64_t t4_run_steps(const T4Run *run) {
    return run ? run->steps : 0;
}
