// Building modules, and freeing them.
#include "layers/module.h"

#include "autograd/journal.h"

#include <string.h>

static void free_tensors(T4TensorList *list) {
    for (int i = 0; i < list->count; i++)
        t4_free(list->tensors[i]);
    t4_list_clear(list);
}

static void free_tree(T4Module *module) {
    for (int i = 0; i < module->child_count; i++)
        free_tree(module->children[i]);
    free_tensors(&module->parameters);
    free_tensors(&module->buffers);
    for (int i = 0; i < T4_LISTINGS; i++)
        t4_list_clear(&module->listings[i]);
    t4_deallocate(module->children);
    t4_deallocate(module->data);
    t4_deallocate(module->kind);
    t4_deallocate(module->name);
    t4_deallocate(module);
}

void t4_free_module(T4Module *module) {
    if (module && module->parent) {
        t4_fail("free_module: %s \"%s\" belongs to a %s, which frees it", module->kind,
                module->name, module->parent->kind);
    } else if (module) {
        free_tree(module);
        t4_journal_prune();
    }
}

T4Module *t4_finish_module(T4Module *module) {
    if (!module || !module->failed)
        return module;
    t4_free_module(module);
    return NULL;
}

static bool set_name(T4Module *module, const char *name) {
    char *copy = t4_given(name) ? t4_format("%s", name) : NULL;
    if (!copy)
        return false;
    t4_deallocate(module->name);
    module->name = copy;
    return true;
}

T4Module *t4_named(const char *name, T4Module *module) {
    if (!t4_given(module))
        return NULL;
    if (module->parent)
        return t4_fail("named: %s \"%s\" has a parent already", module->kind, module->name);
    module->failed |= !set_name(module, name);
    return t4_finish_module(module);
}

T4Module *t4_module_with(const char *kind, T4ModuleOptions options) {
    T4Module *module = t4_given(kind) ? t4_allocate(1, sizeof *module) : NULL;
    if (!module)
        return NULL;
    *module = (T4Module){.forward = options.forward, .call = options.call, .training = true};
    module->kind = t4_format("%s", kind);
    module->failed = !module->kind || (options.name && !set_name(module, options.name));
    if (options.data_size && !(module->data = t4_allocate(1, options.data_size)))
        module->failed = true;
    if (module->data && options.data)
        memcpy(module->data, options.data, options.data_size);
    return t4_finish_module(module);
}

T4Module *t4_set_fused(T4Module *module, T4FusedForward *fused, T4Activation act, double alpha) {
    if (module) {
        module->fused = fused;
        module->tail = (T4Tail){.act = act, .alpha = alpha};
    }
    return module;
}

void *t4_module_data(T4Module *module) {
    return t4_given(module) ? module->data : NULL;
}

// ---- Members

static bool is_unused(const T4Module *module, const char *name) {
    if (!t4_find_tensor(module, name) && !t4_find_module(module, name))
        return true;
    return t4_fail("%s: it has a member named \"%s\" already", module->kind, name);
}

static Tensor4D *add_tensor(T4Module *module, const char *name, const Tensor4D *values,
                            bool is_parameter) {
    if (!t4_given(module))
        return NULL;
    Tensor4D *tensor = NULL;
    if (t4_given(name) && t4_given(values) && is_unused(module, name))
        tensor = t4_own(t4_copy_as(values, t4_order_of(values), values->dtype));
    T4TensorList *list = is_parameter ? &module->parameters : &module->buffers;
    if (t4_set_requires_grad(tensor, is_parameter) &&
        t4_list_add(list, tensor, t4_format("%s", name))) {
        t4_forget_listings(module);
        return tensor;
    }
    t4_free(tensor);
    module->failed = true;
    return NULL;
}

Tensor4D *t4_add_parameter(T4Module *module, const char *name, const Tensor4D *values) {
    return add_tensor(module, name, values, true);
}

Tensor4D *t4_add_buffer(T4Module *module, const char *name, const Tensor4D *values) {
    return add_tensor(module, name, values, false);
}

Tensor4D *t4_add_filled_parameter(T4Module *module, const char *name, T4Shape shape, double value) {
    Tensor4D *values = t4_full(shape, value);
    Tensor4D *parameter = t4_add_parameter(module, name, values);
    t4_free(values);
    return parameter;
}

Tensor4D *t4_add_filled_buffer(T4Module *module, const char *name, T4Shape shape, double value,
                               T4Dtype dtype) {
    Tensor4D *values = t4_full(shape, value, .dtype = dtype);
    Tensor4D *buffer = t4_add_buffer(module, name, values);
    t4_free(values);
    return buffer;
}

static bool has_room_for(const T4Module *module, const char *name, T4Module *child) {
    if (name[0])
        return is_unused(module, name);
    T4Tensors members = t4_state(child);
    for (int i = 0; i < members.count; i++)
        if (!is_unused(module, members.names[i]))
            return false;
    return members.count >= 0;
}

static bool adopt(T4Module *module, const char *name, T4Module *child) {
    if (child->failed)
        return t4_fail("%s: its new child, a %s, is incomplete", module->kind, child->kind);
    if (!t4_given(name) || !has_room_for(module, name, child) || !set_name(child, name))
        return false;
    T4Module **place = T4_APPEND(module->children, module->child_count);
    if (!place)
        return false;
    *place = child;
    child->parent = module;
    t4_forget_listings(module);
    return true;
}

static const T4Module *root_of(const T4Module *module) {
    while (module && module->parent)
        module = module->parent;
    return module;
}

T4Module *t4_add_child(T4Module *module, const char *name, T4Module *child) {
    if (child && (child->parent || child == root_of(module)))
        t4_fail("add_child: a module can be in one place only, and this %s has one", child->kind);
    else if (t4_given(module) && t4_given(child) && adopt(module, name, child))
        return child;
    else
        t4_free_module(child);
    if (module)
        module->failed = true;
    return NULL;
}

int t4_child_count(const T4Module *module) {
    return module ? (int)module->child_count : 0;
}

T4Module *t4_child(const T4Module *module, int index) {
    if (!t4_given(module))
        return NULL;
    if (index < 0 || index >= module->child_count)
        return t4_fail("child: %s has %d children, so there is no number %d", module->kind,
                       t4_child_count(module), index);
    return module->children[index];
}

T4ModuleOptions t4_module_defaults(void) {
    return T4_MODULE_OPTIONS();
}
