// What the commands share.
#ifndef STYLEGAN_H
#define STYLEGAN_H

#include "tensor4d.h"

// Each takes the words after "stylegan", and gives the exit status.
int train_command(int argc, char **argv);
int generate_command(int argc, char **argv);
int interpolate_command(int argc, char **argv);
int project_command(int argc, char **argv);

// ---- sampler.c: pictures from a generator

typedef struct {
    const char *model, *out;
    int label; // -1 lets each seed choose one
    double truncation;
    bool no_clamp;

    T4Module *generator;
    T4StyleganConfig config;
} Sampler;

#define NEW_SAMPLER ((Sampler){.label = -1, .truncation = 1})
#define SAMPLER_FLAGS(sampler)                                                                    \
    T4_FLAG("model", &(sampler).model, "a generator's weights", .value_name = "FILE",             \
            .required = true),                                                                    \
        T4_FLAG("out", &(sampler).out, "a folder for the pictures", .value_name = "DIR",          \
                .required = true),                                                                \
        T4_FLAG("class", &(sampler).label, "from 0 (default: each seed modulo the class count)"), \
        T4_FLAG("no-clamp", &(sampler).no_clamp, "for StyleGAN2 weights from TensorFlow")
#define TRUNCATION_FLAG(sampler)                                                                   \
    T4_FLAG("truncation", &(sampler).truncation, "below 1 trades variety for quality", .min = -10, \
            .max = 10)

// Loads the generator, frozen, and creates the folder. The caller frees the generator.
bool open_sampler(Sampler *sampler);

// -1 for a generator without classes.
int label_of(const Sampler *sampler, int64_t seed);
// [count, latent], truncated, for the seeds from `first` on. It leaves the random state alone.
Tensor4D *seeded_ws(const Sampler *sampler, int64_t first, int count);
// The images of any number of w, made a few at a time, without history.
Tensor4D *render(const Sampler *sampler, Tensor4D *ws);
// How many images are worth making at once.
int images_at_once(const Sampler *sampler);

typedef struct {
    char text[4096];
} Path;
// A file in the output folder, printf-style.
Path output_path(const Sampler *sampler, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
// One image or a grid.
bool save_images(Tensor4D *images, const char *path);

// Reads "3,17,42" into `seeds`, and gives their number, or 0 and an error.
enum { MOST_LISTED_SEEDS = 1024 };
int parse_seeds(const char *text, int64_t seeds[MOST_LISTED_SEEDS]);

#endif
