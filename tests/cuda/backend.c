// What only the CUDA back end has: precisions, transfers, its errors, and threads on one card.
#include "harness/harness.h"
#include "harness/program.h"

#include <pthread.h>
#include <stdlib.h>

// ---- Precision

static double relative_error(Tensor4D *got, Tensor4D *want) {
    Tensor4D *difference = t4_sub(t4_cast(got, T4_F64), want);
    return sqrt(t4_item(t4_sum(t4_square(difference))) / t4_item(t4_sum(t4_square(want))));
}

// All three passes of a convolution, and a product, with the given bounds on their errors.
static void assert_errors_below(T4Precision precision, double conv_bound, double product_bound) {
    Tensor4D *x = t4_randn(T4_SHAPE(2, 16, 8, 8)), *w = t4_randn(T4_SHAPE(16, 16, 3, 3));
    Tensor4D *dy = t4_randn(T4_SHAPE(2, 16, 6, 6)), *results[2][4];
    t4_set_precision(precision);
    for (T4Dtype dtype = T4_F32; dtype <= T4_F64; dtype++) {
        x = t4_cast(x, dtype), w = t4_cast(w, dtype), dy = t4_cast(dy, dtype);
        results[dtype][0] = t4_conv(x, w);
        results[dtype][1] = t4_conv_input_grad(dy, w, t4_shape(x));
        results[dtype][2] = t4_conv_weight_grad(dy, x, t4_shape(w));
        results[dtype][3] =
            t4_linear(t4_reshape(x, T4_SHAPE(32, 64)), t4_reshape(w, T4_SHAPE(36, 64)));
    }
    for (int i = 0; i < 4; i++) {
        describe_case("precision %d, result %d", precision, i);
        ck_assert_int_eq(t4_dtype(results[T4_F32][i]), T4_F32);
        ck_assert_double_lt(relative_error(results[T4_F32][i], results[T4_F64][i]),
                            i < 3 ? conv_bound : product_bound);
    }
}

TEST(each_precision_keeps_its_digits, .gpu_only = true) {
    assert_errors_below(T4_PRECISION_FP32, 1e-5, 1e-5);
    assert_errors_below(T4_PRECISION_TF32, 1e-3, 1e-5);
    assert_errors_below(T4_PRECISION_BF16, 8e-3, 8e-3);
}

// 1 + 2^-9 rounds to 1 in bf16. Set T4_TEST_OLD_CARD for a card that has no bf16.
TEST(mixed_precision_rounds_operands_and_not_weights, .gpu_only = true) {
    t4_set_precision(T4_PRECISION_BF16);
    Tensor4D *weight = t4_ones(T4_SHAPE(8, 8), .requires_grad = true), *x = t4_ones(T4_SHAPE(1, 8));
    T4Optimizer *sgd = t4_sgd(T4_TENSORS(weight), .lr = 0x1p-9);
    t4_backward(t4_neg(t4_sum(t4_linear(x, weight))), sgd);
    t4_step(sgd);
    assert_values(t4_amax(weight), 1 + 0x1p-9);
    assert_values(t4_amax(t4_linear(x, weight)), getenv("T4_TEST_OLD_CARD") ? 8 + 0x1p-6 : 8);
    t4_free_optimizer(sgd);
}

// ---- Transfers

TEST(an_array_may_be_reused_as_soon_as_it_is_uploaded, .gpu_only = true) {
    enum { UPLOADS = 20, LARGEST = 1200000 }; // more than the ring holds, and than one slot does
    int32_t *values = test_allocate(LARGEST, sizeof *values);
    Tensor4D *sums[UPLOADS];
    int64_t counts[UPLOADS];
    for (int i = 0; i < UPLOADS; i++) {
        counts[i] = i == 5 ? LARGEST : 250 + i;
        for (int64_t j = 0; j < counts[i]; j++)
            values[j] = (int32_t)(i + j);
        sums[i] = t4_sum(t4_from_array(values, T4_SHAPE(counts[i]), .dtype = T4_I32));
    }
    for (int i = 0; i < UPLOADS; i++)
        ck_assert_int_eq((int64_t)t4_item(sums[i]),
                         counts[i] * i + counts[i] * (counts[i] - 1) / 2);
}

// ---- Errors

static void do_nothing(T4Step *step) {
    (void)step;
}

TEST(tensors_on_two_devices_are_refused, .gpu_only = true) {
    Tensor4D *here = VECTOR(1, 2), *there = t4_to_device(here, T4_CPU);
    assert_fails(t4_add(here, there), "add: ", "different devices", "[2] on cuda", "[2] on cpu");
    T4Replay *replay = t4_replay_new(do_nothing, NULL);
    assert_fails(t4_replay(replay, there), "input [2] is on cpu, and the step runs on cuda");
    t4_replay_free(replay);
}

TEST(running_out_of_device_memory_is_an_error_that_passes, .gpu_only = true) {
    assert_fails(t4_zeros(T4_SHAPE(1 << 20, 1 << 20)), "out of GPU memory", "4398046511104 bytes");
    assert_values(t4_matmul(VECTOR(1, 2), VECTOR(3, 4)), 11);
}

TEST(without_a_card_a_program_says_so_in_one_line, .gpu_only = true) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    Outcome outcome = run_program("conformance", "--device", "cuda", "tests/conformance/cases/ops");
    ck_assert_int_gt(outcome.status, 0);
    ck_assert_str_eq(outcome.output, "");
    ck_assert_str_eq(outcome.errors,
                     "tensor4d: cuda: cannot find a card: no CUDA-capable device is detected\n");
}

// ---- Threads

typedef struct {
    T4Module *net;
    T4Optimizer *sgd;
    double loss;
} Fit;

static void fit_step(T4Step *step) {
    Fit *fit = step->context;
    step->results[0] = t4_mse_loss(t4_forward(fit->net, step->inputs[0]), t4_sin(step->inputs[0]));
    t4_backward(step->results[0], fit->sgd);
    t4_step(fit->sgd);
}

static void *fit_sine(void *argument) {
    Fit *fit = argument;
    t4_set_device(T4_CUDA);
    fit->net = t4_sequential(t4_linear_layer(4, 16, .act = T4_TANH), t4_dropout_layer(0.1),
                             t4_linear_layer(16, 4));
    fit->sgd = t4_sgd(t4_parameters(fit->net), .lr = 0.1);
    T4Replay *replay = t4_replay_new(fit_step, fit);
    for (int i = 0; i < 60; i++) {
        T4Scope scope = t4_scope_begin();
        t4_replay(replay, t4_randn(T4_SHAPE(8 + i / 4, 4)));
        t4_scope_end(scope);
    }
    fit->loss = t4_replay_obstacle(replay) ? NAN : t4_item(t4_replay_result(replay, 0));
    t4_replay_free(replay);
    t4_free_optimizer(fit->sgd);
    t4_free_module(fit->net);
    return NULL;
}

TEST(threads_capture_and_train_side_by_side, .gpu_only = true) {
    Fit fits[3];
    pthread_t threads[LENGTH(fits)];
    for (int i = 0; i < LENGTH(fits); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, fit_sine, &fits[i]), 0);
    for (int i = 0; i < LENGTH(fits); i++)
        pthread_join(threads[i], NULL);
    ck_assert_double_lt(fits[0].loss, 0.2);
    for (int i = 1; i < LENGTH(fits); i++)
        ck_assert_double_eq(fits[i].loss, fits[0].loss);
}
