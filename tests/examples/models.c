// The small examples and the benchmark, run as a user runs them.
#include "harness/program.h"

#include <stdlib.h>
#include <string.h>

static const char *device(void) {
    return t4_current_device() == T4_CPU ? "cpu" : "cuda";
}

TEST(custom_op_checks_its_gradients_and_finds_the_line) {
    Outcome outcome = run_program("custom_op", "--device", device());
    ck_assert_msg(outcome.status == 0, "%s", outcome.errors);
    ck_assert_ptr_nonnull(strstr(outcome.output, "gradients match"));
    ck_assert_ptr_nonnull(strstr(outcome.output, "slope 2.0, intercept -1.0\n"));
}

TEST(the_autoencoders_loss_falls_tenfold) {
    Outcome outcome = run_program("autoencoder_1d", "--device", device(), "--steps", "100");
    ck_assert_msg(outcome.status == 0, "%s", outcome.errors);
    ck_assert_double_ge(strtod(strchr(outcome.output, ':') + 1, NULL), 10);
}

TEST(bench_ends_on_the_workload_and_its_time, .cpu_only = true) {
    Outcome outcome = run_program("bench", "step", "lenet", "--seconds", "0");
    ck_assert_msg(outcome.status == 0, "%s", outcome.errors);
    ck_assert_int_eq(strncmp(outcome.output, "lenet ", 6), 0);
    ck_assert_double_gt(strtod(outcome.output + 6, NULL), 0);

    outcome = run_program("bench", "step", "alexnet");
    ck_assert_int_eq(outcome.status, 2);
    ck_assert_ptr_nonnull(strstr(outcome.errors, "no workload \"alexnet\""));
}
