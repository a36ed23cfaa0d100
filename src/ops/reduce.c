// Reductions.
#include "ops/op.h"

// A reduction's result, with the reduced axes at size 1 and as the caller wants it.
typedef struct {
    T4Shape kept, result;
    int64_t count; // of elements in each result
} Shapes;

static bool reduced_shapes(Shapes *shapes, const Tensor4D *x, T4ReduceOptions options) {
    unsigned reduced = 0;
    if (!t4_axis_set(x->shape, options.axes, &reduced))
        return false;
    *shapes = (Shapes){.kept = x->shape, .count = 1};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        bool goes = !reduced || reduced & (1U << axis);
        if (goes) {
            shapes->count *= x->shape.dims[axis];
            shapes->kept.dims[axis] = 1;
        }
        if (!goes || options.keepdim)
            shapes->result.dims[shapes->result.rank++] = shapes->kept.dims[axis];
    }
    return true;
}

static Tensor4D *run_reduction(const Tensor4D *x, T4Shape kept, T4Reduction reduction) {
    T4Layout order = t4_order_of(x);
    Tensor4D *out = t4_empty_in(kept, order, x->dtype, x->device);
    if (t4_numel(x) == 0)
        return t4_fill_values(out, 0) ? out : NULL;
    const Tensor4D *dense = t4_has_layout(x, order) ? x : t4_copy_as(x, order, x->dtype);
    if (out && dense)
        t4_kernels(x)->reduce(out, dense, reduction);
    return out;
}

// ---- Sums

static void sum_backward(T4Backward *pass) {
    pass->input_grads[0] = t4_expand(pass->grad, pass->shapes[0]);
}

static Tensor4D *sum_keeping_axes(Tensor4D *x, T4Shape kept) {
    if (!x)
        return NULL;
    return t4_record(run_reduction(x, kept, T4_REDUCE_SUM),
                     &(T4Record){"sum", sum_backward, .inputs = {x}});
}

static Tensor4D *mean_keeping_axes(Tensor4D *x, const Shapes *shapes) {
    return t4_div_scalar(sum_keeping_axes(x, shapes->kept), (double)shapes->count);
}

static Tensor4D *summed(Tensor4D *x, const Shapes *shapes) {
    return sum_keeping_axes(x, shapes->kept);
}

static Tensor4D *variance(Tensor4D *x, const Shapes *shapes) {
    return mean_keeping_axes(t4_square(t4_sub(x, mean_keeping_axes(x, shapes))), shapes);
}

// ---- Maxima

static void amax_backward(T4Backward *pass) {
    Tensor4D *winners = t4_eq(pass->saved[0], pass->output);
    Tensor4D *ties = t4_sum_to(winners, pass->output->shape);
    pass->input_grads[0] = t4_mul(winners, t4_div(pass->grad, ties));
}

static Tensor4D *maximum(Tensor4D *x, const Shapes *shapes) {
    if (!x)
        return NULL;
    if (shapes->count == 0)
        return t4_fail("an empty axis of %s has no maximum", T4_DIMS(x));
    return t4_record(run_reduction(x, shapes->kept, T4_REDUCE_MAX),
                     &(T4Record){"amax", amax_backward, {x}, {x}, .saves_output = true});
}

// Winners score more the earlier they stand, so the best score tells the first one's position.
static Tensor4D *first_maximum(Tensor4D *x, int axis, const Shapes *shapes) {
    T4Shape along = {x->shape.rank, {1, 1, 1, 1, 1, 1}};
    along.dims[axis] = shapes->count;
    double count = (double)shapes->count;
    T4Dtype dtype = count > 0x1p24 ? T4_F64 : x->dtype;
    Tensor4D *scores = t4_to_device(t4_arange(count, 0, -1, .dtype = dtype), x->device);
    Tensor4D *winners = t4_cast(t4_add(t4_eq(x, maximum(x, shapes)), t4_ne(x, x)), dtype);
    return t4_affine(maximum(t4_mul(winners, t4_reshape(scores, along)), shapes), -1, count);
}

// ---- Public functions

static Tensor4D *reduce(const char *name, T4Accepts accepts, Tensor4D *x, T4ReduceOptions options,
                        Tensor4D *(*keeping_axes)(Tensor4D *x, const Shapes *shapes)) {
    T4Op op;
    if (!t4_op_begin(&op, name, accepts, T4_OPERANDS(1, &x)))
        return NULL;
    if (keeping_axes == summed && !t4_is_float(op.dtype))
        op.dtype = T4_I64;
    Shapes shapes;
    if (!reduced_shapes(&shapes, x, options))
        return t4_op_end(&op, NULL);
    return t4_op_end(&op, t4_reshape(keeping_axes(x, &shapes), shapes.result));
}

Tensor4D *t4_sum_with(Tensor4D *x, T4ReduceOptions options) {
    return reduce("sum", T4_NUMBERS, x, options, summed);
}

Tensor4D *t4_mean_with(Tensor4D *x, T4ReduceOptions options) {
    return reduce("mean", T4_FLOATS, x, options, mean_keeping_axes);
}

Tensor4D *t4_var_with(Tensor4D *x, T4ReduceOptions options) {
    return reduce("var", T4_FLOATS, x, options, variance);
}

Tensor4D *t4_amax_with(Tensor4D *x, T4ReduceOptions options) {
    return reduce("amax", T4_NUMBERS, x, options, maximum);
}

Tensor4D *t4_argmax(Tensor4D *x, int axis) {
    T4Op op;
    if (!t4_op_begin(&op, "argmax", T4_NUMBERS, T4_OPERANDS(1, &x)))
        return NULL;
    op.dtype = T4_I64;
    Shapes shapes;
    if (!reduced_shapes(&shapes, x, T4_REDUCE_OPTIONS(.axes = T4_AXES(axis))) ||
        !(x = t4_detach(x)))
        return t4_op_end(&op, NULL);
    Tensor4D *positions = first_maximum(x, t4_checked_axis(x->shape, axis), &shapes);
    return t4_op_end(&op, t4_reshape(positions, shapes.result));
}

Tensor4D *t4_sum_to(Tensor4D *x, T4Shape shape) {
    if (x && t4_same_shape(x->shape, shape))
        return t4_alias(x);
    T4Op op;
    if (!t4_op_begin(&op, "sum_to", T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    if (t4_checked_count(shape) < 0 || !t4_broadcasts_to(shape, x->shape))
        return t4_op_fail(&op, "%s does not broadcast to %s", t4_shape_text(shape).text,
                          T4_DIMS(x));
    T4Shape kept = {x->shape.rank, {1, 1, 1, 1, 1, 1}};
    for (int axis = 0; axis < shape.rank; axis++)
        kept.dims[kept.rank - shape.rank + axis] = shape.dims[axis];
    return t4_op_end(&op, t4_reshape(sum_keeping_axes(x, kept), shape));
}

T4ReduceOptions t4_reduce_defaults(void) {
    return T4_REDUCE_OPTIONS();
}
