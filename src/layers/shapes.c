// Pooling, resizing, padding and views as layers.
#include "layers/module.h"

// ---- Pooling and resizing

static T4Module *pool_layer(const char *kind, Tensor4D *(*forward)(T4Module *, Tensor4D *),
                            T4PoolLayerOptions options) {
    T4PoolOptions pool =
        T4_POOL_OPTIONS(options.kernel, .stride = options.stride, .padding = options.padding);
    for (int axis = 0; axis < 2; axis++) {
        pool.kernels[axis] = options.kernels[axis];
        pool.strides[axis] = options.strides[axis];
        pool.paddings[axis] = options.paddings[axis];
    }
    return t4_module(kind, .forward = forward, T4_DATA(pool), .name = options.name);
}

static Tensor4D *max_pool_forward(T4Module *layer, Tensor4D *x) {
    return t4_max_pool2d_with(x, *(const T4PoolOptions *)layer->data);
}

T4Module *t4_max_pool2d_layer_with(T4PoolLayerOptions options) {
    T4Module *layer = pool_layer("max_pool2d", max_pool_forward, options);
    if (layer)
        layer->is_max_pool = true;
    return layer;
}

static Tensor4D *avg_pool_forward(T4Module *layer, Tensor4D *x) {
    return t4_avg_pool2d_with(x, *(const T4PoolOptions *)layer->data);
}

T4Module *t4_avg_pool2d_layer_with(T4PoolLayerOptions options) {
    return pool_layer("avg_pool2d", avg_pool_forward, options);
}

T4PoolLayerOptions t4_pool_layer_defaults(void) {
    return T4_POOL_LAYER_OPTIONS(2);
}

static Tensor4D *adaptive_pool_forward(T4Module *layer, Tensor4D *x) {
    const int64_t *size = layer->data;
    return t4_adaptive_avg_pool2d(x, size[0], size[1]);
}

T4Module *t4_adaptive_avg_pool2d_layer_with(int64_t height, int64_t width, T4LayerOptions options) {
    int64_t size[] = {height, width};
    return t4_module("adaptive_avg_pool2d", .forward = adaptive_pool_forward, T4_DATA(size),
                     .name = options.name);
}

typedef struct {
    int factor;
    T4Interpolation mode;
} Upsample;

static Tensor4D *upsample_forward(T4Module *layer, Tensor4D *x) {
    const Upsample *self = layer->data;
    int64_t height = 0, width = 0;
    if (__builtin_mul_overflow(t4_size(x, -2), self->factor, &height) ||
        __builtin_mul_overflow(t4_size(x, -1), self->factor, &width))
        return t4_fail("upsample: %s is too large for a factor of %d", T4_DIMS(x), self->factor);
    return t4_interpolate(x, height, width, self->mode);
}

T4Module *t4_upsample_layer_with(int factor, T4Interpolation mode, T4LayerOptions options) {
    if (factor < 1)
        return t4_fail("upsample_layer: the factor %d must be positive", factor);
    Upsample self = {factor, mode};
    return t4_module("upsample", .forward = upsample_forward, T4_DATA(self), .name = options.name);
}

// ---- Padding

static Tensor4D *pad_forward(T4Module *layer, Tensor4D *x) {
    return t4_pad_with(x, *(const T4PadOptions *)layer->data);
}

T4Module *t4_pad_layer_with(T4PadLayerOptions options) {
    T4PadOptions pad = T4_PAD_OPTIONS(.before = options.before, .after = options.after,
                                      .mode = options.mode, .value = options.value);
    return t4_module("pad", .forward = pad_forward, T4_DATA(pad), .name = options.name);
}

T4PadLayerOptions t4_pad_layer_defaults(void) {
    return T4_PAD_LAYER_OPTIONS();
}

// ---- Views

static Tensor4D *flatten_forward(T4Module *layer, Tensor4D *x) {
    (void)layer;
    return t4_flatten(x);
}

T4Module *t4_flatten_layer_with(T4LayerOptions options) {
    return t4_module("flatten", .forward = flatten_forward, .name = options.name);
}

static Tensor4D *reshape_forward(T4Module *layer, Tensor4D *x) {
    const T4Shape *sample = layer->data;
    T4Shape shape = {sample->rank + 1, {t4_size(x, 0)}};
    for (int axis = 0; axis < sample->rank; axis++)
        shape.dims[axis + 1] = sample->dims[axis];
    return t4_reshape(x, shape);
}

T4Module *t4_reshape_layer_with(T4Shape shape, T4LayerOptions options) {
    if (shape.rank < 0 || shape.rank >= T4_MAX_RANK)
        return t4_fail("reshape_layer: a sample has 0 to %d axes, not %d", T4_MAX_RANK - 1,
                       shape.rank);
    return t4_module("reshape", .forward = reshape_forward, T4_DATA(shape), .name = options.name);
}

static Tensor4D *permute_forward(T4Module *layer, Tensor4D *x) {
    return t4_permute(x, *(const T4Axes *)layer->data);
}

T4Module *t4_permute_layer_with(T4Axes order, T4LayerOptions options) {
    return t4_module("permute", .forward = permute_forward, T4_DATA(order), .name = options.name);
}

static Tensor4D *identity_forward(T4Module *layer, Tensor4D *x) {
    (void)layer;
    return x;
}

T4Module *t4_identity_layer_with(T4LayerOptions options) {
    return t4_module("identity", .forward = identity_forward, .name = options.name);
}
