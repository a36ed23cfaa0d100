#include "layers/list.h"

bool t4_list_add(T4TensorList *list, Tensor4D *tensor, char *name) {
    int64_t index = list->count, tensor_count = index;
    if (!name || !T4_APPEND(list->tensors, tensor_count) || !T4_APPEND(list->names, list->count)) {
        t4_deallocate(name);
        return false;
    }
    list->tensors[index] = tensor;
    list->names[index] = name;
    return true;
}

void t4_list_clear(T4TensorList *list) {
    for (int i = 0; i < list->count; i++)
        t4_deallocate(list->names[i]);
    t4_deallocate(list->names);
    t4_deallocate(list->tensors);
    *list = (T4TensorList){0};
}

T4Tensors t4_list_view(const T4TensorList *list) {
    return (T4Tensors){(int)list->count, list->tensors, (const char *const *)list->names};
}
