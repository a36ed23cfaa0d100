// The library reads these variables at a process's first operation, which each test here precedes.
#include "harness/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TEST(check_finite_names_the_first_culprit, .cpu_only = true) {
    setenv("T4_CHECK_FINITE", "1", true);
    Tensor4D *x = t4_set_requires_grad(VECTOR(0, 3e38, 3e38), true);
    assert_succeeds(t4_relu(x) && !t4_error());
    t4_exp(t4_log(x));
    assert_error("log: ", "[3]", "NaN or infinity");
    t4_grad(t4_sum(t4_sqrt(x)), x);
    assert_error("sqrt backward: ", "NaN or infinity");
    t4_cast(x, T4_F16);
    assert_error("cast: ", "NaN or infinity");
}

static void profile_and_exit(const char *report) {
    setenv("T4_PROFILE", "1", true);
    Tensor4D *x = t4_ones(T4_SHAPE(500, 500), .requires_grad = true);
    t4_grad(t4_var(t4_tanh(t4_tanh(x))), x);
    exit(freopen(report, "w", stderr) ? EXIT_SUCCESS : EXIT_FAILURE);
}

TEST(the_profile_counts_outermost_calls_and_their_memory, .cpu_only = true) {
    const char *report = scratch_path("report");
    pid_t child = fork();
    if (child == 0)
        profile_and_exit(report);
    int status = -1;
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);

    char text[4000] = "";
    FILE *file = fopen(report, "re");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_gt(fread(text, 1, sizeof text - 1, file), 0);
    fclose(file);
    ck_assert(strstr(text, "\ntanh backward ") && strstr(text, "\nvar ") && strstr(text, "peak"));
    ck_assert_msg(!strstr(text, "\nsquare  "), "what var calls is listed too");
    char *row = strstr(text, "\ntanh  ");
    ck_assert_ptr_nonnull(row);
    ck_assert_int_eq(strtol(row + strlen("\ntanh"), &row, 10), 2);
    ck_assert_mem_eq(strchr(row, '\n') - strlen(" 1.000"), " 1.000", strlen(" 1.000"));
}
