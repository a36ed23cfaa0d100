// Copying and converting all of a module's tensors.
#include "autograd/journal.h"
#include "layers/module.h"

#include <string.h>

bool t4_check_same_tensors(const char *caller, T4Tensors first, T4Tensors second) {
    if (first.count < 0 || second.count < 0)
        return false;
    for (int i = 0; i < first.count && i < second.count; i++) {
        const Tensor4D *a = first.tensors[i], *b = second.tensors[i];
        if (strcmp(first.names[i], second.names[i]) != 0 || !t4_same_shape(a->shape, b->shape))
            return t4_fail("%s: one module has %s %s where the other has %s %s", caller,
                           first.names[i], T4_DIMS(a), second.names[i], T4_DIMS(b));
    }
    if (first.count == second.count)
        return true;
    return t4_fail("%s: only one of the modules has %s", caller,
                   first.count > second.count ? first.names[second.count]
                                              : second.names[first.count]);
}

bool t4_copy_state(T4Module *target, T4Module *source) {
    T4Tensors to = t4_state(target), from = t4_state(source);
    bool done = t4_check_same_tensors("copy_state", to, from);
    for (int i = 0; done && i < to.count; i++)
        done = t4_assign(to.tensors[i], from.tensors[i]);
    return done;
}

// ---- Converting

// NULL where it stays as it is.
typedef struct {
    const T4Dtype *dtype;
    const T4Device *device;
} Conversion;

// A parameter, frozen or not, is a tensor with a node.
static Tensor4D *converted(const Tensor4D *old, const char *name, Conversion conversion) {
    if (old->node && old->storage->references > 1)
        return t4_fail("an optimizer, a view or a history holds %s, and would keep the old one",
                       name);
    T4Dtype dtype = conversion.dtype && t4_is_float(old->dtype) ? *conversion.dtype : old->dtype;
    T4Device device = conversion.device ? *conversion.device : old->device;
    Tensor4D *fresh = t4_empty_in(old->shape, t4_order_of(old), dtype, device);
    if (!t4_copy_into(fresh, old))
        return NULL;
    if (!old->node)
        return fresh;
    return t4_set_requires_grad(t4_set_requires_grad(fresh, true), t4_requires_grad(old));
}

// Handles outside all scopes are in no list, so they can trade their contents.
static void replace(Tensor4D *handle, Tensor4D *fresh) {
    Tensor4D old = *handle;
    *handle = *t4_own(fresh);
    *fresh = old;
    t4_free(fresh);
}

static bool convert_all(const char *caller, T4Module *module, Conversion conversion) {
    T4Tensors state = t4_state(module);
    if (state.count <= 0)
        return state.count == 0;
    t4_trace_begin(caller, false);
    T4Scope scope = t4_scope_begin();
    Tensor4D **fresh = t4_allocate(state.count, sizeof(Tensor4D *));
    bool done = fresh != NULL;
    for (int i = 0; done && i < state.count; i++)
        done = (fresh[i] = converted(state.tensors[i], state.names[i], conversion)) != NULL;
    for (int i = 0; done && i < state.count; i++)
        replace(state.tensors[i], fresh[i]);
    t4_deallocate(fresh);
    t4_scope_end(scope);
    t4_journal_prune();
    t4_trace_end(0, NULL);
    return done;
}

bool t4_cast_module(T4Module *module, T4Dtype dtype) {
    if (!t4_is_float(dtype))
        return t4_fail("cast_module: %s is not a floating-point dtype", t4_dtype_name(dtype));
    return convert_all("cast_module", module, (Conversion){.dtype = &dtype});
}

bool t4_move_module(T4Module *module, T4Device device) {
    return convert_all("move_module", module, (Conversion){.device = &device});
}
