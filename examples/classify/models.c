// The networks. Both take colour pictures of any size from MIN_SIZE up.
#include "classify.h"

#include <string.h>

// clang-format off

// ---- ResNet-9

static T4Module *conv_block(int in, int out, bool pool, double momentum) {
    T4Module *block = t4_sequential(
        t4_conv2d_layer(in, out, 3, .padding = 1, .bias = false),
        t4_batch_norm_layer(out, .momentum = momentum, .act = T4_RELU));
    if (pool)
        t4_append(block, t4_max_pool2d_layer(2));
    return t4_finish_module(block);
}

static T4Module *residual_pair(int channels, double momentum) {
    return t4_residual(t4_sequential(
        conv_block(channels, channels, false, momentum),
        conv_block(channels, channels, false, momentum)));
}

static Tensor4D *global_max_pool(Tensor4D *x) {
    return t4_max_pool2d(x, (int)t4_size(x, 2));
}

static T4Module *resnet9(int classes, double momentum) {
    return t4_sequential(
        conv_block(3, 32, false, momentum),
        conv_block(32, 64, true, momentum),
        residual_pair(64, momentum),
        conv_block(64, 128, true, momentum),
        conv_block(128, 256, true, momentum),
        residual_pair(256, momentum),
        t4_function_layer(global_max_pool),
        t4_flatten_layer(),
        t4_linear_layer(256, classes));
}

// ---- ResNet-18, with torchvision's names

static T4Module *basic_block(int in, int out, double momentum) {
    int stride = out / in;
    T4Module *body = t4_sequential(
        t4_conv2d_layer(in, out, 3, .stride = stride, .padding = 1, .bias = false, .name = "conv1"),
        t4_batch_norm_layer(out, .momentum = momentum, .act = T4_RELU, .name = "bn1"),
        t4_conv2d_layer(out, out, 3, .padding = 1, .bias = false, .name = "conv2"),
        t4_batch_norm_layer(out, .momentum = momentum, .name = "bn2"));
    if (stride == 1)
        return t4_residual(body, .act = T4_RELU);
    T4Module *downsample = t4_sequential(
        t4_conv2d_layer(in, out, 1, .stride = stride, .bias = false),
        t4_batch_norm_layer(out, .momentum = momentum));
    return t4_residual(body, .act = T4_RELU, .shortcut = t4_named("downsample", downsample));
}

static T4Module *stage(const char *name, int in, int out, double momentum) {
    return t4_named(name, t4_sequential(
        basic_block(in, out, momentum),
        basic_block(out, out, momentum)));
}

static T4Module *resnet18(int classes, double momentum) {
    return t4_sequential(
        t4_conv2d_layer(3, 64, 7, .stride = 2, .padding = 3, .bias = false, .name = "conv1"),
        t4_batch_norm_layer(64, .momentum = momentum, .act = T4_RELU, .name = "bn1"),
        t4_max_pool2d_layer(3, .stride = 2, .padding = 1),
        stage("layer1", 64, 64, momentum),
        stage("layer2", 64, 128, momentum),
        stage("layer3", 128, 256, momentum),
        stage("layer4", 256, 512, momentum),
        t4_adaptive_avg_pool2d_layer(1, 1),
        t4_flatten_layer(),
        t4_linear_layer(512, classes, .name = "fc"));
}

// clang-format on

const Architecture *find_architecture(const char *name) {
    static const Architecture all[] = {
        {"resnet9", resnet9, "8.*|*.num_batches_tracked", 32, 3e-3},
        {"resnet18", resnet18, "fc.*|*.num_batches_tracked", 224, 1e-3},
    };
    for (size_t i = 0; name && i < sizeof all / sizeof *all; i++)
        if (strcmp(name, all[i].name) == 0)
            return &all[i];
    return NULL;
}
