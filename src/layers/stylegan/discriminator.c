// The residual discriminator that all three generators train against.
#include "layers/stylegan/parts.h"

enum { LABEL_MAPPING_LAYERS = 8 };

// ---- Convolutions with an equalized learning rate

typedef struct {
    Tensor4D *weight, *bias;
} Conv;

static Conv add_conv(T4Module *parent, const char *name, Tensor4D *kernel, bool biased) {
    T4Module *module = t4_module("equalized_conv", .name = NULL);
    Conv conv = {.weight = t4_add_parameter(module, "weight", kernel)};
    if (biased)
        conv.bias = t4_add_parameter(module, "bias", t4_zeros(T4_SHAPE(t4_size(kernel, 0))));
    t4_add_child(parent, name, t4_finish_module(module));
    return conv;
}

static double root_of_fan_in(Conv conv) {
    return sqrt((double)t4_count_from(t4_shape(conv.weight), 1));
}

// The activation lets a positive factor through, so the weights' scale can join its gain.
static Tensor4D *activated(Conv conv, Tensor4D *x, int padding, int stride, double gain) {
    double root = root_of_fan_in(conv);
    return t4_conv2d(x, conv.weight, .padding = padding, .stride = stride,
                     .bias = t4_mul_scalar(conv.bias, root), T4_STYLEGAN_ACT,
                     .gain = M_SQRT2 * gain / root, .clamp = T4_STYLEGAN_CLAMP * gain);
}

// ---- A block that halves the resolution

typedef struct {
    Conv from_rgb; // in the first block
    Conv refine, shrink, skip;
} Block;

static Tensor4D *block_forward(T4Module *self, Tensor4D *x) {
    const Block *block = t4_module_data(self);
    Tensor4D *blur = t4_blur_filter(x);
    if (block->from_rgb.weight)
        x = activated(block->from_rgb, x, 0, 1, 1);
    Tensor4D *small = t4_upfirdn2d(x, blur, .down = 2, .padding = 1,
                                   .gain = M_SQRT1_2 / root_of_fan_in(block->skip));
    x = t4_upfirdn2d(activated(block->refine, x, 1, 1, 1), blur, .padding = 2);
    return t4_conv2d(small, block->skip.weight,
                     .addend = activated(block->shrink, x, 0, 2, M_SQRT1_2));
}

static T4Module *new_block(const T4StyleganConfig *config, int resolution) {
    T4Module *module =
        t4_module("discriminator_block", .forward = block_forward, .data_size = sizeof(Block));
    if (!module)
        return NULL;
    T4Scope scope = t4_scope_begin();
    Block *block = t4_module_data(module);
    int in = t4_pyramid_width(config, resolution), out = t4_pyramid_width(config, resolution / 2);
    if (resolution == config->size)
        block->from_rgb =
            add_conv(module, "fromrgb", t4_normal_kernel(in, config->channels, 1, false), true);
    block->refine = add_conv(module, "conv0", t4_normal_kernel(in, in, 3, false), true);
    block->shrink = add_conv(module, "conv1", t4_normal_kernel(out, in, 3, false), true);
    block->skip = add_conv(module, "skip", t4_normal_kernel(out, in, 1, false), false);
    t4_scope_end(scope);
    return t4_finish_module(module);
}

// ---- From 4 by 4 pixels to a score, or with classes to a vector

typedef struct {
    Conv conv;
    T4Module *hidden, *out;
} Head;

static Tensor4D *head_forward(T4Module *self, Tensor4D *x) {
    const Head *head = t4_module_data(self);
    x = activated(head->conv, t4_minibatch_stddev(x, T4_STDDEV_GROUP), 1, 1, 1);
    return t4_forward(head->out, t4_forward(head->hidden, t4_flatten(x)));
}

static T4Module *new_head(int width, int outputs) {
    T4Module *module =
        t4_module("discriminator_head", .forward = head_forward, .data_size = sizeof(Head));
    if (!module)
        return NULL;
    T4Scope scope = t4_scope_begin();
    Head *head = t4_module_data(module);
    head->conv = add_conv(module, "conv", t4_normal_kernel(width, width + 1, 3, false), true);
    head->hidden =
        t4_add_child(module, "fc", t4_equalized_linear_layer(16 * width, width, .activate = true));
    head->out = t4_add_child(module, "out", t4_equalized_linear_layer(width, outputs));
    t4_scope_end(scope);
    return t4_finish_module(module);
}

// ---- The whole

static Tensor4D *discriminator_call(T4Module *self, int count, Tensor4D *const *inputs) {
    const T4StyleganConfig *config = t4_module_data(self);
    bool conditional = config->classes > 0;
    if (count != 1 + conditional)
        return t4_fail("discriminator: %d inputs are given, and with %d classes it takes images %s",
                       count, config->classes, conditional ? "and labels" : "alone");
    Tensor4D *x = inputs[0];
    T4Shape shape = T4_SHAPE(t4_shape(x).dims[0], config->channels, config->size, config->size);
    if (!t4_same_shape(t4_shape(x), shape))
        return t4_fail("discriminator: images %s are not %s", t4_shape_text(t4_shape(x)).text,
                       t4_shape_text(shape).text);
    int stages = t4_child_count(self) - conditional;
    for (int i = 0; i < stages; i++)
        x = t4_forward(t4_child(self, i), x);
    if (!conditional)
        return x;
    Tensor4D *matches = t4_mul(x, t4_call(t4_child(self, stages), inputs[1]));
    return t4_div_scalar(t4_sum(matches, .axes = T4_AXES(1), .keepdim = true),
                         sqrt(t4_pyramid_width(config, 4)));
}

T4Module *t4_stylegan_discriminator(T4StyleganConfig config) {
    if (!t4_check_stylegan(config))
        return NULL;
    T4Module *module =
        t4_module("stylegan_discriminator", .call = discriminator_call, T4_DATA(config));
    for (int resolution = config.size; resolution > 4; resolution /= 2)
        t4_add_child(module, t4_part_name("b%d", resolution).text, new_block(&config, resolution));
    int width = t4_pyramid_width(&config, 4);
    t4_add_child(module, "b4", new_head(width, config.classes > 0 ? width : 1));
    if (config.classes > 0)
        t4_add_child(module, "mapping",
                     t4_mapping_network(0, config.classes, width, LABEL_MAPPING_LAYERS));
    return t4_finish_module(module);
}
