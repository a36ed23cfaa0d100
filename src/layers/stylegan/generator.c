// A mapping network and a synthesis network in one module.
#include "layers/stylegan/parts.h"

T4Module *t4_stylegan_synthesis(T4StyleganConfig config) {
    if (!t4_check_stylegan(config))
        return NULL;
    return config.arch == T4_STYLEGAN2 ? t4_stylegan2_synthesis(&config)
                                       : t4_stylegan3_synthesis(&config);
}

static Tensor4D *generator_call(T4Module *self, int count, Tensor4D *const *inputs) {
    return t4_call(t4_child(self, 1), t4_call_with(t4_child(self, 0), count, inputs));
}

T4Module *t4_stylegan_generator(T4StyleganConfig config) {
    if (!t4_check_stylegan(config))
        return NULL;
    T4Module *module = t4_module("stylegan_generator", .call = generator_call);
    t4_add_child(
        module, "mapping",
        t4_mapping_network(config.latent, config.classes, config.latent, config.mapping_layers));
    t4_add_child(module, "synthesis", t4_stylegan_synthesis(config));
    return t4_finish_module(module);
}
