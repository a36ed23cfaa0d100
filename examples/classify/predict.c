// classify predict
#include "classify.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *path;
    T4TensorFile *file;
    T4Module *net;
    int size;
    Tensor4D *mean, *std;
} Model;

// ---- Rebuilding the model from what `train` put in the file's metadata

static const char *setting(const Model *model, const char *key) {
    const char *value = t4_tensor_file_metadata(model->file, key);
    if (!value)
        t4_fail("%s was not made by `classify train`: its metadata has no \"%s\"", model->path,
                key);
    return value ? value : "";
}

static int whole_number(const Model *model, const char *key, long low, long high) {
    char *end = NULL;
    long value = strtol(setting(model, key), &end, 10);
    if (*end || value < low || value > high)
        t4_fail("%s: \"%s\" in its metadata must be from %ld to %ld", model->path, key, low, high);
    return (int)value;
}

static Tensor4D *per_channel(const Model *model, const char *key) {
    float values[3];
    const char *text = setting(model, key);
    for (int c = 0; c < 3; c++) {
        char *end = NULL;
        values[c] = strtof(text, &end);
        if (end == text)
            return t4_fail("%s: \"%s\" in its metadata must be three numbers", model->path, key);
        text = end;
    }
    return t4_from_array(values, T4_SHAPE(3, 1, 1));
}

static const char *class_name(const Model *model, int index) {
    char key[32];
    snprintf(key, sizeof key, "class.%d", index);
    return setting(model, key);
}

static bool load_model(Model *model) {
    model->file = t4_tensor_file_open(model->path);
    if (t4_tensor_file_metadata(model->file, "checkpoint_version"))
        return t4_fail("%s is a checkpoint; use the model.safetensors beside it", model->path);
    const Architecture *architecture = find_architecture(setting(model, "model"));
    if (!architecture)
        return t4_fail("%s holds an unknown model, \"%s\"", model->path, setting(model, "model"));
    int classes = whole_number(model, "classes", 1, 1 << 20);
    for (int i = 0; i < classes && !t4_error(); i++)
        class_name(model, i);
    model->size = whole_number(model, "size", MIN_SIZE, MAX_SIZE);
    model->mean = per_channel(model, "mean");
    model->std = per_channel(model, "std");
    if (t4_error())
        return false;
    model->net = architecture->make(classes, 0.1);
    t4_eval(model->net);
    return t4_load_weights(model->net, model->path);
}

// ---- Predicting

static bool predict(const Model *model, const char *path) {
    T4Scope scope = t4_no_grad_begin();
    Tensor4D *picture = t4_load_picture(path, .size = model->size);
    Tensor4D *input = t4_unsqueeze(t4_div(t4_sub(picture, model->mean), model->std), 0);
    Tensor4D *probabilities = t4_softmax(t4_forward(model->net, input), 1);
    double best = t4_item(t4_argmax(probabilities, 1));
    double probability = t4_item(t4_amax(probabilities));
    t4_scope_end(scope);
    if (t4_error())
        return false;
    t4_print_name(stdout, path);
    printf("\t");
    t4_print_name(stdout, class_name(model, (int)best));
    printf("\t%.4f\n", probability);
    return true;
}

int predict_command(int argc, char **argv) {
    Model model = {0};
    T4Flag flags[] = {
        T4_FLAG("model", &model.path, "the model.safetensors of a run", .value_name = "FILE",
                .required = true),
        {0},
    };
    T4CommandLine line = t4_parse_flags(
        argc, argv, flags, .usage = "classify predict --model FILE PICTURE...",
        .operands = "PICTURE",
        .about = "Prints each picture's path, class and probability, separated by tabs.");
    if (line.finished)
        return line.exit_status;

    T4Scope scope = t4_scope_begin();
    bool loaded = load_model(&model), all_read = loaded;
    for (int i = 0; loaded && i < line.operand_count; i++) {
        all_read = predict(&model, line.operands[i]) && all_read;
        t4_clear_error(); // it has been printed, and the other pictures still count
    }
    t4_scope_end(scope);
    t4_free_module(model.net);
    t4_tensor_file_close(model.file);
    if (fflush(stdout) != 0)
        t4_fail("cannot write the predictions");
    return all_read && !t4_error() ? 0 : 1;
}
