// Max pooling. Its gradient scatters to the winners, and that one's gradient gathers from them.
#include "ops/op.h"
#include "ops/pool_window.h"
#include "tensor4d/index.h"

static Tensor4D *as_planes(Tensor4D *x) {
    T4Shape shape = t4_shape(x);
    return t4_reshape(x, T4_SHAPE(shape.dims[0], shape.dims[1], t4_count_from(shape, 2)));
}

static void scatter_backward(T4Backward *pass) {
    Tensor4D *taken = t4_gather(as_planes(pass->grad), 2, as_planes(pass->saved[0]));
    pass->input_grads[0] = t4_reshape(taken, pass->shapes[0]);
}

static void max_pool_backward(T4Backward *pass) {
    Tensor4D *winners = pass->saved[0], *grad = t4_in_layout(pass->grad, t4_channels_last_order(4));
    Tensor4D *x_grad = grad ? t4_empty_channels_last(pass->shapes[0], grad) : NULL;
    if (t4_numel(x_grad) > 0)
        t4_kernels(grad)->max_pool_backward(x_grad, grad, winners,
                                            *(const T4Window *)pass->attributes);
    pass->input_grads[0] = t4_record(x_grad, &(T4Record){"max_unpool2d", scatter_backward,
                                                         .inputs = {grad}, .saved = {winners}});
}

Tensor4D *t4_max_pool2d_with(Tensor4D *x, T4PoolOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "max_pool2d", T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    T4Window window;
    T4Shape shape;
    if (!t4_pool_window(&window, &shape, x->shape, options))
        return t4_op_end(&op, NULL);
    if (t4_count_from(x->shape, 2) > INT32_MAX)
        return t4_op_fail(&op, "input %s has 2^31 pixels a picture or more", T4_DIMS(x));

    T4Layout layout = t4_channels_last_order(4);
    Tensor4D *y = t4_empty_channels_last(shape, x);
    Tensor4D *winners = t4_tracked(x) ? t4_empty_in(shape, layout, T4_I32, x->device) : NULL;
    if ((x = t4_in_layout(x, layout)) && t4_numel(y) > 0)
        t4_kernels(x)->max_pool(y, winners, x, window);
    return t4_op_end(&op, t4_record(y, &(T4Record){"max_pool2d", max_pool_backward, .inputs = {x},
                                                   .saved = {winners}, T4_ATTRIBUTES(window)}));
}

T4PoolOptions t4_pool_defaults(void) {
    return T4_POOL_OPTIONS(2);
}
