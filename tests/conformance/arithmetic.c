// Adapters for activations, arithmetic, shapes and losses.
#include "case.h"

#define UNARY(name)                      \
    OPERATOR(name) {                     \
        return t4_##name(input(c, "x")); \
    }
#define BINARY(name, first, second)                          \
    OPERATOR(name) {                                         \
        return t4_##name(input(c, first), input(c, second)); \
    }
#define WITH_ATTRIBUTE(name, kind, key)                \
    OPERATOR(name) {                                   \
        return t4_##name(input(c, "x"), kind(c, key)); \
    }
#define REDUCTION(name)                                                                          \
    OPERATOR(name) {                                                                             \
        return t4_##name(input(c, "x"), .axes = list(c, "dim"), .keepdim = truth(c, "keepdim")); \
    }

UNARY(relu)
UNARY(tanh)
UNARY(sigmoid)
UNARY(silu)
UNARY(gelu)
UNARY(gelu_tanh)
UNARY(quick_gelu)
UNARY(softplus)
UNARY(geglu)
UNARY(geglu_tanh)
UNARY(swiglu)
UNARY(exp)
UNARY(log)
UNARY(sqrt)
UNARY(rsqrt)
UNARY(sin)
UNARY(cos)
UNARY(abs)

BINARY(add, "a", "b")
BINARY(sub, "a", "b")
BINARY(mul, "a", "b")
BINARY(div, "a", "b")
BINARY(matmul, "a", "b")
BINARY(embedding, "w", "index")
BINARY(grid_sample, "x", "grid")
BINARY(mse_loss, "x", "target")
BINARY(l1_loss, "x", "target")
BINARY(bce_with_logits, "x", "target")

WITH_ATTRIBUTE(leaky_relu, number, "slope")
WITH_ATTRIBUTE(elu, number, "alpha")
WITH_ATTRIBUTE(pow, number, "exponent")
WITH_ATTRIBUTE(softmax, integer, "dim")
WITH_ATTRIBUTE(log_softmax, integer, "dim")
WITH_ATTRIBUTE(permute, list, "dims")
WITH_ATTRIBUTE(flip, list, "dims")
WITH_ATTRIBUTE(reshape, list, "shape")

REDUCTION(sum)
REDUCTION(mean)
REDUCTION(amax)
REDUCTION(var)

OPERATOR(snake) {
    return t4_snake(input(c, "x"), input(c, "alpha"), optional_input(c, "beta"));
}

OPERATOR(clamp) {
    return t4_clamp(input(c, "x"), number_or(c, "min", -INFINITY), number_or(c, "max", INFINITY));
}

OPERATOR(linear) {
    return t4_linear(input(c, "x"), input(c, "w"), .bias = optional_input(c, "b"));
}

OPERATOR(concat) {
    return t4_concat(integer(c, "dim"), input(c, "a"), input(c, "b"));
}

OPERATOR(slice) {
    return t4_slice(input(c, "x"), integer(c, "dim"), .start = integer(c, "start"),
                    .stop = integer(c, "stop"), .step = integer(c, "step"));
}

OPERATOR(cross_entropy) {
    return t4_cross_entropy(input(c, "x"), input(c, "target"),
                            .label_smoothing = number(c, "label_smoothing"));
}
