// Adapters for StyleGAN's operators and networks.
#include "case.h"

// ---- Operators

OPERATOR(bias_act) {
    return t4_bias_act(input(c, "x"), .bias = input(c, "b"), .act = T4_LEAKY_RELU,
                       .alpha = number(c, "slope"), .gain = number(c, "gain"),
                       .clamp = number_or(c, "clamp", INFINITY));
}

enum { LEFT, RIGHT, TOP, BOTTOM, SIDES };

OPERATOR(upfirdn2d) {
    int pad[SIDES] = {0};
    read_list(c, "pad", pad, SIDES);
    return t4_upfirdn2d(input(c, "x"), input(c, "taps"), .up = integer(c, "up"),
                        .down = integer(c, "down"), .pad_before = {pad[TOP], pad[LEFT]},
                        .pad_after = {pad[BOTTOM], pad[RIGHT]}, .gain = number(c, "gain"));
}

OPERATOR(filtered_lrelu) {
    int pad[SIDES] = {0};
    read_list(c, "pad", pad, SIDES);
    return t4_filtered_lrelu(input(c, "x"), input(c, "up_taps"), input(c, "down_taps"),
                             .bias = input(c, "b"), .up = integer(c, "up"),
                             .down = integer(c, "down"), .pad_before = {pad[TOP], pad[LEFT]},
                             .pad_after = {pad[BOTTOM], pad[RIGHT]}, .slope = number(c, "slope"),
                             .gain = number(c, "gain"), .clamp = number_or(c, "clamp", INFINITY));
}

OPERATOR(modulated_conv2d) {
    T4ModulatedConvOptions options =
        T4_MODULATED_CONV_OPTIONS(.demodulate = truth(c, "demodulate"), .eps = number(c, "eps"));
    if (json_is_array(json_object_get(c->attributes, "padding"))) {
        read_list(c, "padding", options.pad_before, 2);
        read_list(c, "padding", options.pad_after, 2);
    } else {
        options.padding = integer(c, "padding");
    }
    return t4_modulated_conv2d_with(input(c, "x"), input(c, "w"), input(c, "s"), options);
}

OPERATOR(minibatch_stddev) {
    return t4_minibatch_stddev(input(c, "x"), integer(c, "group"));
}

OPERATOR(warp) {
    return t4_warp(input(c, "x"), input(c, "to_source"));
}

// ---- Networks

static T4StyleganConfig config_of(const Case *c) {
    return (T4StyleganConfig){
        .arch = (T4StyleganArch)choice(c, "arch", "stylegan2", "stylegan3-t", "stylegan3-r"),
        .size = integer(c, "size"),
        .channels = integer(c, "channels"),
        .classes = integer(c, "classes"),
        .latent = integer(c, "latent"),
        .mapping_layers = integer(c, "mapping_layers"),
        .channel_base = integer(c, "channel_base"),
        .channel_max = integer(c, "channel_max"),
        .layers = integer(c, "layers"),
        .margin = integer(c, "margin"),
        .clamp = true,
    };
}

// The gradients are then taken at the module's own parameters.
static T4Module *with_weights(const Case *c, T4Module *module) {
    T4Tensors state = t4_state(module);
    for (int i = 0; i < state.count; i++) {
        char name[128];
        snprintf(name, sizeof name, "param.%s", state.names[i]);
        Tensor4D *own = state.tensors[i], *given = input(c, name);
        if (given && !t4_same_shape(t4_shape(own), t4_shape(given)))
            t4_fail("%s should be %s", name, t4_shape_text(t4_shape(own)).text);
        else if (t4_assign(own, given))
            find_input(c, name)->tensor = t4_reshape(own, t4_shape(own));
    }
    t4_eval(module);
    return module;
}

static Tensor4D *call_with_labels(const Case *c, T4Module *module, Tensor4D *x) {
    Tensor4D *labels = optional_input(c, "labels");
    return labels ? t4_call(module, x, labels) : t4_forward(module, x);
}

OPERATOR(generator) {
    T4Module *generator = with_weights(c, t4_stylegan_generator(config_of(c)));
    Tensor4D *images = call_with_labels(c, generator, input(c, "z"));
    t4_free_module(generator);
    return images;
}

OPERATOR(path_lengths) {
    T4StyleganConfig config = config_of(c);
    T4Module *generator = with_weights(c, t4_stylegan_generator(config));
    Tensor4D *w = call_with_labels(c, t4_module_at(generator, "mapping"), input(c, "z"));
    Tensor4D *ws = t4_expand(t4_unsqueeze(w, 1), T4_SHAPE(-1, t4_stylegan_style_count(config), -1));
    Tensor4D *images = t4_forward(t4_module_at(generator, "synthesis"), ws);
    t4_free_module(generator);
    return t4_path_lengths(images, ws, input(c, "direction"));
}

static Tensor4D *scores(const Case *c) {
    T4Module *discriminator = with_weights(c, t4_stylegan_discriminator(config_of(c)));
    Tensor4D *result = call_with_labels(c, discriminator, input(c, "images"));
    t4_free_module(discriminator);
    return result;
}

OPERATOR(discriminator) {
    return scores(c);
}

OPERATOR(r1_penalty) {
    return t4_r1_penalty(scores(c), input(c, "images"));
}
