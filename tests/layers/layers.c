#include "harness/harness.h"

// Takes over the layer.
#define assert_layer(layer, x, want)                       \
    do {                                                   \
        T4Module *tested = (layer);                        \
        assert_close(t4_forward(tested, x), (want), 1e-6); \
        t4_free_module(tested);                            \
    } while (0)
#define OWN(name) t4_tensor_at(tested, name)

// Norms and snake start as constants, which would hide a mix-up.
static T4Module *randomised(T4Module *layer) {
    T4Tensors parameters = t4_parameters(layer);
    for (int i = 0; i < parameters.count; i++)
        t4_init_uniform(parameters.tensors[i], 0.5, 1.5);
    return layer;
}

TEST(weighted_layers_pass_their_options_on) {
    Tensor4D *x = t4_randn(T4_SHAPE(2, 4, 7, 6)), *signal = t4_select(x, 3, 0);
    assert_layer(t4_conv2d_layer(4, 6, 1, .kernels = {3, 2}, .strides = {2, 1}, .groups = 2,
                                 .pad_after = {0, 1}, .act = T4_LEAKY_RELU, .alpha = 0.3),
                 x,
                 t4_leaky_relu(t4_conv(x, OWN("weight"), .bias = OWN("bias"), .strides = {2, 1},
                                       .groups = 2, .pad_after = {0, 1}),
                               0.3));
    assert_layer(t4_conv1d_layer(4, 3, 3, .dilation = 2, .padding = 2, .bias = false), signal,
                 t4_conv(signal, OWN("weight"), .dilation = 2, .padding = 2));
    assert_layer(t4_conv3d_layer(4, 3, 1), t4_unsqueeze(x, 2),
                 t4_conv(t4_unsqueeze(x, 2), OWN("weight"), .bias = OWN("bias")));
    assert_layer(
        t4_conv_transpose2d_layer(4, 6, 3, .stride = 2, .groups = 2, .output_padding = {1, 0}), x,
        t4_conv_transpose(x, OWN("weight"), .bias = OWN("bias"), .stride = 2, .groups = 2,
                          .output_padding = {1, 0}));
    assert_layer(t4_linear_layer(6, 5, .act = T4_GELU), x,
                 t4_gelu(t4_linear(x, OWN("weight"), .bias = OWN("bias"))));
    Tensor4D *index = t4_randint(T4_SHAPE(2, 3), 0, 5);
    assert_layer(t4_embedding_layer(5, 4), index, t4_embedding(OWN("weight"), index));
    assert_layer(randomised(t4_snake_layer(4, .beta = true)), signal,
                 t4_snake(signal, OWN("alpha"), OWN("beta")));
}

TEST(norm_layers_pass_their_options_on) {
    Tensor4D *x = t4_randn(T4_SHAPE(2, 4, 3, 6));
    assert_layer(
        randomised(t4_batch_norm_layer(4, .eps = 0.5, .act = T4_SILU)), x,
        t4_silu(t4_batch_norm(x, .weight = OWN("weight"), .bias = OWN("bias"), .eps = 0.5)));
    assert_layer(randomised(t4_group_norm_layer(2, 4)), x,
                 t4_group_norm(x, 2, .weight = OWN("weight"), .bias = OWN("bias")));
    assert_layer(randomised(t4_layer_norm_layer(6)), x,
                 t4_layer_norm(x, .weight = OWN("weight"), .bias = OWN("bias")));
    assert_layer(t4_layer_norm_layer_with(T4_SHAPE(3, 6), T4_NORM_LAYER_OPTIONS(.affine = false)),
                 x, t4_layer_norm(x, .axes = 2));
    assert_layer(randomised(t4_rms_norm_layer(6)), x, t4_rms_norm(x, .weight = OWN("weight")));
}

TEST(layers_without_parameters_are_their_operations) {
    Tensor4D *x = t4_randn(T4_SHAPE(2, 4, 7, 6));
    assert_layer(t4_activation_layer(T4_ELU, .alpha = 2), x, t4_elu(x, 2));
    assert_layer(t4_function_layer(t4_swiglu), x, t4_swiglu(x));
    assert_layer(t4_softmax_layer(1), x, t4_softmax(x, 1));
    assert_layer(t4_log_softmax_layer(-1), x, t4_log_softmax(x, -1));
    assert_layer(t4_max_pool2d_layer(3, .stride = 2, .padding = 1), x,
                 t4_max_pool2d(x, 3, .stride = 2, .padding = 1));
    assert_layer(t4_avg_pool2d_layer(1, .kernels = {2, 3}), x,
                 t4_avg_pool2d(x, 1, .kernels = {2, 3}));
    assert_layer(t4_adaptive_avg_pool2d_layer(2, 3), x, t4_adaptive_avg_pool2d(x, 2, 3));
    assert_layer(t4_upsample_layer(2, T4_BILINEAR), x, t4_interpolate(x, 14, 12, T4_BILINEAR));
    assert_layer(t4_pad_layer(.before = T4_SHAPE(1, 0), .after = T4_SHAPE(0, 2), .value = 3), x,
                 t4_pad(x, .before = T4_SHAPE(1, 0), .after = T4_SHAPE(0, 2), .value = 3));
    assert_layer(t4_flatten_layer(), x, t4_reshape(x, T4_SHAPE(2, 168)));
    assert_layer(t4_reshape_layer(T4_SHAPE(-1, 3)), x, t4_reshape(x, T4_SHAPE(2, 56, 3)));
    assert_layer(t4_permute_layer(T4_AXES(0, 2, 1, 3)), x, t4_transpose(x, 1, 2));
    assert_layer(t4_identity_layer(), x, x);
    assert_layer(t4_sequential_with(0, NULL), x, x);
}

TEST(bad_settings_are_refused) {
    assert_fails(t4_conv2d_layer(2, 2, 0), "conv2d_layer", "kernel size 0");
    assert_fails(t4_conv_layer_with(4, 2, 2, t4_conv_layer_defaults()), "one to three axes");
    assert_fails(t4_group_norm_layer(3, 4), "4 channels", "3 groups");
    assert_fails(t4_dropout_layer(1.5), "dropout_layer", "1.5");
    assert_fails(t4_upsample_layer(0, T4_NEAREST), "factor 0");
    assert_fails(t4_batch_norm_layer(-1), "-1");
}

TEST(a_norm_without_parameters_still_checks_its_size) {
    T4Module *layer = t4_layer_norm_layer(5, .affine = false);
    T4Module *groups = t4_group_norm_layer(1, 5, .affine = false);
    assert_fails(t4_forward(layer, t4_ones(T4_SHAPE(2, 4))), "layer_norm", "[2,4]", "[5]");
    assert_fails(t4_forward(groups, t4_ones(T4_SHAPE(2, 4, 5))), "group_norm", "[2,4,5]", "[5]");
    t4_free_module(layer);
    t4_free_module(groups);
}

TEST(batch_norm_and_dropout_obey_the_mode) {
    T4Module *norm = t4_batch_norm_layer(1, .momentum = 0.5, .eps = 0);
    T4Module *dropout = t4_dropout_layer(0.5), *net = t4_sequential(norm, dropout);
    t4_forward(norm, TENSOR(T4_SHAPE(2, 1), 2, 6));
    assert_values(t4_tensor_at(norm, "running_mean"), 2);
    assert_close(t4_tensor_at(norm, "running_var"), VECTOR(4.5), 1e-6);
    assert_values(t4_amax(t4_forward(dropout, t4_ones(T4_SHAPE(64)))), 2);

    t4_eval(net);
    assert_close(t4_forward(net, TENSOR(T4_SHAPE(1, 1), 5)), TENSOR(T4_SHAPE(1, 1), sqrt(2)), 1e-6);
    assert_values(t4_tensor_at(norm, "num_batches_tracked"), 1);
    t4_train(net);
    ck_assert(t4_is_training(dropout));
    t4_free_module(net);
}

static T4Module *last_layer(int choice) {
    switch (choice) {
    case 0:
        return t4_conv1d_layer(4, 4, 1);
    case 1:
        return t4_conv_transpose1d_layer(4, 4, 1);
    case 2:
        return t4_sequential(t4_batch_norm_layer(4));
    case 3:
        return t4_linear_layer(5, 5);
    case 4:
        return t4_layer_norm_layer(5);
    case 5:
        return t4_group_norm_layer(2, 4, .act = T4_SIGMOID);
    case 6:
        return t4_sequential_with(0, NULL);
    default:
        return t4_snake_layer(4);
    }
}

TEST(a_residual_equals_its_unfused_sum, .seeds = 16) {
    T4Module *body =
        t4_sequential(t4_conv1d_layer(4, 4, 3, .padding = 1), last_layer(test_seed() / 2));
    T4Module *shortcut = test_seed() % 2 ? t4_conv1d_layer(4, 4, 1) : NULL;
    T4Module *block = t4_residual(body, .shortcut = shortcut, .act = T4_ELU, .alpha = 0.7);
    Tensor4D *x = t4_randn(T4_SHAPE(3, 4, 5), .requires_grad = true), *seed = t4_randn(t4_shape(x));
    Tensor4D *got = t4_forward(block, x);
    Tensor4D *want =
        t4_elu(t4_add(t4_forward(body, x), shortcut ? t4_forward(shortcut, x) : x), 0.7);
    assert_close(got, want, 1e-5);
    assert_close(t4_grad(got, x, .seed = seed), t4_grad(want, x, .seed = seed), 1e-5);
    t4_free_module(block);
}

// ---- Initial values

static void assert_spread(Tensor4D *values, double deviation, bool uniform) {
    ck_assert_double_eq_tol(t4_item(t4_mean(values)) / deviation, 0, 0.1);
    ck_assert_double_eq_tol(sqrt(t4_item(t4_var(values))) / deviation, 1, 0.07);
    ck_assert(uniform == (t4_item(t4_amax(t4_abs(values))) <= sqrt(3) * deviation * (1 + 1e-6)));
}

TEST(layers_start_as_in_pytorch) {
    T4Module *net = t4_sequential(t4_conv2d_layer(8, 2000, 3, .groups = 2),
                                  t4_conv_transpose1d_layer(100, 10, 5), t4_linear_layer(50, 80),
                                  t4_embedding_layer(100, 40), t4_layer_norm_layer(2));
    assert_spread(t4_tensor_at(net, "0.weight"), 1 / sqrt(3 * 36), true);
    assert_spread(t4_tensor_at(net, "0.bias"), 1 / sqrt(3 * 36), true);
    assert_spread(t4_tensor_at(net, "1.weight"), 1 / sqrt(3 * 50), true);
    assert_spread(t4_tensor_at(net, "2.weight"), 1 / sqrt(3 * 50), true);
    assert_spread(t4_tensor_at(net, "3.weight"), 1, false);
    assert_values(t4_tensor_at(net, "4.weight"), 1, 1);
    assert_values(t4_tensor_at(net, "4.bias"), 0, 0);
    ck_assert_int_eq(t4_stride(t4_tensor_at(net, "0.weight"), 0), 1);
    ck_assert_int_eq(t4_stride(t4_tensor_at(net, "2.weight"), 0), 1);
    t4_free_module(net);
}

TEST(initializers_give_their_variances) {
    Tensor4D *weight = t4_zeros(T4_SHAPE(60, 20, 2, 2), .requires_grad = true);
    t4_init_kaiming(weight);
    assert_spread(weight, sqrt(2.0 / 80), false);
    t4_init_kaiming(weight, .fan_out = true, .uniform = true);
    assert_spread(weight, sqrt(2.0 / 240), true);
    t4_init_xavier(weight, .gain = 3);
    assert_spread(weight, 3 * sqrt(2.0 / 320), false);
    t4_init_normal(weight, 5, 2);
    assert_spread(t4_sub_scalar(weight, 5), 2, false);
    assert_fails(t4_init_xavier(VECTOR(1, 2)), "[2]", "two axes");
}

// A sequential pools before the bias and the activation where that changes nothing.
TEST(a_convolution_and_its_pooling_equal_the_two_in_turn, .seeds = T4_ACTIVATION_COUNT + 1) {
    bool falls = test_seed() == T4_ACTIVATION_COUNT;
    T4Module *net =
        t4_sequential(t4_conv2d_layer(3, 5, 3, .act = falls ? T4_LEAKY_RELU : test_seed(),
                                      .alpha = falls ? -2 : 0.3),
                      t4_max_pool2d_layer(3, .stride = 2, .padding = 1));
    t4_cast_module(net, T4_F64);
    Tensor4D *x = t4_mul_scalar(t4_randn(T4_SHAPE(2, 3, 9, 8), .dtype = T4_F64), 5);
    Tensor4D *got = t4_forward(net, x), *seed = t4_randn(t4_shape(got), .dtype = T4_F64);
    Tensor4D *want = t4_forward(t4_child(net, 1), t4_forward(t4_child(net, 0), x));
    assert_close(got, want, 1e-12);
    T4Tensors parameters = t4_parameters(net);
    for (int i = 0; i < parameters.count; i++)
        assert_close(t4_grad(got, parameters.tensors[i], .seed = seed),
                     t4_grad(want, parameters.tensors[i], .seed = seed), 1e-12);
    t4_free_module(net);
}
