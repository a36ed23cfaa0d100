// What check.py runs under mpirun. Without an argument, it checks all that ranks must agree on.
// With one, it provokes that failure.
#include "tensor/memory.h"
#include "tensor4d.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) \
    ((void)((condition) || t4_fail("line %d: %s is false", __LINE__, #condition)))

// Batches of 16 leave 2, so on three ranks one share is empty.
enum { SAMPLES = 50, BATCH = 16, CLASSES = 5 };

typedef enum { PLAIN, IN_TWO_HALVES, WITHOUT_OPTIMIZER, WAYS } Way;

static double distance(Tensor4D *a, Tensor4D *b) {
    return t4_item(t4_amax(t4_abs(t4_sub(a, b))));
}

static bool is_same_on_all_ranks(Tensor4D *tensor) {
    Tensor4D *of_rank_0 = t4_zeros_like(tensor);
    t4_assign(of_rank_0, tensor);
    t4_dist_broadcast(of_rank_0);
    return t4_dist_mean_of(distance(tensor, of_rank_0)) == 0;
}

static void require_same_state(T4Tensors state) {
    for (int i = 0; i < state.count; i++)
        REQUIRE(is_same_on_all_ranks(state.tensors[i]));
}

static T4Dataset *new_data(void) {
    T4Scope scope = t4_scope_begin();
    t4_set_random_state((T4Random){.seed = 1});
    Tensor4D *inputs = t4_randn(T4_SHAPE(SAMPLES, 3, 6, 6));
    T4Dataset *data = t4_tensor_dataset(inputs, t4_randint(T4_SHAPE(SAMPLES), 0, CLASSES));
    t4_scope_end(scope);
    return data;
}

// Its gradients fill three buckets.
static T4Module *new_net(bool noisy) {
    return t4_sequential(t4_conv2d_layer(3, 32, 3, .act = T4_TANH),
                         noisy ? t4_batch_norm_layer(32) : t4_group_norm_layer(4, 32),
                         t4_flatten_layer(), t4_linear_layer(512, 520, .act = T4_TANH),
                         t4_dropout_layer(noisy ? 0.5 : 0),
                         t4_linear_layer(520, 520, .act = T4_TANH), t4_linear_layer(520, CLASSES));
}

static void step_on(T4Batch batch, T4Module *net, T4Optimizer *sgd, Way way) {
    T4Scope scope = t4_scope_begin();
    for (int half = 0; half < (way == IN_TWO_HALVES ? 2 : 1); half++) {
        Tensor4D *loss = t4_cross_entropy(t4_forward(net, batch.images), batch.labels);
        if (way == IN_TWO_HALVES)
            (half ? t4_backward : t4_backward_locally)(t4_mul_scalar(loss, 0.5), sgd);
        else
            t4_backward(loss, way == PLAIN ? sgd : NULL);
    }
    t4_step(sgd);
    t4_scope_end(scope);
}

typedef struct {
    Way way;
    bool noisy;
    T4Module *net;
    T4Tally tallies[CLASSES];
    double accuracy;
} Training;

static void *train(void *argument) {
    Training *training = argument;
    T4Dataset *data = new_data();
    T4Loader *loader = t4_loader(data, BATCH);
    t4_seed(7 + t4_dist_rank()); // the optimizer has to make the weights equal
    training->net = new_net(training->noisy);
    T4Optimizer *sgd = t4_sgd(t4_parameters(training->net), .lr = 0.01, .momentum = 0.9);
    while (t4_loader_epoch(loader) < 2)
        for (T4Batch batch; t4_next(loader, &batch);)
            step_on(batch, training->net, sgd, training->way);
    training->accuracy = t4_accuracy(training->net, loader, training->tallies);
    REQUIRE(t4_skipped_count(sgd) == 0);
    t4_free_optimizer(sgd);
    t4_loader_free(loader);
    t4_dataset_free(data);
    return NULL;
}

// ---- What ranks agree on

static void check_against_one_process(void) {
    Training alone = {.way = PLAIN};
    pthread_t thread; // it has not joined the ranks
    REQUIRE(pthread_create(&thread, NULL, train, &alone) == 0 && pthread_join(thread, NULL) == 0);
    T4Tensors wanted = t4_parameters(alone.net);
    for (Way way = PLAIN; way < WAYS; way++) {
        Training shared = {.way = way};
        train(&shared);
        T4Tensors weights = t4_parameters(shared.net);
        double worst = 0;
        for (int i = 0; i < weights.count; i++) {
            double difference = distance(weights.tensors[i], wanted.tensors[i]);
            REQUIRE(difference < 1e-6);
            worst = fmax(worst, difference);
        }
        require_same_state(weights);
        REQUIRE(shared.accuracy == alone.accuracy);
        REQUIRE(memcmp(shared.tallies, alone.tallies, sizeof alone.tallies) == 0);
        printf("weights differ from those of one process by at most %.1e\n", worst);
        t4_free_module(shared.net);
    }
    t4_free_module(alone.net);
}

static void check_running_statistics(void) {
    Training noisy = {.noisy = true};
    train(&noisy);
    require_same_state(t4_state(noisy.net));
    t4_free_module(noisy.net);
}

static void check_uneven_gradients_and_skips(void) {
    int last = t4_dist_ranks() - 1;
    Tensor4D *all = t4_scalar(1, .requires_grad = true), *one = t4_scalar(1, .requires_grad = true);
    Tensor4D *none = t4_scalar(1, .requires_grad = true);
    Tensor4D *half = t4_scalar(0, .dtype = T4_BF16, .requires_grad = true);
    T4Optimizer *sgd = t4_sgd(T4_TENSORS(all, one, none, half), .lr = 1, .weight_decay = 0.5);
    t4_backward(t4_mul_scalar(half, 2 * t4_dist_rank()), sgd); // this one must survive the next
    t4_backward(t4_dist_rank() == last ? t4_mul(all, one) : t4_mul_scalar(all, 1), sgd);
    REQUIRE(t4_dtype(t4_grad_of(half)) == T4_BF16 && t4_item(t4_grad_of(half)) == last);
    REQUIRE(fabs(t4_item(t4_grad_of(all)) - 1) < 1e-6);
    REQUIRE(fabs(t4_item(t4_grad_of(one)) - 1.0 / t4_dist_ranks()) < 1e-6);
    REQUIRE(!t4_grad_of(none));
    t4_step(sgd);

    double before = t4_item(all);
    t4_backward(t4_mul_scalar(all, t4_dist_rank() == last ? NAN : 1), sgd);
    t4_step(sgd);
    REQUIRE(t4_skipped_count(sgd) == 1 && t4_item(all) == before && t4_item(none) == 1);
    t4_free_optimizer(sgd);
}

static void check_collectives(void) {
    int rank = t4_dist_rank(), ranks = t4_dist_ranks();
    Tensor4D *count = t4_scalar(rank + 1, .dtype = T4_I64), *half = t4_scalar(2, .dtype = T4_BF16);
    REQUIRE(t4_dist_sum(count) && 2 * t4_item(count) == ranks * (ranks + 1));
    REQUIRE(t4_dist_mean(half) && t4_item(half) == 2);
    REQUIRE(t4_dist_mean_of(0.9251) == 0.9251);
    REQUIRE(fabs(t4_dist_mean_of(rank) - (ranks - 1) / 2.0) < 1e-12);

    T4Module *ada = t4_ada_layer();
    t4_ada_observe(ada, t4_full(T4_SHAPE(4, 1), rank == 0 ? -1 : 1));
    t4_ada_adapt(ada, .target = -0.5, .images = 64); // rank 0 alone would keep p at 0
    REQUIRE(t4_item(t4_tensor_at(ada, "p")) == 4.0 * ranks / 64);
    t4_free_module(ada);
}

static void check_all(void) {
    REQUIRE(t4_dist_ranks() > 1);
    REQUIRE(is_same_on_all_ranks(t4_rand(T4_SHAPE(8))));
    check_collectives();
    check_uneven_gradients_and_skips();
    REQUIRE(!is_same_on_all_ranks(t4_rand(T4_SHAPE(8))));
    check_against_one_process();
    check_running_statistics();
    printf("%d ranks agree; threads %d\n", t4_dist_ranks(), t4_threads());
}

// ---- Failures, which rank 1 brings about at its third step

static void provoke(const char *failure, T4Module *net) {
    if (strcmp(failure, "error") == 0)
        t4_forward(net, t4_zeros(T4_SHAPE(1, 2, 6, 6)));
    else if (strcmp(failure, "out-of-step") == 0)
        t4_dist_mean_of(1);
    else if (strcmp(failure, "other-tensors") == 0)
        t4_freeze(t4_child(net, 0));
    else if (strcmp(failure, "silence") == 0)
        sleep(60);
    else if (strcmp(failure, "memory") == 0)
        t4_fail_allocation_after(150);
}

static void train_into(const char *failure) {
    T4Dataset *data = new_data();
    T4Loader *loader = t4_loader(data, BATCH, .endless = true);
    T4Module *net = new_net(false);
    T4Optimizer *sgd = t4_sgd(t4_parameters(net));
    bool fails = t4_dist_rank() == 1;
    int steps = fails && strcmp(failure, "early-end") == 0 ? 2 : 20;
    T4Batch batch;
    for (int step = 0; step < steps && t4_next(loader, &batch); step++) {
        if (fails && step == 2)
            provoke(failure, net);
        step_on(batch, net, sgd, PLAIN);
    }
    t4_free_optimizer(sgd);
    t4_free_module(net);
    t4_loader_free(loader);
    t4_dataset_free(data);
}

int main(int argc, char **argv) {
    if (!t4_dist_join())
        return 1;
    T4Scope scope = t4_scope_begin();
    if (argc > 1)
        train_into(argv[1]);
    else
        check_all();
    t4_scope_end(scope);
    REQUIRE(t4_memory(T4_CPU).in_use == 0);
    return t4_error() ? 1 : 0;
}
