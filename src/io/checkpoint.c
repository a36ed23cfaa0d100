// All that a run tracks, as the tensors and metadata of one safetensors file.
#include "data/dataset.h"
#include "dist/job.h"
#include "io/run.h"
#include "io/weights.h"
#include "tensor/thread.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char VERSION[] = "1";
static const int64_t MAX_STEPS = 1LL << 62;

// ---- The tensors

// The run's own numbers, stored as the i64 tensor "run".
typedef struct {
    int64_t steps, metrics_bytes;
    T4Random random;
} Counters;

typedef struct {
    char **names;
    Tensor4D **tensors;
    int64_t name_count, count;
} State;

static void add_tensor(State *state, const char *owner, const char *name, Tensor4D *tensor) {
    char **whole_name = t4_given(tensor) ? T4_APPEND(state->names, state->name_count) : NULL;
    Tensor4D **slot = whole_name ? T4_APPEND(state->tensors, state->count) : NULL;
    if (slot) {
        *whole_name = name ? t4_format("%s.%s", owner, name) : t4_format("%s", owner);
        *slot = tensor;
    }
}

static void add_list(State *state, const char *owner, T4Tensors list) {
    for (int i = 0; i < list.count; i++)
        add_tensor(state, owner, list.names[i], list.tensors[i]);
}

static Tensor4D *integers(const void *values, size_t bytes) {
    return t4_from_array(values, T4_SHAPE(bytes / sizeof(int64_t)), .dtype = T4_I64);
}

// Values on the host are copied into tensors of the current scope.
static bool collect(const T4Run *run, State *state) {
    Counters counters = {run->steps, run->metrics_bytes, t4_random_state()};
    add_tensor(state, "run", NULL, integers(&counters, sizeof counters));
    for (int64_t i = 0; i < run->tracked_count; i++) {
        T4Tracked item = run->tracked[i];
        T4LoaderPosition position = t4_loader_position(item.loader);
        if (item.module)
            add_list(state, item.name, t4_state(item.module));
        else if (item.optimizer)
            add_list(state, item.name, t4_optimizer_state(item.optimizer));
        else if (item.loader)
            add_tensor(state, item.name, NULL, integers(&position, sizeof position));
        else if (item.real)
            add_tensor(state, item.name, NULL,
                       t4_from_array(item.real, T4_SCALAR, .dtype = T4_F64));
        else if (item.integer)
            add_tensor(state, item.name, NULL,
                       t4_from_array(item.integer, T4_SCALAR, .dtype = T4_I64));
        else
            add_tensor(state, item.name, NULL, item.tensor);
    }
    return !t4_error();
}

static void free_state(State *state) {
    for (int64_t i = 0; i < state->name_count; i++)
        t4_deallocate(state->names[i]);
    t4_deallocate(state->names);
    t4_deallocate(state->tensors);
}

// ---- The settings, with what identifies each loader's data

static void describe_data(json_t *settings, const char *name, const T4Loader *loader) {
    const T4Dataset *dataset = t4_loader_dataset(loader);
    T4Part part = t4_loader_options(loader).part;
    T4DatasetInfo info = t4_dataset_info(dataset);
    char *key = t4_format("data set of %s", name);
    json_object_set_new(settings, key,
                        json_sprintf("%" PRId64 " samples %s in %d classes, checksum %08" PRIx32,
                                     dataset->parts[part].count,
                                     t4_shape_text(info.sample_shape).text, info.class_count,
                                     t4_part_checksum(dataset, part)));
    t4_deallocate(key);
}

static json_t *all_settings(const T4Run *run) {
    json_t *settings = json_copy(run->settings);
    for (int64_t i = 0; i < run->tracked_count; i++)
        if (run->tracked[i].loader)
            describe_data(settings, run->tracked[i].name, run->tracked[i].loader);
    return settings;
}

static const char *or_unset(const json_t *value) {
    return json_is_string(value) ? json_string_value(value) : "not set";
}

static void compare_settings(const T4Run *run, const T4TensorFile *file, T4Findings *findings) {
    json_t *now = all_settings(run), *value = NULL;
    json_t *saved = json_loads(t4_tensor_file_metadata(file, "settings"), 0, NULL);
    const char *key = NULL;
    json_object_foreach (now, key, value)
        if (!json_equal(value, json_object_get(saved, key)))
            t4_findings_add(findings, key, "was %s, and is now %s",
                            or_unset(json_object_get(saved, key)), or_unset(value));
    json_object_foreach (saved, key, value)
        if (!json_object_get(now, key))
            t4_findings_add(findings, key, "was %s, and is now not set", or_unset(value));
    json_decref(now);
    json_decref(saved);
}

// ---- Writing

bool t4_write_checkpoint(const T4Run *run, const char *path) {
    T4Scope scope = t4_no_grad_begin();
    T4TensorWriter *writer = t4_tensor_writer();
    json_t *settings = all_settings(run);
    char *settings_text = json_dumps(settings, JSON_COMPACT);
    t4_tensor_writer_metadata(writer, T4_VERSION_KEY, VERSION);
    t4_tensor_writer_metadata(writer, "settings", settings_text);
    free(settings_text);
    json_decref(settings);

    State state = {0};
    if (collect(run, &state))
        for (int64_t i = 0; i < state.count; i++)
            t4_tensor_writer_add(writer, state.names[i], state.tensors[i]);
    free_state(&state);
    t4_scope_end(scope);
    return t4_tensor_writer_save(writer, path);
}

// ---- Reading

static bool check_version(const T4TensorFile *file, const char *path) {
    const char *version = t4_tensor_file_metadata(file, T4_VERSION_KEY);
    if (!version)
        return t4_fail("%s is not a checkpoint: it has no %s", path, T4_VERSION_KEY);
    return strcmp(version, VERSION) == 0 ||
           t4_fail("%s has format version %s, and this library reads version %s", path, version,
                   VERSION);
}

// Another setting explains any number of other tensors, so those are named only without one.
static bool check_fit(const T4Run *run, const T4TensorFile *file, T4Tensors state,
                      const char *path) {
    T4Findings findings = {0};
    compare_settings(run, file, &findings);
    if (findings.count == 0)
        t4_compare_tensors(file, state, t4_load_defaults(), &findings);
    if (findings.count > 0)
        t4_fail("cannot resume from %s, as this run differs:%s", path, t4_findings_text(&findings));
    t4_findings_free(&findings);
    return !t4_error();
}

static bool read_values(const T4TensorFile *file, const char *name, void *values, T4Dtype dtype,
                        size_t bytes) {
    return t4_to_array(t4_tensor_file_read(file, name), values, dtype,
                       (int64_t)(bytes / t4_dtype_size(dtype)));
}

static bool check_numbers(const T4Run *run, const T4TensorFile *file, const char *path) {
    Counters counters;
    if (!read_values(file, "run", &counters, T4_I64, sizeof counters))
        return false;
    if (counters.steps < 0 || counters.steps > MAX_STEPS || counters.metrics_bytes < 0)
        return t4_fail("%s is damaged: its counters are out of range", path);
    for (int64_t i = 0; i < run->tracked_count; i++) {
        T4Tracked item = run->tracked[i];
        T4LoaderPosition position;
        if (item.loader && !(read_values(file, item.name, &position, T4_I64, sizeof position) &&
                             t4_check_loader_position(item.loader, position)))
            return false;
    }
    return true;
}

static bool take_values(const State *state, const char *name, void *values) {
    for (int64_t i = 0; i < state->count; i++) {
        const Tensor4D *tensor = state->tensors[i];
        if (strcmp(state->names[i], name) == 0)
            return t4_to_array(tensor, values, tensor->dtype, t4_numel(tensor));
    }
    return false;
}

static bool restore_host_values(T4Run *run, const State *state) {
    Counters counters;
    if (!take_values(state, "run", &counters))
        return false;
    run->steps = counters.steps;
    run->metrics_bytes = counters.metrics_bytes;
    t4_set_random_state(counters.random);
    for (int64_t i = 0; i < run->tracked_count; i++) {
        T4Tracked item = run->tracked[i];
        T4LoaderPosition position;
        if (item.loader && take_values(state, item.name, &position))
            t4_loader_seek(item.loader, position);
        else if (item.real)
            take_values(state, item.name, item.real);
        else if (item.integer)
            take_values(state, item.name, item.integer);
    }
    return !t4_error();
}

bool t4_read_checkpoint(T4Run *run, const char *path) {
    T4Scope scope = t4_no_grad_begin();
    T4TensorFile *file = t4_tensor_file_open(path);
    State state = {0};
    bool done = file && check_version(file, path) && collect(run, &state);
    T4Tensors tensors = {(int)state.count, state.tensors, (const char *const *)state.names};
    done = done && check_fit(run, file, tensors, path) && check_numbers(run, file, path) &&
           t4_read_tensors(file, tensors, t4_load_defaults()) && restore_host_values(run, &state);
    free_state(&state);
    t4_tensor_file_close(file);
    t4_scope_end(scope);
    return done;
}

// ---- Several ranks

bool t4_broadcast_run(T4Run *run) {
    T4Scope scope = t4_no_grad_begin();
    State state = {0};
    bool done = collect(run, &state);
    for (int64_t i = 0; done && i < state.count; i++)
        done = t4_dist_broadcast(state.tensors[i]);
    done = done && restore_host_values(run, &state);
    t4_draw_apart();
    free_state(&state);
    t4_scope_end(scope);
    return done;
}
