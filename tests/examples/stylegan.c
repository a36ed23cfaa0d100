#include "data/files.h"
#include "harness/program.h"

#include <string.h>
#include <unistd.h>

#define TRAIN(out, ...)                                                                         \
    run_program("stylegan", "train", "--data", scratch_path("set"), "--out", scratch_path(out), \
                "--size=16", "--latent=8", "--channel-max=4", "--layers=3", "--margin=1",       \
                "--batch=4", __VA_ARGS__)
#define USE(command, run, out, ...)                                                              \
    run_program("stylegan", command, "--model", scratch_path(run "/model.safetensors"), "--out", \
                scratch_path(out), __VA_ARGS__)

// Fewer than a batch, none of them square, and one of them gray.
static void write_photos(void) {
    write_picture("set/cold/1.png", 40, 17, 0x2040E0);
    write_picture("set/cold/2.png", 9, 12, 0x808080);
    write_picture("set/warm/1.png", 20, 33, 0xE04020);
}

static Tensor4D *saved(const char *name, const char *tensor) {
    T4TensorFile *file = t4_tensor_file_open(scratch_path(name));
    Tensor4D *values = t4_tensor_file_read(file, tensor);
    t4_tensor_file_close(file);
    return values;
}

TEST(stylegan_resumes_exactly, .cpu_only = true, .seeds = 2) {
    write_photos();
    const char *arch = test_seed() ? "--arch=stylegan3-r" : "--arch=stylegan2";
#define RECIPE \
    arch, "--conditional", "--micro-batch=2", "--ada-target=-1", "--ada-images=100", "--blur=1"
    assert_says(TRAIN("whole", RECIPE, "--kimg=0.068"), 0, "trained on 68 images");
    assert_says(TRAIN("halves", RECIPE, "--kimg=0.04"), 0, "trained on 40 images");
    ck_assert_double_gt(t4_item(saved("halves/checkpoint.safetensors", "ada.p")), 0);
    assert_says(TRAIN("halves", RECIPE, "--kimg=0.068", "--resume"), 0, "resuming at step 10");
    const char *files[] = {"checkpoint.safetensors", "model.safetensors", "metrics.jsonl",
                           "real.png", "samples-000000068.png"};
    for (int i = 0; i < LENGTH(files); i++)
        ck_assert_msg(same_file(scratch_path(test_format("whole/%s", files[i])),
                                scratch_path(test_format("halves/%s", files[i]))),
                      "%s differs", files[i]);
    assert_says(TRAIN("halves", RECIPE, "--resume", "--r1-weight=3"), 1,
                "r1-weight: was 1, and is now 3");
}

// Adam's second moments show the size of the gradients, which its steps hide.
TEST(stylegan_averages_the_gradients_of_micro_batches, .cpu_only = true) {
    write_photos();
    double sizes[2];
    for (int i = 0; i < 2; i++) {
        assert_says(TRAIN(i ? "split" : "whole", "--batch=64", "--kimg=0.064", "--r1-weight=0",
                          "--g-lr=0", i ? "--micro-batch=8" : "--micro-batch=64"),
                    0, "trained");
        sizes[i] = t4_item(
            t4_sum(saved(i ? "split/checkpoint.safetensors" : "whole/checkpoint.safetensors",
                         "discriminator_adam.0.exp_avg_sq")));
    }
    ck_assert_double_eq_tol(log2(sizes[1] / sizes[0]), 0, 2);
}

TEST(stylegan_generates_interpolates_and_projects, .cpu_only = true) {
    write_photos();
    assert_says(TRAIN("run", "--conditional", "--kimg=0.2"), 0, "3 pictures [3,16,16]");
    assert_says(USE("generate", "run", "row", "--count=3", "--seed=4"), 0, "wrote 3 pictures");
    const char *picture = scratch_path("row/seed000005-class1.png");
    assert_shape(t4_load_picture(picture), 3, 16, 16);
    ck_assert(access(scratch_path("row/grid.png"), F_OK) != 0);

    assert_says(USE("interpolate", "run", "film", "--seeds=4,5", "--frames=2"), 0,
                "wrote 3 frames");
    assert_close(t4_load_picture(scratch_path("film/frame000002.png")), t4_load_picture(picture),
                 2e-3);

    assert_says(
        USE("generate", "run", "mean", "--seeds=9,2", "--truncation=0", "--class=0", "--grid"), 0,
        "wrote 2");
    ck_assert(same_file(scratch_path("mean/seed000009-class0.png"),
                        scratch_path("mean/seed000002-class0.png")));
    ck_assert(access(scratch_path("mean/grid.png"), F_OK) == 0);

    assert_says(USE("project", "run", "found", "--steps=200", "--candidates=16", picture), 0,
                "PSNR");
    Tensor4D *found = t4_load_picture(scratch_path("found/projected.png"));
    ck_assert_double_lt(t4_item(t4_mse_loss(found, t4_load_picture(picture))), 1e-3); // 30 dB
    assert_shape(saved("found/w.safetensors", "w"), 1, 8);

    assert_says(USE("generate", "run", "none", "--class=2"), 1, "has classes 0 to 1");
    assert_says(USE("generate", "run", "none", "--seeds=1,,2"), 1, "is not a list");
    ck_assert(access(scratch_path("none"), F_OK) != 0);
}

TEST(stylegan_starts_from_other_weights_only_if_they_fit, .cpu_only = true) {
    write_photos();
    assert_says(TRAIN("run", "--kimg=0.008"), 0, "trained");
    const char *checkpoint = scratch_path("run/checkpoint.safetensors");
    assert_says(
        TRAIN("tuned", "--kimg=0.004", "--seed=1", "--g-lr=0", "--d-lr=0", "--weights", checkpoint),
        0, "trained");
    const char *names[] = {"generator.synthesis.b4.const", "discriminator.b4.fc.weight"};
    for (int i = 0; i < LENGTH(names); i++)
        assert_equal(saved("tuned/checkpoint.safetensors", names[i]),
                     saved("run/checkpoint.safetensors", names[i]));

    assert_says(
        TRAIN("other", "--arch=stylegan3-t", "--weights", scratch_path("run/model.safetensors")), 1,
        "missing");
    assert_says(
        run_program("stylegan", "generate", "--model", checkpoint, "--out", scratch_path("other")),
        1, "is a checkpoint");
    assert_says(TRAIN("set/.", "--kimg=0.004"), 1, "is the data's folder");
    assert_says(TRAIN("other", "--size=24"), 1, "size 24 is not a power of two");
    assert_says(TRAIN("other", "--batch=6"), 1, "a batch of 6 cannot be split");
    ck_assert_int_eq(rmdir(scratch_path("other")), 0); // so it is empty
}
