// Convolution and linear layers.
#include "layers/module.h"

#include <inttypes.h>

typedef struct {
    Tensor4D *weight, *bias;
    T4ConvOptions geometry; // unused by a linear layer
} Weighted;

// PyTorch draws both uniformly within 1 / sqrt(fan_in), and takes the fan from all axes but the
// first, also in a transposed convolution.
static T4Module *with_weight_and_bias(T4Module *layer, T4Shape shape, int64_t bias_size) {
    if (!layer)
        return NULL;
    Weighted *self = layer->data;
    T4Scope scope = t4_no_grad_begin();
    self->weight = t4_add_parameter(layer, "weight", t4_weight_layout(t4_zeros(shape)));
    if (bias_size)
        self->bias = t4_add_filled_parameter(layer, "bias", T4_SHAPE(bias_size), 0);
    if (!layer->failed) {
        double bound = 1 / sqrt((double)t4_count_from(shape, 1));
        layer->failed = !t4_init_uniform(self->weight, -bound, bound) ||
                        (self->bias && !t4_init_uniform(self->bias, -bound, bound));
    }
    t4_scope_end(scope);
    return t4_finish_module(layer);
}

static bool are_sizes(const char *kind, int64_t in, int64_t out) {
    if (in > 0 && out > 0)
        return true;
    return t4_fail("%s_layer: the sizes %" PRId64 " and %" PRId64 " must be positive", kind, in,
                   out);
}

// ---- Convolution

static T4ConvOptions conv_options(const Weighted *self, T4Tail tail) {
    T4ConvOptions options = self->geometry;
    options.bias = self->bias;
    options.addend = tail.addend;
    options.act = tail.act;
    options.alpha = tail.alpha;
    return options;
}

static Tensor4D *conv_forward(T4Module *layer, Tensor4D *x, T4Tail tail) {
    const Weighted *self = layer->data;
    return t4_conv_with(x, self->weight, conv_options(self, tail));
}

// A bias and a rising activation leave each maximum in its place. Applied after the pooling they
// have less to do, and the convolution's large output need not be kept for backward.
static Tensor4D *conv_then_pool(T4Module *layer, Tensor4D *x, T4Module *max_pool) {
    const Weighted *self = layer->data;
    Tensor4D *y = t4_conv_with(x, self->weight, self->geometry);
    Tensor4D *pooled = t4_forward(max_pool, y);
    t4_free(y);
    return t4_bias_act(pooled, .bias = self->bias, .act = layer->tail.act,
                       .alpha = layer->tail.alpha);
}

static bool never_falls(T4Activation act, double alpha) {
    return act == T4_IDENTITY || act == T4_RELU || act == T4_TANH || act == T4_SIGMOID ||
           (act == T4_LEAKY_RELU && !(alpha < 0));
}

static Tensor4D *conv_transpose_forward(T4Module *layer, Tensor4D *x, T4Tail tail) {
    const Weighted *self = layer->data;
    return t4_conv_transpose_with(x, self->weight, conv_options(self, tail));
}

static T4ConvOptions geometry_of(const T4ConvLayerOptions *options) {
    T4ConvOptions geometry =
        T4_CONV_OPTIONS(.stride = options->stride, .groups = options->groups,
                        .dilation = options->dilation, .padding = options->padding);
    for (int axis = 0; axis < 3; axis++) {
        geometry.strides[axis] = options->strides[axis];
        geometry.dilations[axis] = options->dilations[axis];
        geometry.pad_before[axis] = options->pad_before[axis];
        geometry.pad_after[axis] = options->pad_after[axis];
        geometry.output_padding[axis] = options->output_padding[axis];
    }
    return geometry;
}

static T4Module *conv_layer(bool transposed, int axes, int64_t in, int64_t out,
                            T4ConvLayerOptions options) {
    char kind[32];
    snprintf(kind, sizeof kind, "conv%s%dd", transposed ? "_transpose" : "", axes);
    if (axes < 1 || axes > 3)
        return t4_fail("%s_layer: a convolution has one to three axes", kind);
    if (!are_sizes(kind, in, out))
        return NULL;
    if (options.groups < 1 || in % options.groups || out % options.groups)
        return t4_fail("%s_layer: %" PRId64 " input and %" PRId64
                       " output channels are not divisible by %d groups",
                       kind, in, out, options.groups);

    T4Shape shape = {2 + axes, {transposed ? in : out, (transposed ? out : in) / options.groups}};
    bool per_axis = options.kernels[0] || options.kernels[1] || options.kernels[2];
    for (int axis = 0; axis < axes; axis++) {
        int kernel = per_axis ? options.kernels[axis] : options.kernel;
        if (kernel < 1)
            return t4_fail("%s_layer: the kernel size %d must be positive", kind, kernel);
        shape.dims[2 + axis] = kernel;
    }

    Weighted self = {.geometry = geometry_of(&options)};
    T4Module *layer = t4_module(kind, T4_DATA(self), .name = options.name);
    t4_set_fused(layer, transposed ? conv_transpose_forward : conv_forward, options.act,
                 options.alpha);
    if (layer && !transposed && axes == 2 && never_falls(options.act, options.alpha))
        layer->pooled = conv_then_pool;
    return with_weight_and_bias(layer, shape, options.bias ? out : 0);
}

T4Module *t4_conv_layer_with(int axes, int64_t in, int64_t out, T4ConvLayerOptions options) {
    return conv_layer(false, axes, in, out, options);
}

T4Module *t4_conv_transpose_layer_with(int axes, int64_t in, int64_t out,
                                       T4ConvLayerOptions options) {
    return conv_layer(true, axes, in, out, options);
}

T4ConvLayerOptions t4_conv_layer_defaults(void) {
    return T4_CONV_LAYER_OPTIONS(1);
}

// ---- Linear

static Tensor4D *linear_forward(T4Module *layer, Tensor4D *x, T4Tail tail) {
    const Weighted *self = layer->data;
    return t4_linear(x, self->weight, .bias = self->bias, .addend = tail.addend, .act = tail.act,
                     .alpha = tail.alpha);
}

T4Module *t4_linear_layer_with(int64_t in, int64_t out, T4LinearLayerOptions options) {
    if (!are_sizes("linear", in, out))
        return NULL;
    T4Module *layer = t4_module("linear", .data_size = sizeof(Weighted), .name = options.name);
    t4_set_fused(layer, linear_forward, options.act, options.alpha);
    return with_weight_and_bias(layer, T4_SHAPE(out, in), options.bias ? out : 0);
}

T4LinearLayerOptions t4_linear_layer_defaults(void) {
    return T4_LINEAR_LAYER_OPTIONS();
}
