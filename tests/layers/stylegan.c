// The networks' values and gradients are in conformance/cases/stylegan.
#include "harness/harness.h"

#include <string.h>

enum { ARCHS = 3 };

static T4StyleganConfig tiny(T4StyleganArch arch) {
    T4StyleganConfig config = t4_stylegan_small(arch, 16);
    config.latent = 6;
    config.channel_base = 64;
    config.channel_max = 6;
    config.layers = 4;
    return config;
}

// The reference cases hold filters that SciPy designed.
TEST(stylegan3_designs_the_reference_filters, .seeds = 2) {
    T4StyleganConfig config = tiny(test_seed() ? T4_STYLEGAN3_R : T4_STYLEGAN3_T);
    config.channel_base = 96;
    config.channel_max = 9;
    config.layers = 5;
    T4Module *generator = t4_stylegan_generator(config);
    T4TensorFile *file = t4_tensor_file_open(
        test_format("tests/conformance/cases/stylegan/generator-0%d.safetensors", 3 + test_seed()));
    T4Tensors buffers = t4_buffers(generator);
    int filters = 0;
    for (int i = 0; i < buffers.count; i++) {
        if (!strstr(buffers.names[i], "_filter"))
            continue;
        filters++;
        assert_close(buffers.tensors[i],
                     t4_tensor_file_read(file, test_format("in.param.%s", buffers.names[i])), 1e-6);
    }
    ck_assert_int_eq(filters, 2 * config.layers);
    t4_tensor_file_close(file);
    t4_free_module(generator);
}

TEST(a_generator_is_rebuilt_from_its_names_and_shapes, .seeds = 4 * ARCHS) {
    T4StyleganConfig config = tiny(test_seed() % ARCHS), found;
    config.size = RANDOM_CHOICE(16, 32);
    config.channels = RANDOM_CHOICE(1, 3);
    config.classes = RANDOM_CHOICE(0, 3);
    config.mapping_layers = random_int(1, 11);
    config.channel_base = random_int(32, 140);
    config.channel_max = random_int(2, 12);
    config.layers = random_int(4, 11);
    config.margin = random_int(0, 3);
    T4Module *generator = t4_stylegan_generator(config);
    t4_eval(generator);
    T4TensorWriter *writer = t4_tensor_writer();
    t4_tensor_writer_add_module(writer, "", generator);
    t4_tensor_writer_add(writer, "synthesis.b8.resample_filter", t4_ones(T4_SHAPE(4, 4)));
    t4_tensor_writer_save(writer, scratch_path("generator"));

    T4Module *loaded = t4_load_stylegan_generator(scratch_path("generator"), true, &found);
    Tensor4D *inputs[] = {t4_randn(T4_SHAPE(2, config.latent)), t4_randint(T4_SHAPE(2), 0, 3)};
    int count = config.classes ? 2 : 1;
    assert_equal(t4_call_with(loaded, count, inputs), t4_call_with(generator, count, inputs));
    ck_assert(found.arch == config.arch && found.classes == config.classes && found.clamp);
    t4_free_module(loaded);
    t4_free_module(generator);
}

TEST(the_clamp_can_be_turned_off) {
    T4Module *generator = t4_stylegan_generator(tiny(T4_STYLEGAN2));
    t4_fill(t4_tensor_at(generator, "synthesis.b16.torgb.bias"), 1e4);
    t4_save_weights(generator, scratch_path("generator"));
    for (int clamp = 0; clamp < 2; clamp++) {
        T4Module *loaded = t4_load_stylegan_generator(scratch_path("generator"), clamp, NULL);
        ck_assert_int_eq(t4_item(t4_amax(t4_forward(loaded, t4_randn(T4_SHAPE(1, 6))))) < 1e3,
                         clamp);
        t4_free_module(loaded);
    }
    t4_free_module(generator);
}

TEST(moving_the_input_transform_moves_the_picture, .seeds = 2) {
    T4StyleganConfig config = tiny(test_seed() ? T4_STYLEGAN3_R : T4_STYLEGAN3_T);
    config.margin = 10;
    T4Module *generator = t4_stylegan_generator(config);
    Tensor4D *z = t4_randn(T4_SHAPE(2, config.latent)), *before = t4_forward(generator, z);
    t4_assign(t4_tensor_at(generator, "synthesis.input.transform"),
              TENSOR(T4_SHAPE(3, 3), 1, 0, 2.0 / config.size, 0, 1, 0, 0, 0, 1));
    assert_close(t4_slice(t4_forward(generator, z), 3, .stop = -2), t4_slice(before, 3, .start = 2),
                 1e-2);
    t4_free_module(generator);
}

TEST(noise_is_fresh_only_in_training) {
    T4Module *synthesis = t4_stylegan_synthesis(tiny(T4_STYLEGAN2));
    t4_fill(t4_tensor_at(synthesis, "b8.conv0.noise_strength"), 1);
    Tensor4D *w = t4_randn(T4_SHAPE(1, 6));
    ck_assert_double_gt(t4_item(t4_mse_loss(t4_forward(synthesis, w), t4_forward(synthesis, w))),
                        1e-3);
    t4_eval(synthesis);
    assert_equal(t4_forward(synthesis, w), t4_forward(synthesis, w));
    t4_free_module(synthesis);
}

TEST(magnitudes_move_only_when_asked) {
    T4Module *synthesis = t4_stylegan_synthesis(tiny(T4_STYLEGAN3_T));
    Tensor4D *w = t4_randn(T4_SHAPE(2, 6)),
             *magnitude = t4_tensor_at(t4_child(synthesis, 1), "magnitude_ema");
    t4_forward(synthesis, w);
    assert_values(magnitude, 1);
    t4_call(synthesis, w, t4_scalar(0.75));
    Tensor4D *power = t4_mean(t4_square(t4_forward(t4_module_at(synthesis, "input"), w)));
    assert_close(magnitude, t4_affine(power, 0.25, 0.75), 1e-5);
    t4_free_module(synthesis);
}

TEST(a_skipped_step_leaves_a_running_mean_alone) {
    Tensor4D *mean = t4_scalar(4), *x = t4_scalar(0, .requires_grad = true);
    T4Optimizer *sgd = t4_sgd(T4_TENSORS(x));
    t4_update_running_mean(mean, t4_scalar(NAN), t4_scalar(0.5));
    t4_backward(t4_mul(x, mean), sgd);
    t4_step(sgd);
    assert_values(mean, 4);
    t4_free_optimizer(sgd);
}

TEST(networks_refuse_what_does_not_fit) {
    assert_fails(t4_stylegan_generator(t4_stylegan_small(T4_STYLEGAN2, 48)),
                 "size 48 is not a power of two");
    assert_fails(t4_stylegan_discriminator(t4_stylegan_full(T4_STYLEGAN2, 2048)), "size 2048");
    assert_fails(t4_load_stylegan_generator("tests/fixtures/checkpoint-v1.safetensors", true, NULL),
                 "is a checkpoint");
    assert_fails(
        t4_load_stylegan_generator("tests/conformance/cases/ops/abs-01.safetensors", true, NULL),
        "holds no StyleGAN generator");
    T4StyleganConfig config = tiny(T4_STYLEGAN2);
    config.classes = 2;
    T4Module *generator = t4_stylegan_generator(config),
             *critic = t4_stylegan_discriminator(config);
    Tensor4D *z = t4_zeros(T4_SHAPE(6, 6)), *labels = t4_zeros(T4_SHAPE(6), .dtype = T4_I64);
    assert_fails(t4_forward(generator, z), "z and labels");
    assert_fails(t4_forward(t4_module_at(generator, "synthesis"), t4_unsqueeze(z, 1)), "[N,6,6]");
    assert_fails(t4_call(critic, z, labels), "are not [6,3,16,16]");
    assert_fails(t4_call(critic, t4_call(generator, z, labels), labels), "not a multiple");
    t4_free_module(critic);
    t4_free_module(generator);
}
