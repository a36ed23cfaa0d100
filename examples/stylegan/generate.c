// stylegan generate
#include "stylegan.h"

#include <inttypes.h>

enum { MOST_GRID_PIXELS = 1 << 26 };

// A list, or else `count` seeds in a row.
typedef struct {
    int64_t first, list[MOST_LISTED_SEEDS];
    int count;
    bool listed;
} Seeds;

static int64_t seed_at(const Seeds *seeds, int64_t index) {
    return seeds->listed ? seeds->list[index] : seeds->first + index;
}

static Path picture_path(const Sampler *sampler, int64_t seed) {
    if (sampler->config.classes == 0)
        return output_path(sampler, "seed%06" PRId64 ".png", seed);
    return output_path(sampler, "seed%06" PRId64 "-class%d.png", seed, label_of(sampler, seed));
}

static Tensor4D *new_grid(const T4StyleganConfig *config, int count) {
    int most = MOST_GRID_PIXELS / (config->size * config->size);
    if (count > most)
        return t4_fail("--grid holds at most %d pictures of this size, not %d", most, count);
    return t4_zeros(T4_SHAPE(count, config->channels, config->size, config->size));
}

static void generate(const Sampler *sampler, const Seeds *seeds, bool with_grid) {
    Tensor4D *grid = with_grid ? new_grid(&sampler->config, seeds->count) : NULL;
    T4Progress progress = t4_progress(0, seeds->count, "pictures");
    int step = seeds->listed ? 1 : images_at_once(sampler);
    for (int64_t start = 0; start < seeds->count && !t4_error(); start += step) {
        T4Scope scope = t4_scope_begin();
        int count = (int)fmin(step, (double)(seeds->count - start));
        Tensor4D *images = render(sampler, seeded_ws(sampler, seed_at(seeds, start), count));
        for (int i = 0; i < count; i++)
            save_images(t4_select(images, 0, i),
                        picture_path(sampler, seed_at(seeds, start + i)).text);
        if (grid)
            t4_assign(t4_slice(grid, 0, .start = start, .stop = start + count), images);
        if (t4_progress_advance(&progress, count))
            t4_progress_show(&progress, "seed %" PRId64, seed_at(seeds, start));
        t4_scope_end(scope);
    }
    if (grid)
        save_images(grid, output_path(sampler, "grid.png").text);
    t4_free(grid);
}

int generate_command(int argc, char **argv) {
    Sampler sampler = NEW_SAMPLER;
    Seeds seeds = {.count = 16};
    const char *list = NULL;
    bool grid = false, random_noise = false;
    T4Flag flags[] = {
        SAMPLER_FLAGS(sampler),
        T4_FLAG("count", &seeds.count, "pictures, each with the next seed", .min = 1),
        T4_FLAG("seed", &seeds.first, "that of the first picture", .max = 1e18),
        T4_FLAG("seeds", &list, "instead of the two above: 3,17,42", .value_name = "LIST"),
        TRUNCATION_FLAG(sampler),
        T4_FLAG("random-noise", &random_noise, "StyleGAN2: fresh noise, and not the model's own"),
        T4_FLAG("grid", &grid, "also write them all to grid.png"),
        {0},
    };
    T4CommandLine line = t4_parse_flags(
        argc, argv, flags, .usage = "stylegan generate --model FILE --out DIR [OPTION]...");
    if (line.finished)
        return line.exit_status;
    seeds.listed = list != NULL;
    if (list)
        seeds.count = parse_seeds(list, seeds.list);
    if (seeds.count > 0 && open_sampler(&sampler)) {
        // The noise has a stream of its own, so that it is unrelated to every z.
        t4_set_random_state((T4Random){.seed = seed_at(&seeds, 0), .stream = 1});
        if (random_noise)
            t4_train(sampler.generator);
        generate(&sampler, &seeds, grid);
    }
    t4_free_module(sampler.generator);
    if (t4_error())
        return 1;
    t4_note("wrote %d picture%s to %s", seeds.count, seeds.count == 1 ? "" : "s", sampler.out);
    return 0;
}
