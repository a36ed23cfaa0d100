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
    if (t4_numel(out) == t4_numel(x)) {
        T4Map map = {.formula = reduction == T4_REDUCE_SUM_OF_SQUARES ? T4_SQUARE : T4_IDENTITY};
        return t4_map_into(out, map, x, NULL, NULL) ? out : NULL;
    }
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

static void squares_backward(T4Backward *pass) {
    pass->input_grads[0] = t4_mul(pass->saved[0], t4_mul_scalar(pass->grad, 2));
}

static Tensor4D *mean_square(Tensor4D *x, const Shapes *shapes) {
    if (!x)
        return NULL;
    Tensor4D *sum = t4_record(run_reduction(x, shapes->kept, T4_REDUCE_SUM_OF_SQUARES),
                              &(T4Record){"mean_square", squares_backward, {x}, .saved = {x}});
    return t4_div_scalar(sum, (double)shapes->count);
}

static Tensor4D *variance_chain(Tensor4D *const *inputs, const void *shapes) {
    Tensor4D *x = inputs[0];
    return mean_square(t4_sub(x, mean_keeping_axes(x, shapes)), shapes);
}

// The deviations sum to 0, so nothing passes through the mean.
static void variance_backward(T4Backward *pass) {
    if (t4_is_recording()) {
        t4_backward_through(pass, variance_chain);
        return;
    }
    T4Map slope = t4_combination(T4_SQUARED_ERROR_GRAD);
    slope.p = 1 / (double)((const Shapes *)pass->attributes)->count;
    pass->input_grads[0] = t4_map(slope, pass->saved[0], pass->saved[1], pass->grad);
}

static Tensor4D *variance(Tensor4D *x, const Shapes *shapes) {
    Tensor4D *mean = mean_keeping_axes(t4_detach(x), shapes);
    if (!mean)
        return NULL;
    Tensor4D *squares = t4_map(t4_combination(T4_SQUARED_ERROR), x, mean, NULL);
    return t4_record(mean_keeping_axes(squares, shapes),
                     &(T4Record){"var", variance_backward, {x}, {x, mean}, T4_ATTRIBUTES(*shapes)});
}

// ---- Maxima

static void amax_backward(T4Backward *pass) {
    Tensor4D *winners = t4_eq(pass->saved[0], pass->output);
    Tensor4D *ties = t4_sum_to(winners, pass->output->shape);
    Tensor4D *shares = t4_div(pass->grad, ties);
    if (t4_is_recording() || !shares)
        pass->input_grads[0] = t4_mul(winners, shares);
    else if (t4_map_into(winners, t4_combination(T4_MUL), winners, shares, NULL))
        pass->input_grads[0] = winners;
}

static bool has_maxima(const Tensor4D *x, const Shapes *shapes) {
    return shapes->count > 0 || t4_fail("an empty axis of %s has no maximum", T4_DIMS(x));
}

static Tensor4D *maximum(Tensor4D *x, const Shapes *shapes) {
    if (!has_maxima(x, shapes))
        return NULL;
    return t4_record(run_reduction(x, shapes->kept, T4_REDUCE_MAX),
                     &(T4Record){"amax", amax_backward, {x}, {x}, .saves_output = true});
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

Tensor4D *t4_mean_square_with(Tensor4D *x, T4ReduceOptions options) {
    return reduce("mean_square", T4_FLOATS, x, options, mean_square);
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
        !has_maxima(x, &shapes))
        return t4_op_end(&op, NULL);
    axis = t4_checked_axis(x->shape, axis);
    if (!(x = t4_in_rows(t4_detach(x), axis)))
        return t4_op_end(&op, NULL);
    Tensor4D *positions = t4_empty_in(shapes.kept, t4_order_of(x), T4_I64, x->device);
    if (t4_numel(positions) > 0)
        t4_kernels(x)->argmax(positions, x, t4_rows_along(x, axis));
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
