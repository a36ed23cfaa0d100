#include "judge.h"

#include "case.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    T4TensorFile *file;
    bool channels_last;
    double tolerance;
    Case c;
} Trial;

// What follows the prefix, or NULL if the name does not start with it.
static const char *after(const char *prefix, const char *name) {
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

// The file's name for prefix + name, or NULL if it has no such tensor.
static const char *full_name(const Trial *trial, const char *prefix, const char *name) {
    for (int i = 0; i < t4_tensor_file_count(trial->file); i++) {
        const char *full = t4_tensor_file_at(trial->file, i)->name, *rest = after(prefix, full);
        if (rest && strcmp(rest, name) == 0)
            return full;
    }
    return NULL;
}

static Tensor4D *given(const Trial *trial, const char *prefix, const char *name) {
    const char *full = full_name(trial, prefix, name);
    if (!full)
        return t4_fail("there is no tensor %s%s", prefix, name);
    Tensor4D *tensor = t4_tensor_file_read(trial->file, full);
    return trial->channels_last ? t4_channels_last(tensor) : tensor;
}

// ---- Comparing. This is plain C, so that a faulty operator cannot judge itself.

static double *read_values(const Tensor4D *tensor) {
    double *values = calloc(t4_numel(tensor) + 1, sizeof *values);
    if (!values)
        return t4_fail("out of memory");
    t4_to_array(tensor, values, T4_F64, t4_numel(tensor));
    return values;
}

static void compare(const Trial *trial, const char *name, const Tensor4D *result) {
    Tensor4D *expected = t4_tensor_file_read(trial->file, name);
    if (!t4_same_shape(t4_shape(result), t4_shape(expected))) {
        t4_fail("%s has shape %s, not %s", name, t4_shape_text(t4_shape(result)).text,
                t4_shape_text(t4_shape(expected)).text);
        return;
    }
    double *got = read_values(result), *want = read_values(expected), error = 0, size = 0;
    int64_t count = t4_numel(expected);
    for (int64_t i = 0; got && want && i < count; i++) {
        error += (got[i] - want[i]) * (got[i] - want[i]);
        size += want[i] * want[i];
    }
    double allowed = trial->tolerance * (sqrt(size) + 0.01 * sqrt((double)count));
    if (!(sqrt(error) <= allowed && isfinite(allowed)))
        t4_fail("%s is off by %.3g, and %.3g is allowed", name, sqrt(error), allowed);
    free(got);
    free(want);
}

// ---- Gradients

// Tensors of the file with one prefix, and the gradients that they are compared with.
typedef struct {
    int count;
    const char **names;
    Tensor4D **leaves, **grads;
} Gradients;

static void free_gradients(Gradients *found) {
    free((void *)found->names);
    free((void *)found->leaves);
    free((void *)found->grads);
}

// Compares each tensor prefix + X with the gradient of `output` at the input X, or at `dout`.
static Gradients check_gradients(const Trial *trial, const char *prefix, Tensor4D *output,
                                 Tensor4D *dout, T4GradOptions options) {
    int total = t4_tensor_file_count(trial->file);
    Gradients found = {0, (const char **)calloc(total, sizeof(char *)),
                       (Tensor4D **)calloc(total, sizeof(Tensor4D *)),
                       (Tensor4D **)calloc(total, sizeof(Tensor4D *))};
    if (!found.names || !found.leaves || !found.grads) {
        t4_fail("out of memory");
        return found;
    }
    for (int i = 0; i < total; i++) {
        const char *full = t4_tensor_file_at(trial->file, i)->name, *name = after(prefix, full);
        if (name) {
            found.names[found.count] = full;
            found.leaves[found.count++] = strcmp(name, "dout") ? input(&trial->c, name) : dout;
        }
    }
    t4_grads_with(output, found.count, found.leaves, found.grads, options);
    for (int i = 0; i < found.count; i++)
        compare(trial, found.names[i], found.grads[i]);
    return found;
}

static bool has_any(const Trial *trial, const char *prefix) {
    for (int i = 0; i < t4_tensor_file_count(trial->file); i++)
        if (after(prefix, t4_tensor_file_at(trial->file, i)->name))
            return true;
    return false;
}

// An operation may take another way to a gradient that is to have a history, so the first-order
// gradients are compared again.
static void check_second_order(const Trial *trial, Tensor4D *out, Tensor4D *dout) {
    Gradients first = check_gradients(trial, "grad.", out, dout, T4_GRAD_OPTIONS(.seed = dout));
    Tensor4D *probed = t4_scalar(0, .dtype = t4_dtype(out));
    for (int i = 0; i < first.count; i++) {
        Tensor4D *probe = given(trial, "probe.", after("grad.", first.names[i]));
        probed = t4_add(probed, t4_sum(t4_mul(first.grads[i], probe)));
    }
    Gradients second =
        check_gradients(trial, "grad2.", probed, dout, T4_GRAD_OPTIONS(.differentiable = false));
    free_gradients(&first);
    free_gradients(&second);
}

static void check_all_orders(const Trial *trial, Tensor4D *out) {
    bool second_order = has_any(trial, "grad2.");
    if (!second_order && !has_any(trial, "grad."))
        return;
    Tensor4D *dout = t4_set_requires_grad(given(trial, "", "dout"), second_order);
    T4GradOptions plain = {.seed = dout, .keep_graph = second_order};
    Gradients first = check_gradients(trial, "grad.", out, dout, plain);
    free_gradients(&first);
    if (second_order && !t4_error())
        check_second_order(trial, out, dout);
}

// ---- The case

static const char *metadata(const Trial *trial, const char *key) {
    const char *value = t4_tensor_file_metadata(trial->file, key);
    if (!value)
        t4_fail("the metadata has no \"%s\"", key);
    return value ? value : "";
}

static void read_settings(Trial *trial) {
    char *end = NULL;
    const char *tolerance = metadata(trial, "tolerance");
    trial->tolerance = strtod(tolerance, &end);
    if (end == tolerance || *end || !isfinite(trial->tolerance) || trial->tolerance < 0)
        t4_fail("\"%s\" is not a tolerance", tolerance);
    trial->c.attributes = json_loads(metadata(trial, "attrs"), 0, NULL);
    if (!json_is_object(trial->c.attributes))
        t4_fail("\"attrs\" is not a JSON object");
}

static void read_inputs(Trial *trial) {
    int total = t4_tensor_file_count(trial->file);
    trial->c.inputs = calloc(total + 1, sizeof(Input));
    if (!trial->c.inputs)
        t4_fail("out of memory");
    for (int i = 0; trial->c.inputs && i < total; i++) {
        const char *name = after("in.", t4_tensor_file_at(trial->file, i)->name);
        if (!name)
            continue;
        bool varies = full_name(trial, "grad.", name) != NULL;
        trial->c.inputs[trial->c.input_count++] =
            (Input){name, t4_set_requires_grad(given(trial, "in.", name), varies)};
    }
}

static void run(Trial *trial) {
    const Operator *operation = find_operator(metadata(trial, "op"));
    read_settings(trial);
    read_inputs(trial);
    Tensor4D *out = operation && !t4_error() ? operation->run(&trial->c) : NULL;
    compare(trial, "out", out);
    if (!t4_error())
        check_all_orders(trial, out);
}

bool case_passes(const char *path, bool channels_last) {
    Trial trial = {t4_tensor_file_open(path), .channels_last = channels_last};
    T4Scope scope = t4_scope_begin();
    if (trial.file)
        run(&trial);
    t4_scope_end(scope);
    free(trial.c.inputs);
    json_decref(trial.c.attributes);
    t4_tensor_file_close(trial.file);
    return t4_synchronize();
}
