// A small audio-style autoencoder: snake activations with dilated, strided and transposed 1D
// convolutions. It squeezes chords that it synthesises into a quarter as many values.
#include "tensor4d.h"

#include <stdio.h>

enum { BATCH = 16, LENGTH = 256, TONES = 3, WIDTH = 16, CODE_CHANNELS = 4 };

// [count, 1, LENGTH]: sums of sines with random pitch, phase and loudness.
static Tensor4D *chords(int count) {
    T4Scope scope = t4_scope_begin();
    T4Shape each_tone = T4_SHAPE(count, TONES, 1);
    Tensor4D *radians_a_sample = t4_affine(t4_rand(each_tone), 0.3, 0.03);
    Tensor4D *phase = t4_mul_scalar(t4_rand(each_tone), 6.2832);
    Tensor4D *angle = t4_add(t4_mul(radians_a_sample, t4_arange(0, LENGTH, 1)), phase);
    Tensor4D *tones = t4_mul(t4_sin(angle), t4_rand(each_tone));
    return t4_scope_return(scope, t4_sum(tones, .axes = T4_AXES(1), .keepdim = true));
}

// clang-format off
static T4Module *dilated_unit(int dilation) {
    return t4_residual(t4_sequential(
        t4_snake_layer(WIDTH),
        t4_conv1d_layer(WIDTH, WIDTH, 3, .dilation = dilation, .padding = dilation)));
}

static T4Module *autoencoder(void) {
    T4Module *encoder = t4_sequential(
        t4_conv1d_layer(1, WIDTH, 8, .stride = 4, .padding = 2),
        dilated_unit(1),
        dilated_unit(3),
        t4_conv1d_layer(WIDTH, CODE_CHANNELS, 8, .stride = 4, .padding = 2));
    T4Module *decoder = t4_sequential(
        t4_conv_transpose1d_layer(CODE_CHANNELS, WIDTH, 8, .stride = 4, .padding = 2),
        dilated_unit(1),
        dilated_unit(3),
        t4_conv_transpose1d_layer(WIDTH, 1, 8, .stride = 4, .padding = 2));
    return t4_sequential(t4_named("encoder", encoder), t4_named("decoder", decoder));
}
// clang-format on

static double test_loss(T4Module *net, Tensor4D *signals) {
    T4Scope scope = t4_no_grad_begin();
    double loss = t4_item(t4_mse_loss(t4_forward(net, signals), signals));
    t4_scope_end(scope);
    return loss;
}

int main(int argc, char **argv) {
    int steps = 300;
    int64_t seed = 0;
    T4Flag flags[] = {
        T4_FLAG("steps", &steps, "training steps", .min = 1),
        T4_FLAG("seed", &seed, "of the weights and the signals"),
        {0},
    };
    T4CommandLine line = t4_parse_flags(argc, argv, flags, .usage = "autoencoder_1d [OPTION]...",
                                        .about = "Trains an autoencoder on synthetic chords.");
    if (line.finished)
        return line.exit_status;

    t4_seed(seed);
    T4Module *net = autoencoder();
    T4Optimizer *adam = t4_adamw(t4_parameters(net), .lr = 1e-2, .max_grad_norm = 1);
    t4_one_cycle_schedule(adam, steps);
    Tensor4D *unseen = chords(64);
    t4_print_summary(net, unseen, stderr);

    double before = test_loss(net, unseen);
    for (int i = 0; i < steps && !t4_error(); i++) {
        T4Scope step = t4_scope_begin();
        Tensor4D *signals = chords(BATCH);
        t4_backward(t4_mse_loss(t4_forward(net, signals), signals), adam);
        t4_step(adam);
        t4_scope_end(step);
    }
    double after = test_loss(net, unseen);
    if (!t4_error())
        printf("loss %.4f before and %.4f after: %.1f times lower\n", before, after,
               before / after);

    t4_free(unseen);
    t4_free_optimizer(adam);
    t4_free_module(net);
    return t4_error() ? 1 : 0;
}
