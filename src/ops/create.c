// Making tensors.
#include "ops/op.h"
#include "tensor/thread.h"

#include <inttypes.h>

// Like T4Op, for operations without operands.
static T4Op begin_creating(const char *name, T4Dtype dtype) {
    t4_trace_begin(name, false);
    return (T4Op){t4_scope_begin(), t4_failure_count(), dtype, .converts = true};
}

static Tensor4D *end_creating(T4Op *op, Tensor4D *tensor, T4TensorOptions options) {
    if (tensor && tensor->dtype != options.dtype)
        tensor = t4_cast(tensor, options.dtype);
    return t4_op_end(op, t4_set_requires_grad(tensor, options.requires_grad));
}

Tensor4D *t4_from_array_with(const void *data, T4Shape shape, T4TensorOptions options) {
    T4Op op = begin_creating("from_array", options.dtype);
    Tensor4D *tensor = t4_empty(shape, options.dtype, t4_current_device());
    t4_set_array(tensor, data, options.dtype, t4_numel(tensor));
    return end_creating(&op, tensor, options);
}

Tensor4D *t4_full_with(T4Shape shape, double value, T4TensorOptions options) {
    T4Op op = begin_creating("full", options.dtype);
    Tensor4D *tensor = t4_empty(shape, options.dtype, t4_current_device());
    t4_fill_values(tensor, value);
    return end_creating(&op, tensor, options);
}

Tensor4D *t4_full_like(const Tensor4D *like, double value) {
    T4Op op = begin_creating("full_like", t4_dtype(like));
    Tensor4D *tensor = t4_empty_like(like);
    t4_fill_values(tensor, value);
    return t4_op_end(&op, tensor);
}

// 0, 1, 2, ... in f64, made on the device: each round doubles the part that is done.
static Tensor4D *count_up(int64_t count) {
    Tensor4D *numbers = t4_empty(T4_SHAPE(count), T4_F64, t4_current_device());
    if (!numbers || count == 0)
        return numbers;
    Tensor4D known = *numbers, next = *numbers;
    known.shape.dims[0] = 1;
    t4_fill_values(&known, 0);
    for (int64_t done = 1; done < count; done *= 2) {
        known.shape.dims[0] = next.shape.dims[0] = t4_min(done, count - done);
        next.data = (double *)numbers->data + done;
        t4_map_into(&next, (T4Map){T4_MAP_COMBINE, T4_AFFINE, 1, (double)done}, &known, NULL, NULL);
    }
    return numbers;
}

Tensor4D *t4_arange_with(double start, double stop, double step, T4TensorOptions options) {
    T4Op op = begin_creating("arange", options.dtype);
    double count = ceil((stop - start) / step);
    if (!(count >= 0 && count < 0x1p62))
        return t4_op_fail(&op, "cannot go from %g to %g in steps of %g", start, stop, step);
    return end_creating(&op, t4_affine(count_up((int64_t)count), step, start), options);
}

static Tensor4D *draw(T4Shape shape, T4Distribution distribution, T4Dtype dtype) {
    if (!t4_is_float(dtype))
        return t4_fail("%s is not a floating-point dtype; use t4_randint()", t4_dtype_name(dtype));
    Tensor4D *tensor = t4_empty(shape, t4_compute_dtype(dtype), t4_current_device());
    if (t4_numel(tensor) > 0)
        t4_kernels(tensor)->random(tensor, distribution, t4_random_reserve(t4_numel(tensor)));
    return tensor;
}

Tensor4D *t4_rand_with(T4Shape shape, T4TensorOptions options) {
    T4Op op = begin_creating("rand", options.dtype);
    Tensor4D *values = draw(shape, T4_UNIFORM, options.dtype);
    if (values && values->dtype != options.dtype) { // rounding to a half must not reach 1
        double steps = options.dtype == T4_F16 ? 2048 : 256;
        values = t4_div_scalar(t4_floor(t4_mul_scalar(values, steps)), steps);
    }
    return end_creating(&op, values, options);
}

Tensor4D *t4_randn_with(T4Shape shape, T4TensorOptions options) {
    T4Op op = begin_creating("randn", options.dtype);
    return end_creating(&op, draw(shape, T4_NORMAL, options.dtype), options);
}

static bool holds_whole(T4Dtype dtype, int64_t value) {
    if (dtype == T4_U8 || dtype == T4_I8)
        return value == (dtype == T4_U8 ? (uint8_t)value : (int8_t)value);
    return dtype != T4_I32 || value == (int32_t)value;
}

Tensor4D *t4_randint_with(T4Shape shape, int64_t low, int64_t high, T4TensorOptions options) {
    T4Op op = begin_creating("randint", options.dtype);
    double span = (double)high - (double)low;
    if (span < 1 || span > 0x1p32)
        return t4_op_fail(&op, "[%" PRId64 ", %" PRId64 ") must hold 1 to 2^32 numbers", low, high);
    if (!holds_whole(options.dtype, low) || !holds_whole(options.dtype, high - 1))
        return t4_op_fail(&op, "[%" PRId64 ", %" PRId64 ") is out of range for %s", low, high,
                          t4_dtype_name(options.dtype));
    Tensor4D *steps = t4_floor(t4_mul_scalar(draw(shape, T4_UNIFORM, T4_F64), span));
    return end_creating(&op, t4_add_scalar(steps, (double)low), options);
}

T4TensorOptions t4_tensor_defaults(void) {
    return T4_TENSOR_OPTIONS();
}
