// The presets.
#include "trainer.h"

// About so many pixels go through the networks at once.
enum { PIXELS_AT_ONCE = 1 << 18 };

double full_r1_weight(int size, int batch) {
    return 0.0002 * size * size / batch;
}

static bool splits(int batch, int micro_batch) {
    return micro_batch > 0 && batch % micro_batch == 0 &&
           (micro_batch < T4_STDDEV_GROUP || micro_batch % T4_STDDEV_GROUP == 0);
}

int usual_micro_batch(int size, int batch) {
    int count = (int)fmin(batch, fmax(PIXELS_AT_ONCE / ((double)size * size), T4_STDDEV_GROUP));
    while (count > T4_STDDEV_GROUP && !splits(batch, count))
        count--;
    return count;
}

Recipe small_recipe(T4StyleganArch arch, int size) {
    bool second = arch == T4_STYLEGAN2;
    return (Recipe){.net = t4_stylegan_small(arch, size),
                    .batch = 16,
                    .micro_batch = usual_micro_batch(size, 16),
                    .generator_lr = 0.005,
                    .discriminator_lr = 0.005,
                    .r1_weight = 1,
                    .path_weight = second ? 2 : 0,
                    .mixing = second ? 0.9 : 0,
                    .augment = true,
                    .ada = T4_ADA_OPTIONS(.images = 50000),
                    .ramp_average = true};
}

Recipe full_recipe(T4StyleganArch arch, int size) {
    Recipe recipe = small_recipe(arch, size);
    recipe.net = t4_stylegan_full(arch, size);
    recipe.batch = 32;
    recipe.micro_batch = usual_micro_batch(size, recipe.batch);
    recipe.generator_lr = 0.0025;
    recipe.discriminator_lr = 0.002;
    recipe.r1_weight = full_r1_weight(size, recipe.batch);
    recipe.ada = t4_ada_defaults();
    recipe.blur = arch == T4_STYLEGAN3_R ? 10 : 0;
    return recipe;
}

int rank_batch(const Recipe *recipe) {
    return recipe->batch / t4_dist_ranks();
}

int rank_micro_batch(const Recipe *recipe) {
    int count = recipe->micro_batch;
    while (!splits(rank_batch(recipe), count))
        count--;
    return count;
}

bool check_recipe(const Recipe *recipe) {
    if (!t4_check_stylegan(recipe->net))
        return false;
    if (recipe->batch % t4_dist_ranks() != 0)
        return t4_fail("%d ranks cannot share a batch of %d evenly; try --batch %d",
                       t4_dist_ranks(), recipe->batch, T4_STDDEV_GROUP * t4_dist_ranks());
    if (!splits(recipe->batch, recipe->micro_batch))
        return t4_fail("a batch of %d cannot be split into micro-batches of %d: these must divide "
                       "it, and be 1, 2, 3 or a multiple of %d",
                       recipe->batch, recipe->micro_batch, T4_STDDEV_GROUP);
    return true;
}
