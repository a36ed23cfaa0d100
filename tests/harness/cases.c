// Tensors for tests: random ones, and those made from lists.
#include "harness.h"

#include <stdlib.h>

int random_int(int low, int high) {
    return low + (int)(drand48() * (high - low + 1));
}

double random_real(double low, double high) {
    return low + drand48() * (high - low);
}

bool random_bool(void) {
    return random_int(0, 1);
}

T4Shape random_shape(int rank, int largest) {
    T4Shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = random_int(1, largest);
    return shape;
}

Tensor4D *random_tensor(T4Shape shape, T4Dtype dtype) {
    if (dtype < T4_I8)
        return t4_randn(shape, .dtype = dtype);
    return t4_randint(shape, dtype == T4_U8 ? 0 : INT8_MIN, INT8_MAX + 1, .dtype = dtype);
}

Tensor4D *random_leaf(T4Shape shape) {
    return t4_randn(shape, .dtype = T4_F64, .requires_grad = true);
}

// Every other element of a larger tensor, so that a kernel that ignores strides reads the filler.
static Tensor4D *with_gaps(Tensor4D *x) {
    int last = t4_rank(x) - 1;
    Tensor4D *filler = t4_full_like(x, 99);
    if (last < 0 || last + 1 == T4_MAX_RANK)
        return last < 0 ? x : t4_slice(t4_concat(last, filler, x), last, .start = t4_size(x, last));
    Tensor4D *pairs = t4_concat(-1, t4_unsqueeze(filler, -1), t4_unsqueeze(x, -1));
    return t4_select(t4_contiguous(pairs), -1, 1);
}

Tensor4D *in_layout(Tensor4D *x, Layout layout) {
    if (!x)
        return NULL;
    if (layout == STRIDED)
        return with_gaps(x);
    if (layout == ROW_MAJOR || t4_rank(x) < 2)
        return t4_contiguous(x);
    return layout == CHANNELS_LAST ? t4_channels_last(x) : t4_weight_layout(x);
}

Tensor4D *in_random_layout(Tensor4D *x) {
    return in_layout(x, random_int(0, LAYOUT_COUNT - 1));
}

Tensor4D *tensor_of(const double *values, T4Shape shape, T4Dtype dtype) {
    Tensor4D *tensor = t4_zeros(shape, .dtype = dtype);
    t4_set_array(tensor, values, T4_F64, t4_numel(tensor));
    return tensor;
}

Tensor4D *tensor_of_list(T4Shape shape, int count, const double *values) {
    Tensor4D *tensor = t4_zeros(shape);
    t4_set_array(tensor, values, T4_F64, count);
    return tensor;
}

double *values_of(const Tensor4D *tensor) {
    double *values = test_allocate(t4_numel(tensor), sizeof *values);
    if (!t4_to_array(tensor, values, T4_F64, t4_numel(tensor)))
        ck_abort_msg("cannot read a tensor: %s", t4_error());
    return values;
}
