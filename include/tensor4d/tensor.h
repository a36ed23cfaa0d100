// Making tensors and reading them. Data that goes in or out is always in row-major logical order,
// whatever the strides.
#ifndef TENSOR4D_TENSOR_H
#define TENSOR4D_TENSOR_H

#include "runtime.h"

T4_API_BEGIN

enum { T4_MAX_RANK = 6 };

// f16 and bf16 compute in f32. Integer arithmetic is exact for magnitudes up to 2^53.
typedef enum { T4_F32, T4_F64, T4_F16, T4_BF16, T4_I8, T4_U8, T4_I32, T4_I64 } T4Dtype;

typedef struct {
    int rank;
    int64_t dims[T4_MAX_RANK];
} T4Shape;

#define T4_SHAPE(...) ((T4Shape){T4_COUNT(int64_t, __VA_ARGS__), {__VA_ARGS__}})
#define T4_SCALAR ((T4Shape){0, {0}})

// A list of axes. Here and wherever one axis is asked for, -1 is the last.
typedef T4Shape T4Axes;
#define T4_AXES(...) T4_SHAPE(__VA_ARGS__)

// ---- Making. New tensors live on the current device, and are f32 unless `.dtype` is given.

typedef struct {
    T4Dtype dtype;
    bool requires_grad;
} T4TensorOptions;

#define T4_TENSOR_OPTIONS(...) T4_OPTIONS(T4TensorOptions, .dtype = T4_F32, __VA_ARGS__)
T4TensorOptions t4_tensor_defaults(void);

// A copy of a C array whose elements have the tensor's dtype.
#define t4_from_array(data, shape, ...) \
    t4_from_array_with(data, shape, T4_TENSOR_OPTIONS(__VA_ARGS__))
Tensor4D *t4_from_array_with(const void *data, T4Shape shape, T4TensorOptions options);

#define t4_zeros(shape, ...) t4_full(shape, 0, __VA_ARGS__)
#define t4_ones(shape, ...) t4_full(shape, 1, __VA_ARGS__)
#define t4_scalar(value, ...) t4_full(T4_SCALAR, value, __VA_ARGS__)
#define t4_full(shape, value, ...) t4_full_with(shape, value, T4_TENSOR_OPTIONS(__VA_ARGS__))
Tensor4D *t4_full_with(T4Shape shape, double value, T4TensorOptions options);

// The same shape, dtype, device and layout as `like`.
#define t4_zeros_like(like) t4_full_like(like, 0)
Tensor4D *t4_full_like(const Tensor4D *like, double value);

// start, start + step, ... up to but not including stop.
#define t4_arange(start, stop, step, ...) \
    t4_arange_with(start, stop, step, T4_TENSOR_OPTIONS(__VA_ARGS__))
Tensor4D *t4_arange_with(double start, double stop, double step, T4TensorOptions options);

// Uniform in [0, 1).
#define t4_rand(shape, ...) t4_rand_with(shape, T4_TENSOR_OPTIONS(__VA_ARGS__))
Tensor4D *t4_rand_with(T4Shape shape, T4TensorOptions options);

// Standard normal.
#define t4_randn(shape, ...) t4_randn_with(shape, T4_TENSOR_OPTIONS(__VA_ARGS__))
Tensor4D *t4_randn_with(T4Shape shape, T4TensorOptions options);

// Whole numbers, uniform in [low, high), which spans at most 2^32. The default dtype is i64.
#define t4_randint(shape, low, high, ...) \
    t4_randint_with(shape, low, high, T4_TENSOR_OPTIONS(.dtype = T4_I64, __VA_ARGS__))
Tensor4D *t4_randint_with(T4Shape shape, int64_t low, int64_t high, T4TensorOptions options);

// ---- Asking. A NULL tensor has rank 0 and no elements.

T4Shape t4_shape(const Tensor4D *tensor);
int t4_rank(const Tensor4D *tensor);
// The size of an axis, and the distance in elements between its neighbours. An axis out of range
// is an error, and gives 0.
int64_t t4_size(const Tensor4D *tensor, int axis);
int64_t t4_stride(const Tensor4D *tensor, int axis);
int64_t t4_numel(const Tensor4D *tensor);
T4Dtype t4_dtype(const Tensor4D *tensor);
T4Device t4_device(const Tensor4D *tensor);

bool t4_same_shape(T4Shape a, T4Shape b);
size_t t4_dtype_size(T4Dtype dtype);
// "f32", "bf16", "i64" and so on.
const char *t4_dtype_name(T4Dtype dtype);

// A shape as text for a message: `printf("%s", t4_shape_text(shape).text)` gives "[64,1,28,28]".
typedef struct {
    char text[T4_MAX_RANK * 21 + 3];
} T4ShapeText;
T4ShapeText t4_shape_text(T4Shape shape);

// ---- Reading and writing. Reading waits for the device.

// The value of a tensor with one element, or NaN on an error.
double t4_item(const Tensor4D *tensor);
// Copies all elements into a C array of `dtype`, converting them. `count` is the array's length,
// and must equal t4_numel().
bool t4_to_array(const Tensor4D *tensor, void *array, T4Dtype dtype, int64_t count);
// The reverse: overwrites all elements from a C array.
bool t4_set_array(Tensor4D *tensor, const void *array, T4Dtype dtype, int64_t count);
// Overwrites `target` with `source`, which is broadcast, converted and moved as needed.
//
// These writes record no history. A history that saved the old values refuses its backward pass,
// and a tensor that was computed with history can be written only in a no-grad scope.
bool t4_assign(Tensor4D *target, const Tensor4D *source);
bool t4_fill(Tensor4D *target, double value);

T4_API_END

#endif
