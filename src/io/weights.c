#include "io/weights.h"

#include "io/run.h"
#include "io/safetensors.h"
#include "tensor/thread.h"

#include <fnmatch.h>
#include <string.h>

T4LoadOptions t4_load_defaults(void) {
    return T4_LOAD_OPTIONS();
}

void t4_tensor_writer_add_module(T4TensorWriter *writer, const char *prefix, T4Module *module) {
    T4Tensors state = t4_state(module);
    for (int i = 0; i < state.count; i++) {
        char *name = t4_format("%s%s", prefix ? prefix : "", state.names[i]);
        t4_tensor_writer_add(writer, name, state.tensors[i]);
        t4_deallocate(name);
    }
}

bool t4_save_weights(T4Module *module, const char *path) {
    T4TensorWriter *writer = t4_tensor_writer();
    t4_tensor_writer_add_module(writer, "", module);
    return t4_tensor_writer_save(writer, path);
}

static bool is_ignored(const char *name, const char *patterns) {
    char *any = patterns ? t4_format("@(%s)", patterns) : NULL;
    bool matches = any && fnmatch(any, name, FNM_EXTMATCH) == 0;
    t4_deallocate(any);
    return matches;
}

static const T4TensorInfo *find(const T4TensorFile *file, const char *prefix, const char *name) {
    char *whole = t4_format("%s%s", prefix, name);
    const T4TensorInfo *info = t4_tensor_file_find(file, whole);
    t4_deallocate(whole);
    return info;
}

void t4_compare_tensors(const T4TensorFile *file, T4Tensors tensors, T4LoadOptions options,
                        T4Findings *findings) {
    json_t *expected = json_object();
    for (int i = 0; i < tensors.count; i++) {
        const char *name = tensors.names[i];
        json_object_set_new_nocheck(expected, name, json_null());
        if (is_ignored(name, options.ignore))
            continue;
        const T4TensorInfo *stored = find(file, options.prefix, name);
        if (!stored)
            t4_findings_add(findings, name, "missing from the file");
        else if (!t4_same_shape(stored->shape, tensors.tensors[i]->shape))
            t4_findings_add(findings, name, "shape %s in the file, but %s here", T4_DIMS(stored),
                            T4_DIMS(tensors.tensors[i]));
    }
    size_t skip = strlen(options.prefix);
    for (int i = 0; i < t4_tensor_file_count(file); i++) {
        const char *name = t4_tensor_file_at(file, i)->name;
        if (strncmp(name, options.prefix, skip) == 0 && !json_object_get(expected, name + skip) &&
            !is_ignored(name + skip, options.ignore))
            t4_findings_add(findings, name, "unexpected in the file");
    }
    json_decref(expected);
}

bool t4_read_tensors(const T4TensorFile *file, T4Tensors tensors, T4LoadOptions options) {
    uint64_t failures = t4_failure_count();
    for (int i = 0; i < tensors.count && failures == t4_failure_count(); i++) {
        if (is_ignored(tensors.names[i], options.ignore))
            continue;
        const T4TensorInfo *stored = find(file, options.prefix, tensors.names[i]);
        if (t4_given(stored))
            t4_tensor_file_read_into(file, stored->name, tensors.tensors[i]);
    }
    return failures == t4_failure_count();
}

bool t4_load_weights_with(T4Module *module, const char *path, T4LoadOptions options) {
    uint64_t failures = t4_failure_count();
    T4Tensors state = t4_state(module);
    T4TensorFile *file = state.count >= 0 ? t4_tensor_file_open(path) : NULL;
    if (!file)
        return false;
    options.prefix = options.prefix ? options.prefix : "";
    T4Findings findings = {0};
    t4_compare_tensors(file, state, options, &findings);
    if (findings.count > 0 && !*options.prefix && t4_tensor_file_metadata(file, T4_VERSION_KEY))
        t4_fail("%s is a checkpoint; use the " T4_MODEL_FILE " beside it", path);
    else if (findings.count > 0)
        t4_fail("%s does not fit the model:%s", path, t4_findings_text(&findings));
    bool done = failures == t4_failure_count() && t4_read_tensors(file, state, options);
    t4_findings_free(&findings);
    t4_tensor_file_close(file);
    return done;
}
