#include "layers/stylegan/parts.h"

#include <stdarg.h>

T4PartName t4_part_name(const char *format, ...) {
    T4PartName name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

Tensor4D *t4_normal_kernel(int out, int in, int side, bool transposed) {
    Tensor4D *kernel = t4_randn(T4_SHAPE(out, in, side, side));
    if (transposed)
        return t4_transpose(t4_weight_layout(t4_transpose(kernel, 0, 1)), 0, 1);
    return t4_weight_layout(kernel);
}

T4Styled t4_add_styled(T4Module *module, int latent, const Tensor4D *kernel) {
    T4Shape shape = t4_shape(kernel);
    T4Styled styled = {.weight = t4_add_parameter(module, "weight", kernel)};
    styled.bias = t4_add_parameter(module, "bias", t4_zeros(T4_SHAPE(shape.dims[0])));
    styled.affine = t4_add_child(module, "affine",
                                 t4_equalized_linear_layer(latent, shape.dims[1], .first_bias = 1));
    return styled;
}

Tensor4D *t4_to_rgb(const T4Styled *layer, Tensor4D *x, Tensor4D *styles, double gain,
                    double clamp) {
    styles = t4_div_scalar(styles, sqrt((double)t4_size(layer->weight, 1)));
    return t4_modulated_conv2d(x, layer->weight, styles, .demodulate = false, .bias = layer->bias,
                               .gain = gain, .clamp = clamp);
}

bool t4_check_synthesis_inputs(const T4StyleganConfig *config, int count, Tensor4D *const *inputs) {
    if (count < 1 || count > 2)
        return t4_fail("synthesis: %d inputs are given, and it takes w and at most a decay", count);
    T4Shape shape = t4_shape(inputs[0]);
    int styles = t4_stylegan_style_count(*config);
    if (t4_same_shape(shape, T4_SHAPE(shape.dims[0], config->latent)) ||
        t4_same_shape(shape, T4_SHAPE(shape.dims[0], styles, config->latent)))
        return true;
    return t4_fail("synthesis: w %s is neither [N,%d] nor [N,%d,%d]", t4_shape_text(shape).text,
                   config->latent, styles, config->latent);
}

Tensor4D *t4_style_at(Tensor4D *ws, int index) {
    return t4_rank(ws) == 2 ? ws : t4_select(ws, 1, index);
}

Tensor4D *t4_blur_filter(const Tensor4D *x) {
    static const double TAPS[] = {0.125, 0.375, 0.375, 0.125};
    return t4_constant(TAPS, T4_SHAPE(4), t4_compute_dtype(t4_dtype(x)), t4_device(x));
}
