// From seeds to picture files.
#include "stylegan.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

bool open_sampler(Sampler *sampler) {
    sampler->generator =
        t4_load_stylegan_generator(sampler->model, !sampler->no_clamp, &sampler->config);
    if (!sampler->generator)
        return false;
    int classes = sampler->config.classes;
    if (sampler->label >= 0 && classes == 0)
        return t4_fail("--class %d is out of range: %s has no classes", sampler->label,
                       sampler->model);
    if (sampler->label >= classes)
        return t4_fail("--class %d is out of range: %s has classes 0 to %d", sampler->label,
                       sampler->model, classes - 1);
    t4_freeze(sampler->generator);
    return t4_make_folder(sampler->out);
}

int label_of(const Sampler *sampler, int64_t seed) {
    int classes = sampler->config.classes;
    return sampler->label >= 0 || classes == 0 ? sampler->label : (int)(seed % classes);
}

static Tensor4D *row(Tensor4D *rows, int64_t index) {
    return t4_slice(rows, 0, .start = index, .stop = index + 1);
}

Tensor4D *seeded_ws(const Sampler *sampler, int64_t first, int count) {
    T4Scope scope = t4_no_grad_begin();
    T4Random before = t4_random_state();
    Tensor4D *z = t4_zeros(T4_SHAPE(count, sampler->config.latent));
    Tensor4D *labels = t4_zeros(T4_SHAPE(count), .dtype = T4_I64);
    for (int i = 0; i < count; i++) {
        t4_set_random_state((T4Random){.seed = (uint64_t)first + i});
        t4_assign(row(z, i), t4_randn(T4_SHAPE(sampler->config.latent)));
        t4_fill(row(labels, i), label_of(sampler, first + i));
    }
    t4_set_random_state(before);

    T4Module *mapping = t4_module_at(sampler->generator, "mapping");
    Tensor4D *ws = sampler->config.classes ? t4_call(mapping, z, labels) : t4_forward(mapping, z);
    if (sampler->truncation != 1)
        ws = t4_lerp(t4_tensor_at(mapping, "w_avg"), ws, t4_scalar(sampler->truncation));
    return t4_scope_return(scope, ws);
}

int images_at_once(const Sampler *sampler) {
    return (int)fmin(fmax((1 << 16) / pow(sampler->config.size, 2), 1), 16);
}

Tensor4D *render(const Sampler *sampler, Tensor4D *ws) {
    const T4StyleganConfig *config = &sampler->config;
    int64_t count = t4_size(ws, 0), step = images_at_once(sampler);
    Tensor4D *images = t4_zeros(T4_SHAPE(count, config->channels, config->size, config->size));
    for (int64_t start = 0; start < count && !t4_error(); start += step) {
        T4Scope scope = t4_no_grad_begin();
        T4SliceOptions part = T4_SLICE_OPTIONS(.start = start, .stop = start + step);
        t4_assign(
            t4_slice_with(images, 0, part),
            t4_forward(t4_module_at(sampler->generator, "synthesis"), t4_slice_with(ws, 0, part)));
        t4_scope_end(scope);
    }
    return t4_error() ? NULL : images;
}

Path output_path(const Sampler *sampler, const char *format, ...) {
    char name[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    Path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", sampler->out, name) >= (int)sizeof path.text)
        t4_fail("the name of the output folder is too long");
    return path;
}

bool save_images(Tensor4D *images, const char *path) {
    return t4_save_png(images, path, .black = -1);
}

int parse_seeds(const char *text, int64_t seeds[MOST_LISTED_SEEDS]) {
    const char *next = text;
    for (int count = 0; count < MOST_LISTED_SEEDS && isdigit((unsigned char)*next);) {
        char *end = NULL;
        errno = 0;
        seeds[count++] = strtoll(next, &end, 10);
        if (errno != 0 || (*end != ',' && *end != '\0'))
            break;
        if (*end == '\0')
            return count;
        next = end + 1;
    }
    t4_fail("--seeds %s is not a list such as 3,17,42 of at most %d whole numbers", text,
            MOST_LISTED_SEEDS);
    return 0;
}
