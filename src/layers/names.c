// Finding and listing a module's tensors by their dotted names.
#include "layers/module.h"

#include <string.h>

// ---- Finding

// What is left of a path inside a child, or NULL if it does not lead there.
static const char *path_inside(const T4Module *child, const char *path) {
    size_t length = strlen(child->name);
    if (length == 0)
        return path;
    return strncmp(path, child->name, length) == 0 && path[length] == '.' ? path + length + 1
                                                                          : NULL;
}

static Tensor4D *find_in_list(const T4TensorList *list, const char *name) {
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0)
            return list->tensors[i];
    return NULL;
}

Tensor4D *t4_find_tensor(const T4Module *module, const char *path) {
    Tensor4D *found = find_in_list(&module->parameters, path);
    if (!found)
        found = find_in_list(&module->buffers, path);
    for (int i = 0; !found && i < module->child_count; i++) {
        const char *rest = path_inside(module->children[i], path);
        found = rest ? t4_find_tensor(module->children[i], rest) : NULL;
    }
    return found;
}

T4Module *t4_find_module(const T4Module *module, const char *path) {
    T4Module *found = NULL;
    for (int i = 0; !found && i < module->child_count; i++) {
        T4Module *child = module->children[i];
        const char *rest = path_inside(child, path);
        if (strcmp(child->name, path) == 0)
            found = child;
        else if (rest)
            found = t4_find_module(child, rest);
    }
    return found;
}

Tensor4D *t4_tensor_at(const T4Module *module, const char *path) {
    if (!t4_given(module) || !t4_given(path))
        return NULL;
    Tensor4D *found = t4_find_tensor(module, path);
    return found ? found : t4_fail("%s: it has no parameter or buffer \"%s\"", module->kind, path);
}

T4Module *t4_module_at(const T4Module *module, const char *path) {
    if (!t4_given(module) || !t4_given(path))
        return NULL;
    T4Module *found = t4_find_module(module, path);
    return found ? found : t4_fail("%s: it has no module \"%s\"", module->kind, path);
}

// ---- Listing

static bool list_own(T4TensorList *list, const T4TensorList *own, const char *prefix) {
    for (int i = 0; i < own->count; i++)
        if (!t4_list_add(list, own->tensors[i], t4_format("%s%s", prefix, own->names[i])))
            return false;
    return true;
}

static bool list_tree(T4TensorList *list, const T4Module *module, T4Listing listing,
                      const char *prefix) {
    bool done = (listing == T4_BUFFERS || list_own(list, &module->parameters, prefix)) &&
                (listing == T4_PARAMETERS || list_own(list, &module->buffers, prefix));
    for (int i = 0; done && i < module->child_count; i++) {
        const T4Module *child = module->children[i];
        char *inner = t4_format("%s%s%s", prefix, child->name, child->name[0] ? "." : "");
        done = inner && list_tree(list, child, listing, inner);
        t4_deallocate(inner);
    }
    return done;
}

static T4Tensors listing_of(T4Module *module, T4Listing listing) {
    if (!t4_given(module))
        return T4_FAILED_LIST;
    T4TensorList *list = &module->listings[listing];
    if (list->count > 0 || list_tree(list, module, listing, ""))
        return t4_list_view(list);
    t4_list_clear(list);
    return T4_FAILED_LIST;
}

void t4_forget_listings(T4Module *module) {
    for (; module; module = module->parent)
        for (int i = 0; i < T4_LISTINGS; i++)
            t4_list_clear(&module->listings[i]);
}

T4Tensors t4_parameters(T4Module *module) {
    return listing_of(module, T4_PARAMETERS);
}

T4Tensors t4_buffers(T4Module *module) {
    return listing_of(module, T4_BUFFERS);
}

T4Tensors t4_state(T4Module *module) {
    return listing_of(module, T4_STATE);
}
