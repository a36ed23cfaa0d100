// Adapters for convolutions and patches.
#include "case.h"

enum { AXES = 3 };

// The attributes are named either as in PyTorch, or with padding for each side.
static T4ConvOptions geometry(const Case *c, bool sided) {
    T4ConvOptions options = t4_conv_defaults();
    read_list(c, "stride", options.strides, AXES);
    read_list(c, "dilation", options.dilations, AXES);
    read_list(c, sided ? "pad_lo" : "padding", options.pad_before, AXES);
    read_list(c, sided ? "pad_hi" : "padding", options.pad_after, AXES);
    return options;
}

static T4ConvOptions convolution(const Case *c, bool sided) {
    T4ConvOptions options = geometry(c, sided);
    options.groups = integer(c, "groups");
    options.bias = optional_input(c, "b");
    return options;
}

OPERATOR(conv) {
    return t4_conv_with(input(c, "x"), input(c, "w"), convolution(c, true));
}

OPERATOR(conv_input_grad) {
    return t4_conv_input_grad_with(input(c, "dy"), input(c, "w"), list(c, "shape"),
                                   convolution(c, true));
}

OPERATOR(conv_weight_grad) {
    return t4_conv_weight_grad_with(input(c, "dy"), input(c, "x"), list(c, "shape"),
                                    convolution(c, true));
}

OPERATOR(conv_transpose) {
    T4ConvOptions options = convolution(c, false);
    read_list(c, "output_padding", options.output_padding, AXES);
    return t4_conv_transpose_with(input(c, "x"), input(c, "w"), options);
}

OPERATOR(im2col) {
    return t4_im2col_with(input(c, "x"), list(c, "kernel_size"), geometry(c, false));
}

OPERATOR(col2im) {
    return t4_col2im_with(input(c, "x"), list(c, "output_size"), list(c, "kernel_size"),
                          geometry(c, false));
}
