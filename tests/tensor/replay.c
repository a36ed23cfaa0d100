// On the CPU these test the plain run. On a GPU the same steps become graphs.
#include "harness/harness.h"

static bool on_gpu(void) {
    return t4_current_device() != T4_CPU;
}

// ---- Training

typedef struct {
    T4Module *net;
    T4Optimizer *adam;
    int calls;
} Model;

static Model new_model(void) {
    t4_seed(7);
    Model model = {.net = t4_sequential(t4_conv2d_layer(2, 8, 3),
                                        t4_batch_norm_layer(8, .act = T4_RELU),
                                        t4_conv2d_layer(8, 4, 3), t4_dropout_layer(0.25),
                                        t4_flatten_layer(), t4_linear_layer(16, 3))};
    model.adam = t4_adam(t4_parameters(model.net), .lr = 0.01);
    t4_cosine_schedule(model.adam, 20);
    return model;
}

static void free_model(Model model) {
    t4_free_optimizer(model.adam);
    t4_free_module(model.net);
}

static void train_step(T4Step *step) {
    Model *model = step->context;
    model->calls++;
    Tensor4D *noisy = t4_add(step->inputs[0], t4_randn(t4_shape(step->inputs[0])));
    step->results[1] = t4_forward(model->net, noisy);
    step->results[0] = t4_cross_entropy(step->results[1], step->inputs[1]);
    t4_backward(step->results[0], model->adam);
    t4_step(model->adam);
}

static Tensor4D *images_for(int64_t batch) {
    return t4_randn(T4_SHAPE(batch, 2, 6, 6));
}

static Tensor4D *labels_for(int64_t batch) {
    return t4_randint(T4_SHAPE(batch), 0, 3);
}

// Three epochs that end in a partial batch, with one batch of NaNs. Gives all the losses.
static Tensor4D *train(Model *model, T4Replay *replay) {
    enum { STEPS = 12 };
    Tensor4D *losses[STEPS];
    for (int i = 0; i < STEPS; i++) {
        int64_t batch = i % 4 == 3 ? 3 : 5;
        Tensor4D *images = t4_mul_scalar(images_for(batch), i == 6 ? NAN : 1);
        T4Step step = {model, .inputs = {images, labels_for(batch)}};
        t4_set_lr(model->adam, 0, 0.01 / (1 + i));
        if (replay)
            ck_assert(t4_replay(replay, step.inputs[0], step.inputs[1]));
        else
            train_step(&step);
        losses[i] = t4_reshape(t4_detach(replay ? t4_replay_result(replay, 0) : step.results[0]),
                               T4_SHAPE(1));
    }
    return t4_concat_with(0, STEPS, losses);
}

static void assert_same_state(T4Tensors got, T4Tensors want) {
    for (int i = 0; i < want.count; i++) {
        describe_case("%s", want.names[i]);
        assert_equal(got.tensors[i], want.tensors[i]);
    }
}

TEST(replayed_and_plain_training_give_the_same_bits) {
    Model plain = new_model();
    Tensor4D *plain_losses = train(&plain, NULL);
    uint64_t counter = t4_random_state().counter;

    Model replayed = new_model();
    T4Replay *replay = t4_replay_new(train_step, &replayed);
    assert_equal(train(&replayed, replay), plain_losses);
    ck_assert_uint_eq(t4_random_state().counter, counter);
    assert_same_state(t4_state(replayed.net), t4_state(plain.net));
    assert_same_state(t4_optimizer_state(replayed.adam), t4_optimizer_state(plain.adam));
    ck_assert_int_eq(t4_skipped_count(replayed.adam), 1);
    assert_shape(t4_replay_result(replay, 1), 3, 3);
    ck_assert_ptr_null(t4_replay_result(replay, 2));
    ck_assert(!t4_requires_grad(t4_replay_result(replay, 0)));

    ck_assert_ptr_null(t4_replay_obstacle(replay));
    ck_assert_int_eq(replayed.calls, on_gpu() ? 4 : plain.calls); // twice for each shape
    t4_replay_free(replay);
    free_model(replayed);
    free_model(plain);
}

// A replay whose step is a graph by now, if the device has them.
static T4Replay *warmed_up(Model *model) {
    T4Replay *replay = t4_replay_new(train_step, model);
    for (int i = 0; i < 3; i++)
        t4_replay(replay, images_for(4), labels_for(4));
    return replay;
}

TEST(a_replayed_step_changes_no_weight_after_an_error_or_a_bad_label) {
    Model model = new_model();
    T4Replay *replay = warmed_up(&model);
    Tensor4D *weight = t4_parameters(model.net).tensors[0], *before = t4_clone(weight);

    t4_fail("earlier");
    t4_replay(replay, images_for(4), labels_for(4));
    assert_error("earlier");
    assert_equal(weight, before);

    t4_replay(replay, images_for(4), t4_full(T4_SHAPE(4), 3, .dtype = T4_I64));
    t4_replay(replay, images_for(4), labels_for(4));
    assert_fails(t4_synchronize(), "label 3 is out of the range 0 to 2");
    assert_equal(weight, before);

    ck_assert(t4_replay(replay, images_for(4), labels_for(4)));
    ck_assert(t4_item(t4_amax(t4_abs(t4_sub(weight, before)))) > 0);
    t4_replay_free(replay);
    free_model(model);
}

TEST(a_history_notices_what_a_replay_overwrites) {
    Model model = new_model();
    T4Replay *replay = warmed_up(&model);
    Tensor4D *penalty = t4_sum(t4_square(t4_parameters(model.net).tensors[0]));
    t4_replay(replay, images_for(4), labels_for(4));
    assert_fails(t4_backward(penalty, NULL), "changed in place");
    free_model(model); // before its replay, which is allowed
    t4_replay_free(replay);
}

// ---- Steps of one input

typedef struct {
    Tensor4D *offset;
    int calls;
} Shift;

static void shift_step(T4Step *step) {
    Shift *shift = step->context;
    shift->calls++;
    step->results[0] = t4_add(step->inputs[0], shift->offset);
}

TEST(a_step_follows_the_tensors_of_its_context) {
    Shift shift = {.offset = t4_scalar(0)};
    T4Replay *replay = t4_replay_new(shift_step, &shift);
    for (int i = 0; i < 8; i++) {
        if (i == 4) {
            t4_free(shift.offset);
            shift.offset = t4_scalar(0);
        }
        t4_fill(shift.offset, 10 * i);
        t4_replay(replay, VECTOR(i));
        assert_values(t4_replay_result(replay, 0), 11 * i);
    }
    ck_assert_int_eq(shift.calls, on_gpu() ? 3 : 8);
    t4_replay_free(replay);
}

TEST(a_replay_takes_any_number_of_shapes_and_layouts, .seeds = 2) {
    Shift shift = {.offset = t4_scalar(1)};
    T4Replay *replay = t4_replay_new(shift_step, &shift);
    for (int i = 0; i < 150; i++) {
        Tensor4D *x = in_random_layout(
            random_tensor(T4_SHAPE(2, random_int(1, 3), random_int(1, 2), 2), T4_F32));
        t4_replay(replay, x);
        assert_equal(t4_replay_result(replay, 0), t4_add_scalar(x, 1));
    }
    t4_replay_free(replay);
}

static void replay_three_times(void) {
    Shift shift = {.offset = t4_scalar(1)};
    T4Replay *replay = t4_replay_new(shift_step, &shift);
    for (int i = 0; i < 3; i++)
        t4_replay(replay, t4_ones(T4_SHAPE(2)));
    t4_replay_free(replay);
}

TEST(a_replay_survives_failed_allocations) {
    assert_survives_failed_allocations(replay_three_times);
}

// Runs a step that doubles its input, and gives its obstacle.
static const char *obstacle_of(void (*step)(T4Step *step), void *context) {
    T4Replay *replay = t4_replay_new(step, context);
    for (int i = 1; i <= 4; i++) {
        ck_assert(t4_replay(replay, VECTOR(i)));
        assert_values(t4_replay_result(replay, 0), 2 * i);
    }
    const char *obstacle = t4_replay_obstacle(replay);
    t4_replay_free(replay);
    return obstacle ? obstacle : "none";
}

static void doubles_by_an_array(T4Step *step) {
    float twos[2000];
    for (int i = 0; i < LENGTH(twos); i++)
        twos[i] = 2;
    Tensor4D *two = t4_amax(t4_from_array(twos, T4_SHAPE(LENGTH(twos))));
    step->results[0] = t4_mul(step->inputs[0], two);
}

static void doubles_on_the_host(T4Step *step) {
    step->results[0] = t4_add_scalar(step->inputs[0], t4_item(t4_abs(step->inputs[0])));
}

static void doubles_and_keeps_it(T4Step *step) {
    Tensor4D **kept = step->context;
    t4_free(*kept);
    step->results[0] = *kept = t4_own(t4_mul_scalar(step->inputs[0], 2));
}

static void doubles_and_reseeds(T4Step *step) {
    t4_seed(5);
    step->results[0] = t4_add(t4_mul_scalar(step->inputs[0], 2), t4_floor(t4_rand(T4_SHAPE(1))));
}

TEST(a_step_that_no_graph_can_repeat_still_runs) {
    ck_assert_str_eq(obstacle_of(doubles_by_an_array, NULL), "none");
    ck_assert_str_eq(obstacle_of(doubles_on_the_host, NULL),
                     on_gpu() ? "the step reads a tensor on the host" : "none");
    ck_assert_str_eq(obstacle_of(doubles_and_reseeds, NULL),
                     on_gpu() ? "the step restarts the random numbers" : "none");
    Tensor4D *kept = NULL;
    ck_assert_str_eq(obstacle_of(doubles_and_keeps_it, &kept),
                     on_gpu() ? "the step makes a tensor that outlives it" : "none");
    assert_values(kept, 8);
    t4_free(kept);
}

static void adds_twice(T4Step *step) {
    step->results[0] = t4_add(t4_add_scalar(step->inputs[0], 1), step->inputs[0]);
}

TEST(graphs_share_memory_but_spare_a_tensor_that_outlives_a_step, .gpu_only = true) {
    Tensor4D *large = t4_ones(T4_SHAPE(1 << 20)), *kept = NULL;
    T4Replay *replays[] = {t4_replay_new(adds_twice, NULL), t4_replay_new(adds_twice, NULL)};
    size_t costs[2];
    for (int i = 0; i < 2; i++) {
        size_t before = t4_memory(T4_CUDA).in_use;
        t4_replay(replays[i], large);
        t4_replay(replays[i], large);
        costs[i] = t4_memory(T4_CUDA).in_use - before;
    }
    ck_assert_uint_eq(costs[0] - costs[1], 2 * t4_numel(large) * sizeof(float));

    T4Replay *keeper = t4_replay_new(doubles_and_keeps_it, &kept);
    t4_replay(keeper, VECTOR(4));
    t4_replay(keeper, VECTOR(5));
    t4_replay(replays[0], large);
    assert_values(kept, 10);
    assert_values(t4_amax(t4_replay_result(replays[0], 0)), 3);
    t4_free(kept);
    t4_replay_free(keeper);
    t4_replay_free(replays[1]);
    t4_replay_free(replays[0]);
}

static void backward_only(T4Step *step) {
    t4_backward(t4_sum(t4_mul(step->context, step->inputs[0])), NULL);
}

TEST(gradients_add_up_over_replayed_steps) {
    Tensor4D *weight = t4_ones(T4_SHAPE(1), .requires_grad = true);
    T4Replay *replay = t4_replay_new(backward_only, weight);
    for (int round = 0; round < 3; round++) {
        for (int i = 1; i <= 4; i++)
            t4_replay(replay, VECTOR(i + round));
        assert_values(t4_grad_of(weight), 10 + 4 * round);
        t4_clear_grad(weight);
    }
    t4_replay_free(replay);
}

// Its input is a leaf too, whose gradient goes with the step's scope.
static void descend(T4Step *step) {
    T4Optimizer *sgd = step->context;
    Tensor4D *input = t4_set_requires_grad(step->inputs[0], true);
    t4_backward(t4_mul(t4_optimizer_parameters(sgd).tensors[0], input), NULL);
    t4_step(sgd);
}

TEST(a_replayed_step_applies_gradients_that_other_code_has_left) {
    Tensor4D *used = t4_scalar(0, .requires_grad = true),
             *other = t4_scalar(0, .requires_grad = true);
    T4Optimizer *sgd = t4_sgd(T4_TENSORS(used, other), .lr = 1);
    T4Replay *replay = t4_replay_new(descend, sgd);
    for (int i = 0; i < 12; i++) {
        if (i % 4 == 3)
            t4_backward(t4_mul_scalar(i == 7 ? other : used, 100), sgd);
        t4_replay(replay, t4_scalar(1));
    }
    assert_values(used, -212);
    assert_values(other, -100);
    ck_assert_ptr_null(t4_replay_obstacle(replay));
    t4_replay_free(replay);
    t4_free_optimizer(sgd);
}

TEST(a_replay_reports_misuse_and_failed_steps) {
    assert_fails(t4_replay_new(NULL, NULL), "replay: the step is NULL");
    Shift shift = {.offset = VECTOR(1, 2)};
    T4Replay *replay = t4_replay_new(shift_step, &shift);
    for (int i = 0; i < 3; i++) {
        assert_fails(t4_replay(replay, VECTOR(1, 2, 3)), "add: ", "[3]", "[2]");
        ck_assert_ptr_null(t4_replay_result(replay, 0));
    }
    assert_fails(t4_replay(replay, NULL), "NULL");
    assert_fails(t4_replay_with(replay, 9, (Tensor4D *[9]){0}), "0 to 8 inputs, not 9");
    assert_fails(t4_replay_result(replay, 8), "no result number 8");
    t4_replay_free(replay);
    t4_replay_free(NULL);
}
