// Modules, optimizers and averages together.
#include "harness/harness.h"
#include "tensor/memory.h"

typedef struct {
    T4Module *net, *average;
    T4Optimizer *adam;
} Training;

static T4Module *classifier(void) {
    return t4_sequential(t4_conv2d_layer(1, 4, 3), t4_batch_norm_layer(4, .act = T4_RELU),
                         t4_max_pool2d_layer(2), t4_dropout_layer(0.25), t4_flatten_layer(),
                         t4_linear_layer(16, 3));
}

static Training start(uint64_t seed) {
    t4_seed(seed);
    Training training = {classifier(), classifier(), NULL};
    t4_copy_state(training.average, training.net);
    training.adam = t4_adamw(t4_parameters(training.net), .lr = 0.01);
    t4_one_cycle_schedule(training.adam, 12);
    return training;
}

static void finish(Training training) {
    t4_free_module(training.net);
    t4_free_module(training.average);
    t4_free_optimizer(training.adam);
}

static Tensor4D *pictures(void) {
    return t4_randn(T4_SHAPE(8, 1, 6, 6));
}

static Tensor4D *labels(void) {
    return t4_randint(T4_SHAPE(8), 0, 3);
}

static void step_on(Training training, Tensor4D *x, Tensor4D *y) {
    T4Scope scope = t4_scope_begin();
    t4_backward(t4_cross_entropy(t4_forward(training.net, x), y), training.adam);
    t4_step(training.adam);
    t4_scope_end(scope);
}

static void train(Training training, int steps) {
    for (int i = 0; i < steps; i++) {
        Tensor4D *x = pictures();
        step_on(training, x, labels());
        t4_update_average(training.average, training.net, training.adam, .decay = 0.5);
    }
}

// All values, in one f64 vector.
static Tensor4D *snapshot(T4Tensors list) {
    T4Scope scope = t4_no_grad_begin();
    Tensor4D **parts = test_allocate(list.count, sizeof(Tensor4D *));
    for (int i = 0; i < list.count; i++)
        parts[i] = t4_cast(t4_reshape(list.tensors[i], T4_SHAPE(-1)), T4_F64);
    return t4_scope_return(scope, t4_concat_with(0, list.count, parts));
}

static bool differ(Tensor4D *a, Tensor4D *b) {
    return t4_item(t4_amax(t4_ne(a, b))) == 1;
}

static Tensor4D *trained_state(uint64_t seed) {
    Training training = start(seed);
    train(training, 12);
    Tensor4D *state = snapshot(t4_state(training.net));
    finish(training);
    return state;
}

TEST(the_same_seed_gives_the_same_bits, .each_thread_count = true) {
    Tensor4D *first = trained_state(7);
    ck_assert(differ(trained_state(8), first));
    assert_equal(trained_state(7), first);
}

TEST(the_named_state_resumes_exactly) {
    Training original = start(1), resumed = start(2);
    train(original, 5);
    t4_copy_state(resumed.net, original.net);
    T4Tensors from = t4_optimizer_state(original.adam), to = t4_optimizer_state(resumed.adam);
    for (int i = 0; i < from.count; i++)
        t4_assign(to.tensors[i], from.tensors[i]);
    T4Random random = t4_random_state();
    train(original, 5);
    t4_set_random_state(random);
    train(resumed, 5);
    assert_equal(snapshot(t4_state(resumed.net)), snapshot(t4_state(original.net)));
    finish(original);
    finish(resumed);
}

// ---- Steps that must not be applied

TEST(a_skipped_step_leaves_statistics_and_the_average_alone) {
    Training training = start(0);
    train(training, 2);
    Tensor4D *net = snapshot(t4_state(training.net));
    Tensor4D *average = snapshot(t4_state(training.average));
    step_on(training, t4_mul_scalar(pictures(), NAN), labels());
    t4_update_average(training.average, training.net, training.adam, .decay = 0.5);
    ck_assert_int_eq(t4_skipped_count(training.adam), 1);
    assert_equal(snapshot(t4_state(training.net)), net);
    assert_equal(snapshot(t4_state(training.average)), average);
    train(training, 1);
    assert_values(t4_tensor_at(training.average, "1.num_batches_tracked"), 3);
    finish(training);
}

TEST(no_step_is_applied_after_a_shape_mismatch_or_a_bad_label, .seeds = 2) {
    Training training = start(0);
    train(training, 2);
    Tensor4D *net = snapshot(t4_state(training.net));
    Tensor4D *average = snapshot(t4_state(training.average));
    bool bad_label = test_seed();
    step_on(training, bad_label ? pictures() : t4_ones(T4_SHAPE(8, 2, 6, 6)),
            bad_label ? t4_full(T4_SHAPE(8), 3, .dtype = T4_I64) : labels());
    train(training, 2); // good batches, but the error is still there
    assert_fails(t4_synchronize(), bad_label ? "label 3" : "[8,2,6,6]");
    assert_equal(snapshot(t4_state(training.net)), net);
    assert_equal(snapshot(t4_state(training.average)), average);
    ck_assert_int_eq(t4_step_count(training.adam), 2);

    train(training, 1);
    ck_assert(differ(snapshot(t4_state(training.net)), net));
    finish(training);
}

TEST(no_step_is_applied_after_any_failed_allocation) {
    Training training = start(0);
    Tensor4D *x = pictures(), *y = labels(), *before = snapshot(t4_state(training.net));
    for (int successes = 0;; successes++) {
        describe_case("allocation %d fails", successes);
        t4_fail_allocation_after(successes);
        step_on(training, x, y);
        if (t4_fail_allocation_after(-1) >= 0)
            break;
        assert_error("out of", "memory");
        assert_equal(snapshot(t4_state(training.net)), before);
    }
    ck_assert_int_eq(t4_step_count(training.adam), 1);
    finish(training);
}

static void make_optimizer_and_average(void) {
    T4Module *net = t4_batch_norm_layer(2);
    Tensor4D *extra = t4_ones(T4_SHAPE(2), .dtype = T4_BF16, .requires_grad = true);
    T4Optimizer *rmsprop = t4_rmsprop(t4_parameters(net));
    t4_add_group(rmsprop, T4_TENSORS(extra));
    t4_one_cycle_schedule(rmsprop, 10);
    t4_optimizer_state(rmsprop);
    t4_update_average(net, net, rmsprop);
    t4_free_optimizer(rmsprop);
    t4_free_module(net);
}

TEST(making_an_optimizer_survives_failed_allocations) {
    assert_survives_failed_allocations(make_optimizer_and_average);
}

// ---- The average

TEST(the_average_blends_parameters_and_copies_buffers) {
    T4Module *model = t4_batch_norm_layer(1), *average = t4_batch_norm_layer(1);
    t4_cast_module(model, T4_BF16);
    t4_fill(t4_tensor_at(model, "weight"), 5);
    t4_fill(t4_tensor_at(model, "running_mean"), 7);
    assert_succeeds(t4_update_average(average, model, NULL, .decay = 0.75));
    assert_values(t4_tensor_at(average, "weight"), 2);
    assert_values(t4_tensor_at(average, "running_mean"), 7);
    assert_succeeds(t4_update_average(average, model, NULL, .decay_tensor = VECTOR(0.5)));
    assert_values(t4_tensor_at(average, "weight"), 3.5);

    T4Module *other = t4_rms_norm_layer(1);
    assert_fails(t4_update_average(average, other, NULL), "only one", "bias");
    assert_fails(t4_update_average(average, model, NULL, .decay = 2), "decay 2");
    t4_free_module(model);
    t4_free_module(average);
    t4_free_module(other);
}

// ---- Two networks

static int count_gradients(T4Module *module) {
    T4Tensors parameters = t4_parameters(module);
    int count = 0;
    for (int i = 0; i < parameters.count; i++)
        count += t4_grad_of(parameters.tensors[i]) != NULL;
    return count;
}

// Of 2x2 pictures whose pixels have mean 2.
static Tensor4D *real_pictures(void) {
    return t4_affine(t4_randn(T4_SHAPE(32, 1, 2, 2)), 0.3, 2);
}

static Tensor4D *fake_pictures(T4Module *generator) {
    return t4_forward(generator, t4_randn(T4_SHAPE(32, 3)));
}

static Tensor4D *discriminator_loss(T4Module *discriminator, Tensor4D *fake) {
    Tensor4D *real = t4_set_requires_grad(real_pictures(), true);
    Tensor4D *on_real = t4_forward(discriminator, real), *on_fake = t4_forward(discriminator, fake);
    Tensor4D *penalty = t4_mean(t4_square(t4_grad(t4_sum(on_real), real)));
    ck_assert(t4_requires_grad(penalty));
    return t4_add(t4_mean(t4_add(t4_softplus(on_fake), t4_softplus(t4_neg(on_real)))), penalty);
}

TEST(a_gan_with_a_gradient_penalty_learns_and_keeps_its_gradients_apart) {
    T4Module *generator = t4_sequential(t4_linear_layer(3, 8, .act = T4_TANH),
                                        t4_linear_layer(8, 4), t4_reshape_layer(T4_SHAPE(1, 2, 2)));
    T4Module *discriminator = t4_sequential(t4_conv2d_layer(1, 8, 2, .act = T4_SILU),
                                            t4_flatten_layer(), t4_linear_layer(8, 1));
    T4Optimizer *g_adam = t4_adam(t4_parameters(generator), .lr = 0.01, .beta1 = 0);
    T4Optimizer *d_adam = t4_adam(t4_parameters(discriminator), .lr = 0.02, .beta1 = 0);
    t4_cosine_schedule(g_adam, 250);
    ck_assert_double_lt(t4_item(t4_mean(fake_pictures(generator))), 0.5);

    for (int i = 0; i < 250; i++) {
        T4Scope step = t4_scope_begin();
        Tensor4D *fake = fake_pictures(generator); // with its history, on purpose
        t4_backward(discriminator_loss(discriminator, fake), d_adam);
        ck_assert(count_gradients(discriminator) == 4 && count_gradients(generator) == 0);
        t4_step(d_adam);

        t4_backward(t4_mean(t4_softplus(t4_neg(t4_forward(discriminator, fake)))), g_adam);
        ck_assert(count_gradients(discriminator) == 0 && count_gradients(generator) == 4);
        t4_step(g_adam);
        t4_scope_end(step);
    }
    ck_assert_double_eq_tol(t4_item(t4_mean(fake_pictures(generator))), 2, 0.3);
    t4_free_optimizer(g_adam);
    t4_free_optimizer(d_adam);
    t4_free_module(generator);
    t4_free_module(discriminator);
}
