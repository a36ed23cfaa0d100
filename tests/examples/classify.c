#include "data/files.h"
#include "harness/program.h"

#include <string.h>
#include <unistd.h>

#define TRAIN(out, ...)                                                                  \
    run_program("classify", "train", "--data", scratch_path("set"), "--size=8", "--out", \
                scratch_path(out), __VA_ARGS__)

static void write_photos(void) {
    for (int i = 0; i < 5; i++) {
        write_picture(test_format("set/red \"&\"\t写/%d.png", i), 9 + i, 12,
                      0xC00000 + 0x0A0A0A * i);
        write_picture(test_format("set/blue/%d.png", i), 20, 5 + i, 0x0000C0 + 0x0A0A0A * i);
    }
}

TEST(classify_learns_from_a_few_pictures_and_predicts, .cpu_only = true) {
    write_photos();
    assert_says(TRAIN("run", "--epochs=6"), 0, "red \"&\"\\t写\ntest accuracy 100.00%\n");
    ck_assert(strstr(read_text(scratch_path("run/classes.jsonl")), "\"red \\\"&\\\"\\t写\""));
    assert_shape(t4_load_picture(scratch_path("run/inputs.png")), 3, 28, 28);

    const char *model = scratch_path("run/model.safetensors");
    const char *red = write_picture("new\n.png", 50, 30, 0xE01010),
               *blue = scratch_path("set/blue/0.png");
    const char *broken = ORDINARY "broken/cut-short.jpg";
    Outcome outcome = run_program("classify", "predict", "--model", model, red, broken, blue);
    assert_says(outcome, 1, "cut-short.jpg: it is cut short");
    assert_says(outcome, 1, test_format("%s\\n.png\tred \"&\"\\t写\t", scratch_path("new")));
    assert_says(outcome, 1, test_format("\n%s\tblue\t", blue));
    assert_says(run_program("classify", "predict", "--model",
                            scratch_path("run/checkpoint.safetensors"), red),
                1, "is a checkpoint");

    assert_says(TRAIN("run", "--resume", "--no-flip"), 1, "flip: was 1, and is now 0");
    assert_says(TRAIN("run", "--resume", "--cutout=2"), 1, "cutout: was 0, and is now 2");
    write_picture("set/green/1.png", 8, 8, 0x00FF00);
    assert_says(TRAIN("run", "--resume"), 1, "classes: was 2, and is now 3");
    assert_says(TRAIN("tuned", "--epochs=1", "--weights", model), 0, "test accuracy");
}

TEST(classify_stops_before_training_on_bad_input, .cpu_only = true) {
    write_picture("set/1.png", 8, 8, 0);
    assert_says(TRAIN("run", "--epochs=1"), 1, "needs two classes");
    write_picture("set/blue/0.png", 8, 8, 0);
    write_picture("set/green/0.png", 8, 8, 0);
    assert_says(TRAIN("run", "--epochs=1"), 1, "one picture in each class");
    write_photos();
    write_text("set/blue/a.jpg", "");
    assert_says(TRAIN("run", "--epochs=1"), 1, "a.jpg: it is empty");
    assert_says(
        TRAIN("run", "--skip-unreadable", "--weights", "tests/fixtures/checkpoint-v1.safetensors"),
        1, "is a checkpoint");
    const char *other = "tests/conformance/cases/ops/abs-01.safetensors";
    assert_says(TRAIN("run", "--skip-unreadable", "--weights", other), 1, "0.0.weight: missing");
    assert_says(run_program("classify", "predict", "--model", other, "a.png"), 1,
                "was not made by `classify train`");
    ck_assert_int_eq(rmdir(scratch_path("run")), 0); // so it is empty
    assert_says(run_program("classify", "fit"), 2, "Usage");
}
