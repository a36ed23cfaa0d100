// The examples on the GPU. A resumed run takes its first steps plainly, where an unbroken one has
// graphs by then, so equal weights also show that the two agree.
#include "data/files.h"
#include "harness/program.h"

static void assert_ran(Outcome outcome) {
    ck_assert_msg(outcome.status == 0, "%s", outcome.errors);
}

TEST(mnist_cnn_gives_the_same_weights_twice_on_the_gpu, .gpu_only = true) {
    const char *runs[] = {"first", "second"};
    idx_folder("set", 3, 2, 28);
    for (int i = 0; i < LENGTH(runs); i++)
        assert_ran(run_program("mnist_cnn", "--device=cuda", "--epochs=3", "--data",
                               scratch_path("set"), "--out", scratch_path(runs[i])));
    ck_assert(same_file(scratch_path("first/model.safetensors"),
                        scratch_path("second/model.safetensors")));
}

static void train_gan(const char *run, const char *device, int steps) {
    assert_ran(run_program("stylegan", "train", "--data", scratch_path("set"), "--out",
                           scratch_path(run), "--device", device,
                           test_format("--kimg=%g", steps * 0.002), "--batch=2", "--size=16",
                           "--latent=4", "--channel-max=4", "--resume"));
}

TEST(stylegan_resumes_exactly_on_the_gpu_and_moves_between_devices, .gpu_only = true) {
    idx_folder("set", 6, 2, 16);
    train_gan("whole", "cuda", 9);
    train_gan("parts", "cuda", 7);
    train_gan("parts", "cuda", 9);
    ck_assert(same_file(scratch_path("whole/model.safetensors"),
                        scratch_path("parts/model.safetensors")));
    train_gan("parts", "cpu", 10);
    train_gan("parts", "cuda", 11);
}
