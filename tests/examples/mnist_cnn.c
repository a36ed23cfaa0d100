#include "data/files.h"
#include "harness/program.h"

#include <string.h>
#include <unistd.h>

#define MNIST_CNN(...) \
    run_program("mnist_cnn", "--data", scratch_path("set"), "--epochs=1", __VA_ARGS__)

TEST(mnist_cnn_gives_the_same_weights_for_the_same_seed, .cpu_only = true) {
    idx_folder("set", 6, 4, 28);
    Outcome first = MNIST_CNN("--out", scratch_path("a"));
    ck_assert_msg(first.status == 0, "%s", first.errors);
    ck_assert(strncmp(first.output, "test accuracy ", 14) == 0 && strstr(first.output, ".00%\n"));
    ck_assert_int_eq(MNIST_CNN("--out", scratch_path("b"), "--resume").status, 0);
    ck_assert_int_eq(MNIST_CNN("--out", scratch_path("c"), "--seed=1").status, 0);
    ck_assert(same_file(scratch_path("a/model.safetensors"), scratch_path("b/model.safetensors")));
    ck_assert(!same_file(scratch_path("a/model.safetensors"), scratch_path("c/model.safetensors")));

    Outcome again = MNIST_CNN("--out", scratch_path("a"));
    ck_assert(again.status == 1 && strstr(again.errors, "already holds a run"));
    again = MNIST_CNN("--out", scratch_path("a"), "--resume");
    ck_assert_str_eq(again.errors, "resuming at step 1\n");
    ck_assert_str_eq(again.output, first.output);
    ck_assert_str_eq(MNIST_CNN("--seed=0").output, first.output);
}

static void assert_one_message(const char *cause) {
    Outcome outcome = MNIST_CNN("--out", scratch_path("run"));
    ck_assert_msg(outcome.status == 1 && strstr(outcome.errors, cause), "%s", outcome.errors);
    ck_assert_str_eq(strchr(outcome.errors, '\n'), "\n");
    ck_assert(!*outcome.output && access(scratch_path("run/model.safetensors"), F_OK) != 0);
}

TEST(mnist_cnn_gives_one_message_for_bad_data, .cpu_only = true) {
    assert_one_message("cannot open the data folder");
    idx_folder("set", 6, 4, 28);
    Bytes labels = idx_labels(6);
    write_bytes("set/train-labels-idx1-ubyte", (Bytes){labels.bytes, labels.size - 1});
    assert_one_message("truncated");
    write_bytes("set/train-labels-idx1-ubyte", idx_labels(7));
    assert_one_message("has 7 labels");
    labels.bytes[9] = 77;
    write_bytes("set/train-labels-idx1-ubyte", labels);
    assert_one_message("77");
}
