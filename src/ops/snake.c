// The snake activation.
#include "ops/op.h"
#include "tensor4d/gate.h"

// t4_snake_divisor() in recorded operations.
static Tensor4D *divisor_of(Tensor4D *beta) {
    return t4_where(t4_lt(beta, t4_zeros_like(beta)),
                    t4_clamp(beta, -INFINITY, -T4_SNAKE_LEAST_DIVISOR),
                    t4_clamp(beta, T4_SNAKE_LEAST_DIVISOR, INFINITY));
}

static Tensor4D *snake_chain(Tensor4D *const *inputs, const void *unused) {
    (void)unused;
    Tensor4D *x = inputs[0];
    Tensor4D *wave = t4_square(t4_sin(t4_mul(x, t4_per_channel(inputs[1], t4_rank(x)))));
    return t4_add(x, t4_div(wave, t4_per_channel(divisor_of(inputs[2]), t4_rank(x))));
}

static void snake_backward(T4Backward *pass) {
    T4Snake snake = {pass->saved[0], pass->saved[1], pass->saved[2]};
    if (t4_is_recording()) {
        t4_backward_through(pass, snake_chain);
        return;
    }
    if (t4_numel(snake.x) == 0) {
        for (int i = 0; i < 3; i++)
            pass->input_grads[i] = t4_zeros_like(pass->saved[i]);
        return;
    }
    Tensor4D *grad = t4_in_layout(pass->grad, t4_channels_last_order(snake.x->shape.rank));
    T4SnakeGrads grads = {.grad = grad};
    grads.x_grad = pass->input_grads[0] = t4_reuse_or_empty(grad);
    grads.alpha_grad = pass->input_grads[1] = t4_empty_like(snake.alpha);
    grads.beta_grad = pass->input_grads[2] = t4_empty_like(snake.beta);
    if (grads.x_grad && grads.alpha_grad && grads.beta_grad)
        t4_kernels(grad)->snake_backward(&grads, &snake);
}

Tensor4D *t4_snake(Tensor4D *x, Tensor4D *alpha, Tensor4D *beta) {
    T4Op op;
    if (!t4_op_begin(&op, "snake", T4_FLOATS, T4_OPERANDS(2, &x, &alpha, &beta)))
        return NULL;
    beta = beta ? beta : alpha;
    T4Shape channels = T4_SHAPE(x->shape.dims[1]);
    if (x->shape.rank < 2 || !t4_same_shape(alpha->shape, channels) ||
        !t4_same_shape(beta->shape, channels))
        return t4_op_fail(&op, "input %s, alpha %s and beta %s are not [N, C, ...], [C] and [C]",
                          T4_DIMS(x), T4_DIMS(alpha), T4_DIMS(beta));
    Tensor4D *y = t4_empty_channels_last(x->shape, x);
    x = t4_channels_last(x), alpha = t4_contiguous(alpha), beta = t4_contiguous(beta);
    if (t4_numel(y) > 0 && x && alpha && beta)
        t4_kernels(y)->snake_forward(y, &(T4Snake){x, alpha, beta});
    T4Record record = {"snake", snake_backward, {x, alpha, beta}, .saved = {x, alpha, beta}};
    return t4_op_end(&op, t4_record(y, &record));
}
