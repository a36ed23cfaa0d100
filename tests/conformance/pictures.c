// Adapters for pooling, padding and norms.
#include "case.h"

static T4PoolOptions window(const Case *c) {
    return T4_POOL_OPTIONS(integer(c, "kernel_size"), .stride = integer(c, "stride"),
                           .padding = integer(c, "padding"));
}

OPERATOR(max_pool2d) {
    return t4_max_pool2d_with(input(c, "x"), window(c));
}

OPERATOR(avg_pool2d) {
    return t4_avg_pool2d_with(input(c, "x"), window(c));
}

OPERATOR(adaptive_avg_pool2d) {
    T4Shape size = list(c, "output_size");
    return t4_adaptive_avg_pool2d(input(c, "x"), size.dims[0], size.dims[1]);
}

OPERATOR(interpolate) {
    T4Shape size = list(c, "size");
    return t4_interpolate(input(c, "x"), size.dims[0], size.dims[1],
                          choice(c, "mode", "nearest", "bilinear") ? T4_BILINEAR : T4_NEAREST);
}

// PyTorch lists pairs of amounts, from the last axis back.
OPERATOR(pad) {
    T4Shape amounts = list(c, "pad");
    T4PadOptions options = t4_pad_defaults();
    options.mode = choice(c, "mode", "constant", "reflect") ? T4_PAD_REFLECT : T4_PAD_CONSTANT;
    for (int i = amounts.rank - 2; i >= 0; i -= 2) {
        options.before.dims[options.before.rank++] = amounts.dims[i];
        options.after.dims[options.after.rank++] = amounts.dims[i + 1];
    }
    return t4_pad_with(input(c, "x"), options);
}

static T4NormOptions norm(const Case *c) {
    return T4_NORM_OPTIONS(.weight = optional_input(c, "w"), .bias = optional_input(c, "b"),
                           .eps = number(c, "eps"));
}

static T4NormOptions norm_over_last_axes(const Case *c) {
    T4NormOptions options = norm(c);
    options.axes = integer(c, "dims");
    return options;
}

OPERATOR(layer_norm) {
    return t4_layer_norm_with(input(c, "x"), norm_over_last_axes(c));
}

OPERATOR(rms_norm) {
    return t4_rms_norm_with(input(c, "x"), norm_over_last_axes(c));
}

OPERATOR(group_norm) {
    return t4_group_norm_with(input(c, "x"), integer(c, "groups"), norm(c));
}

OPERATOR(batch_norm) {
    return t4_batch_norm_with(input(c, "x"), norm(c));
}

OPERATOR(batch_norm_eval) {
    T4NormOptions options = norm(c);
    options.running_mean = input(c, "mean");
    options.running_var = input(c, "var");
    options.training = false;
    return t4_batch_norm_with(input(c, "x"), options);
}
