// Handles and their storage.
#include "tensor/backend.h"
#include "tensor/graph.h"
#include "tensor/thread.h"

// ---- Dtypes

static const struct {
    const char *name;
    size_t size;
} DTYPES[] = {
    [T4_F32] = {"f32", 4}, [T4_F64] = {"f64", 8}, [T4_F16] = {"f16", 2}, [T4_BF16] = {"bf16", 2},
    [T4_I8] = {"i8", 1},   [T4_U8] = {"u8", 1},   [T4_I32] = {"i32", 4}, [T4_I64] = {"i64", 8},
};

size_t t4_dtype_size(T4Dtype dtype) {
    return (unsigned)dtype <= T4_I64 ? DTYPES[dtype].size : 0;
}

const char *t4_dtype_name(T4Dtype dtype) {
    return t4_dtype_size(dtype) ? DTYPES[dtype].name : "unknown";
}

bool t4_is_float(T4Dtype dtype) {
    return dtype <= T4_BF16;
}

T4Dtype t4_compute_dtype(T4Dtype dtype) {
    return t4_is_float(dtype) && dtype != T4_F64 ? T4_F32 : T4_F64;
}

// ---- Sharing. Counts are atomic, so that threads can evaluate one model together.

static void retain(int *references) { // NOLINT(readability-non-const-parameter): it is written
    __atomic_fetch_add(references, 1, __ATOMIC_RELAXED);
}

static bool release_last(int *references) { // NOLINT(readability-non-const-parameter): likewise
    return __atomic_sub_fetch(references, 1, __ATOMIC_ACQ_REL) == 0;
}

void t4_node_retain(T4Node *node) {
    if (node)
        retain(&((T4NodeHeader *)node)->references);
}

void t4_node_release(T4Node *node) {
    T4NodeHeader *header = (T4NodeHeader *)node;
    if (header && release_last(&header->references))
        header->destroy(node);
}

// ---- Handles

static T4Storage *new_storage(size_t bytes, T4Device device) {
    const T4Backend *backend = t4_backend(device);
    if (!backend || !backend->open())
        return NULL;
    T4Storage *storage = t4_allocate(1, sizeof *storage);
    if (!storage)
        return NULL;
    storage->references = 1;
    T4Pool *of_graph = t4_capture_pool(device);
    storage->block = t4_pool_allocate(of_graph ? of_graph : backend->pool(bytes), bytes);
    if (storage->block)
        return storage;
    t4_deallocate(storage);
    return NULL;
}

Tensor4D *t4_empty_in(T4Shape shape, T4Layout layout, T4Dtype dtype, T4Device device) {
    if (!t4_dtype_size(dtype))
        return t4_fail("there is no dtype number %d", (int)dtype);
    int64_t count = t4_checked_count(shape);
    Tensor4D *tensor = count < 0 ? NULL : t4_allocate_raw(1, sizeof *tensor);
    if (!tensor)
        return NULL;
    *tensor = (Tensor4D){.shape = shape, .dtype = dtype, .device = device};
    tensor->storage = new_storage(count * t4_dtype_size(dtype), device);
    if (!tensor->storage) {
        t4_deallocate(tensor);
        return NULL;
    }
    tensor->data = t4_block_address(tensor->storage->block);
    t4_set_dense_strides(tensor, layout);
    t4_scope_adopt(tensor);
    return tensor;
}

Tensor4D *t4_empty(T4Shape shape, T4Dtype dtype, T4Device device) {
    return t4_empty_in(shape, t4_row_major_order(shape.rank), dtype, device);
}

Tensor4D *t4_empty_like(const Tensor4D *like) {
    if (!t4_given(like))
        return NULL;
    return t4_empty_in(like->shape, t4_order_of(like), like->dtype, like->device);
}

Tensor4D *t4_bare_alias(const Tensor4D *tensor) {
    Tensor4D *alias = t4_given(tensor) ? t4_allocate_raw(1, sizeof *alias) : NULL;
    if (!alias)
        return NULL;
    *alias = *tensor;
    alias->node = NULL;
    retain(&alias->storage->references);
    t4_scope_adopt(alias);
    return alias;
}

Tensor4D *t4_alias(const Tensor4D *tensor) {
    Tensor4D *alias = t4_bare_alias(tensor);
    if (alias) {
        alias->node = tensor->node;
        t4_node_retain(alias->node);
    }
    return alias;
}

void t4_free(Tensor4D *tensor) {
    if (!tensor)
        return;
    t4_scope_forget(tensor);
    t4_node_release(tensor->node);
    if (release_last(&tensor->storage->references)) {
        t4_block_free(tensor->storage->block);
        t4_deallocate(tensor->storage);
    }
    t4_deallocate(tensor);
}

// ---- Asking

T4Shape t4_shape(const Tensor4D *tensor) {
    return tensor ? tensor->shape : T4_SCALAR;
}

int t4_rank(const Tensor4D *tensor) {
    return t4_shape(tensor).rank;
}

int64_t t4_size(const Tensor4D *tensor, int axis) {
    axis = t4_given(tensor) ? t4_checked_axis(tensor->shape, axis) : -1;
    return axis < 0 ? 0 : tensor->shape.dims[axis];
}

int64_t t4_stride(const Tensor4D *tensor, int axis) {
    axis = t4_given(tensor) ? t4_checked_axis(tensor->shape, axis) : -1;
    return axis < 0 ? 0 : tensor->strides[axis];
}

int64_t t4_numel(const Tensor4D *tensor) {
    return tensor ? t4_count_from(tensor->shape, 0) : 0;
}

T4Dtype t4_dtype(const Tensor4D *tensor) {
    return tensor ? tensor->dtype : T4_F32;
}

T4Device t4_device(const Tensor4D *tensor) {
    return tensor ? tensor->device : T4_CPU;
}
