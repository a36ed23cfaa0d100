// The embedding layer.
#include "layers/module.h"

static Tensor4D *embedding_forward(T4Module *layer, Tensor4D *index) {
    return t4_embedding(t4_find_tensor(layer, "weight"), index);
}

T4Module *t4_embedding_layer_with(int64_t count, int64_t size, T4LayerOptions options) {
    T4Module *layer = t4_module("embedding", .forward = embedding_forward, .name = options.name);
    Tensor4D *table = t4_randn(T4_SHAPE(count, size));
    t4_add_parameter(layer, "weight", table);
    t4_free(table);
    return t4_finish_module(layer);
}
