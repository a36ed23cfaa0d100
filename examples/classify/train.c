// classify train
#include "classify.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// ImageNet's, which pretrained weights expect.
static const T4Normalization NORMALIZATION = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};

enum { USUAL_EPOCHS = 10, FEWEST_STEPS = 100, PREVIEW_PICTURES = 16 };

// Zeros are chosen later, to suit the model and the data.
typedef struct {
    const char *data, *out, *model, *weights;
    int epochs, batch_size, size, cutout, memory_mib;
    double lr, hold_out;
    int64_t seed;
    bool resume, no_flip, skip_unreadable;
} Settings;

typedef struct {
    T4Dataset *data;
    T4Loader *training, *test;
    T4Module *net;
    T4Optimizer *adamw;
    T4Run *run;
} Trainer;

// ---- Setting up

static T4CommandLine parse(int argc, char **argv, Settings *s) {
    *s = (Settings){.hold_out = 0.2, .memory_mib = 1024};
    T4Flag flags[] = {
        T4_FLAG("data", &s->data, "CLASS/*, alone or under train/ and test/; or IDX or CIFAR files",
                .value_name = "DIR", .required = true),
        T4_FLAG("out", &s->out, "a folder for the model, checkpoint and curves",
                .value_name = "DIR", .required = true),
        T4_FLAG("model", &s->model, "the network (default resnet9, or that of --weights)",
                .choices = ARCHITECTURES),
        T4_FLAG("weights", &s->weights, "a safetensors file to fine-tune", .value_name = "FILE"),
        T4_FLAG("epochs", &s->epochs, "passes over the data (default 10, more for few pictures)",
                .min = 1),
        T4_FLAG("resume", &s->resume, "continue the run in the output folder"),
        T4_FLAG("size", &s->size, "the pictures' side (default 32; 224 for resnet18)",
                .min = MIN_SIZE, .max = MAX_SIZE),
        T4_FLAG("batch-size", &s->batch_size, "(default 64, less for few pictures)", .min = 2),
        T4_FLAG("lr", &s->lr, "the peak learning rate (default 3e-3; 1e-3 for resnet18)",
                .min = 1e-12),
        T4_FLAG("no-flip", &s->no_flip, "never mirror pictures, as for digits or text"),
        T4_FLAG("cutout", &s->cutout, "blank a square of this side in each", .max = MAX_SIZE),
        T4_FLAG("hold-out", &s->hold_out, "the share to test on, if there is no test folder",
                .min = 0.001, .max = 0.9),
        T4_FLAG("skip-unreadable", &s->skip_unreadable, "go on without broken pictures"),
        T4_FLAG("memory", &s->memory_mib, "for decoded pictures; a larger set streams from disk",
                .value_name = "MIB"),
        T4_FLAG("seed", &s->seed, "for the weights, the order and the augmentation"),
        {0},
    };
    return t4_parse_flags(argc, argv, flags,
                          .usage = "classify train --data DIR --out DIR [OPTION]...");
}

static const Architecture *choose_architecture(const Settings *s) {
    if (s->model || !s->weights)
        return find_architecture(s->model ? s->model : "resnet9");
    T4TensorFile *file = t4_tensor_file_open(s->weights);
    bool torchvision = t4_tensor_file_find(file, "conv1.weight") != NULL;
    t4_tensor_file_close(file);
    return find_architecture(torchvision ? "resnet18" : "resnet9");
}

static T4Loader *augmented(const T4Dataset *data, int64_t batch_size, int ranks,
                           const Settings *s) {
    return t4_loader(data, batch_size, .drop_last = true, .normalization = NORMALIZATION,
                     .flip = !s->no_flip, .shift = s->size / 16, .cutout = s->cutout,
                     .ranks = ranks);
}

static bool open_data(Trainer *t, Settings *s) {
    t->data = t4_open_dataset(s->data, .size = s->size, .pad = false, .channels = 3,
                              .hold_out = s->hold_out, .skip_unreadable = s->skip_unreadable,
                              .memory_budget = (size_t)s->memory_mib << 20);
    T4DatasetInfo info = t4_dataset_info(t->data);
    if (info.class_count < 2)
        return t4_fail("%s needs two classes or more, each a folder of pictures", s->data);
    if (info.test_count == 0)
        return t4_fail("%s has one picture in each class, so none can be held out to test on",
                       s->data);

    // Few pictures get small batches and many epochs, or there would be too few steps to learn.
    if (!s->batch_size)
        s->batch_size = (int)fmin(fmax((double)info.train_count / 16, 8), 64);
    s->batch_size = (int)fmin(s->batch_size, (double)info.train_count);
    t->training = augmented(t->data, s->batch_size, T4_JOB_RANKS, s);
    t->test =
        t4_loader(t->data, s->batch_size, .part = T4_TEST_PART, .normalization = NORMALIZATION);
    if (!t->training || !t->test)
        return false;
    if (!s->epochs)
        s->epochs =
            (int)fmax(USUAL_EPOCHS, ceil(FEWEST_STEPS / (double)t4_loader_batches(t->training)));
    t4_note("%" PRId64 " training and %" PRId64 " test pictures in %d classes, at %dx%d%s",
            info.train_count, info.test_count, info.class_count, s->size, s->size,
            info.streams ? ", streamed" : "");
    return true;
}

static void make_model(Trainer *t, const Settings *s, const Architecture *architecture) {
    int64_t steps = s->epochs * t4_loader_batches(t->training);
    // In a very short run, the norms' statistics must forget their initial values sooner.
    double norm_momentum = fmin(fmax(0.1, 8.0 / (double)steps), 0.5);
    t->net = architecture->make(t4_dataset_info(t->data).class_count, norm_momentum);
    if (s->weights)
        t4_load_weights(t->net, s->weights, .ignore = architecture->fresh);
    t->adamw = t4_adamw(t4_parameters(t->net), .lr = s->lr, .weight_decay = 0.1);
    t4_one_cycle_schedule(t->adamw, steps);
}

// The settings go into the model file, where `predict` finds them.
static bool start_run(const Trainer *t, const Settings *s, const Architecture *architecture) {
    const double *mean = NORMALIZATION.mean, *std = NORMALIZATION.std;
    T4DatasetInfo info = t4_dataset_info(t->data);
    t4_run_setting(t->run, "model", "%s", architecture->name);
    t4_run_setting(t->run, "size", "%d", s->size);
    t4_run_setting(t->run, "mean", "%g %g %g", mean[0], mean[1], mean[2]);
    t4_run_setting(t->run, "std", "%g %g %g", std[0], std[1], std[2]);
    t4_run_setting(t->run, "lr", "%g", s->lr);
    t4_run_setting(t->run, "batch-size", "%d", s->batch_size);
    t4_run_setting(t->run, "flip", "%d", !s->no_flip);
    t4_run_setting(t->run, "cutout", "%d", s->cutout);
    t4_run_setting(t->run, "classes", "%d", info.class_count);
    for (int i = 0; i < info.class_count; i++) {
        char key[32];
        snprintf(key, sizeof key, "class.%d", i);
        t4_run_setting(t->run, key, "%s", info.class_names[i]);
    }
    t4_run_track_model(t->run, "net", t->net);
    t4_run_track_optimizer(t->run, "adamw", t->adamw);
    t4_run_track_loader(t->run, "training", t->training);
    return t4_run_start(t->run);
}

// Shows what the network is given.
static void save_preview(const Trainer *t, const Settings *s) {
    double count = fmin(PREVIEW_PICTURES, (double)t4_dataset_info(t->data).train_count);
    T4Loader *loader = augmented(t->data, (int64_t)count, 1, s);
    T4Scope scope = t4_scope_begin();
    T4Batch batch;
    if (t4_next(loader, &batch)) {
        Tensor4D *mean = t4_from_array(NORMALIZATION.mean, T4_SHAPE(3, 1, 1), .dtype = T4_F64);
        Tensor4D *std = t4_from_array(NORMALIZATION.std, T4_SHAPE(3, 1, 1), .dtype = T4_F64);
        t4_save_png(t4_add(t4_mul(t4_cast(batch.images, T4_F64), std), mean),
                    t4_run_path(t->run, "inputs.png"));
    }
    t4_scope_end(scope);
    t4_loader_free(loader);
}

// ---- Training

static void train_step(T4Step *step) {
    const Trainer *t = step->context;
    Tensor4D *logits = t4_forward(t->net, step->inputs[0]);
    step->results[0] = t4_cross_entropy(logits, step->inputs[1], .label_smoothing = 0.1);
    t4_backward(step->results[0], t->adamw);
    t4_step(t->adamw);
}

static double train(Trainer *t, int epochs, T4Tally *per_class) {
    int64_t batches = t4_loader_batches(t->training), log_every = 1 + batches / 20;
    T4Progress progress = t4_progress(t4_run_steps(t->run), epochs * batches, "steps");
    T4Replay *step = t4_replay_new(train_step, t);
    double accuracy = NAN;
    while (t4_loader_epoch(t->training) < epochs) {
        int epoch = (int)t4_loader_epoch(t->training) + 1;
        double start = t4_seconds();
        for (T4Batch batch; t4_next(t->training, &batch); t4_run_step(t->run)) {
            t4_replay(step, batch.images, batch.labels);
            Tensor4D *loss = t4_replay_result(step, 0);
            if (t4_run_steps(t->run) % log_every == 0)
                t4_run_log(t->run, {"loss", t4_item(loss)});
            if (t4_progress_advance(&progress, 1))
                t4_progress_show(&progress, "epoch %d, loss %.3f", epoch, t4_item(loss));
        }
        accuracy = t4_accuracy(t->net, t->test, per_class);
        if (t4_run_log(t->run, {"test accuracy", accuracy}))
            t4_note("epoch %d of %d: test accuracy %.2f%%, %.1f s", epoch, epochs, 100 * accuracy,
                    t4_seconds() - start);
        t4_run_save(t->run);
    }
    t4_replay_free(step);
    // A finished run that was resumed has not been tested yet.
    return isnan(accuracy) ? t4_accuracy(t->net, t->test, per_class) : accuracy;
}

static void train_and_report(Trainer *t, int epochs) {
    T4DatasetInfo info = t4_dataset_info(t->data);
    T4Tally *per_class = calloc(info.class_count, sizeof *per_class);
    if (!per_class) {
        t4_fail("out of memory");
        return;
    }
    double accuracy = train(t, epochs, per_class);
    if (t4_save_class_accuracy(t->data, per_class, t4_run_path(t->run, "classes.jsonl"))) {
        for (int i = 0; i < info.class_count; i++) {
            printf("%7" PRId64 " of %-7" PRId64 " ", per_class[i].correct, per_class[i].total);
            t4_print_name(stdout, info.class_names[i]);
            printf("\n");
        }
        printf("test accuracy %.2f%%\n", 100 * accuracy);
    }
    free(per_class);
}

int train_command(int argc, char **argv) {
    Settings s;
    T4CommandLine line = parse(argc, argv, &s);
    if (line.finished)
        return line.exit_status;
    const Architecture *architecture = choose_architecture(&s);
    s.size = s.size ? s.size : architecture->size;
    s.lr = s.lr > 0 ? s.lr : architecture->lr;
    t4_seed(s.seed);

    Trainer t = {.run = t4_run(s.out, .resume = s.resume)};
    if (t.run && open_data(&t, &s)) {
        make_model(&t, &s, architecture);
        if (start_run(&t, &s, architecture)) {
            save_preview(&t, &s);
            train_and_report(&t, s.epochs);
        }
    }
    t4_run_free(t.run);
    t4_free_optimizer(t.adamw);
    t4_free_module(t.net);
    t4_loader_free(t.test);
    t4_loader_free(t.training);
    t4_dataset_free(t.data);
    return t4_error() ? 1 : 0;
}
