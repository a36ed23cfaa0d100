// The update itself. The conformance cases compare it with PyTorch's.
#include "harness/harness.h"

#include <string.h>

static Tensor4D *leaf(Tensor4D *values) {
    return t4_set_requires_grad(values, true);
}

static void give_gradient(Tensor4D *parameter, Tensor4D *grad) {
    T4Scope scope = t4_scope_begin();
    t4_backward(t4_sum(t4_mul(parameter, t4_cast(grad, t4_dtype(parameter)))), NULL);
    t4_scope_end(scope);
}

static Tensor4D *state_named(T4Optimizer *optimizer, const char *name) {
    T4Tensors state = t4_optimizer_state(optimizer);
    for (int i = 0; i < state.count; i++)
        if (strcmp(state.names[i], name) == 0)
            return state.tensors[i];
    return NULL;
}

// ---- Against plain loops

typedef enum { SGD, ADAM, ADAMW, RMSPROP } Rule;

typedef struct {
    double value, first, second;
} Reference;

static void reference_step(Reference *r, double grad, Rule rule, const T4OptimizerOptions *o,
                           int step) {
    if (rule == ADAMW)
        r->value *= 1 - o->lr * o->weight_decay;
    else
        grad += o->weight_decay * r->value;
    if (rule == SGD) {
        r->first = o->momentum * r->first + grad;
        r->value -= o->lr * (o->nesterov ? grad + o->momentum * r->first : r->first);
    } else if (rule == RMSPROP) {
        r->second = o->alpha * r->second + (1 - o->alpha) * grad * grad;
        r->first = o->momentum * r->first + grad / (sqrt(r->second) + o->eps);
        r->value -= o->lr * r->first;
    } else {
        r->first = o->beta1 * r->first + (1 - o->beta1) * grad;
        r->second = o->beta2 * r->second + (1 - o->beta2) * grad * grad;
        r->value -= o->lr * r->first / (1 - pow(o->beta1, step)) /
                    (sqrt(r->second / (1 - pow(o->beta2, step))) + o->eps);
    }
}

static T4OptimizerOptions random_options(Rule rule) {
    T4OptimizerOptions options =
        T4_OPTIMIZER_OPTIONS(.lr = 0.1, .eps = 1e-3, .beta1 = random_bool() ? 0 : 0.8,
                             .weight_decay = random_bool() ? 0 : 0.2);
    if ((rule == SGD || rule == RMSPROP) && test_seed() % 8 >= 4)
        options.momentum = 0.7;
    options.nesterov = rule == SGD && test_seed() >= 12;
    return options;
}

TEST(each_rule_matches_plain_loops, .seeds = 16, .each_isa = true, .each_thread_count = true) {
    enum { COUNT = 3, STEPS = 3 };
    Rule rule = test_seed() % 4;
    T4Dtype dtype = test_seed() % 3 ? T4_F32 : T4_F64;
    T4OptimizerOptions options = random_options(rule);
    T4Shape shapes[COUNT] = {random_shape(4, 5), T4_SHAPE(random_int(1, 150), 131), T4_SCALAR};
    Tensor4D *parameters[COUNT];
    Reference *references[COUNT];
    for (int i = 0; i < COUNT; i++) {
        parameters[i] = leaf(t4_weight_layout(random_tensor(shapes[i], dtype)));
        references[i] = test_allocate(t4_numel(parameters[i]), sizeof(Reference));
        const double *values = values_of(parameters[i]);
        for (int64_t j = t4_numel(parameters[i]) - 1; j >= 0; j--)
            references[i][j].value = values[j];
    }
    T4Optimizer *(*make[])(T4Tensors, T4OptimizerOptions) = {t4_sgd_with, t4_adam_with,
                                                             t4_adamw_with, t4_rmsprop_with};
    T4Optimizer *optimizer = make[rule]((T4Tensors){COUNT, parameters, NULL}, options);

    for (int step = 1; step <= STEPS; step++) {
        double *wanted[COUNT];
        for (int i = 0; i < COUNT; i++) {
            Tensor4D *grad = random_tensor(shapes[i], dtype);
            give_gradient(parameters[i], grad);
            wanted[i] = values_of(grad);
            for (int64_t j = t4_numel(grad) - 1; j >= 0; j--) {
                reference_step(&references[i][j], wanted[i][j], rule, &options, step);
                wanted[i][j] = references[i][j].value;
            }
        }
        assert_succeeds(t4_step(optimizer));
        for (int i = 0; i < COUNT; i++)
            assert_close(parameters[i], tensor_of(wanted[i], shapes[i], T4_F64),
                         dtype == T4_F32 ? 1e-5 : 1e-12);
    }
    t4_free_optimizer(optimizer);
}

// ---- What a step touches

TEST(a_parameter_without_a_gradient_is_left_alone) {
    Tensor4D *used = leaf(VECTOR(1)), *idle = leaf(VECTOR(1)), *empty = leaf(t4_zeros(T4_SHAPE(0)));
    T4Optimizer *adam = t4_adamw(T4_TENSORS(used, idle, empty), .lr = 0.5, .weight_decay = 0.5);
    for (int step = 0; step < 3; step++) {
        give_gradient(used, VECTOR(1));
        give_gradient(empty, empty);
        t4_step(adam);
    }
    ck_assert_ptr_null(t4_grad_of(used));
    assert_values(idle, 1);
    assert_values(state_named(adam, "0.step"), 3);
    assert_values(state_named(adam, "1.step"), 0);
    give_gradient(idle, VECTOR(7));
    t4_step(adam);
    assert_close(idle, VECTOR(0.25), 1e-6); // a first step: the decay, and then the whole rate
    t4_free_optimizer(adam);
}

TEST(a_step_is_a_write_in_place) {
    Tensor4D *w = leaf(VECTOR(2)), *stale = t4_sum(t4_mul(w, w));
    T4Optimizer *sgd = t4_sgd(T4_TENSORS(w));
    give_gradient(w, VECTOR(1));
    t4_step(sgd);
    assert_fails(t4_backward(stale, sgd), "changed in place");
    t4_free_optimizer(sgd);
}

TEST(groups_have_their_own_rate_and_decay) {
    Tensor4D *a = leaf(VECTOR(8)), *b = leaf(VECTOR(8)), *c = leaf(VECTOR(8));
    T4Optimizer *sgd = t4_sgd(T4_TENSORS(a, b, a), .lr = 1, .weight_decay = 0.25);
    assert_succeeds(t4_add_group(sgd, T4_TENSORS(b), .weight_decay = 0));
    assert_succeeds(t4_add_group(sgd, T4_TENSORS(c), .lr = 2) && t4_set_lr(sgd, 2, 0.5));
    ck_assert_int_eq(t4_optimizer_parameters(sgd).count, 3);
    t4_backward(t4_sum(t4_add(a, t4_add(b, c))), sgd);
    t4_step(sgd);
    assert_values(t4_concat(0, a, b, c), 5, 7, 6.5);
    assert_fails(t4_set_lr(sgd, 3, 1), "no group 3");
    assert_fails(t4_add_group(sgd, T4_TENSORS(leaf(VECTOR(1)), VECTOR(1))),
                 "not require gradients");
    ck_assert_int_eq(t4_optimizer_parameters(sgd).count, 3);
    t4_free_optimizer(sgd);
}

TEST(gradients_accumulate_and_are_scaled_and_clipped) {
    Tensor4D *a = leaf(VECTOR(0)), *b = leaf(VECTOR(0));
    T4Optimizer *sgd = t4_sgd(T4_TENSORS(a, b), .lr = 1, .grad_scale = 0.5, .max_grad_norm = 2.5,
                              .max_grad_value = 1.75);
    give_gradient(a, VECTOR(2));
    give_gradient(a, VECTOR(4));
    give_gradient(b, VECTOR(-8));
    t4_step(sgd);
    ck_assert_double_eq(t4_grad_norm(sgd), 5);
    assert_close(t4_concat(0, a, b), VECTOR(-1.5, 1.75), 1e-6);

    give_gradient(a, VECTOR(1e30)); // finite, though its square is not
    t4_step(sgd);
    assert_close(a, VECTOR(-3.25), 1e-6);
    give_gradient(a, VECTOR(1));
    t4_clear_grads(sgd);
    ck_assert_ptr_null(t4_grad_of(a));
    t4_free_optimizer(sgd);
}

TEST(small_updates_to_halves_add_up, .seeds = 2, .each_isa = true) {
    T4Dtype dtype = test_seed() ? T4_F16 : T4_BF16;
    T4Shape shape = T4_SHAPE(2100);
    Tensor4D *w = t4_ones(shape, .dtype = dtype, .requires_grad = true);
    T4Optimizer *sgd = t4_sgd(T4_TENSORS(w), .lr = 0x1p-13);
    for (int step = 0; step < 32; step++) {
        give_gradient(w, t4_ones(shape));
        t4_step(sgd);
    }
    assert_equal(w, t4_full(shape, 1 - 0x1p-8, .dtype = dtype));
    t4_fill(w, 3);
    give_gradient(w, t4_full(shape, 0x1p13));
    t4_step(sgd);
    assert_equal(w, t4_full(shape, 2, .dtype = dtype));
    t4_free_optimizer(sgd);
}

// ---- Gradients that are not finite

TEST(one_bad_value_skips_the_whole_step, .seeds = 3, .each_isa = true, .each_thread_count = true) {
    T4Shape shape = T4_SHAPE(20001);
    Tensor4D *a = leaf(VECTOR(1)), *b = leaf(t4_ones(shape)), *grad = t4_ones(shape);
    t4_fill(t4_select(grad, 0, test_seed() * 10000),
            (double[]){NAN, INFINITY, -INFINITY}[test_seed()]);
    T4Optimizer *adam = t4_adam(T4_TENSORS(a, b), .max_grad_value = 1);
    give_gradient(a, VECTOR(1));
    give_gradient(b, grad);
    assert_succeeds(t4_step(adam));
    assert_values(a, 1);
    assert_equal(b, t4_ones(shape));
    assert_values(state_named(adam, "0.exp_avg"), 0);
    assert_values(state_named(adam, "0.step"), 0);
    assert_values(t4_step_was_skipped(adam), 1);
    ck_assert(t4_skipped_count(adam) == 1 && t4_step_count(adam) == 1 && !t4_grad_of(b));
    t4_free_optimizer(adam);
}

TEST(twenty_skips_in_a_row_are_an_error) {
    Tensor4D *w = leaf(VECTOR(1));
    T4Optimizer *sgd = t4_sgd(T4_TENSORS(w), .lr = 1);
    for (int step = 0; step < 39; step++) {
        give_gradient(w, VECTOR(step == 19 ? 1 : NAN));
        assert_succeeds(t4_step(sgd) && t4_synchronize());
    }
    give_gradient(w, VECTOR(NAN));
    assert_fails(t4_step(sgd) && t4_synchronize(), "not finite in 20 steps in a row");
    ck_assert_int_eq(t4_skipped_count(sgd), 39);
    assert_values(w, 0);
    t4_free_optimizer(sgd);
}

TEST(bad_parameters_and_settings_are_refused) {
    Tensor4D *w = leaf(VECTOR(1, 2, 3));
    assert_fails(t4_adam(t4_parameters(NULL)), "NULL");
    assert_fails(t4_adam((T4Tensors){0}), "adam", "no parameters");
    assert_fails(t4_adam(T4_TENSORS(t4_neg(w))), "adam", "[3]", "no leaf");
    assert_fails(t4_adam(T4_TENSORS(leaf(t4_slice(VECTOR(1, 2, 3), 0, .step = 2)))), "gaps");
    assert_fails(t4_adam(T4_TENSORS(w, random_leaf(T4_SHAPE(2)))), "mixes f64");
    assert_fails(t4_adam(T4_TENSORS(w), .lr = NAN), "lr is nan");
    assert_fails(t4_adam(T4_TENSORS(w), .beta2 = 1), "beta2 is 1", "below 1");
    assert_fails(t4_adam(T4_TENSORS(w), .momentum = 0.9), "beta1");
    assert_fails(t4_sgd(T4_TENSORS(w), .nesterov = true), "nesterov");
    assert_fails(t4_sgd(T4_TENSORS(w), .max_grad_norm = 0), "positive");
    assert_fails(t4_step(NULL), "NULL");
}
