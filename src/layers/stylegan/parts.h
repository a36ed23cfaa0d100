// What the StyleGAN networks share.
#ifndef T4_LAYERS_STYLEGAN_PARTS_H
#define T4_LAYERS_STYLEGAN_PARTS_H

#include "ops/op.h"
#include "tensor4d/conv.h"
#include "tensor4d/stylegan.h"
#include "tensor4d/stylegan_ops.h"

#define T4_STYLEGAN_SLOPE 0.2
#define T4_STYLEGAN_CLAMP 256.0
// The activation of every hidden layer, as options. It needs a gain and a clamp.
#define T4_STYLEGAN_ACT .act = T4_LEAKY_RELU, .alpha = T4_STYLEGAN_SLOPE

enum { T4_MOST_STYLEGAN3_LAYERS = 64, T4_MOST_MAPPING_LAYERS = 64 };

// ---- config.c

// The channels at a resolution, in StyleGAN2's generator and in the discriminator.
int t4_pyramid_width(const T4StyleganConfig *config, int resolution);
double t4_generator_clamp(const T4StyleganConfig *config);

// The signal that a StyleGAN3 layer puts out. Frequencies are in cycles for each side of the image.
typedef struct {
    double cutoff, half_width;
    int rate, size, channels;
} T4Band;

// Layer number config->layers makes the image.
T4Band t4_stylegan3_band(const T4StyleganConfig *config, int layer);

// ---- parts.c

typedef struct {
    char text[48];
} T4PartName;
T4PartName t4_part_name(const char *format, ...) __attribute__((format(printf, 1, 2)));

// A convolution whose input channels are scaled by a style.
typedef struct {
    T4Module *affine;
    Tensor4D *weight, *bias;
} T4Styled;

// Standard normal [out, in, side, side], in the layout of a convolution or of a transposed one.
Tensor4D *t4_normal_kernel(int out, int in, int side, bool transposed);
T4Styled t4_add_styled(T4Module *module, int latent, const Tensor4D *kernel);
// A 1x1 styled convolution without demodulation. `gain` and `clamp` apply to the result.
Tensor4D *t4_to_rgb(const T4Styled *layer, Tensor4D *x, Tensor4D *styles, double gain,
                    double clamp);

// Checks the inputs of a synthesis network, and lends or makes the w of one layer.
bool t4_check_synthesis_inputs(const T4StyleganConfig *config, int count, Tensor4D *const *inputs);
Tensor4D *t4_style_at(Tensor4D *ws, int index);

// [1, 3, 3, 1] / 8, for images like x.
Tensor4D *t4_blur_filter(const Tensor4D *x);

// ---- The networks' own files

T4Module *t4_stylegan2_synthesis(const T4StyleganConfig *config);
T4Module *t4_stylegan3_synthesis(const T4StyleganConfig *config);
// t4_forward(features, w) gives the waves that StyleGAN3 starts from.
T4Module *t4_fourier_features(int latent, T4Band band);

#endif
