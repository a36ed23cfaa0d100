// The networks of peer/cnn.py.
#include "bench.h"

// clang-format off

T4Module *mnist_cnn(void) {
    return t4_sequential(
        t4_conv2d_layer(1, 32, 3, .act = T4_RELU),
        t4_conv2d_layer(32, 64, 3, .act = T4_RELU),
        t4_max_pool2d_layer(2),
        t4_dropout_layer(0.25),
        t4_flatten_layer(),
        t4_linear_layer(9216, 128),
        t4_layer_norm_layer(128, .act = T4_RELU),
        t4_dropout_layer(0.25),
        t4_linear_layer(128, 10));
}

T4Module *lenet(void) {
    return t4_sequential(
        t4_conv2d_layer(1, 6, 5, .padding = 2, .act = T4_TANH),
        t4_max_pool2d_layer(2),
        t4_conv2d_layer(6, 16, 5, .act = T4_TANH),
        t4_max_pool2d_layer(2),
        t4_flatten_layer(),
        t4_linear_layer(400, 120, .act = T4_TANH),
        t4_linear_layer(120, 84, .act = T4_TANH),
        t4_linear_layer(84, 10));
}

// ---- ResNet-9

static T4Module *conv_block(int in, int out) {
    return t4_sequential(
        t4_conv2d_layer(in, out, 3, .padding = 1, .bias = false),
        t4_batch_norm_layer(out, .act = T4_RELU));
}

static T4Module *pooled_block(int in, int out) {
    T4Module *block = conv_block(in, out);
    t4_append(block, t4_max_pool2d_layer(2));
    return t4_finish_module(block);
}

T4Module *resnet9(void) {
    return t4_sequential(
        conv_block(3, 32),
        pooled_block(32, 64),
        t4_residual(t4_sequential(conv_block(64, 64), conv_block(64, 64))),
        pooled_block(64, 128),
        pooled_block(128, 256),
        t4_residual(t4_sequential(conv_block(256, 256), conv_block(256, 256))),
        t4_max_pool2d_layer(4),
        t4_flatten_layer(),
        t4_linear_layer(256, 10));
}

// ---- Depthwise-separable

static T4Module *separable(int in, int out, int stride) {
    return t4_sequential(
        t4_conv2d_layer(in, in, 3, .stride = stride, .padding = 1, .groups = in, .bias = false),
        t4_batch_norm_layer(in, .act = T4_SILU),
        t4_conv2d_layer(in, out, 1, .bias = false),
        t4_batch_norm_layer(out, .act = T4_SILU));
}

T4Module *mobile(void) {
    return t4_sequential(
        t4_conv2d_layer(3, 32, 3, .stride = 2, .padding = 1, .act = T4_SILU),
        separable(32, 64, 1),
        separable(64, 128, 2),
        separable(128, 128, 1),
        separable(128, 256, 2),
        separable(256, 256, 1),
        t4_adaptive_avg_pool2d_layer(1, 1),
        t4_flatten_layer(),
        t4_linear_layer(256, 10));
}

// ---- ResNet-18

static T4Module *basic_block(int in, int out, int stride) {
    T4Module *body = t4_sequential(
        t4_conv2d_layer(in, out, 3, .stride = stride, .padding = 1, .bias = false),
        t4_batch_norm_layer(out, .act = T4_RELU),
        t4_conv2d_layer(out, out, 3, .padding = 1, .bias = false),
        t4_batch_norm_layer(out));
    T4Module *shortcut = stride == 1 ? NULL : t4_sequential(
        t4_conv2d_layer(in, out, 1, .stride = stride, .bias = false),
        t4_batch_norm_layer(out));
    return t4_residual(t4_named("body", body), .shortcut = shortcut, .act = T4_RELU);
}

T4Module *resnet18(void) {
    return t4_sequential(
        t4_conv2d_layer(3, 64, 7, .stride = 2, .padding = 3, .bias = false),
        t4_batch_norm_layer(64, .act = T4_RELU),
        t4_max_pool2d_layer(3, .stride = 2, .padding = 1),
        basic_block(64, 64, 1), basic_block(64, 64, 1),
        basic_block(64, 128, 2), basic_block(128, 128, 1),
        basic_block(128, 256, 2), basic_block(256, 256, 1),
        basic_block(256, 512, 2), basic_block(512, 512, 1),
        t4_adaptive_avg_pool2d_layer(1, 1),
        t4_flatten_layer(),
        t4_linear_layer(512, 10));
}

// ---- U-Net

static T4Module *normed(int in, int out) {
    return t4_sequential(
        t4_conv2d_layer(in, out, 3, .padding = 1),
        t4_group_norm_layer(8, out, .act = T4_SILU));
}

static Tensor4D *level_forward(T4Module *self, Tensor4D *x) {
    Tensor4D *inner = t4_forward(t4_module_at(self, "inner"), x);
    return t4_forward(t4_module_at(self, "merge"), t4_concat(1, x, inner));
}

static T4Module *level(int channels, int depth) {
    T4Module *module = t4_module("unet_level", .forward = level_forward);
    t4_add_child(module, "inner", t4_sequential(
        t4_conv2d_layer(channels, 2 * channels, 4, .stride = 2, .padding = 1),
        normed(2 * channels, 2 * channels),
        depth > 1 ? level(2 * channels, depth - 1) : t4_identity_layer(),
        t4_conv_transpose2d_layer(2 * channels, channels, 2, .stride = 2)));
    t4_add_child(module, "merge", normed(2 * channels, channels));
    return t4_finish_module(module);
}

T4Module *unet(void) {
    return t4_sequential(normed(3, 24), level(24, 3), t4_conv2d_layer(24, 10, 1));
}

// ---- Vocoder

static T4Module *dilated_unit(int channels, int dilation) {
    return t4_residual(t4_sequential(
        t4_snake_layer(channels),
        t4_conv1d_layer(channels, channels, 7, .padding = 3 * dilation, .dilation = dilation),
        t4_snake_layer(channels),
        t4_conv1d_layer(channels, channels, 1)));
}

T4Module *vocoder(void) {
    return t4_sequential(
        t4_conv1d_layer(80, 96, 7, .padding = 3),
        t4_conv_transpose1d_layer(96, 48, 16, .stride = 8, .padding = 4),
        dilated_unit(48, 1),
        dilated_unit(48, 3),
        dilated_unit(48, 9),
        t4_conv1d_layer(48, 10, 7, .padding = 3));
}
