#include "reference/orders.h"

typedef struct {
    Tensor4D *output;
    Tensor4D *plain[T4_MAX_INPUTS + 1], *first[T4_MAX_INPUTS + 1], *second[T4_MAX_INPUTS + 1];
} Orders;

// The last variable is the output's gradient, and each of the others has a probe.
static Orders orders_of(Tensor4D *output, int count, Tensor4D **variables, Tensor4D **probes) {
    Orders orders = {.output = output};
    Tensor4D *seed = variables[count], *total = t4_zeros(T4_SCALAR, .dtype = t4_dtype(seed));
    // The product hands the operation a gradient that it may overwrite.
    assert_succeeds(t4_grads(t4_sum(t4_mul(output, seed)), count, variables, orders.plain,
                             .differentiable = false, .keep_graph = true));
    assert_succeeds(t4_grads(output, count, variables, orders.first, .seed = seed));
    for (int i = 0; i < count; i++)
        total = t4_add(total, t4_sum(t4_mul(orders.first[i], probes[i])));
    assert_succeeds(t4_grads(total, count + 1, variables, orders.second, .differentiable = false,
                             .keep_graph = true));
    return orders;
}

void assert_same_to_second_order(T4CheckedFunction *fused, T4CheckedFunction *chain, int count,
                                 Tensor4D *const *inputs, const void *attributes,
                                 double tolerance) {
    Tensor4D *variables[T4_MAX_INPUTS + 1], *probes[T4_MAX_INPUTS];
    int tracked = 0;
    for (int i = 0; i < count; i++) {
        if (t4_requires_grad(inputs[i])) {
            probes[tracked] = random_tensor(t4_shape(inputs[i]), t4_dtype(inputs[i]));
            variables[tracked++] = inputs[i];
        }
    }
    Tensor4D *output = chain(inputs, attributes);
    Tensor4D *seed = in_random_layout(random_tensor(t4_shape(output), t4_dtype(output)));
    variables[tracked] = t4_set_requires_grad(seed, true);
    Orders want = orders_of(output, tracked, variables, probes);
    Orders got = orders_of(fused(inputs, attributes), tracked, variables, probes);

    assert_close(got.output, want.output, tolerance);
    for (int i = 0; i < tracked; i++) {
        assert_close(got.plain[i], want.plain[i], tolerance);
        assert_close(got.first[i], want.first[i], tolerance);
    }
    for (int i = 0; i <= tracked; i++)
        assert_close(got.second[i], want.second[i], tolerance);

    // Without a history to keep, an operation may take yet another way.
    T4Scope no_grad = t4_no_grad_begin();
    assert_close(fused(inputs, attributes), want.output, tolerance);
    t4_scope_end(no_grad);
}
