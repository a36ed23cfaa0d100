// StyleGAN3's synthesis network: each layer keeps its signal within a band of frequencies.
#include "layers/stylegan/parts.h"

enum { TAPS_PER_FACTOR = 6 };

typedef struct {
    T4Styled styled;
    Tensor4D *magnitude, *up_filter, *down_filter; // the last layer has no filters
    int up, down, pad_before, pad_after;
    double clamp;
} Layer;

// Takes x, w and perhaps the decay of the magnitude.
static Tensor4D *layer_call(T4Module *self, int count, Tensor4D *const *inputs) {
    if (count < 2)
        return t4_fail("alias_free_layer: %d inputs are given, and it takes x and w", count);
    const Layer *layer = t4_module_data(self);
    Tensor4D *x = inputs[0], *weight = layer->styled.weight;
    if (count > 2) {
        T4Scope scope = t4_no_grad_begin();
        t4_update_running_mean(layer->magnitude, t4_mean_square(x), inputs[2]);
        t4_scope_end(scope);
    }
    Tensor4D *styles = t4_forward(layer->styled.affine, inputs[1]);
    Tensor4D *scaled_styles = t4_mul(styles, t4_rsqrt(layer->magnitude));
    if (!layer->up_filter)
        return t4_to_rgb(&layer->styled, x, scaled_styles, 0.25, layer->clamp / 4);

    // The paper first normalises weights and styles, which demodulation cancels.
    x = t4_conv2d(x, weight, .padding = (int)t4_size(weight, 2) - 1, .in_scale = scaled_styles,
                  .out_scale = t4_demodulation(weight, styles, 1e-8), .bias = layer->styled.bias);
    return t4_filtered_lrelu(x, layer->up_filter, layer->down_filter, .up = layer->up,
                             .down = layer->down,
                             .pad_before = {layer->pad_before, layer->pad_before},
                             .pad_after = {layer->pad_after, layer->pad_after},
                             .slope = T4_STYLEGAN_SLOPE, .clamp = layer->clamp);
}

static Tensor4D *low_pass(T4Band band, int factor, bool radial) {
    return t4_kaiser_filter(TAPS_PER_FACTOR * factor, .cutoff = band.cutoff,
                            .width = 2 * band.half_width, .rate = band.rate * factor,
                            .radial = radial);
}

// The activation runs at twice the higher rate. The padding centres the result and gives it its
// size.
static void add_filters(T4Module *module, T4Band in, T4Band out, int kernel, bool radial) {
    Layer *layer = t4_module_data(module);
    int rate = 2 * (int)t4_max(in.rate, out.rate);
    layer->up = rate / in.rate;
    layer->down = rate / out.rate;
    int padding = (out.size - 1) * layer->down + 1 - (in.size + kernel - 1) * layer->up +
                  TAPS_PER_FACTOR * (layer->up + layer->down) - 2;
    layer->pad_before = (int)floor((padding + layer->up) / 2.0);
    layer->pad_after = padding - layer->pad_before;
    layer->up_filter = t4_add_buffer(module, "up_filter", low_pass(in, layer->up, false));
    layer->down_filter = t4_add_buffer(module, "down_filter", low_pass(out, layer->down, radial));
}

static T4Module *new_layer(const T4StyleganConfig *config, int index) {
    Layer start = {.clamp = t4_generator_clamp(config)};
    T4Module *module = t4_module("alias_free_layer", .call = layer_call, T4_DATA(start));
    if (!module)
        return NULL;
    T4Scope scope = t4_scope_begin();
    Layer *layer = t4_module_data(module);
    T4Band in = t4_stylegan3_band(config, index > 0 ? index - 1 : 0);
    T4Band out = t4_stylegan3_band(config, index);
    bool rotates = config->arch == T4_STYLEGAN3_R, last = index == config->layers;
    int kernel = rotates || last ? 1 : 3;
    layer->styled = t4_add_styled(module, config->latent,
                                  t4_normal_kernel(out.channels, in.channels, kernel, false));
    layer->magnitude = t4_add_buffer(module, "magnitude_ema", t4_scalar(1));
    if (!last)
        add_filters(module, in, out, kernel, rotates && index < config->layers - 2);
    t4_scope_end(scope);
    return t4_finish_module(module);
}

static Tensor4D *synthesis_call(T4Module *self, int count, Tensor4D *const *inputs) {
    if (!t4_check_synthesis_inputs(t4_module_data(self), count, inputs))
        return NULL;
    Tensor4D *ws = inputs[0], *x = t4_forward(t4_child(self, 0), t4_style_at(ws, 0));
    for (int i = 1; i < t4_child_count(self); i++) {
        Tensor4D *arguments[] = {x, t4_style_at(ws, i), inputs[count - 1]};
        x = t4_call_with(t4_child(self, i), count + 1, arguments);
        t4_free(arguments[0]);
    }
    return x;
}

T4Module *t4_stylegan3_synthesis(const T4StyleganConfig *config) {
    T4Module *module = t4_module("stylegan3_synthesis", .call = synthesis_call, T4_DATA(*config));
    t4_add_child(module, "input",
                 t4_fourier_features(config->latent, t4_stylegan3_band(config, 0)));
    for (int i = 0; i <= config->layers; i++) {
        T4Band band = t4_stylegan3_band(config, i);
        t4_add_child(module, t4_part_name("L%d_%d_%d", i, band.size, band.channels).text,
                     new_layer(config, i));
    }
    return t4_finish_module(module);
}
