// Normalisation layers.
#include "autograd/journal.h"
#include "layers/module.h"
#include "tensor/backend.h"

#include <inttypes.h>

typedef struct {
    T4NormOptions options; // with the layer's tensors
    T4Shape shape;         // of its parameters
    int groups;
    Tensor4D *batches_tracked;
} Norm;

static T4NormOptions options_with(const T4Module *layer, T4Tail tail) {
    T4NormOptions options = ((const Norm *)layer->data)->options;
    options.addend = tail.addend;
    options.act = tail.act;
    options.alpha = tail.alpha;
    options.training = layer->training;
    return options;
}

// Whether x has the layer's shape from this axis on. The operation checks it only against a weight.
static bool fits(const T4Module *layer, const Tensor4D *x, int axis) {
    T4Shape shape = ((const Norm *)layer->data)->shape;
    bool same = axis >= 0 && axis + shape.rank <= x->shape.rank;
    for (int i = 0; same && i < shape.rank; i++)
        same = x->shape.dims[axis + i] == shape.dims[i];
    return same || t4_fail("%s: input %s does not fit a layer made for %s", layer->kind, T4_DIMS(x),
                           t4_shape_text(shape).text);
}

static T4Module *norm_layer(const char *kind, T4FusedForward *forward, T4Shape shape, bool has_bias,
                            T4NormLayerOptions options) {
    Norm settings = {T4_NORM_OPTIONS(.eps = options.eps, .momentum = options.momentum),
                     .shape = shape};
    T4Module *layer = t4_module(kind, T4_DATA(settings), .name = options.name);
    if (layer && options.affine) {
        Norm *self = layer->data;
        self->options.weight = t4_add_filled_parameter(layer, "weight", shape, 1);
        if (has_bias)
            self->options.bias = t4_add_filled_parameter(layer, "bias", shape, 0);
    }
    return t4_finish_module(t4_set_fused(layer, forward, options.act, options.alpha));
}

T4NormLayerOptions t4_norm_layer_defaults(void) {
    return T4_NORM_LAYER_OPTIONS();
}

// ---- Batch norm

static Tensor4D *batch_norm_forward(T4Module *layer, Tensor4D *x, T4Tail tail) {
    Tensor4D *y = t4_batch_norm_with(x, options_with(layer, tail));
    if (!y || !layer->training)
        return y;
    Tensor4D *count = ((Norm *)layer->data)->batches_tracked;
    T4Map add_one = {T4_MAP_COMBINE, T4_AFFINE, 1, 1};
    return t4_journal_begin_write(count) && t4_map_into(count, add_one, count, NULL, NULL) ? y
                                                                                           : NULL;
}

T4Module *t4_batch_norm_layer_with(int64_t channels, T4NormLayerOptions options) {
    T4Shape shape = T4_SHAPE(channels);
    T4Module *layer = norm_layer("batch_norm", batch_norm_forward, shape, true, options);
    if (!layer)
        return NULL;
    Norm *self = layer->data;
    self->options.running_mean = t4_add_filled_buffer(layer, "running_mean", shape, 0, T4_F32);
    self->options.running_var = t4_add_filled_buffer(layer, "running_var", shape, 1, T4_F32);
    self->batches_tracked =
        t4_add_filled_buffer(layer, "num_batches_tracked", T4_SCALAR, 0, T4_I64);
    return t4_finish_module(layer);
}

// ---- Group norm

static Tensor4D *group_norm_forward(T4Module *layer, Tensor4D *x, T4Tail tail) {
    if (!fits(layer, x, 1))
        return NULL;
    return t4_group_norm_with(x, ((Norm *)layer->data)->groups, options_with(layer, tail));
}

T4Module *t4_group_norm_layer_with(int groups, int64_t channels, T4NormLayerOptions options) {
    if (groups < 1 || channels % groups)
        return t4_fail("group_norm_layer: %" PRId64 " channels are not divisible by %d groups",
                       channels, groups);
    T4Module *layer =
        norm_layer("group_norm", group_norm_forward, T4_SHAPE(channels), true, options);
    if (layer)
        ((Norm *)layer->data)->groups = groups;
    return layer;
}

// ---- Layer and RMS norm

static Tensor4D *over_trailing_axes(Tensor4D *(*norm)(Tensor4D *, T4NormOptions),
                                    const T4Module *layer, Tensor4D *x, T4Tail tail) {
    T4NormOptions options = options_with(layer, tail);
    options.axes = ((const Norm *)layer->data)->shape.rank;
    return fits(layer, x, x->shape.rank - options.axes) ? norm(x, options) : NULL;
}

static Tensor4D *layer_norm_forward(T4Module *layer, Tensor4D *x, T4Tail tail) {
    return over_trailing_axes(t4_layer_norm_with, layer, x, tail);
}

static Tensor4D *rms_norm_forward(T4Module *layer, Tensor4D *x, T4Tail tail) {
    return over_trailing_axes(t4_rms_norm_with, layer, x, tail);
}

T4Module *t4_layer_norm_layer_with(T4Shape shape, T4NormLayerOptions options) {
    return norm_layer("layer_norm", layer_norm_forward, shape, true, options);
}

T4Module *t4_rms_norm_layer_with(T4Shape shape, T4NormLayerOptions options) {
    return norm_layer("rms_norm", rms_norm_forward, shape, false, options);
}
