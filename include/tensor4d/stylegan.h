// The networks of StyleGAN2 and StyleGAN3 (Karras et al.), and their regularizers. Tensor names are
// those of the published checkpoints. Images span -1 to 1.
//
// Labels are class numbers [N], or floating-point weights [N, classes].
#ifndef TENSOR4D_STYLEGAN_H
#define TENSOR4D_STYLEGAN_H

#include "module.h"

T4_API_BEGIN

// ---- Describing a network

typedef enum { T4_STYLEGAN2, T4_STYLEGAN3_T, T4_STYLEGAN3_R } T4StyleganArch;

// "stylegan2", "stylegan3-t" and "stylegan3-r". An unknown name is an error.
const char *t4_stylegan_arch_name(T4StyleganArch arch);
bool t4_stylegan_arch_named(const char *name, T4StyleganArch *arch);

typedef struct {
    T4StyleganArch arch;
    int size;           // of the square images: a power of two from 16 to 1024
    int channels;       // of the images
    int classes;        // 0 for none
    int latent;         // the width of z and of w
    int mapping_layers; //
    int channel_base;   // resolution r has channel_base / r channels,
    int channel_max;    // but no more than this
    int layers, margin; // StyleGAN3: its depth, and the pixels that it keeps around the image
    bool clamp;         // generators keep activations within +-256, unless they are from TensorFlow
} T4StyleganConfig;

// The presets, for colour images without classes. The full one is the papers'.
T4StyleganConfig t4_stylegan_small(T4StyleganArch arch, int size);
T4StyleganConfig t4_stylegan_full(T4StyleganArch arch, int size);

// Fails with a message if no network can be built from it.
bool t4_check_stylegan(T4StyleganConfig config);
// How many w the synthesis network takes for an image.
int t4_stylegan_style_count(T4StyleganConfig config);

// ---- Networks

// t4_call(generator, z) or, with classes, t4_call(generator, z, labels) gives images. Its children
// are "mapping" and "synthesis".
T4Module *t4_stylegan_generator(T4StyleganConfig config);

// Builds the generator whose weights a file holds, in eval mode, and gives its `config`, which may
// be NULL. Tensor names and shapes tell all but the clamp, which is on unless `clamp` is false or
// the file's metadata has "clamp" as "0".
T4Module *t4_load_stylegan_generator(const char *path, bool clamp, T4StyleganConfig *config);

// Takes z [N, latent] and then labels, leaving out the one whose size is 0, and gives w [N, width].
// With a z it has a buffer "w_avg" for the mean of w, which training keeps up.
T4Module *t4_mapping_network(int latent, int classes, int width, int depth);

// t4_forward(synthesis, w) takes [N, style count, latent], or [N, latent] for all layers alike.
//
// StyleGAN2 adds fresh noise in training mode, and its constant noise in eval mode. StyleGAN3 has
// a buffer "input.transform" [3, 3] that moves the picture, in units of its side. It tracks the
// magnitudes of its activations in t4_call(synthesis, w, decay), where `decay` is a scalar.
T4Module *t4_stylegan_synthesis(T4StyleganConfig config);

// t4_call(discriminator, images) or t4_call(discriminator, images, labels) gives scores [N, 1]. A
// batch of more than T4_STDDEV_GROUP images must be a multiple of that.
T4Module *t4_stylegan_discriminator(T4StyleganConfig config);
enum { T4_STDDEV_GROUP = 4 };

typedef struct {
    double lr_scale;   // how much slower than others this layer learns
    double first_bias; // the biases' initial value
    bool activate;     // a leaky ReLU with slope 0.2 and gain sqrt(2)
} T4EqualizedOptions;

#define T4_EQUALIZED_OPTIONS(...) T4_OPTIONS(T4EqualizedOptions, .lr_scale = 1, __VA_ARGS__)
T4EqualizedOptions t4_equalized_defaults(void);

// A linear layer with an equalized learning rate: its weights start as standard normal, and are
// divided by sqrt(in) each time that they are used.
#define t4_equalized_linear_layer(in, ...) T4_EQUALIZED_LINEAR(in, __VA_ARGS__, )
#define T4_EQUALIZED_LINEAR(in, out, ...) \
    t4_equalized_linear_layer_with(in, out, T4_EQUALIZED_OPTIONS(__VA_ARGS__))
T4Module *t4_equalized_linear_layer_with(int64_t in, int64_t out, T4EqualizedOptions options);

// ---- For training

// The mean over the batch of the squared length of the scores' gradient at the images.
Tensor4D *t4_r1_penalty(Tensor4D *scores, Tensor4D *images);

// [N]: how far the images move along `direction`, standard normal noise of their shape, for each
// step of the w [N, style count, latent] that they were made from.
Tensor4D *t4_path_lengths(Tensor4D *images, Tensor4D *ws, Tensor4D *direction);

// Sets `mean` to decay * mean + (1 - decay) * value, where `decay` is a scalar. It records no
// history, and is undone if the next optimizer step is skipped.
bool t4_update_running_mean(Tensor4D *mean, Tensor4D *value, Tensor4D *decay);

T4_API_END

#endif
