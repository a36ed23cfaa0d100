// The conformance program must notice what is wrong with a case.
#include "harness/program.h"

#include <string.h>

static const char *const CASE = "tests/conformance/cases/ops/snake-02.safetensors";

// Copies the case into the scratch folder with one tensor changed, or dropped if that gives NULL,
// and with one entry of the metadata replaced.
typedef struct {
    const char *tensor;
    Tensor4D *(*change)(Tensor4D *x);
    const char *key, *value;
} Edit;

static Outcome run_edited(Edit edit) {
    T4TensorFile *file = t4_tensor_file_open(CASE);
    T4TensorWriter *writer = t4_tensor_writer();
    for (int i = 0; i < t4_tensor_file_count(file); i++) {
        const char *name = t4_tensor_file_at(file, i)->name;
        Tensor4D *tensor = t4_tensor_file_read(file, name);
        if (edit.tensor && strcmp(name, edit.tensor) == 0)
            tensor = edit.change(tensor);
        if (tensor)
            t4_tensor_writer_add(writer, name, tensor);
    }
    const char *keys[] = {"op", "attrs", "tolerance"};
    for (int i = 0; i < LENGTH(keys); i++) {
        bool replaced = edit.key && strcmp(keys[i], edit.key) == 0;
        t4_tensor_writer_metadata(writer, keys[i],
                                  replaced ? edit.value : t4_tensor_file_metadata(file, keys[i]));
    }
    assert_succeeds(t4_tensor_writer_save(writer, scratch_path("case.safetensors")));
    t4_tensor_file_close(file);
    return run_program("conformance", scratch_path(""));
}

static void assert_case_fails(Outcome outcome, const char *reason) {
    ck_assert_int_eq(outcome.status, 1);
    ck_assert_msg(strstr(outcome.output, reason), "no \"%s\" in: %s", reason, outcome.output);
    ck_assert(strstr(outcome.output, "\n0 passed, 1 failed\n"));
}

// The case's tolerance is 1e-4.
static Tensor4D *barely_changed(Tensor4D *x) {
    return t4_mul_scalar(x, 1 + 0.7e-4);
}

static Tensor4D *spoiled(Tensor4D *x) {
    return t4_mul_scalar(x, 1 + 1.3e-4);
}

static Tensor4D *not_a_number(Tensor4D *x) {
    return t4_full_like(x, NAN);
}

static Tensor4D *infinite(Tensor4D *x) {
    return t4_full_like(x, INFINITY);
}

static Tensor4D *dropped(Tensor4D *x) {
    (void)x;
    return NULL;
}

TEST(conformance_passes_a_case_within_its_tolerance, .cpu_only = true) {
    Outcome outcome = run_edited((Edit){"out", .change = barely_changed});
    ck_assert_str_eq(outcome.output, "1 passed, 0 failed\n");
    ck_assert_int_eq(outcome.status, 0);
}

TEST(conformance_fails_any_spoiled_result, .cpu_only = true) {
    const char *names[] = {"out",     "grad.x",      "grad.alpha", "grad.beta",
                           "grad2.x", "grad2.alpha", "grad2.beta", "grad2.dout"};
    for (int i = 0; i < LENGTH(names); i++)
        assert_case_fails(run_edited((Edit){names[i], .change = spoiled}),
                          test_format(" %s is off by", names[i]));
    assert_case_fails(run_edited((Edit){"grad.x", .change = not_a_number}), "grad.x is off by");
    assert_case_fails(run_edited((Edit){"out", .change = infinite}), "out is off by");
    assert_case_fails(run_edited((Edit){"out", .change = t4_flatten}), "out has shape");
}

TEST(conformance_fails_a_case_that_it_cannot_run, .cpu_only = true) {
    const char *names[] = {"in.x", "out", "dout", "probe.alpha"};
    for (int i = 0; i < LENGTH(names); i++)
        assert_case_fails(run_edited((Edit){names[i], .change = dropped}), names[i]);
    assert_case_fails(run_edited((Edit){.key = "op", "adder"}), "\"adder\" is unknown");
    assert_case_fails(run_edited((Edit){.key = "op", "pow"}), "\"exponent\" is missing");
    assert_case_fails(run_edited((Edit){.key = "attrs", "{"}), "not a JSON object");
    assert_case_fails(run_edited((Edit){.key = "tolerance", "inf"}), "not a tolerance");
    scratch_file("case.safetensors", "short", 5);
    assert_case_fails(run_program("conformance", scratch_path("")), "case.safetensors");
}

TEST(conformance_fails_an_empty_or_missing_folder, .cpu_only = true) {
    Outcome empty = run_program("conformance", scratch_path(""));
    ck_assert(empty.status == 1 && strstr(empty.errors, "no .safetensors cases"));
    Outcome missing = run_program("conformance", scratch_path("absent"));
    ck_assert(missing.status == 1 && strstr(missing.errors, "absent"));
}
