#include "data/files.h"
#include "harness/program.h"

#include <string.h>

TEST(dcgan_trains_and_saves_a_grid, .cpu_only = true) {
    const char *samples = scratch_path("samples.png");
    Outcome outcome = run_program("dcgan", "--data", scratch_path("set"), "--samples", samples);
    ck_assert(outcome.status == 1 && strstr(outcome.errors, "cannot open the data folder"));

    outcome = run_program("dcgan", "--data", idx_folder("set", 6, 0, 28), "--samples", samples,
                          "--steps=2");
    assert_says(outcome, 0, "the samples are in");
    Tensor4D *grid = t4_load_picture(samples, .channels = 1);
    assert_shape(grid, 1, 8 * 34 - 2, 8 * 34 - 2);
    ck_assert_double_gt(t4_item(t4_var(grid)), 0);
}

TEST(dcgan_refuses_a_bad_path_before_training, .cpu_only = true) {
    assert_says(run_program("dcgan", "--data", idx_folder("idx", 4, 0, 28), "--steps=1000000",
                            "--samples", scratch_path("missing/samples.png")),
                1, "cannot write");
}
