// The expected values are PyTorch's.
#include "harness/harness.h"

enum { STEPS = 10 };

typedef struct {
    Tensor4D *weight;
    T4Optimizer *optimizer;
} Trial;

static Trial trial_of(T4Optimizer *(*make)(T4Tensors, T4OptimizerOptions), double weight_decay) {
    Tensor4D *weight = t4_ones(T4_SCALAR, .dtype = T4_F64, .requires_grad = true);
    return (Trial){weight, make(T4_TENSORS(weight),
                                T4_OPTIMIZER_OPTIONS(.lr = 1, .weight_decay = weight_decay))};
}

// Checks the rates that the host reports, and through the weight those that the kernel used. Then
// frees the optimizer.
static void finish(Trial trial, Tensor4D *rates, double final_weight) {
    double seen[STEPS];
    for (int step = 0; step < STEPS; step++) {
        seen[step] = t4_lr(trial.optimizer, 0);
        Tensor4D *loss = t4_mul(trial.weight, t4_affine(trial.weight, 0.25, step % 3 - 1));
        t4_backward(loss, trial.optimizer);
        t4_step(trial.optimizer);
    }
    assert_close(tensor_of(seen, T4_SHAPE(STEPS), T4_F64), rates, 1e-7);
    ck_assert_double_eq_tol(t4_item(trial.weight), final_weight, 1e-10);
    t4_free_optimizer(trial.optimizer);
}

TEST(step_schedule) {
    Trial trial = trial_of(t4_sgd_with, 0);
    t4_step_schedule(trial.optimizer, 3, .gamma = 0.5);
    finish(trial, VECTOR(1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.125), -0.232917547226);
}

TEST(cosine_schedule) {
    Trial trial = trial_of(t4_sgd_with, 0);
    t4_cosine_schedule(trial.optimizer, STEPS, .min_lr = 0.1);
    finish(trial,
           VECTOR(1, 0.977975432, 0.914057647, 0.814503364, 0.689057647, 0.55, 0.410942353,
                  0.285496636, 0.185942353, 0.122024568),
           0.0715913506021);
}

TEST(warmup_schedule) {
    Trial trial = trial_of(t4_sgd_with, 0);
    t4_warmup_schedule(trial.optimizer, 4);
    finish(trial, VECTOR(0.333333333, 0.5, 0.666666667, 0.833333333, 1, 1, 1, 1, 1, 1),
           0.574761284722);
}

TEST(warmup_and_then_cosine) {
    Trial trial = trial_of(t4_sgd_with, 0);
    t4_cosine_schedule(trial.optimizer, STEPS, .warmup = 3, .warmup_from = 0.1);
    finish(trial,
           VECTOR(0.1, 0.4, 0.7, 1, 0.950484434, 0.811744901, 0.611260467, 0.388739533, 0.188255099,
                  0.049515566),
           0.0420215711495);
}

TEST(one_cycle_moves_the_momentum_too, .seeds = 2) {
    Trial trial = test_seed() ? trial_of(t4_adamw_with, 0.01) : trial_of(t4_sgd_with, 0);
    t4_one_cycle_schedule(trial.optimizer, STEPS);
    finish(trial,
           VECTOR(0.04, 0.52, 1, 0.950484632, 0.811745654, 0.611262022, 0.388741978, 0.188258346,
                  0.049519368, 4e-06),
           test_seed() ? -0.403074595827 : -0.21964342471);
}

TEST(short_schedules_stay_finite_and_then_hold, .seeds = 5) {
    Trial trial = trial_of(t4_adam_with, 0);
    t4_one_cycle_schedule(trial.optimizer, test_seed() + 1, .rise = 0.25);
    for (int step = 0; step < STEPS; step++) {
        t4_backward(t4_square(trial.weight), trial.optimizer);
        t4_step(trial.optimizer);
    }
    ck_assert(isfinite(t4_item(trial.weight)));
    ck_assert_double_eq_tol(t4_lr(trial.optimizer, 0), 4e-6, 1e-12);
    t4_free_optimizer(trial.optimizer);
}

TEST(bad_schedules_are_refused) {
    T4Optimizer *sgd = trial_of(t4_sgd_with, 0).optimizer;
    assert_fails(t4_step_schedule(sgd, 0), "step_schedule", "steps is 0");
    assert_fails(t4_cosine_schedule(sgd, 5, .warmup = 5), "at least 6");
    assert_fails(t4_warmup_schedule(sgd, -1), "warmup is -1");
    assert_fails(t4_one_cycle_schedule(sgd, 5, .div_factor = 0), "div_factor", "positive");
    ck_assert_double_eq(t4_lr(sgd, 0), 1);
    t4_free_optimizer(sgd);
}
