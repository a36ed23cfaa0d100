// Gates: one half of the last axis, activated, times the other. Only the input is saved.
#include "tensor4d/gate.h"

#include "ops/op.h"

typedef struct {
    T4Map activation; // one whose slope takes its input
    bool gate_is_first;
} Gate;

static Tensor4D *half_of(Tensor4D *x, bool first) {
    int64_t middle = t4_size(x, -1) / 2;
    return first ? t4_slice(x, -1, .stop = middle) : t4_slice(x, -1, .start = middle);
}

static void gate_backward(T4Backward *pass) {
    const Gate *gate = pass->attributes;
    Tensor4D *opener = half_of(pass->saved[0], gate->gate_is_first);
    Tensor4D *value = half_of(pass->saved[0], !gate->gate_is_first);
    Tensor4D *to_opener = t4_function_backward(gate->activation, opener, t4_mul(value, pass->grad));
    Tensor4D *to_value = t4_mul(t4_apply_function(opener, gate->activation), pass->grad);
    pass->input_grads[0] = gate->gate_is_first ? t4_concat(-1, to_opener, to_value)
                                               : t4_concat(-1, to_value, to_opener);
}

static Tensor4D *gated(const char *name, Tensor4D *x, T4Activation activation, bool gate_is_first) {
    T4Op op;
    if (!t4_op_begin(&op, name, T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    if (x->shape.rank == 0 || t4_size(x, -1) % 2)
        return t4_op_fail(&op, "input %s needs a last axis of even size", T4_DIMS(x));
    Gate gate = {{.formula = (int)activation}, gate_is_first};
    Tensor4D *values = t4_detach(x);
    Tensor4D *out = t4_mul(t4_apply_function(half_of(values, gate_is_first), gate.activation),
                           half_of(values, !gate_is_first));
    return t4_op_end(
        &op, t4_record(out, &(T4Record){name, gate_backward, {x}, {x}, T4_ATTRIBUTES(gate)}));
}

Tensor4D *t4_geglu(Tensor4D *x) {
    return gated("geglu", x, T4_GELU, false);
}

Tensor4D *t4_geglu_tanh(Tensor4D *x) {
    return gated("geglu_tanh", x, T4_GELU_TANH, false);
}

Tensor4D *t4_swiglu(Tensor4D *x) {
    return gated("swiglu", x, T4_SILU, true);
}
