// Trains a small convolutional network on MNIST or Fashion-MNIST.
#include <stdio.h>
#include <tensor4d.h>

enum { BATCH_SIZE = 64 };

typedef struct {
    T4Module *net;
    T4Optimizer *adam;
} Learner;

// clang-format off
static T4Module *make_net(void) {
    return t4_sequential(
        t4_conv2d_layer(1, 32, 3, .act = T4_RELU),
        t4_conv2d_layer(32, 64, 3, .act = T4_RELU),
        t4_max_pool2d_layer(2),
        t4_dropout_layer(0.25),
        t4_flatten_layer(),
        t4_linear_layer(9216, 128),
        t4_layer_norm_layer(128, .act = T4_RELU),
        t4_dropout_layer(0.25),
        t4_linear_layer(128, 10));
}
// clang-format on

// The step's scope releases all that it makes. On a GPU, it is replayed as one graph.
static void train_step(T4Step *step) {
    Learner *learner = step->context;
    Tensor4D *images = step->inputs[0], *labels = step->inputs[1];
    Tensor4D *loss = t4_cross_entropy(t4_forward(learner->net, images), labels);
    t4_backward(loss, learner->adam);
    t4_step(learner->adam);
    step->results[0] = loss;
}

// Returns the test accuracy. Any error ends both loops, so no call needs a check.
static double train(T4Run *run, T4Dataset *data, int epochs) {
    T4Loader *training = t4_loader(data, BATCH_SIZE);
    T4Loader *test = t4_loader(data, 100, .part = T4_TEST_PART);
    T4Module *net = make_net();
    T4Optimizer *adam = t4_adam(t4_parameters(net), .lr = 2e-3);
    int64_t steps = epochs * t4_loader_batches(training);
    t4_cosine_schedule(adam, steps);
    T4Replay *step = t4_replay_new(train_step, &(Learner){net, adam});

    t4_run_setting(run, "model", "mnist_cnn");
    t4_run_track_model(run, "net", net);
    t4_run_track_optimizer(run, "adam", adam);
    t4_run_track_loader(run, "training", training);
    t4_run_start(run);

    T4Progress progress = t4_progress(t4_run_steps(run), steps, "steps");
    double accuracy = NAN;
    while (t4_loader_epoch(training) < epochs) {
        int epoch = (int)t4_loader_epoch(training) + 1;
        double start = t4_seconds();
        for (T4Batch batch; t4_next(training, &batch); t4_run_step(run)) {
            t4_replay(step, batch.images, batch.labels);
            Tensor4D *loss = t4_replay_result(step, 0);
            if (t4_run_steps(run) % 100 == 0)
                t4_run_log(run, {"loss", t4_item(loss)});
            if (t4_progress_advance(&progress, 1))
                t4_progress_show(&progress, "epoch %d, loss %.3f", epoch, t4_item(loss));
        }
        accuracy = t4_accuracy(net, test, NULL);
        if (t4_run_log(run, {"test accuracy", accuracy}))
            t4_note("epoch %d: test accuracy %.2f%%, %.1f s", epoch, 100 * accuracy,
                    t4_seconds() - start);
        t4_run_save(run);
    }
    if (isnan(accuracy)) // a finished run was resumed
        accuracy = t4_accuracy(net, test, NULL);

    t4_replay_free(step);
    t4_free_optimizer(adam);
    t4_free_module(net);
    t4_loader_free(test);
    t4_loader_free(training);
    return accuracy;
}

int main(int argc, char **argv) {
    if (!t4_dist_join()) // under mpirun, the ranks train together
        return 1;
    const char *folder = "/usr/share/datasets/fashion-mnist", *out = NULL;
    int epochs = 5;
    int64_t seed = 0;
    bool resume = false;
    T4Flag flags[] = {
        T4_FLAG("data", &folder, "a folder of IDX files", .value_name = "DIR"),
        T4_FLAG("epochs", &epochs, "passes over the training set", .min = 1),
        T4_FLAG("seed", &seed, "for the weights, the order and dropout"),
        T4_FLAG("out", &out, "a folder for weights, checkpoint and curves", .value_name = "DIR"),
        T4_FLAG("resume", &resume, "continue the run in that folder"),
        {0},
    };
    T4CommandLine line = t4_parse_flags(argc, argv, flags, .usage = "mnist_cnn [OPTION]...");
    if (line.finished)
        return line.exit_status;

    t4_seed(seed);
    T4Dataset *data = t4_open_dataset(folder, .size = 28, .channels = 1);
    T4Run *run = t4_run(out, .resume = resume);
    double accuracy = train(run, data, epochs);
    t4_run_free(run);
    t4_dataset_free(data);
    if (t4_error())
        return 1;
    printf("test accuracy %.2f%%\n", 100 * accuracy);
    return 0;
}
