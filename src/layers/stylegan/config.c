// The presets, and the sizes that follow from a configuration.
#include "layers/stylegan/parts.h"
#include "tensor/thread.h"

#include <string.h>

static const char *const ARCH_NAMES[] = {"stylegan2", "stylegan3-t", "stylegan3-r"};
enum { ARCH_COUNT = sizeof ARCH_NAMES / sizeof *ARCH_NAMES };

const char *t4_stylegan_arch_name(T4StyleganArch arch) {
    return (unsigned)arch < ARCH_COUNT ? ARCH_NAMES[arch] : "unknown";
}

bool t4_stylegan_arch_named(const char *name, T4StyleganArch *arch) {
    if (!t4_given(name) || !t4_given(arch))
        return false;
    for (int i = 0; i < ARCH_COUNT; i++) {
        if (strcmp(name, ARCH_NAMES[i]) == 0) {
            *arch = (T4StyleganArch)i;
            return true;
        }
    }
    return t4_fail("architecture \"%s\" is not stylegan2, stylegan3-t or stylegan3-r", name);
}

T4StyleganConfig t4_stylegan_small(T4StyleganArch arch, int size) {
    return (T4StyleganConfig){arch,
                              size,
                              .channels = 3,
                              .latent = 128,
                              .mapping_layers = 2,
                              .channel_base = (int)t4_min(32 * t4_max(size, 0), INT32_MAX),
                              .channel_max = 64,
                              .layers = 6,
                              .margin = 4,
                              .clamp = true};
}

T4StyleganConfig t4_stylegan_full(T4StyleganArch arch, int size) {
    return (T4StyleganConfig){arch,
                              size,
                              .channels = 3,
                              .latent = 512,
                              .mapping_layers = arch == T4_STYLEGAN2 ? 8 : 2,
                              .channel_base = 32768,
                              .channel_max = 512,
                              .layers = 14,
                              .margin = 10,
                              .clamp = true};
}

static bool within(const char *what, int value, int least, int most) {
    if (value < least || value > most)
        return t4_fail("stylegan: %s %d is not within %d to %d", what, value, least, most);
    return true;
}

bool t4_check_stylegan(T4StyleganConfig config) {
    const int widest = 1 << 16;
    if (config.size < 16 || config.size > 1024 || (config.size & (config.size - 1)) != 0)
        return t4_fail("stylegan: size %d is not a power of two from 16 to 1024", config.size);
    return within("architecture", (int)config.arch, 0, ARCH_COUNT - 1) &&
           within("image channel count", config.channels, 1, widest) &&
           within("class count", config.classes, 0, widest) &&
           within("latent width", config.latent, 1, widest) &&
           within("mapping layer count", config.mapping_layers, 1, T4_MOST_MAPPING_LAYERS) &&
           within("channel base", config.channel_base, config.size, 1024 * widest) &&
           within("channel maximum", config.channel_max, 1, widest) &&
           (config.arch == T4_STYLEGAN2 ||
            (within("layer count", config.layers, 3, T4_MOST_STYLEGAN3_LAYERS) &&
             within("margin", config.margin, 0, 1024)));
}

int t4_stylegan_style_count(T4StyleganConfig config) {
    if (!t4_check_stylegan(config))
        return 0;
    return config.arch == T4_STYLEGAN2 ? 2 * (__builtin_ctz(config.size) - 1) : config.layers + 2;
}

int t4_pyramid_width(const T4StyleganConfig *config, int resolution) {
    return (int)t4_min(config->channel_base / resolution, config->channel_max);
}

double t4_generator_clamp(const T4StyleganConfig *config) {
    return config->clamp ? T4_STYLEGAN_CLAMP : INFINITY;
}

// The cutoff and the start of the stop band grow geometrically, and the last layers keep the
// image's own. The rotation-equivariant network makes up for its 1x1 kernels with twice the width.
T4Band t4_stylegan3_band(const T4StyleganConfig *config, int layer) {
    double progress = fmin((double)layer / (config->layers - 2), 1), size = config->size;
    double first_stop = pow(2, 2.1), last_stop = size / 2 * pow(2, 0.3);
    double cutoff = 2 * pow(size / 4, progress);
    double stop = first_stop * pow(last_stop / first_stop, progress);
    double rate = exp2(ceil(log2(fmin(2 * stop, size))));
    double widen = config->arch == T4_STYLEGAN3_R ? 2 : 1;
    double width = rint(widen * fmin(config->channel_base / 2.0 / cutoff, config->channel_max));
    return (T4Band){cutoff, fmax(stop, rate / 2) - cutoff, (int)rate,
                    layer >= config->layers - 1 ? config->size : (int)rate + 2 * config->margin,
                    layer == config->layers ? config->channels : (int)width};
}
