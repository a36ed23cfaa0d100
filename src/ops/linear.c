// Matrix products.
#include "tensor4d/linear.h"

#include "ops/bias_act.h"
#include "ops/product.h"

#include <inttypes.h>

// Two matrices, or two equally long stacks of them.
typedef struct {
    Tensor4D *a, *b;
} Factors;

static Tensor4D as_stack(const Tensor4D *matrix) {
    const int64_t *dims = matrix->shape.dims;
    return matrix->shape.rank == 3 ? *matrix
                                   : t4_broadcast_view(matrix, T4_SHAPE(1, dims[0], dims[1]));
}

static bool is_column_major(const Tensor4D *matrix) {
    int last = matrix->shape.rank - 1;
    return matrix->strides[last - 1] == 1 && matrix->strides[last] > 1;
}

static void product_backward(T4Backward *pass);

static Tensor4D *multiply(const void *arguments, const T4Epilogue *epilogue) {
    Tensor4D *a = ((const Factors *)arguments)->a, *b = ((const Factors *)arguments)->b;
    if (!a || !b)
        return NULL;
    T4Shape shape = a->shape;
    shape.dims[shape.rank - 1] = b->shape.dims[shape.rank - 1];
    Tensor4D *out = t4_empty(shape, a->dtype, a->device);
    if (t4_numel(out) > 0 && t4_numel(a) > 0) {
        Tensor4D stacks[] = {as_stack(out), as_stack(a), as_stack(b)};
        t4_set_dense_strides(&stacks[0], t4_row_major_order(3));
        t4_kernels(out)->matmul(&stacks[0], &stacks[1], &stacks[2], epilogue);
    } else {
        t4_write_empty_sum(out, epilogue);
    }
    bool column_major[] = {is_column_major(a), is_column_major(b)};
    return t4_record(out, &(T4Record){"matmul", product_backward, .inputs = {a, b},
                                      .saved = {t4_tracked(b) ? a : NULL, t4_tracked(a) ? b : NULL},
                                      T4_ATTRIBUTES(column_major)});
}

Tensor4D *t4_stack_product(Tensor4D *a, Tensor4D *b, const T4Epilogue *epilogue) {
    return multiply(&(Factors){a, b}, epilogue);
}

static Tensor4D *transposed(Tensor4D *matrix) {
    return t4_transpose(matrix, -1, -2);
}

static Tensor4D *multiply_in_layout(Tensor4D *a, Tensor4D *b, bool column_major) {
    if (column_major)
        return transposed(multiply(&(Factors){transposed(b), transposed(a)}, NULL));
    return multiply(&(Factors){a, b}, NULL);
}

// Each gradient comes out in its operand's layout, so a weight's needs no copy.
static void product_backward(T4Backward *pass) {
    const bool *column_major = pass->attributes;
    Tensor4D *a = pass->saved[0], *b = pass->saved[1];
    if (pass->needed[0])
        pass->input_grads[0] = multiply_in_layout(pass->grad, transposed(b), column_major[0]);
    if (pass->needed[1])
        pass->input_grads[1] = multiply_in_layout(transposed(a), pass->grad, column_major[1]);
}

static T4Shape leading(T4Shape shape, int dropped) {
    shape.rank -= dropped;
    return shape;
}

static T4Shape followed_by(T4Shape shape, int64_t size) {
    shape.dims[shape.rank++] = size;
    return shape;
}

// [..., K] as [the rest, K].
static Tensor4D *as_rows(Tensor4D *x) {
    T4Shape shape = t4_shape(x);
    return t4_reshape(x, T4_SHAPE(t4_count_from(leading(shape, 1), 0), t4_size(x, -1)));
}

static Tensor4D *stacked(Tensor4D *x, T4Shape batch) {
    int64_t rows = t4_size(x, -2), columns = t4_size(x, -1);
    x = t4_expand(x, followed_by(followed_by(batch, rows), columns));
    return x ? t4_reshape(x, T4_SHAPE(t4_count_from(batch, 0), rows, columns)) : NULL;
}

Tensor4D *t4_matmul(Tensor4D *a, Tensor4D *b) {
    T4Op op;
    if (!t4_op_begin(&op, "matmul", T4_FLOATS, T4_OPERANDS(2, &a, &b)))
        return NULL;
    if (a->shape.rank == 0 || b->shape.rank == 0)
        return t4_op_fail(&op, "%s and %s must each have an axis", T4_DIMS(a), T4_DIMS(b));
    Tensor4D *left = a->shape.rank == 1 ? t4_unsqueeze(a, 0) : a;
    Tensor4D *right = b->shape.rank == 1 ? t4_unsqueeze(b, 1) : b;
    T4Shape batch;
    if (!left || !right || t4_size(left, -1) != t4_size(right, -2) ||
        !t4_broadcast_shapes(leading(left->shape, 2), leading(right->shape, 2), &batch))
        return t4_op_fail(&op, "%s cannot be multiplied by %s", T4_DIMS(a), T4_DIMS(b));

    Factors factors = right->shape.rank == 2
                          ? (Factors){as_rows(left), right}
                          : (Factors){stacked(left, batch), stacked(right, batch)};
    T4Shape shape = a->shape.rank == 1 ? batch : followed_by(batch, t4_size(a, -2));
    shape = b->shape.rank == 1 ? shape : followed_by(shape, t4_size(b, -1));
    return t4_op_end(&op, t4_reshape(multiply(&factors, NULL), shape));
}

Tensor4D *t4_linear_with(Tensor4D *x, Tensor4D *weight, T4BiasActOptions options) {
    T4Op op;
    if (!t4_op_begin(
            &op, "linear", T4_FLOATS,
            T4_OPERANDS(2, &x, &weight, &options.out_scale, &options.addend, &options.bias)))
        return NULL;
    if (x->shape.rank == 0 || weight->shape.rank != 2)
        return t4_op_fail(&op, "input %s and weight %s are not [...,in] and [out,in]", T4_DIMS(x),
                          T4_DIMS(weight));
    if (t4_size(x, -1) != weight->shape.dims[1])
        return t4_op_fail(&op, "input %s has %" PRId64 " features, weight %s expects %" PRId64,
                          T4_DIMS(x), t4_size(x, -1), T4_DIMS(weight), weight->shape.dims[1]);

    T4Shape shape = followed_by(leading(x->shape, 1), weight->shape.dims[0]);
    if (options.addend && !(options.addend = as_rows(t4_expand(options.addend, shape))))
        return t4_op_end(&op, NULL);
    Factors factors = {as_rows(x), transposed(weight)};
    T4Shape rows = T4_SHAPE(t4_size(factors.a, 0), weight->shape.dims[0]);
    return t4_op_end(&op, t4_reshape(t4_produce_fused(multiply, &factors, rows, options), shape));
}
