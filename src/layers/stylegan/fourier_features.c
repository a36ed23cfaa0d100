// StyleGAN3's input: plane waves, which w turns and shifts as a whole.
#include "layers/stylegan/parts.h"
#include "tensor4d/linear.h"

typedef struct {
    T4Band band;
    T4Module *affine;
    Tensor4D *weight, *transform, *freqs, *phases;
} Features;

static Tensor4D *column(Tensor4D *x, int index) {
    return t4_slice(x, -1, .start = index, .stop = index + 1);
}

static Tensor4D *length_of_first_two(Tensor4D *x) {
    return t4_sqrt(
        t4_sum(t4_square(t4_slice(x, -1, .stop = 2)), .axes = T4_AXES(-1), .keepdim = true));
}

// [N, 2, 3]: a rotation after a shift, from a pose [N, 4] that holds an unscaled cosine and sine,
// and the shift.
static Tensor4D *to_plane(Tensor4D *pose) {
    pose = t4_div(pose, length_of_first_two(pose));
    Tensor4D *c = column(pose, 0), *s = column(pose, 1), *x = column(pose, 2), *y = column(pose, 3);
    Tensor4D *entries = t4_concat(1, c, t4_neg(s), t4_sub(t4_mul(s, y), t4_mul(c, x)), s, c,
                                  t4_neg(t4_add(t4_mul(s, x), t4_mul(c, y))));
    return t4_reshape(entries, T4_SHAPE(t4_size(pose, 0), 2, 3));
}

// Waves that a transform has pushed beyond the band fade out. [N, C]
static Tensor4D *amplitudes(Tensor4D *waves, T4Band band) {
    double nyquist = band.rate / 2.0, ramp = nyquist - band.cutoff;
    Tensor4D *frequencies = t4_squeeze(length_of_first_two(waves), 2);
    return t4_clamp(t4_affine(frequencies, -1 / ramp, nyquist / ramp), 0, 1);
}

// [N, H, W, C], so that the result is channels-last.
static Tensor4D *angles(const Features *features, Tensor4D *waves) {
    T4Band band = features->band;
    Tensor4D *steps =
        t4_to_device(t4_arange(0, band.size, 1, .dtype = t4_dtype(waves)), t4_device(waves));
    Tensor4D *at = t4_affine(steps, 1.0 / band.rate, (0.5 - band.size / 2.0) / band.rate);
    waves = t4_contiguous(t4_permute(t4_mul_scalar(waves, 2 * M_PI), T4_AXES(2, 0, 1)));
    waves = t4_reshape(waves, T4_SHAPE(3, t4_size(waves, 1), 1, 1, band.channels));
    Tensor4D *phase = t4_add(t4_select(waves, 0, 2), t4_mul_scalar(features->phases, 2 * M_PI));
    Tensor4D *across = t4_mul(t4_select(waves, 0, 0), t4_reshape(at, T4_SHAPE(band.size, 1)));
    Tensor4D *down = t4_mul(t4_select(waves, 0, 1), t4_reshape(at, T4_SHAPE(band.size, 1, 1)));
    return t4_add(across, t4_add(down, phase));
}

static Tensor4D *features_forward(T4Module *self, Tensor4D *w) {
    const Features *features = t4_module_data(self);
    int width = features->band.channels;
    Tensor4D *plane = t4_matmul(to_plane(t4_forward(features->affine, w)), features->transform);
    Tensor4D *waves = t4_matmul(features->freqs, plane); // [N, C, (fx, fy, phase)]
    Tensor4D *x = t4_permute(t4_sin(angles(features, waves)), T4_AXES(0, 3, 1, 2));
    return t4_conv2d(x, t4_reshape(features->weight, T4_SHAPE(width, width, 1, 1)),
                     .in_scale = t4_div_scalar(amplitudes(waves, features->band), sqrt(width)));
}

// Uniform over a disc.
static Tensor4D *random_frequencies(T4Band band) {
    Tensor4D *angle = t4_mul_scalar(t4_rand(T4_SHAPE(band.channels, 1)), 2 * M_PI);
    Tensor4D *radius = t4_mul_scalar(t4_sqrt(t4_rand(T4_SHAPE(band.channels, 1))), band.cutoff);
    return t4_mul(t4_concat(1, t4_cos(angle), t4_sin(angle)), radius);
}

// Every w starts with the pose that moves nothing.
static T4Module *new_pose_layer(int latent) {
    static const float AT_REST[] = {1, 0, 0, 0};
    T4Module *layer = t4_equalized_linear_layer(latent, 4);
    if (t4_fill(t4_tensor_at(layer, "weight"), 0) &&
        t4_set_array(t4_tensor_at(layer, "bias"), AT_REST, T4_F32, 4))
        return layer;
    t4_free_module(layer);
    return NULL;
}

T4Module *t4_fourier_features(int latent, T4Band band) {
    static const float IDENTITY[] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
    Features start = {.band = band};
    T4Module *module = t4_module("fourier_features", .forward = features_forward, T4_DATA(start));
    if (!module)
        return NULL;
    T4Scope scope = t4_scope_begin();
    Features *features = t4_module_data(module);
    Tensor4D *weight = t4_randn(T4_SHAPE(band.channels, band.channels));
    features->weight = t4_add_parameter(module, "weight", t4_weight_layout(weight));
    features->transform =
        t4_add_buffer(module, "transform", t4_from_array(IDENTITY, T4_SHAPE(3, 3)));
    features->freqs = t4_add_buffer(module, "freqs", random_frequencies(band));
    features->phases =
        t4_add_buffer(module, "phases", t4_sub_scalar(t4_rand(T4_SHAPE(band.channels)), 0.5));

    features->affine = t4_add_child(module, "affine", new_pose_layer(latent));
    t4_scope_end(scope);
    return t4_finish_module(module);
}
