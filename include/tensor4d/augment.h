// Adaptive discriminator augmentation (Karras et al. 2020): random transforms of images that span
// -1 to 1. They are differentiable to any order, and no shape depends on the random draws.
//
// The strength `p` is a scalar on the images' device: each transform applies to each image with
// that probability.
#ifndef TENSOR4D_AUGMENT_H
#define TENSOR4D_AUGMENT_H

#include "module.h"

T4_API_BEGIN

// A set of transforms. They apply in this order.
typedef enum {
    T4_AUGMENT_MIRROR = 1 << 0,      // left to right, on the toss of a coin
    T4_AUGMENT_QUARTERS = 1 << 1,    // 0 to 3 quarter turns
    T4_AUGMENT_WHOLE_SHIFT = 1 << 2, // whole pixels, uniform in +-1/8 of the size
    T4_AUGMENT_SCALE = 1 << 3,       // by 2^N(0, 0.2^2)
    T4_AUGMENT_ROTATE = 1 << 4,      // by any angle: before the stretch, after it or both
    T4_AUGMENT_STRETCH = 1 << 5,     // x by 2^N(0, 0.2^2), and y by its inverse
    T4_AUGMENT_SHIFT = 1 << 6,       // by N(0, (1/8)^2) of the size
    T4_AUGMENT_GEOMETRY = (1 << 7) - 1,

    T4_AUGMENT_BRIGHTNESS = 1 << 7,  // plus N(0, 0.2^2)
    T4_AUGMENT_CONTRAST = 1 << 8,    // times 2^N(0, 0.5^2)
    T4_AUGMENT_INVERT = 1 << 9,      // reflects the gray axis, on the toss of a coin
    T4_AUGMENT_HUE = 1 << 10,        // turns about the gray axis by any angle
    T4_AUGMENT_SATURATION = 1 << 11, // times 2^N(0, 1)
    T4_AUGMENT_COLOUR = (1 << 12) - (1 << 7),

    T4_AUGMENT_ALL = T4_AUGMENT_GEOMETRY | T4_AUGMENT_COLOUR
} T4Augmentation;

// Transforms images [N, C, H, W]. Colour transforms need 1 or 3 channels.
Tensor4D *t4_augment(Tensor4D *images, Tensor4D *p, unsigned transforms);

// The maps that it draws for images of this shape: [N, 2, 3] as t4_warp() takes them, and
// [N, C, C + 1] from a pixel's channels and 1 to its new channels.
Tensor4D *t4_random_geometry(T4Shape images, Tensor4D *p, unsigned transforms);
Tensor4D *t4_random_colours(T4Shape images, Tensor4D *p, unsigned transforms);

// ---- The controller. It keeps p where the discriminator neither overfits nor goes blind.

// A module that applies all transforms with the strength in its buffer "p", which starts at 0.
// There it changes nothing, and the caller can save the work by leaving it out.
T4Module *t4_ada_layer(void);

// Notes the discriminator's scores of real images, those of all ranks together.
bool t4_ada_observe(T4Module *ada, Tensor4D *real_scores);

typedef struct {
    double target; // for the mean sign of those scores
    double images; // it takes so many to move p from 0 to 1
} T4AdaOptions;

#define T4_ADA_OPTIONS(...) T4_OPTIONS(T4AdaOptions, .target = 0.6, .images = 500000, __VA_ARGS__)
T4AdaOptions t4_ada_defaults(void);

// Moves p up if the scores noted since the last call exceed the target, and else down, within
// [0, 1]. Neither function waits for the device.
#define t4_ada_adapt(...) T4_ADA_ADAPT(__VA_ARGS__, )
#define T4_ADA_ADAPT(ada, ...) t4_ada_adapt_with(ada, T4_ADA_OPTIONS(__VA_ARGS__))
bool t4_ada_adapt_with(T4Module *ada, T4AdaOptions options);

T4_API_END

#endif
