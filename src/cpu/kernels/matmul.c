// Plain matrix products.
#include "cpu/kernels/product.h"

static Tensor4D transposed(const Tensor4D *stack) {
    Tensor4D view = *stack;
    for (int axis = 1; axis <= 2; axis++) {
        view.shape.dims[axis] = stack->shape.dims[3 - axis];
        view.strides[axis] = stack->strides[3 - axis];
    }
    return view;
}

static void multiply(real *out, const Tensor4D *a, const Tensor4D *b, const Finish *finish) {
    int64_t rows = a->shape.dims[1], depth = a->shape.dims[2], columns = b->shape.dims[2];
    run_product((Product){.a = a->data,
                          .b = b->data,
                          .c = out,
                          .a_rows = t4_straight_walk(rows, a->strides[1]),
                          .a_depth = t4_straight_walk(depth, a->strides[2]),
                          .b_depth = t4_straight_walk(depth, b->strides[1]),
                          .c_rows = t4_straight_walk(rows, columns),
                          .columns = columns,
                          .b_step = b->strides[2],
                          .batch = a->shape.dims[0],
                          .a_batch = a->strides[0],
                          .b_batch = b->strides[0],
                          .c_batch = rows * columns,
                          .finish = finish});
}

void VARIANT(matmul)(Tensor4D *out, const Tensor4D *a, const Tensor4D *b,
                     const T4Epilogue *epilogue) {
    int64_t columns = b->shape.dims[2];
    Finish prepared;
    const Finish *finish = prepare_finish(&prepared, epilogue, out->data, columns, 1);
    if (a->shape.dims[1] > 1) {
        multiply(out->data, a, b, finish);
        return;
    }
    // One row lies in memory as one column does, and the narrow products read b without a copy.
    Tensor4D left = transposed(b), right = transposed(a);
    multiply(out->data, &left, &right, NULL);
    if (finish)
        finish_run(finish, out->data, t4_numel(out) / columns);
}
