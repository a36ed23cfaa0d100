#include "harness/harness.h"

#include <stdlib.h>
#include <string.h>

static const char *names_of(T4Tensors list) {
    const char *text = "";
    for (int i = 0; i < list.count; i++)
        text = test_format("%s%s%s", text, i ? " " : "", list.names[i]);
    return text;
}

static T4Module *small_net(void) {
    return t4_sequential(t4_conv2d_layer(1, 4, 3, .bias = false),
                         t4_batch_norm_layer(4, .act = T4_RELU), t4_flatten_layer(),
                         t4_linear_layer(16, 3, .act = T4_TANH, .name = "hidden"),
                         t4_linear_layer(3, 2));
}

static Tensor4D *small_input(void) {
    return t4_randn(T4_SHAPE(5, 1, 4, 4));
}

TEST(names_and_order_are_those_of_a_state_dict) {
    T4Module *net = small_net();
    ck_assert_str_eq(names_of(t4_state(net)),
                     "0.weight 1.weight 1.bias 1.running_mean 1.running_var 1.num_batches_tracked "
                     "hidden.weight hidden.bias 6.weight 6.bias");
    ck_assert_str_eq(names_of(t4_buffers(net)),
                     "1.running_mean 1.running_var 1.num_batches_tracked");
    ck_assert_int_eq(t4_parameters(net).count, 7);
    ck_assert_int_eq(t4_parameter_count(net), 36 + 8 + 51 + 8);
    ck_assert_ptr_eq(t4_tensor_at(net, "hidden.bias"), t4_parameters(net).tensors[4]);
    ck_assert_ptr_eq(t4_module_at(net, "6"), t4_child(net, 4));
    assert_fails(t4_tensor_at(net, "hid.bias"), "\"hid.bias\"");
    assert_fails(t4_module_at(net, "2"), "\"2\"");
    assert_fails(t4_child(net, 5), "5 children");
    t4_free_module(net);
}

TEST(a_list_sees_what_is_added_deep_inside) {
    T4Module *inner = t4_sequential(t4_identity_layer()), *net = t4_sequential(inner);
    t4_add_buffer(net, "count", t4_scalar(0));
    ck_assert_str_eq(names_of(t4_state(net)), "count");
    t4_append(inner, t4_linear_layer(2, 2, .bias = false));
    ck_assert_str_eq(names_of(t4_state(net)), "count 0.1.weight");
    t4_free_module(net);
}

TEST(residual_names) {
    T4Module *plain = t4_residual(t4_sequential(t4_linear_layer(2, 2, .bias = false)),
                                  .shortcut = t4_linear_layer(2, 2, .bias = false));
    ck_assert_str_eq(names_of(t4_state(plain)), "0.weight shortcut.weight");
    ck_assert_ptr_eq(t4_tensor_at(plain, "0.weight"), t4_state(plain).tensors[0]);
    T4Module *named = t4_residual(t4_rms_norm_layer(2, .name = "body"),
                                  .shortcut = t4_named("downsample", t4_rms_norm_layer(2)));
    ck_assert_str_eq(names_of(t4_state(named)), "body.weight downsample.weight");
    t4_free_module(plain);
    t4_free_module(named);
}

static Tensor4D *blend_call(T4Module *self, int count, Tensor4D *const *inputs) {
    if (count != 2)
        return NULL;
    Tensor4D *first = t4_mul(inputs[0], t4_tensor_at(self, "scale"));
    return t4_add(first, t4_mul_scalar(inputs[1], *(double *)t4_module_data(self)));
}

TEST(a_module_of_ones_own_takes_several_inputs) {
    double weight = 10;
    T4Module *blend = t4_module("blend", .call = blend_call, T4_DATA(weight));
    Tensor4D *values = VECTOR(2, 3), *scale = t4_add_parameter(blend, "scale", values);
    weight = 0;
    t4_fill(values, weight);
    Tensor4D *y = t4_call(blend, VECTOR(1, 4), VECTOR(5, 6));
    assert_values(y, 52, 72);
    t4_backward(t4_sum(y), NULL);
    assert_values(t4_grad_of(scale), 1, 4);
    assert_fails(t4_forward(blend, y), "blend", "NULL");
    t4_free_module(blend);
}

TEST(a_missing_part_frees_the_rest) {
    assert_fails(t4_sequential(t4_linear_layer(2, 2), t4_conv2d_layer(3, 4, 3, .groups = 2),
                               t4_linear_layer(2, 2)),
                 "conv2d_layer", "3 input", "2 groups");
    assert_fails(t4_residual(t4_linear_layer(2, 2), .shortcut = t4_linear_layer(0, 2)),
                 "linear_layer", "positive");
    assert_fails(t4_residual(NULL, .shortcut = t4_linear_layer(2, 2)), "NULL");
}

TEST(misuse_of_modules_is_refused) {
    assert_fails(t4_sequential(t4_identity_layer(), t4_flatten_layer(.name = "0")),
                 "\"0\" already");
    T4Module *layer = t4_linear_layer(2, 2);
    assert_fails(t4_call(layer, VECTOR(1, 2), VECTOR(1, 2)), "linear", "2 inputs");
    assert_fails(t4_append(layer, t4_identity_layer()), "not a sequential");
    assert_fails(t4_sequential(layer, layer), "one place");

    T4Module *net = small_net();
    t4_free_module(t4_child(net, 0));
    assert_error("belongs to a sequential");
    assert_fails(t4_add_parameter(net, "labels", t4_zeros(T4_SHAPE(2), .dtype = T4_I32)), "i32");
    assert_fails(t4_add_child(t4_child(net, 0), "loop", net), "one place");
    ck_assert_ptr_null(t4_finish_module(net));
}

TEST(a_sequential_holds_two_activations_at_most, .cpu_only = true) {
    T4Module *net = t4_sequential(t4_identity_layer());
    for (int i = 0; i < 20; i++)
        t4_append(net, t4_activation_layer(T4_TANH));
    Tensor4D *x = t4_zeros(T4_SHAPE(1 << 18));
    size_t before = t4_memory(T4_CPU).peak;
    assert_shape(t4_forward(net, x), 1 << 18);
    ck_assert_uint_lt(t4_memory(T4_CPU).peak - before, 3 << 20);
    t4_free_module(net);
}

TEST(frozen_parameters_get_no_gradients) {
    T4Module *net = small_net();
    t4_freeze(t4_module_at(net, "hidden"));
    t4_backward(t4_sum(t4_forward(net, small_input())), NULL);
    ck_assert_ptr_null(t4_grad_of(t4_tensor_at(net, "hidden.weight")));
    ck_assert_ptr_nonnull(t4_grad_of(t4_tensor_at(net, "0.weight")));
    t4_unfreeze(net);
    t4_backward(t4_sum(t4_forward(net, small_input())), NULL);
    ck_assert_ptr_nonnull(t4_grad_of(t4_tensor_at(net, "hidden.weight")));
    t4_free_module(net);
}

TEST(a_copy_of_the_state_gives_the_same_outputs) {
    T4Module *net = small_net(), *copy = small_net(), *other = t4_sequential(t4_linear_layer(2, 2));
    Tensor4D *x = small_input();
    t4_forward(net, x);
    assert_succeeds(t4_copy_state(copy, net));
    t4_eval(net);
    t4_eval(copy);
    assert_equal(t4_forward(copy, x), t4_forward(net, x));
    assert_fails(t4_copy_state(other, net), "0.weight [2,2]", "0.weight [4,1,3,3]");
    t4_free_module(net);
    t4_free_module(copy);
    t4_free_module(other);
}

TEST(casting_keeps_handles_counters_and_frozen_parameters) {
    T4Module *net = small_net();
    t4_freeze(t4_child(net, 0));
    Tensor4D *x = small_input(), *weight = t4_tensor_at(net, "0.weight");
    T4Scope scope = t4_no_grad_begin();
    Tensor4D *before = t4_scope_return(scope, t4_forward(net, x));

    T4Optimizer *sgd = t4_sgd(t4_parameters(t4_child(net, 4)));
    assert_fails(t4_cast_module(net, T4_F64), "cast_module", "optimizer", "6.weight");
    ck_assert(t4_dtype(weight) == T4_F32);
    t4_free_optimizer(sgd);

    assert_succeeds(t4_cast_module(net, T4_F64) && t4_move_module(net, t4_current_device()));
    ck_assert(t4_dtype(weight) == T4_F64 && !t4_requires_grad(weight));
    ck_assert(t4_requires_grad(t4_tensor_at(net, "6.bias")));
    ck_assert(t4_dtype(t4_tensor_at(net, "1.num_batches_tracked")) == T4_I64);
    assert_close(t4_forward(net, t4_cast(x, T4_F64)), before, 1e-5);
    t4_free_module(net);
}

TEST(the_summary_shows_shapes_and_counts_and_changes_nothing) {
    T4Module *net = small_net();
    t4_freeze(t4_child(net, 0));
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    assert_succeeds(t4_print_summary(net, small_input(), stream));
    fclose(stream);
    ck_assert_str_eq(text, "name    kind        output     parameters\n"
                           "        sequential  [5,2]             103\n"
                           "0       conv2d      [5,4,2,2]          36\n"
                           "1       batch_norm  [5,4,2,2]           8\n"
                           "3       flatten     [5,16]              0\n"
                           "hidden  linear      [5,3]              51\n"
                           "6       linear      [5,2]               8\n"
                           "103 parameters, 67 of them trainable\n");
    free(text);
    ck_assert(t4_is_training(t4_child(net, 1)));
    assert_values(t4_tensor_at(net, "1.running_mean"), 0, 0, 0, 0);
    t4_free_module(net);
}

static void build_list_and_cast(void) {
    T4Module *body = t4_sequential(t4_linear_layer(2, 2), t4_batch_norm_layer(2, .name = "norm"));
    T4Module *net = t4_sequential(t4_residual(body, .shortcut = t4_snake_layer(2)),
                                  t4_named("table", t4_embedding_layer(2, 2)));
    t4_cast_module(net, T4_F64);
    t4_free_module(net);
}

TEST(building_survives_failed_allocations) {
    assert_survives_failed_allocations(build_list_and_cast);
}

TEST(a_module_leaves_nothing_in_the_scope_around_it) {
    Tensor4D *x = small_input();
    size_t before = bytes_in_use();
    T4Module *net = small_net();
    t4_free(t4_forward(net, x));
    t4_free_module(net);
    ck_assert_uint_eq(bytes_in_use(), before);
}
