#include "harness/harness.h"

#define LEAF(...) t4_set_requires_grad(VECTOR(__VA_ARGS__), true)

static bool backward(Tensor4D *output) {
    return t4_backward_to(output, 0, NULL, t4_backward_defaults());
}

// ---- Leaves

TEST(gradients_sum_over_paths_and_passes) {
    Tensor4D *x = LEAF(1, 2);
    Tensor4D *shared = t4_square(x);
    assert_succeeds(backward(t4_sum(t4_add(t4_mul(shared, x), t4_add(shared, shared)))));
    assert_values(t4_grad_of(x), 7, 20);
    assert_succeeds(backward(t4_sum(x)));
    assert_values(t4_grad_of(x), 8, 21);
    t4_clear_grad(x);
    ck_assert_ptr_null(t4_grad_of(x));
}

TEST(leaves_share_no_gradient_with_each_other_or_the_seed) {
    Tensor4D *a = LEAF(1, 2), *b = LEAF(3, 4), *seed = VECTOR(5, 6);
    assert_succeeds(t4_backward_to(t4_add(a, b), 0, NULL, (T4BackwardOptions){.seed = seed}));
    assert_succeeds(t4_backward_to(t4_tanh(a), 0, NULL, (T4BackwardOptions){.seed = seed}));
    t4_fill(t4_grad_of(a), 0);
    assert_values(t4_grad_of(b), 5, 6);
    assert_values(seed, 5, 6);
}

TEST(a_gradient_has_its_leafs_layout_and_dtype, .seeds = 4) {
    T4Dtype dtype = test_seed();
    Tensor4D *x = t4_channels_last(t4_ones(T4_SHAPE(2, 3, 4, 5), .dtype = dtype));
    t4_set_requires_grad(x, true);
    for (int pass = 0; pass < 2; pass++)
        assert_succeeds(backward(t4_sum(t4_square(t4_flatten(x)))));
    assert_equal(t4_grad_of(x), t4_full_like(x, 4));
    ck_assert_int_eq(t4_dtype(t4_grad_of(x)), dtype);
    for (int axis = 0; axis < 4; axis++)
        ck_assert_int_eq(t4_stride(t4_grad_of(x), axis), t4_stride(x, axis));
}

TEST(only_the_chosen_leaves_collect) {
    Tensor4D *a = LEAF(2), *b = LEAF(3), *unused = LEAF(4);
    assert_succeeds(
        t4_backward_to(t4_mul(a, b), T4_LIST(Tensor4D *, b, b, unused), t4_backward_defaults()));
    assert_values(t4_grad_of(b), 2);
    ck_assert(!t4_grad_of(a) && !t4_grad_of(unused));
}

TEST(a_frozen_leaf_collects_nothing_until_it_thaws) {
    Tensor4D *a = LEAF(2), *b = LEAF(3), *earlier = t4_mul(a, b);
    t4_set_requires_grad(a, false);
    assert_succeeds(backward(earlier) && backward(t4_mul(a, b)));
    ck_assert(!t4_grad_of(a) && !t4_requires_grad(t4_exp(a)));
    assert_values(t4_grad_of(b), 4);
    assert_succeeds(backward(t4_mul(t4_set_requires_grad(a, true), b)));
    assert_values(t4_grad_of(a), 3);
}

TEST(detach_cuts_the_history_and_shares_the_data) {
    Tensor4D *x = LEAF(3), *detached = t4_detach(x);
    assert_values(t4_grad(t4_mul(x, detached), x), 3);
    t4_fill(detached, 5);
    assert_values(x, 5);
}

// ---- t4_grad

TEST(gradients_of_any_order) {
    Tensor4D *x = LEAF(2), *y = t4_pow(x, 4);
    const double derivatives[] = {32, 48, 48, 24, 0, 0};
    for (int order = 0; order < LENGTH(derivatives); order++) {
        y = t4_grad(y, x);
        assert_values(y, derivatives[order]);
    }
    ck_assert_ptr_null(t4_grad_of(x));
}

TEST(grads_takes_inner_unused_and_repeated_inputs) {
    Tensor4D *x = LEAF(1, -2), *unused = LEAF(7), *inner = t4_relu(x);
    Tensor4D *inputs[] = {inner, x, unused, x}, *grads[4];
    Tensor4D *y = t4_sum(t4_mul(inner, VECTOR(3, 5)));
    assert_succeeds(t4_grads(y, 4, inputs, grads, .differentiable = false));
    assert_values(grads[0], 3, 5);
    assert_values(grads[1], 3, 0);
    assert_values(grads[2], 0);
    assert_values(grads[3], 3, 0);
    ck_assert(!t4_requires_grad(grads[1]));
}

TEST(a_penalty_on_a_gradient_reaches_the_weights) {
    Tensor4D *w = LEAF(3), *x = LEAF(2);
    Tensor4D *slope = t4_grad(t4_square(t4_mul(w, x)), x); // 2 w^2 x
    assert_succeeds(t4_backward_to(t4_square(slope), 1, &w, t4_backward_defaults()));
    assert_values(t4_grad_of(w), 16 * 27 * 4);
    ck_assert_ptr_null(t4_grad_of(x));
}

// Each step joins two earlier tensors, so gradients meet and part in every way.
static Tensor4D *random_graph(Tensor4D *const *inputs, const void *choices) {
    const int(*steps)[3] = choices;
    Tensor4D *nodes[14] = {inputs[0], inputs[1]};
    for (int i = 2; i < LENGTH(nodes); i++) {
        Tensor4D *a = nodes[steps[i][0] % i], *b = nodes[i - 1 - steps[i][1] % 2];
        Tensor4D *joined[] = {t4_add(a, b), t4_tanh(t4_mul(a, b)), t4_sin(t4_sub(a, b)),
                              t4_add(t4_transpose(a, 0, 1), t4_mean(b)),
                              t4_slice(t4_concat(0, a, t4_dropout(b, 0.5)), 0, .step = 2)};
        nodes[i] = joined[steps[i][2] % LENGTH(joined)];
    }
    return t4_add(nodes[LENGTH(nodes) - 1], nodes[LENGTH(nodes) - 2]);
}

// A plain pass overwrites gradients in place, and a differentiable one never does.
TEST(both_kinds_of_pass_agree_on_random_graphs, .seeds = 30) {
    int choices[14][3];
    for (int i = 0; i < LENGTH(choices) * 3; i++)
        choices[i / 3][i % 3] = random_int(0, 1000);
    Tensor4D *inputs[] = {random_leaf(T4_SHAPE(3, 3)), random_leaf(T4_SHAPE(3, 3))}, *grads[2];
    Tensor4D *loss = t4_sum(t4_square(random_graph(inputs, choices)));
    assert_succeeds(t4_grads(loss, 2, inputs, grads) && backward(loss));
    for (int i = 0; i < 2; i++)
        assert_close(t4_grad_of(inputs[i]) ? t4_grad_of(inputs[i]) : t4_zeros_like(inputs[i]),
                     grads[i], 1e-12);
}

// ---- Memory

TEST(a_long_history_fits_the_stack, .cpu_only = true) {
    enum { STEPS = 50000 };
    Tensor4D *x = LEAF(1), *y = t4_clone(x);
    for (int i = 0; i < STEPS; i++) {
        Tensor4D *next = t4_add(y, x);
        t4_free(y);
        y = next;
    }
    assert_succeeds(backward(y));
    assert_values(t4_grad_of(x), STEPS + 1);
}

TEST(a_history_holds_only_what_backward_needs_and_only_until_then) {
    enum { COUNT = 1 << 16, BYTES = COUNT * sizeof(float) };
    Tensor4D *x = t4_ones(T4_SHAPE(COUNT), .requires_grad = true);
    size_t before = bytes_in_use();
    T4Scope scope = t4_scope_begin();
    Tensor4D *y = t4_scope_return(scope, t4_sum(t4_relu(t4_add(t4_neg(x), t4_mul_scalar(x, 2)))));
    ck_assert_uint_eq((bytes_in_use() - before) / BYTES, 1);
    assert_succeeds(backward(y));
    t4_clear_grad(x);
    ck_assert_uint_eq((bytes_in_use() - before) / BYTES, 0);
}

static void penalised_step(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(3, 4)), *w = random_leaf(T4_SHAPE(4));
    Tensor4D *hidden = t4_activate_in_place(t4_mul(x, w), T4_SILU, T4_DEFAULT_ALPHA);
    Tensor4D *y = t4_sum(t4_add(t4_dropout(hidden, 0.5), t4_tanh(hidden)));
    backward(t4_add(y, t4_mean(t4_square(t4_grad(y, x)))));
}

TEST(backward_survives_failed_allocations) {
    assert_survives_failed_allocations(penalised_step);
}

// ---- Misuse

TEST(a_second_pass_needs_keep_graph) {
    Tensor4D *x = LEAF(1, 2), *y = t4_sum(t4_square(x));
    assert_succeeds(t4_backward_to(y, 0, NULL, (T4BackwardOptions){.keep_graph = true}));
    assert_succeeds(backward(y));
    assert_fails(backward(y), "sum backward: ", "released", "keep_graph");
    assert_values(t4_grad_of(x), 4, 8);
}

TEST(a_saved_tensor_changed_in_place_is_an_error) {
    Tensor4D *x = LEAF(1, 2), *scale = VECTOR(3, 4), *y = t4_sum(t4_mul(x, scale));
    t4_fill(t4_select(scale, 0, 1), 0);
    assert_fails(backward(y), "mul backward: ", "[2]", "changed in place");
    ck_assert_ptr_null(t4_grad_of(x));

    Tensor4D *output = t4_exp(x);
    t4_fill(t4_detach(output), 0);
    assert_fails(backward(t4_sum(output)), "exp backward: ", "changed in place");
}

TEST(misused_passes_are_named) {
    Tensor4D *x = LEAF(1, 2), *y = t4_exp(x), *constant = VECTOR(1);
    assert_fails(backward(y), "[2]", "needs a seed");
    assert_fails(backward(constant), "[1]", "no history");
    assert_fails(t4_grad(y, x, .seed = constant), "gradient [1]", "tensor [2]");
    assert_fails(t4_grad(y, x, .seed = t4_cast(y, T4_F64)), "f64", "f32");
    assert_fails(t4_grad(t4_sum(y), constant), "does not require gradients");
    assert_fails(t4_backward_to(t4_sum(y), 1, &y, t4_backward_defaults()), "not a leaf");
    assert_fails(t4_set_requires_grad(y, false), "not a leaf");
    assert_fails(t4_zeros(T4_SHAPE(2), .dtype = T4_I32, .requires_grad = true), "i32");
    t4_no_grad_begin();
    assert_fails(t4_grad(t4_sum(x), x), "no-grad scope");
}
