// An operation of your own: the Huber function, which is x^2 / 2 near 0 and grows linearly beyond
// `delta`. The program checks its gradients, then uses it to fit a line to points with outliers.
#include "tensor4d.h"

#include <stdio.h>
#include <stdlib.h>

// Forward records nothing, so it is free to work on a C array.
static Tensor4D *huber_forward(Tensor4D *const *inputs, const void *attributes) {
    double delta = *(const double *)attributes;
    int64_t count = t4_numel(inputs[0]);
    double *values = malloc((count + 1) * sizeof *values);
    if (!values)
        return t4_fail("out of memory");
    Tensor4D *y = NULL;
    if (t4_to_array(inputs[0], values, T4_F64, count)) {
        for (int64_t i = 0; i < count; i++) {
            double size = fabs(values[i]);
            values[i] = size <= delta ? size * size / 2 : delta * (size - delta / 2);
        }
        y = t4_zeros_like(inputs[0]);
        t4_set_array(y, values, T4_F64, count);
    }
    free(values);
    return y;
}

// Backward is written in tensor operations, which gives gradients of any order.
static void huber_backward(T4Backward *pass) {
    double delta = *(const double *)pass->attributes;
    pass->input_grads[0] = t4_mul(pass->grad, t4_clamp(pass->saved[0], -delta, delta));
}

static Tensor4D *huber(Tensor4D *x, double delta) {
    static const T4CustomOp op = {"huber", huber_forward, huber_backward, sizeof delta};
    return t4_custom(&op, &delta, x);
}

static Tensor4D *checked_function(Tensor4D *const *inputs, const void *attributes) {
    (void)attributes;
    return huber(inputs[0], 0.5);
}

// y = 2x - 1 with a little noise, and a tenth of the points far above it.
static Tensor4D *noisy_line(Tensor4D *x) {
    Tensor4D *noise = t4_mul_scalar(t4_randn(t4_shape(x)), 0.05);
    Tensor4D *is_outlier = t4_lt(t4_rand(t4_shape(x)), t4_scalar(0.1));
    return t4_add(t4_add(t4_affine(x, 2, -1), noise), t4_mul_scalar(is_outlier, 20));
}

static void fit_line(int steps) {
    Tensor4D *x = t4_randn(T4_SHAPE(500, 1)), *y = noisy_line(x);
    T4Module *line = t4_linear_layer(1, 1);
    T4Optimizer *adam = t4_adam(t4_parameters(line), .lr = 0.1);
    t4_cosine_schedule(adam, steps);
    for (int i = 0; i < steps && !t4_error(); i++) {
        T4Scope step = t4_scope_begin();
        t4_backward(t4_mean(huber(t4_sub(t4_forward(line, x), y), 0.1)), adam);
        t4_step(adam);
        t4_scope_end(step);
    }
    double slope = t4_item(t4_tensor_at(line, "weight"));
    double intercept = t4_item(t4_tensor_at(line, "bias"));
    if (!t4_error())
        printf("slope %.1f, intercept %.1f\n", slope, intercept);
    t4_free_optimizer(adam);
    t4_free_module(line);
}

int main(int argc, char **argv) {
    T4Flag flags[] = {{0}};
    T4CommandLine line = t4_parse_flags(argc, argv, flags, .usage = "custom_op [OPTION]...",
                                        .about = "Fits y = 2x - 1 with an operation of its own.");
    if (line.finished)
        return line.exit_status;

    T4Scope scope = t4_scope_begin();
    Tensor4D *x = t4_randn(T4_SHAPE(4, 5), .requires_grad = true);
    if (t4_check_gradients(checked_function, 1, &x)) {
        puts("first- and second-order gradients match finite differences");
        fit_line(300);
    }
    t4_scope_end(scope);
    return t4_error() ? 1 : 0;
}
