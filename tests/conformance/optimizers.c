// Adapters for the optimizers: "grads" holds one gradient a step, and the output is the parameter.
#include "case.h"

static Tensor4D *trained(const Case *c, T4Optimizer *(*make)(T4Tensors, T4OptimizerOptions),
                         T4OptimizerOptions options) {
    options.lr = number(c, "lr");
    options.weight_decay = number_or(c, "weight_decay", options.weight_decay);
    options.momentum = number_or(c, "momentum", options.momentum);
    options.alpha = number_or(c, "alpha", options.alpha);
    options.eps = number_or(c, "eps", options.eps);
    json_t *betas = json_object_get(c->attributes, "betas");
    if (betas && json_unpack(betas, "[FF!]", &options.beta1, &options.beta2))
        return t4_fail("attribute \"betas\" is not two numbers");

    Tensor4D *parameter = t4_set_requires_grad(input(c, "param"), true), *grads = input(c, "grads");
    T4Optimizer *optimizer = make(T4_TENSORS(parameter), options);
    for (int64_t step = 0; step < t4_size(grads, 0); step++) {
        t4_backward(t4_sum(t4_mul(parameter, t4_select(grads, 0, step))), optimizer);
        t4_step(optimizer);
    }
    t4_free_optimizer(optimizer);
    return parameter;
}

OPERATOR(sgd) {
    return trained(c, t4_sgd_with, T4_OPTIMIZER_OPTIONS(.nesterov = truth(c, "nesterov")));
}

OPERATOR(adam) {
    return trained(c, t4_adam_with, t4_adam_defaults());
}

OPERATOR(adamw) {
    return trained(c, t4_adamw_with, t4_adamw_defaults());
}

OPERATOR(rmsprop) {
    return trained(c, t4_rmsprop_with, t4_rmsprop_defaults());
}
