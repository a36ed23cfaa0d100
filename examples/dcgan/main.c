// A small DCGAN (Radford et al. 2015): the loop to start from for a GAN of your own.
#include <tensor4d.h>

enum { BATCH = 64, LATENT = 64, SIZE = 32 };

// clang-format off
static T4Module *grow(int in, int out) {
    return t4_sequential(
        t4_conv_transpose2d_layer(in, out, 4, .stride = 2, .padding = 1, .bias = false),
        t4_batch_norm_layer(out, .act = T4_RELU));
}

static T4Module *shrink(int in, int out) {
    return t4_sequential(
        t4_conv2d_layer(in, out, 4, .stride = 2, .padding = 1, .bias = false),
        t4_batch_norm_layer(out, .act = T4_LEAKY_RELU, .alpha = 0.2));
}

static T4Module *make_generator(int64_t channels) {
    return t4_sequential(
        t4_linear_layer(LATENT, 128 * 4 * 4, .bias = false),
        t4_reshape_layer(T4_SHAPE(128, 4, 4)),
        t4_batch_norm_layer(128, .act = T4_RELU),
        grow(128, 64),
        grow(64, 32),
        t4_conv_transpose2d_layer(32, channels, 4, .stride = 2, .padding = 1, .act = T4_TANH));
}

static T4Module *make_discriminator(int64_t channels) {
    return t4_sequential(
        t4_conv2d_layer(channels, 32, 4, .stride = 2, .padding = 1,
                        .act = T4_LEAKY_RELU, .alpha = 0.2),
        shrink(32, 64),
        shrink(64, 128),
        t4_flatten_layer(),
        t4_linear_layer(128 * 4 * 4, 1));
}
// clang-format on

// How far the discriminator is from giving these pictures this label: 1 for real, 0 for fake.
static Tensor4D *loss_of(T4Module *discriminator, Tensor4D *images, double label) {
    return t4_bce_with_logits(t4_forward(discriminator, images), t4_scalar(label));
}

static void train(T4Module *generator, T4Module *discriminator, T4Loader *loader, int steps) {
    T4Optimizer *g_adam = t4_adam(t4_parameters(generator), .lr = 5e-4, .beta1 = 0.5);
    T4Optimizer *d_adam = t4_adam(t4_parameters(discriminator), .lr = 2e-4, .beta1 = 0.5);
    T4Progress progress = t4_progress(0, steps, "steps");

    for (T4Batch real; progress.done < steps && t4_next(loader, &real);) {
        T4Scope step = t4_scope_begin();
        Tensor4D *fake = t4_forward(generator, t4_randn(T4_SHAPE(real.size, LATENT)));

        // Backward fills only the given optimizer's gradients, so nothing needs to be detached,
        // frozen or zeroed.
        Tensor4D *d_loss =
            t4_add(loss_of(discriminator, real.images, 1), loss_of(discriminator, fake, 0));
        t4_backward(d_loss, d_adam);
        t4_step(d_adam);

        Tensor4D *g_loss = loss_of(discriminator, fake, 1);
        t4_backward(g_loss, g_adam);
        t4_step(g_adam);

        if (t4_progress_advance(&progress, 1))
            t4_progress_show(&progress, "generator %.2f, discriminator %.2f", t4_item(g_loss),
                             t4_item(d_loss));
        t4_scope_end(step);
    }
    t4_free_optimizer(d_adam);
    t4_free_optimizer(g_adam);
}

static bool save_samples(T4Module *generator, const char *path) {
    T4Scope scope = t4_no_grad_begin();
    t4_eval(generator);
    t4_save_png(t4_forward(generator, t4_randn(T4_SHAPE(64, LATENT))), path, .black = -1);
    t4_train(generator);
    t4_scope_end(scope);
    return !t4_error();
}

int main(int argc, char **argv) {
    if (!t4_dist_join())
        return 1;
    const char *folder = "/usr/share/datasets/fashion-mnist", *samples = "dcgan.png";
    int steps = 2000;
    int64_t seed = 0;
    T4Flag flags[] = {
        T4_FLAG("data", &folder, "a folder of pictures, IDX or CIFAR files", .value_name = "DIR"),
        T4_FLAG("samples", &samples, "a PNG, written at the start and the end",
                .value_name = "FILE"),
        T4_FLAG("steps", &steps, "training steps", .min = 1),
        T4_FLAG("seed", &seed, "for the weights, the order and the noise"),
        {0},
    };
    T4CommandLine line = t4_parse_flags(argc, argv, flags, .usage = "dcgan [OPTION]...");
    if (line.finished)
        return line.exit_status;

    t4_seed(seed);
    T4Dataset *data = t4_open_dataset(folder, .size = SIZE, .train_only = true);
    T4Loader *loader = t4_loader(data, BATCH, .endless = true, .normalization = T4_SIGNED_RANGE);
    int64_t channels = t4_dataset_info(data).sample_shape.dims[0];
    T4Module *generator = make_generator(channels), *discriminator = make_discriminator(channels);
    save_samples(generator, samples); // so that a bad path fails now, and not after training
    train(generator, discriminator, loader, steps);
    if (save_samples(generator, samples))
        t4_note("the samples are in %s", samples);

    t4_free_module(discriminator);
    t4_free_module(generator);
    t4_loader_free(loader);
    t4_dataset_free(data);
    return t4_error() ? 1 : 0;
}
