// The inside of Tensor4D, for the library and its back ends. Nothing here records history.
#ifndef T4_TENSOR_TENSOR_H
#define T4_TENSOR_TENSOR_H

#include "tensor4d/tensor.h"

typedef struct T4Node T4Node;   // a tensor's history; autograd/tape.h defines it
typedef struct T4Block T4Block; // a piece of a memory pool

// The start of every T4Node: all that a tensor needs to know to share and release its history.
typedef struct {
    int references;
    bool is_leaf;
    void (*destroy)(T4Node *node);
} T4NodeHeader;

typedef struct {
    int references;
    int graph_references; // those of them that captured graphs hold
    T4Block *block;
    uint64_t version;  // counts writes in place, so that a history can tell its data changed
    uint64_t rewrites; // counts those that were recorded, which outdate other views' histories
} T4Storage;

// A handle has one owner. Whoever else wants the tensor holds an alias.
struct Tensor4D {
    void *data; // the first element, in the device's address space
    T4Shape shape;
    int64_t strides[T4_MAX_RANK]; // in elements
    T4Dtype dtype;
    T4Device device;
    T4Storage *storage;

    T4Node *node;      // the operation that made it or, for a leaf, what holds its gradient
    uint64_t rewrites; // storage->rewrites when `node` was last true of the data

    int scope_depth; // 0 outside all scopes
    uint64_t serial;
    Tensor4D *older, *newer; // the thread's list of tensors in scopes
};

// An order of axes in memory, slowest first.
typedef struct {
    int axes[T4_MAX_RANK];
} T4Layout;

T4Layout t4_row_major_order(int rank);
T4Layout t4_channels_last_order(int rank); // 0, 2, 3, ..., 1
T4Layout t4_weight_order(int rank);        // 2, 3, ..., 1, 0
T4Layout t4_order_of(const Tensor4D *tensor);
// Whether the tensor fills one stretch of memory in that order, or in any.
bool t4_has_layout(const Tensor4D *tensor, T4Layout layout);
bool t4_is_dense(const Tensor4D *tensor);
void t4_set_dense_strides(Tensor4D *tensor, T4Layout layout);
// Whether several elements share one address, as after t4_expand().
bool t4_overlaps_itself(const Tensor4D *tensor);

// New tensors with undefined contents. They check the shape, and fail with a message.
Tensor4D *t4_empty_in(T4Shape shape, T4Layout layout, T4Dtype dtype, T4Device device);
Tensor4D *t4_empty(T4Shape shape, T4Dtype dtype, T4Device device); // row-major
Tensor4D *t4_empty_like(const Tensor4D *like);                     // dense, in its order

// A new handle on the same data, with the history or without. Change its data pointer, shape and
// strides to make a view.
Tensor4D *t4_alias(const Tensor4D *tensor);
Tensor4D *t4_bare_alias(const Tensor4D *tensor);
void t4_node_retain(T4Node *node);
void t4_node_release(T4Node *node);

// The number of elements, or -1 and an error if the shape is invalid or too large.
int64_t t4_checked_count(T4Shape shape);
// Turns an axis that may be negative into 0 .. rank - 1, or gives -1 and an error.
int t4_checked_axis(T4Shape shape, int64_t axis);
// Whether `from` broadcasts to `to`, and the smallest shape that two shapes both broadcast to.
bool t4_broadcasts_to(T4Shape from, T4Shape to);
bool t4_broadcast_shapes(T4Shape a, T4Shape b, T4Shape *both);
// A borrowed view on the stack, for a kernel's argument. The tensor must broadcast to `shape`.
Tensor4D t4_broadcast_view(const Tensor4D *tensor, T4Shape shape);
// The product of the sizes from `first_axis` on.
int64_t t4_count_from(T4Shape shape, int first_axis);

bool t4_is_float(T4Dtype dtype);
// The dtype that kernels compute in: f32 for the halves, f64 for integers.
T4Dtype t4_compute_dtype(T4Dtype dtype);
const char *t4_device_name(T4Device device);

// Copies `source`, broadcast and converted, over `target`, on one device or between two.
bool t4_copy_into(Tensor4D *target, const Tensor4D *source);
// A dense copy in the given order and dtype.
Tensor4D *t4_copy_as(const Tensor4D *source, T4Layout layout, T4Dtype dtype);
// Checks that the user may overwrite a tensor, and counts the write.
bool t4_begin_write(Tensor4D *target);
bool t4_fill_values(Tensor4D *target, double value);

// The static analyzer reads one file at a time, and has to be told that t4_fail() gives NULL.
#ifdef __clang_analyzer__
static inline void *t4_always_null(const void *result) {
    (void)result;
    return NULL;
}
#define t4_fail(...) t4_always_null(t4_fail(__VA_ARGS__))
#endif

// A tensor's shape as a printf argument.
#define T4_DIMS(tensor) (t4_shape_text((tensor)->shape).text)

static inline int64_t t4_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t t4_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t t4_ceil_div(int64_t count, int64_t step) {
    return (count + step - 1) / step;
}

static inline int64_t t4_round_up(int64_t count, int64_t step) {
    return t4_ceil_div(count, step) * step;
}

#endif
