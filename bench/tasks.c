// What users wait for besides training steps. peer/tasks.py does the same, and makes the photos.
#include "bench.h"

#include <stdio.h>
#include <string.h>

static const char FASHION[] = "/usr/share/datasets/fashion-mnist";

typedef struct {
    char photos[4096], weights[4096];
    T4Module *net;
    Tensor4D *input;
    T4Dataset *data;
    T4Loader *loader;
    T4Optimizer *adam;
} Task;

static void open_idx(void *context) {
    (void)context;
    t4_dataset_free(t4_open_dataset(FASHION, .size = 28));
}

static void open_photos(void *context) {
    t4_dataset_free(t4_open_dataset(((Task *)context)->photos, .size = 224, .train_only = true));
}

static void save(void *context) {
    t4_save_weights(((Task *)context)->net, ((Task *)context)->weights);
}

static void load(void *context) {
    t4_load_weights(((Task *)context)->net, ((Task *)context)->weights, .prefix = "");
}

static void evaluate(void *context) {
    t4_accuracy(((Task *)context)->net, ((Task *)context)->loader, NULL);
}

static void forward(void *context) {
    T4Scope scope = t4_no_grad_begin();
    t4_forward(((Task *)context)->net, ((Task *)context)->input);
    t4_scope_end(scope);
}

static void projection_step(void *context) {
    const Task *task = context;
    T4Scope scope = t4_scope_begin();
    Tensor4D *image = t4_forward(t4_module_at(task->net, "synthesis"), task->input);
    t4_backward(t4_mean(t4_square(image)), task->adam);
    t4_step(task->adam);
    t4_scope_end(scope);
}

typedef void Work(void *context);

static Work *prepare(Task *task, const char *name) {
    if (strcmp(name, "open_idx") == 0)
        return open_idx;
    if (strcmp(name, "open_photos") == 0)
        return open_photos;
    t4_eval(task->net);
    t4_freeze(task->net);
    if (strcmp(name, "save") == 0 || strcmp(name, "load") == 0) {
        save(task);
        return strcmp(name, "save") == 0 ? save : load;
    }
    if (strcmp(name, "evaluate") == 0) {
        task->data = t4_open_dataset(FASHION, .size = 28);
        task->loader = t4_loader(task->data, 100, .part = T4_TEST_PART);
        return evaluate;
    }
    if (strcmp(name, "project") == 0) {
        task->adam = t4_adam(T4_TENSORS(t4_set_requires_grad(task->input, true)), .lr = 1e-2);
        return projection_step;
    }
    return forward;
}

double task_ms(const Workload *workload, BenchSettings settings) {
    Task task = {.net = workload->build ? workload->build() : NULL,
                 .input = t4_randn(workload->input)};
    snprintf(task.photos, sizeof task.photos, "%s/photos", settings.folder);
    snprintf(task.weights, sizeof task.weights, "%s/tensor4d.safetensors", settings.folder);
    double ms = median_ms(1, settings.seconds, prepare(&task, workload->name), &task);
    t4_free_optimizer(task.adam);
    t4_loader_free(task.loader);
    t4_dataset_free(task.data);
    t4_free_module(task.net);
    return ms;
}
