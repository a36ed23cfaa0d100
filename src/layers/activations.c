// Activations, gates, softmax and dropout as layers.
#include "layers/module.h"

static Tensor4D *activation_forward(T4Module *layer, Tensor4D *x) {
    const T4Tail *self = layer->data;
    return t4_activate(x, self->act, self->alpha);
}

T4Module *t4_activation_layer_with(T4Activation act, T4ActivationLayerOptions options) {
    T4Tail self = {.act = act, .alpha = options.alpha};
    return t4_module("activation", .forward = activation_forward, T4_DATA(self),
                     .name = options.name);
}

static Tensor4D *snake_forward(T4Module *layer, Tensor4D *x) {
    return t4_snake(x, t4_find_tensor(layer, "alpha"), t4_find_tensor(layer, "beta"));
}

T4Module *t4_snake_layer_with(int64_t channels, T4SnakeLayerOptions options) {
    T4Module *layer = t4_module("snake", .forward = snake_forward, .name = options.name);
    t4_add_filled_parameter(layer, "alpha", T4_SHAPE(channels), 1);
    if (options.beta)
        t4_add_filled_parameter(layer, "beta", T4_SHAPE(channels), 1);
    return t4_finish_module(layer);
}

typedef struct {
    Tensor4D *(*function)(Tensor4D *x);
} Function;

static Tensor4D *function_forward(T4Module *layer, Tensor4D *x) {
    return ((const Function *)layer->data)->function(x);
}

T4Module *t4_function_layer_with(const char *kind, Tensor4D *(*function)(Tensor4D *x),
                                 T4LayerOptions options) {
    if (!function)
        return t4_fail("function_layer: the function is NULL");
    Function self = {function};
    return t4_module(kind, .forward = function_forward, T4_DATA(self), .name = options.name);
}

static Tensor4D *softmax_forward(T4Module *layer, Tensor4D *x) {
    return t4_softmax(x, *(const int *)layer->data);
}

T4Module *t4_softmax_layer_with(int axis, T4LayerOptions options) {
    return t4_module("softmax", .forward = softmax_forward, T4_DATA(axis), .name = options.name);
}

static Tensor4D *log_softmax_forward(T4Module *layer, Tensor4D *x) {
    return t4_log_softmax(x, *(const int *)layer->data);
}

T4Module *t4_log_softmax_layer_with(int axis, T4LayerOptions options) {
    return t4_module("log_softmax", .forward = log_softmax_forward, T4_DATA(axis),
                     .name = options.name);
}

static Tensor4D *dropout_forward(T4Module *layer, Tensor4D *x) {
    return layer->training ? t4_dropout(x, *(const double *)layer->data) : x;
}

T4Module *t4_dropout_layer_with(double p, T4LayerOptions options) {
    if (!(p >= 0 && p <= 1))
        return t4_fail("dropout_layer: probability %g is not between 0 and 1", p);
    return t4_module("dropout", .forward = dropout_forward, T4_DATA(p), .name = options.name);
}

T4LayerOptions t4_layer_defaults(void) {
    return T4_LAYER_OPTIONS();
}

T4ActivationLayerOptions t4_activation_layer_defaults(void) {
    return T4_ACTIVATION_LAYER_OPTIONS();
}

T4SnakeLayerOptions t4_snake_layer_defaults(void) {
    return T4_SNAKE_LAYER_OPTIONS();
}
