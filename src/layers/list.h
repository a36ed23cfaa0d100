// Lists of named tensors.
#ifndef T4_LAYERS_LIST_H
#define T4_LAYERS_LIST_H

#include "tensor/host_data.h"
#include "tensor4d/module.h"

// It owns the names, but not the tensors. All zeros is an empty list.
typedef struct {
    int64_t count;
    Tensor4D **tensors;
    char **names;
} T4TensorList;

// Takes over `name`, also on failure. A NULL name is a failure.
bool t4_list_add(T4TensorList *list, Tensor4D *tensor, char *name);
void t4_list_clear(T4TensorList *list);
T4Tensors t4_list_view(const T4TensorList *list);

#define T4_FAILED_LIST ((T4Tensors){.count = -1})

#endif
