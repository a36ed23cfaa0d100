// StyleGAN2's synthesis network: a block for each resolution, whose pictures add up.
#include "layers/stylegan/parts.h"

// ---- A styled convolution with noise

typedef struct {
    T4Styled styled;
    Tensor4D *noise_strength, *noise_const;
    bool upsamples;
    double clamp;
} Layer;

static Tensor4D *noise_for(T4Module *self, int64_t batch) {
    const Layer *layer = t4_module_data(self);
    Tensor4D *noise = layer->noise_const;
    if (t4_is_training(self)) {
        T4Shape shape = T4_SHAPE(batch, 1, t4_size(noise, 0), t4_size(noise, 1));
        noise = t4_to_device(t4_randn(shape, .dtype = t4_dtype(noise)), t4_device(noise));
    }
    return t4_mul(noise, layer->noise_strength);
}

// Takes x and w.
static Tensor4D *layer_call(T4Module *self, int count, Tensor4D *const *inputs) {
    if (count != 2)
        return t4_fail("synthesis_layer: %d inputs are given, and it takes x and w", count);
    const Layer *layer = t4_module_data(self);
    Tensor4D *x = inputs[0], *weight = layer->styled.weight, *bias = layer->styled.bias;
    Tensor4D *styles = t4_forward(layer->styled.affine, inputs[1]);
    Tensor4D *noise = noise_for(self, t4_size(x, 0));
    if (!layer->upsamples)
        return t4_modulated_conv2d(x, weight, styles, .padding = 1, .addend = noise, .bias = bias,
                                   T4_STYLEGAN_ACT, .gain = M_SQRT2, .clamp = layer->clamp);
    Tensor4D *grown =
        t4_conv_transpose(x, t4_transpose(weight, 0, 1), .stride = 2, .in_scale = styles);
    Tensor4D *smooth = t4_upfirdn2d(grown, t4_blur_filter(x), .padding = 1, .gain = 4);
    t4_free(grown);
    return t4_bias_act(smooth, .out_scale = t4_demodulation(weight, styles, 1e-8), .addend = noise,
                       .bias = bias, T4_STYLEGAN_ACT, .gain = M_SQRT2, .clamp = layer->clamp);
}

static T4Module *new_layer(const T4StyleganConfig *config, int resolution, bool upsamples) {
    Layer start = {.upsamples = upsamples, .clamp = t4_generator_clamp(config)};
    T4Module *module = t4_module("synthesis_layer", .call = layer_call, T4_DATA(start));
    if (!module)
        return NULL;
    Layer *layer = t4_module_data(module);
    int in = t4_pyramid_width(config, upsamples ? resolution / 2 : resolution);
    Tensor4D *kernel = t4_normal_kernel(t4_pyramid_width(config, resolution), in, 3, upsamples);
    layer->styled = t4_add_styled(module, config->latent, kernel);
    layer->noise_strength = t4_add_parameter(module, "noise_strength", t4_scalar(0));
    layer->noise_const =
        t4_add_buffer(module, "noise_const", t4_randn(T4_SHAPE(resolution, resolution)));
    return t4_finish_module(module);
}

// ---- Blocks

typedef struct {
    Tensor4D *start;    // in the first block
    T4Module *upsample; // in the others
    T4Module *refine;
    T4Styled to_rgb;
} Block;

static T4Module *new_block(const T4StyleganConfig *config, int resolution) {
    T4Module *module = t4_module("synthesis_block", .data_size = sizeof(Block));
    if (!module)
        return NULL;
    T4Scope scope = t4_scope_begin();
    Block *block = t4_module_data(module);
    int width = t4_pyramid_width(config, resolution);
    if (resolution == 4)
        block->start = t4_add_parameter(module, "const", t4_randn(T4_SHAPE(width, 4, 4)));
    else
        block->upsample = t4_add_child(module, "conv0", new_layer(config, resolution, true));
    block->refine = t4_add_child(module, "conv1", new_layer(config, resolution, false));
    T4Module *to_rgb = t4_module("to_rgb", .name = NULL);
    block->to_rgb =
        t4_add_styled(to_rgb, config->latent, t4_normal_kernel(config->channels, width, 1, false));
    t4_add_child(module, "torgb", t4_finish_module(to_rgb));
    t4_scope_end(scope);
    return t4_finish_module(module);
}

static Tensor4D *synthesis_call(T4Module *self, int count, Tensor4D *const *inputs) {
    const T4StyleganConfig *config = t4_module_data(self);
    if (!t4_check_synthesis_inputs(config, count, inputs))
        return NULL;
    Tensor4D *ws = inputs[0], *x = NULL, *image = NULL;
    for (int level = 0; level < t4_child_count(self); level++) {
        const Block *block = t4_module_data(t4_child(self, level));
        Tensor4D *grown = level == 0 ? t4_expand(block->start, T4_SHAPE(t4_size(ws, 0), -1, -1, -1))
                                     : t4_call(block->upsample, x, t4_style_at(ws, 2 * level - 1));
        t4_free(x);
        x = t4_call(block->refine, grown, t4_style_at(ws, 2 * level));
        t4_free(grown);

        Tensor4D *styles = t4_forward(block->to_rgb.affine, t4_style_at(ws, 2 * level + 1));
        Tensor4D *detail = t4_to_rgb(&block->to_rgb, x, styles, 1, t4_generator_clamp(config));
        image = level == 0
                    ? detail
                    : t4_add(detail, t4_upfirdn2d(image, t4_blur_filter(ws), .up = 2, .padding = 1,
                                                  .pad_before = {1, 1}, .gain = 4));
    }
    return image;
}

T4Module *t4_stylegan2_synthesis(const T4StyleganConfig *config) {
    T4Module *module = t4_module("stylegan2_synthesis", .call = synthesis_call, T4_DATA(*config));
    for (int resolution = 4; resolution <= config->size; resolution *= 2)
        t4_add_child(module, t4_part_name("b%d", resolution).text, new_block(config, resolution));
    return t4_finish_module(module);
}
