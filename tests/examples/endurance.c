// Whole training programs: out of memory, side by side, and for a long time.
#include "data/files.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static T4Module *new_net(int width) {
    return t4_sequential(t4_conv2d_layer(1, width, 3, .padding = 1),
                         t4_batch_norm_layer(width, .act = T4_RELU), t4_max_pool2d_layer(2),
                         t4_dropout_layer(0.25), t4_adaptive_avg_pool2d_layer(1, 1),
                         t4_flatten_layer(), t4_linear_layer(width, 10));
}

static void step_on(Tensor4D *images, Tensor4D *labels, T4Module *net, T4Optimizer *optimizer) {
    T4Scope scope = t4_scope_begin();
    t4_backward(t4_cross_entropy(t4_forward(net, images), labels), optimizer);
    t4_step(optimizer);
    t4_scope_end(scope);
}

// From files to files, with no check on the way.
static void run_program_in(const char *data_folder, const char *out, int width, int epochs) {
    T4Dataset *data = t4_open_dataset(data_folder);
    T4Loader *training = t4_loader(data, 16, .flip = true);
    T4Loader *test = t4_loader(data, 16, .part = T4_TEST_PART);
    T4Module *net = new_net(width);
    T4Optimizer *adam = t4_adam(t4_parameters(net));
    t4_cosine_schedule(adam, epochs * t4_loader_batches(training));
    T4Run *run = t4_run(out);
    t4_run_track_model(run, "net", net);
    t4_run_track_optimizer(run, "adam", adam);
    t4_run_track_loader(run, "training", training);
    t4_run_start(run);
    while (t4_loader_epoch(training) < epochs)
        for (T4Batch batch; t4_next(training, &batch); t4_run_step(run))
            step_on(batch.images, batch.labels, net, adam);
    t4_run_log(run, {"accuracy", t4_accuracy(net, test, NULL)});
    t4_run_save(run);
    t4_run_free(run);
    t4_free_optimizer(adam);
    t4_free_module(net);
    t4_loader_free(test);
    t4_loader_free(training);
    t4_dataset_free(data);
}

static void short_run(void) {
    static int count;
    run_program_in(scratch_path("set"), scratch_path(test_format("run-%d", count++)), 2, 1);
}

TEST(a_short_run_survives_each_failed_allocation, .cpu_only = true) {
    idx_folder("set", 18, 2, 4);
    t4_set_threads(1);
    assert_survives_failed_allocations(short_run);
}

typedef struct {
    const char *data, *out;
    int seed;
    bool succeeded;
} Job;

static void *run_job(void *argument) {
    Job *job = argument;
    t4_seed(job->seed);
    t4_set_threads(2);
    run_program_in(job->data, job->out, 16 + 16 * job->seed, 5);
    job->succeeded = !t4_error();
    return NULL;
}

TEST(two_threads_train_two_models_with_the_same_bits_as_alone, .cpu_only = true) {
    const char *data = idx_folder("set", 70, 4, 16);
    Job alone[] = {{data, scratch_path("a"), .seed = 0}, {data, scratch_path("b"), .seed = 1}};
    Job beside[] = {{data, scratch_path("c"), .seed = 0}, {data, scratch_path("d"), .seed = 1}};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        run_job(&alone[i]);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_job, &beside[i]), 0);
    for (int i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        ck_assert(alone[i].succeeded && beside[i].succeeded);
        ck_assert(same_file(test_format("%s/checkpoint.safetensors", alone[i].out),
                            test_format("%s/checkpoint.safetensors", beside[i].out)));
    }
}

// The sanitizers hold freed memory back, and turn the cache off.
#ifndef T4_UNCACHED
// The resident size would jump whenever the system merges a pool's pages into a huge one.
static long mapped_pages(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    ck_assert(file && fgets(line, sizeof line, file));
    fclose(file);
    return strtol(line, NULL, 10);
}

static void train_on_varying_shapes(T4Module *net, T4Optimizer *adam, int steps) {
    for (int i = 0; i < steps; i++) {
        T4Scope scope = t4_scope_begin();
        int batch = random_int(1, 4);
        step_on(t4_randn(T4_SHAPE(batch, 1, random_int(2, 8), random_int(2, 8))),
                t4_randint(T4_SHAPE(batch), 0, 10), net, adam);
        t4_scope_end(scope);
    }
}

TEST(memory_stays_flat_over_100000_steps_of_varying_shapes, .cpu_only = true) {
    t4_set_threads(1);
    T4Module *net = new_net(4);
    T4Optimizer *adam = t4_adam(t4_parameters(net));
    train_on_varying_shapes(net, adam, 5000);
    T4Memory early = t4_memory(T4_CPU);
    long pages = mapped_pages();
    train_on_varying_shapes(net, adam, 95000);
    ck_assert_int_eq(t4_step_count(adam) - t4_skipped_count(adam), 100000);
    ck_assert_uint_eq(t4_memory(T4_CPU).in_use, early.in_use);
    ck_assert_uint_eq(t4_memory(T4_CPU).reserved, early.reserved);
    ck_assert_int_le(mapped_pages(), pages + 64); // three bytes a step would be more
    t4_free_optimizer(adam);
    t4_free_module(net);
}
#endif
