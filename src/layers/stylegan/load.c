// Works out a generator's configuration from the names and shapes of its weights.
#include "layers/stylegan/parts.h"
#include "tensor/thread.h"
#include "tensor4d/weights.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

// The first tensor whose name fits a shell pattern, or NULL.
static const T4TensorInfo *find(const T4TensorFile *file, const char *pattern) {
    for (int i = 0; i < t4_tensor_file_count(file); i++)
        if (fnmatch(pattern, t4_tensor_file_at(file, i)->name, 0) == 0)
            return t4_tensor_file_at(file, i);
    return NULL;
}

// 0 if there is no such tensor or axis.
static int size_of(const T4TensorInfo *tensor, int axis) {
    return tensor && axis < tensor->shape.rank ? (int)t4_min(tensor->shape.dims[axis], 1 << 20) : 0;
}

static void read_mapping(T4StyleganConfig *config, const T4TensorFile *file) {
    config->latent = size_of(find(file, "mapping.fc0.weight"), 0);
    config->classes = size_of(find(file, "mapping.embed.weight"), 1);
    while (config->mapping_layers <= T4_MOST_MAPPING_LAYERS &&
           find(file, t4_part_name("mapping.fc%d.weight", config->mapping_layers).text))
        config->mapping_layers++;
}

// Here and below, the channel base is the least that gives each layer its width.
static void read_stylegan2(T4StyleganConfig *config, const T4TensorFile *file) {
    config->arch = T4_STYLEGAN2;
    for (int resolution = 4; resolution <= 1024; resolution *= 2) {
        const T4TensorInfo *to_rgb =
            find(file, t4_part_name("synthesis.b%d.torgb.weight", resolution).text);
        if (!to_rgb)
            break;
        config->size = resolution;
        config->channels = size_of(to_rgb, 0);
        config->channel_max = (int)t4_max(config->channel_max, size_of(to_rgb, 1));
        config->channel_base = (int)t4_max(config->channel_base, resolution * size_of(to_rgb, 1));
    }
}

static const T4TensorInfo *layer_weight(const T4TensorFile *file, int index) {
    return find(file, t4_part_name("synthesis.L%d_*[0-9].weight", index).text);
}

// From a name such as "synthesis.L2_36_512.weight".
static int side_of(const T4TensorInfo *weight) {
    return weight ? (int)t4_min(t4_max(strtol(strchr(weight->name, '_') + 1, NULL, 10), 0), 1 << 20)
                  : 0;
}

static void read_stylegan3(T4StyleganConfig *config, const T4TensorFile *file) {
    while (config->layers <= T4_MOST_STYLEGAN3_LAYERS && layer_weight(file, config->layers + 1))
        config->layers++;
    const T4TensorInfo *first = layer_weight(file, 0), *last = layer_weight(file, config->layers);
    int widen = size_of(first, 2) == 1 ? 2 : 1;
    config->arch = widen == 2 ? T4_STYLEGAN3_R : T4_STYLEGAN3_T;
    config->size = config->channel_base = side_of(last);
    config->channels = size_of(last, 0);
    config->channel_max = (int)t4_ceil_div(size_of(first, 0), widen);
    if (!t4_check_stylegan(*config))
        return;
    config->margin = (side_of(first) - t4_stylegan3_band(config, 0).rate) / 2;
    for (int i = 0; i < config->layers; i++) {
        int width = size_of(layer_weight(file, i), 0);
        double least = (width - 0.5) * 2 * t4_stylegan3_band(config, i).cutoff / widen;
        config->channel_base = (int)fmax(config->channel_base, floor(least));
        config->channel_base += t4_stylegan3_band(config, i).channels < width;
    }
}

static bool read_config(T4StyleganConfig *config, const char *path, bool clamp) {
    T4TensorFile *file = t4_tensor_file_open(path);
    if (!file)
        return false;
    const char *clamped = t4_tensor_file_metadata(file, "clamp");
    *config = (T4StyleganConfig){.clamp = clamp && !(clamped && strcmp(clamped, "0") == 0)};
    uint64_t failures = t4_failure_count();
    read_mapping(config, file);
    if (find(file, "synthesis.b4.const"))
        read_stylegan2(config, file);
    else if (find(file, "synthesis.input.freqs"))
        read_stylegan3(config, file);
    else if (t4_tensor_file_metadata(file, "checkpoint_version"))
        t4_fail("%s is a checkpoint; use the model.safetensors beside it", path);
    else
        t4_fail("%s holds no StyleGAN generator: it has neither synthesis.b4.const nor "
                "synthesis.input.freqs",
                path);
    t4_tensor_file_close(file);
    return failures == t4_failure_count();
}

T4Module *t4_load_stylegan_generator(const char *path, bool clamp, T4StyleganConfig *config) {
    T4StyleganConfig found;
    if (!read_config(&found, path, clamp))
        return NULL;
    T4Module *generator = t4_stylegan_generator(found);
    if (!generator || !t4_load_weights(generator, path, .ignore = "*.resample_filter")) {
        t4_free_module(generator);
        return NULL;
    }
    t4_eval(generator);
    if (config)
        *config = found;
    return generator;
}
