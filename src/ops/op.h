// The frame around every public operation:
//
//     T4Op op;
//     if (!t4_op_begin(&op, "mul", T4_NUMBERS, T4_OPERANDS(2, &a, &b)))
//         return NULL;
//     if (the shapes do not fit)
//         return t4_op_fail(&op, "%s does not fit %s", T4_DIMS(a), T4_DIMS(b));
//     ...
//     return t4_op_end(&op, result);
//
// It checks the operands, opens a scope for temporaries, names errors and profiles, and converts
// the operands to the dtype that kernels compute in and the result back.
#ifndef T4_OPS_OP_H
#define T4_OPS_OP_H

#include "autograd/tape.h"
#include "tensor/backend.h"
#include "tensor4d/elementwise.h"
#include "tensor4d/reduce.h"
#include "tensor4d/shape.h"

typedef enum {
    T4_FLOATS,  // integers are refused; f16 and bf16 become f32
    T4_NUMBERS, // the same, but integers become f64
    T4_AS_IS,   // any dtype, and nothing is converted
} T4Accepts;

// The first `required` must be there, and the rest may be NULL. All share a dtype and a device.
typedef struct {
    int required;
    Tensor4D **tensors[T4_MAX_INPUTS];
} T4Operands;

#define T4_OPERANDS(required, ...) (&(T4Operands){required, {__VA_ARGS__}})

typedef struct {
    T4Scope scope;
    uint64_t failures;
    T4Dtype dtype; // of the result: the operands' own, unless the operation changes it
    bool converts;
} T4Op;

// On false the frame is already closed.
bool t4_op_begin(T4Op *op, const char *name, T4Accepts accepts, const T4Operands *operands);
// Gives NULL if `result` is NULL or anything inside the frame failed.
Tensor4D *t4_op_end(T4Op *op, Tensor4D *result);
#define t4_op_fail(op, ...) t4_op_end(op, t4_fail(__VA_ARGS__))

// Whether two tensors share a device and a dtype. Fails with a message if not.
bool t4_check_alike(const Tensor4D *first, const Tensor4D *operand);

// Sets one bit for each of the axes. Fails if one is out of range or repeated.
bool t4_axis_set(T4Shape shape, T4Axes axes, unsigned *set);

static inline T4Map t4_combination(T4Combination formula) {
    return (T4Map){.kind = T4_MAP_COMBINE, .formula = (int)formula};
}

// A new tensor of the operands' broadcast shape, filled by the map kernel. It records nothing.
Tensor4D *t4_map(T4Map map, const Tensor4D *a, const Tensor4D *b, const Tensor4D *c);

// A new channels-last tensor with the dtype and device of `like`.
Tensor4D *t4_empty_channels_last(T4Shape shape, const Tensor4D *like);

// A new row-major tensor of values from the host, converted to `dtype`.
Tensor4D *t4_constant(const double *values, T4Shape shape, T4Dtype dtype, T4Device device);

// Where a backward kernel can put a result of grad's shape: over `grad` itself, if that is
// expendable, or else in a new tensor of the same layout. `grad` must be dense.
Tensor4D *t4_reuse_or_empty(Tensor4D *grad);

// x, dense in the given order: the same handle if it is so already, else a recorded copy. An
// absent operand stays NULL.
Tensor4D *t4_in_layout(Tensor4D *x, T4Layout layout);

// x as a kernel wants it for t4_rows_along(): dense, with the axis fastest or enough values
// beside it to fill vectors. Like t4_in_layout(), it copies only if it must.
Tensor4D *t4_in_rows(Tensor4D *x, int axis);

// The kernel's form of an activation, with its default alpha filled in. Fails on an unknown one.
bool t4_activation_map(T4Activation activation, double alpha, T4Map *map);

// A row of tensor/functions.h as a recorded operation.
Tensor4D *t4_apply_function(Tensor4D *x, T4Map function);

// grad times a function's slope at `saved`, its input or output as its row says. It is recorded.
Tensor4D *t4_function_backward(T4Map function, Tensor4D *saved, Tensor4D *grad);

// A view of [C] or [N, C] values that broadcasts against a [N, C, ...] tensor of this rank.
Tensor4D *t4_per_channel(Tensor4D *values, int rank);

#endif
