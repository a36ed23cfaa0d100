// Equalized linear layers, and the mapping network that is made of them.
#include "layers/stylegan/parts.h"
#include "tensor4d/index.h"
#include "tensor4d/linear.h"

// ---- One layer

typedef struct {
    Tensor4D *weight, *bias;
    T4EqualizedOptions options;
} Equalized;

// The activation lets a positive factor through, so the weights' scale can join its gain, and only
// the bias needs scaling.
static Tensor4D *equalized_forward(T4Module *self, Tensor4D *x) {
    const Equalized *layer = t4_module_data(self);
    double root = sqrt((double)t4_size(layer->weight, 1)), scale = layer->options.lr_scale / root;
    Tensor4D *bias = t4_mul_scalar(layer->bias, root);
    if (layer->options.activate)
        return t4_linear(x, layer->weight, .bias = bias, T4_STYLEGAN_ACT, .gain = M_SQRT2 * scale);
    return t4_linear(x, layer->weight, .bias = bias, .gain = scale);
}

T4Module *t4_equalized_linear_layer_with(int64_t in, int64_t out, T4EqualizedOptions options) {
    if (in < 1 || out < 1 || !(options.lr_scale > 0 && isfinite(options.lr_scale)))
        return t4_fail("equalized_linear: sizes %s and lr_scale %g must be positive",
                       t4_shape_text(T4_SHAPE(in, out)).text, options.lr_scale);
    Equalized start = {.options = options};
    T4Module *module = t4_module("equalized_linear", .forward = equalized_forward, T4_DATA(start));
    if (!module)
        return NULL;
    T4Scope scope = t4_scope_begin();
    Equalized *layer = t4_module_data(module);
    Tensor4D *weight = t4_div_scalar(t4_randn(T4_SHAPE(out, in)), options.lr_scale);
    layer->weight = t4_add_parameter(module, "weight", t4_weight_layout(weight));
    layer->bias = t4_add_parameter(module, "bias",
                                   t4_full(T4_SHAPE(out), options.first_bias / options.lr_scale));
    t4_scope_end(scope);
    return t4_finish_module(module);
}

T4EqualizedOptions t4_equalized_defaults(void) {
    return T4_EQUALIZED_OPTIONS();
}

// ---- The network

typedef struct {
    int latent, classes;
} Mapping;

static Tensor4D *unit_rms(Tensor4D *x) {
    Tensor4D *power = t4_mean_square(x, .axes = T4_AXES(1), .keepdim = true);
    return t4_mul(x, t4_rsqrt(t4_add_scalar(power, 1e-8)));
}

static Tensor4D *embedded(T4Module *embed, int classes, Tensor4D *labels) {
    if (!t4_is_float(t4_dtype(labels)))
        labels = t4_one_hot(labels, classes, .dtype = t4_dtype(t4_tensor_at(embed, "weight")));
    return unit_rms(t4_forward(embed, labels));
}

static Tensor4D *mapping_call(T4Module *self, int count, Tensor4D *const *inputs) {
    const Mapping *mapping = t4_module_data(self);
    bool takes_z = mapping->latent > 0, takes_labels = mapping->classes > 0;
    if (count != takes_z + takes_labels)
        return t4_fail("mapping: %d inputs are given, and with %d classes it takes %s", count,
                       mapping->classes,
                       !takes_labels ? "z alone"
                       : takes_z     ? "z and labels"
                                     : "labels alone");
    Tensor4D *x = takes_z ? unit_rms(inputs[0]) : NULL;
    if (takes_labels) {
        Tensor4D *classes = embedded(t4_child(self, 0), mapping->classes, inputs[count - 1]);
        x = takes_z ? t4_concat(1, x, classes) : classes;
    }
    for (int i = takes_labels; i < t4_child_count(self); i++)
        x = t4_forward(t4_child(self, i), x);
    return x;
}

T4Module *t4_mapping_network(int latent, int classes, int width, int depth) {
    if (t4_min(latent, classes) < 0 || t4_max(latent, classes) == 0 || width < 1 || depth < 1)
        return t4_fail("mapping: no network has latent %d, %d classes, width %d and depth %d",
                       latent, classes, width, depth);
    Mapping mapping = {latent, classes};
    T4Module *module = t4_module("mapping", .call = mapping_call, T4_DATA(mapping));
    T4Scope scope = t4_scope_begin();
    if (latent > 0)
        t4_add_buffer(module, "w_avg", t4_zeros(T4_SHAPE(width)));
    t4_scope_end(scope);
    if (classes > 0)
        t4_add_child(module, "embed", t4_equalized_linear_layer(classes, width));
    for (int i = 0; i < depth; i++) {
        int64_t in = i > 0 ? width : (int64_t)latent + (classes > 0 ? width : 0);
        t4_add_child(module, t4_part_name("fc%d", i).text,
                     t4_equalized_linear_layer(in, width, .lr_scale = 0.01, .activate = true));
    }
    return t4_finish_module(module);
}
