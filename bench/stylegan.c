// A StyleGAN step with the small preset, on one fixed batch of gray images.
#include "bench.h"

#include "../examples/stylegan/trainer.h"

// Every 16 steps hold the same number of lazy penalties. A graph is captured on its second use.
enum { TIMED_STEPS = 16, WARM_UPS = TIMED_STEPS + 1 };

typedef struct {
    Trainer trainer;
    Tensor4D *real;
    int64_t steps;
} Training;

static void run_step(void *context) {
    Training *training = context;
    train_step(&training->trainer, training->steps++, training->real, NULL);
}

static double step_ms(T4StyleganArch arch, const Workload *workload, BenchSettings settings,
                      double strength) {
    if (!settings.replay)
        t4_fail("--eager is for the classifiers");
    Recipe recipe = small_recipe(arch, (int)workload->input.dims[2]);
    recipe.net.channels = (int)workload->input.dims[1];
    recipe.augment = strength > 0;
    recipe.batch = recipe.micro_batch = (int)workload->input.dims[0];

    Training training = {.real = t4_randn(workload->input)};
    Trainer *trainer = &training.trainer;
    double seconds = NAN;
    if (open_trainer(trainer, recipe)) {
        if (recipe.augment) {
            t4_fill(t4_tensor_at(trainer->ada, "p"), strength);
            trainer->strength = NAN;
        }
        seconds_for(WARM_UPS, run_step, &training);
        seconds = seconds_for(TIMED_STEPS, run_step, &training);
        if (t4_skipped_count(trainer->generator_adam) +
                t4_skipped_count(trainer->discriminator_adam) >
            0)
            t4_fail("steps were skipped, so the time is not that of the whole work");
    }
    close_trainer(trainer);
    return 1e3 * seconds / TIMED_STEPS;
}

double stylegan_ms(const Workload *workload, BenchSettings settings) {
    T4StyleganArch arch = T4_STYLEGAN2;
    t4_stylegan_arch_named(workload->name, &arch);
    return step_ms(arch, workload, settings, 0);
}

double augmented_stylegan_ms(const Workload *workload, BenchSettings settings) {
    return step_ms(T4_STYLEGAN2, workload, settings, 0.5);
}

T4Module *small_generator(void) {
    T4StyleganConfig config = t4_stylegan_small(T4_STYLEGAN2, 32);
    config.channels = 1;
    return t4_stylegan_generator(config);
}
