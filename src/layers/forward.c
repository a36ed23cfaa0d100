// Running modules, and their modes.
#include "layers/module.h"

static Tensor4D *dispatch(T4Module *module, int count, Tensor4D *const *inputs) {
    if (count == 1 && (module->fused || module->forward)) {
        if (!t4_given(inputs[0]))
            return NULL;
        return module->fused ? module->fused(module, inputs[0], module->tail)
                             : module->forward(module, inputs[0]);
    }
    if (module->call)
        return module->call(module, count, inputs);
    return t4_fail("%s: it has no forward function for %d input%s", module->kind, count,
                   count == 1 ? "" : "s");
}

static Tensor4D *end_forward(T4Module *module, T4Scope scope, Tensor4D *y) {
    if (!y)
        t4_fail("%s: its forward function gave NULL", module->kind);
    if (module->watch.active) {
        module->watch.has_run = y != NULL;
        module->watch.output = t4_shape(y);
    }
    return t4_scope_return(scope, y);
}

Tensor4D *t4_call_with(T4Module *module, int count, Tensor4D *const *inputs) {
    if (!t4_given(module) || (count > 0 && !t4_given(inputs)))
        return NULL;
    T4Scope scope = t4_scope_begin();
    return end_forward(module, scope, dispatch(module, count, inputs));
}

Tensor4D *t4_forward(T4Module *module, Tensor4D *x) {
    return t4_call_with(module, 1, &x);
}

static Tensor4D *apply_tail(Tensor4D *y, T4Tail tail) {
    if (tail.act == T4_IDENTITY)
        return t4_add(y, tail.addend);
    if (t4_rank(y) >= 2)
        return t4_bias_act(y, .addend = tail.addend, .act = tail.act, .alpha = tail.alpha);
    return t4_activate(t4_add(y, tail.addend), tail.act, tail.alpha);
}

Tensor4D *t4_forward_with_tail(T4Module *module, Tensor4D *x, T4Tail tail) {
    if (!tail.addend || !x)
        return t4_forward(module, x);
    T4Scope scope = t4_scope_begin();
    bool fuses = module->fused && module->tail.act == T4_IDENTITY;
    return end_forward(module, scope,
                       fuses ? module->fused(module, x, tail)
                             : apply_tail(t4_forward(module, x), tail));
}

// ---- Modes

static void set_training(T4Module *module, bool training) {
    module->training = training;
    for (int i = 0; i < module->child_count; i++)
        set_training(module->children[i], training);
}

void t4_train(T4Module *module) {
    if (t4_given(module))
        set_training(module, true);
}

void t4_eval(T4Module *module) {
    if (t4_given(module))
        set_training(module, false);
}

bool t4_is_training(const T4Module *module) {
    return module && module->training;
}

static void set_frozen(T4Module *module, bool frozen) {
    for (int i = 0; i < module->parameters.count; i++) {
        t4_set_requires_grad(module->parameters.tensors[i], !frozen);
        if (frozen)
            t4_clear_grad(module->parameters.tensors[i]);
    }
    for (int i = 0; i < module->child_count; i++)
        set_frozen(module->children[i], frozen);
}

void t4_freeze(T4Module *module) {
    if (t4_given(module))
        set_frozen(module, true);
}

void t4_unfreeze(T4Module *module) {
    if (t4_given(module))
        set_frozen(module, false);
}
