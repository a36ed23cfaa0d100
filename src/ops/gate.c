// Gates: one half of the last axis, activated, times the other. Only the input is saved.
#include "tensor4d/gate.h"

#include "ops/op.h"

typedef struct {
    T4Map activation; // one whose slope takes its input
    T4Combination product, opener_grad;
    bool gate_is_first;
} Gate;

static Tensor4D *half_of(Tensor4D *x, bool first) {
    int64_t middle = t4_size(x, -1) / 2;
    return first ? t4_slice(x, -1, .stop = middle) : t4_slice(x, -1, .start = middle);
}

static Tensor4D *recorded_gradient(Tensor4D *opener, Tensor4D *value, Tensor4D *grad,
                                   const Gate *gate) {
    Tensor4D *to_opener = t4_function_backward(gate->activation, opener, t4_mul(value, grad));
    Tensor4D *to_value = t4_mul(t4_apply_function(opener, gate->activation), grad);
    return gate->gate_is_first ? t4_concat(-1, to_opener, to_value)
                               : t4_concat(-1, to_value, to_opener);
}

static void gate_backward(T4Backward *pass) {
    const Gate *gate = pass->attributes;
    Tensor4D *x = pass->saved[0], *grad = pass->grad;
    Tensor4D *opener = half_of(x, gate->gate_is_first), *value = half_of(x, !gate->gate_is_first);
    if (!opener || !value)
        return;
    if (t4_is_recording()) {
        pass->input_grads[0] = recorded_gradient(opener, value, grad, gate);
        return;
    }
    Tensor4D *both = pass->input_grads[0] = t4_empty_like(x);
    t4_map_into(half_of(both, gate->gate_is_first), t4_combination(gate->opener_grad), opener,
                value, grad);
    t4_map_into(half_of(both, !gate->gate_is_first), t4_combination(gate->product), opener, grad,
                NULL);
}

static Tensor4D *gated(const char *name, Tensor4D *x, Gate gate) {
    T4Op op;
    if (!t4_op_begin(&op, name, T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    if (x->shape.rank == 0 || t4_size(x, -1) % 2)
        return t4_op_fail(&op, "input %s needs a last axis of even size", T4_DIMS(x));
    Tensor4D *values = t4_detach(x), *value = half_of(values, !gate.gate_is_first);
    if (!value)
        return t4_op_end(&op, NULL);
    Tensor4D *out =
        t4_map(t4_combination(gate.product), half_of(values, gate.gate_is_first), value, NULL);
    return t4_op_end(
        &op, t4_record(out, &(T4Record){name, gate_backward, {x}, {x}, T4_ATTRIBUTES(gate)}));
}

#define GATE(id, gate_is_first) \
    ((Gate){{.formula = (id)}, id##_GATE, id##_GATE_GRAD, gate_is_first})

Tensor4D *t4_geglu(Tensor4D *x) {
    return gated("geglu", x, GATE(T4_GELU, false));
}

Tensor4D *t4_geglu_tanh(Tensor4D *x) {
    return gated("geglu_tanh", x, GATE(T4_GELU_TANH, false));
}

Tensor4D *t4_swiglu(Tensor4D *x) {
    return gated("swiglu", x, GATE(T4_SILU, true));
}
