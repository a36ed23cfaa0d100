#include "settings.h"

#include <string.h>

enum { UNSET = -2 }; // below the range of every flag

// The flags that choose a preset, and those that override it.
typedef struct {
    const char *arch, *preset, *augment;
    int size;
    bool no_clamp;
    Recipe given;
} Choices;

// The recipe's numbers that are both a flag and a setting: X(name, field, help, limits).
#define RECIPE_NUMBERS(X)                                                                         \
    X("latent", net.latent, "the width of z and w (small: 128, full: 512)", .min = 1)             \
    X("mapping-layers", net.mapping_layers, "(2; full StyleGAN2: 8)", .min = 1)                   \
    X("channel-base", net.channel_base, "channels times resolution (32 * size, 32768)", .min = 1) \
    X("channel-max", net.channel_max, "the most channels in a layer (64, 512)", .min = 1)         \
    X("layers", net.layers, "StyleGAN3's depth (6, 14)", .min = 3)                                \
    X("margin", net.margin, "StyleGAN3's pixels around the picture (4, 10)", .min = 0)            \
    X("batch", batch, "images in a step (16, 32)", .min = 1, .max = 65536)                        \
    X("g-lr", generator_lr, "the generator's learning rate (0.005, 0.0025)", .min = 0)            \
    X("d-lr", discriminator_lr, "the discriminator's (0.005, 0.002)", .min = 0)                   \
    X("r1-weight", r1_weight, "(1, 0.0002 * size^2 / batch)", .min = 0)                           \
    X("path-weight", path_weight, "of the path-length penalty (StyleGAN2: 2, else 0)", .min = 0)  \
    X("mixing", mixing, "the chance of style mixing (StyleGAN2: 0.9, else 0)", .max = 1)          \
    X("ada-images", ada.images, "that take p from 0 to 1 (50000, 500000)", .min = 1)              \
    X("ada-target", ada.target, "for real images' mean sign (0.6)", .min = -1, .max = 1)          \
    X("blur", blur, "of the discriminator's view at first (0; full StyleGAN3-R: 10)", .max = 100)

static Recipe chosen_recipe(const Choices *c, bool from_weights) {
    T4StyleganArch arch = T4_STYLEGAN2;
    t4_stylegan_arch_named(c->arch, &arch);
    bool full = strcmp(c->preset, "full") == 0;
    Recipe recipe = full ? full_recipe(arch, c->size) : small_recipe(arch, c->size);
    int batch = c->given.batch != UNSET ? c->given.batch : recipe.batch;
    recipe.micro_batch =
        c->given.micro_batch != UNSET ? c->given.micro_batch : usual_micro_batch(c->size, batch);
    if (full)
        recipe.r1_weight = full_r1_weight(c->size, batch);
    if (from_weights) {
        recipe.ramp_average = false;
        recipe.blur = 0;
    }
    recipe.augment = strcmp(c->augment, "ada") == 0;
    recipe.net.clamp = !c->no_clamp;
#define OVERRIDE(name, field, ...) \
    recipe.field = c->given.field != UNSET ? c->given.field : recipe.field;
    RECIPE_NUMBERS(OVERRIDE)
    return recipe;
}

T4CommandLine parse_settings(int argc, char **argv, Settings *s) {
    *s = (Settings){.kimg = 100, .sample_every = 10, .memory_mib = 1024};
#define NOT_GIVEN(name, field, ...) .given.field = UNSET,
    Choices c = {
        "stylegan2", "small", "ada", 32, .given.micro_batch = UNSET, RECIPE_NUMBERS(NOT_GIVEN)};
#define RECIPE_FLAG(name, field, ...) T4_FLAG(name, &c.given.field, __VA_ARGS__),
    T4Flag flags[] = {
        T4_FLAG("data", &s->data, "a folder of photos, or IDX or CIFAR files", .value_name = "DIR",
                .required = true),
        T4_FLAG("out", &s->out, "a folder for the model, checkpoint, samples and curves",
                .value_name = "DIR", .required = true),
        T4_FLAG("arch", &c.arch, "the generator", .choices = "stylegan2|stylegan3-t|stylegan3-r"),
        T4_FLAG("preset", &c.preset, "small suits a CPU; full is the papers'",
                .choices = "small|full"),
        T4_FLAG("size", &c.size, "the pictures' side: a power of two from 16 to 1024", .min = 1),
        T4_FLAG("kimg", &s->kimg, "thousands of real images to show", .min = 0.001, .max = 1e9),
        T4_FLAG("augment", &c.augment, "adaptive augmentation", .choices = "ada|none"),
        T4_FLAG("conditional", &s->conditional, "learn the data's classes"),
        T4_FLAG("seed", &s->seed, "for the weights, the order and all noise"),
        T4_FLAG("resume", &s->resume, "continue the run in the output folder"),
        T4_FLAG("weights", &s->weights, "start from another run's checkpoint, or a generator",
                .value_name = "FILE"),
        T4_FLAG("channels", &s->channels, "1 or 3 (default: 1 if every picture is gray)", .min = 1,
                .max = 3),
        T4_FLAG("pictures", &s->pictures, "train on only the first so many", .min = 1),
        T4_FLAG("mirror", &s->mirror, "double the data with mirror images"),
        T4_FLAG("skip-unreadable", &s->skip_unreadable, "go on without broken pictures"),
        T4_FLAG("memory", &s->memory_mib, "for decoded pictures; a larger set streams from disk",
                .value_name = "MIB"),
        T4_FLAG("sample-every", &s->sample_every, "between grids of samples", .min = 0.001,
                .max = 1e9, .value_name = "KIMG"),
        T4_FLAG("micro-batch", &c.given.micro_batch,
                "images at once; fewer need less memory (default: by the size)", .min = 1),
        T4_FLAG("no-clamp", &c.no_clamp, "for StyleGAN2 weights from TensorFlow"),
        RECIPE_NUMBERS(RECIPE_FLAG){0},
    };
    T4CommandLine line = t4_parse_flags(
        argc, argv, flags, .usage = "stylegan train --data DIR --out DIR [OPTION]...",
        .about = "Where two defaults are shown, they are those of the small and the full preset.");
    if (!line.finished)
        s->recipe = chosen_recipe(&c, s->weights != NULL);
    return line;
}

void record_settings(T4Run *run, const Settings *s) {
    const Recipe *recipe = &s->recipe;
    t4_run_setting(run, "arch", "%s", t4_stylegan_arch_name(recipe->net.arch));
    t4_run_setting(run, "size", "%d", recipe->net.size);
    t4_run_setting(run, "channels", "%d", recipe->net.channels);
    t4_run_setting(run, "classes", "%d", recipe->net.classes);
    t4_run_setting(run, "clamp", "%d", recipe->net.clamp);
    t4_run_setting(run, "augment", "%s", recipe->augment ? "ada" : "none");
    t4_run_setting(run, "mirror", "%d", s->mirror);
    t4_run_setting(run, "weights", "%s", s->weights ? "given" : "random");
#define RECORD(name, field, ...) t4_run_setting(run, name, "%.10g", (double)recipe->field);
    RECIPE_NUMBERS(RECORD)
}
