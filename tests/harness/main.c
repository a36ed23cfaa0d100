// Hands the registered tests to Check: a suite for each file, and a case for each test.
//
// Check forks for each test, and neither OpenMP nor CUDA survives a fork, so only the children may
// call the library.
#include "run.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { TIMEOUT_SECONDS = 600 }; // only there to end a hang
enum { SEEDS_A_ROUND = 1000 };

static const char *const ISAS[] = {"baseline", "avx2", "avx512"};
static const int THREAD_COUNTS[] = {1, 3, 16};

// In memory shared with the children, so that it tells where one of them failed or crashed.
typedef struct {
    const Test *test;
    TTest for_check;
    bool running;
    int seed, threads;
    char isa[16], description[400];
} Run;

static Test *first_test, **after_last_test = &first_test;
static int test_count;
static Run *runs, *current;

#ifdef T4_UNCACHED
// A request for more than the machine has gets NULL, as it does without AddressSanitizer.
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void) {
    return "allocator_may_return_null=1";
}
#endif

void register_test(Test *test) {
    *after_last_test = test;
    after_last_test = &test->next;
    test_count++;
}

int test_seed(void) {
    return current->seed;
}

void describe_case(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current->description, sizeof current->description, format, arguments);
    va_end(arguments);
}

// ---- In the child

static const char *device_name(void) {
    const char *name = getenv("T4_TEST_DEVICE");
    return name && *name ? name : "cpu";
}

typedef void Check(const void *context);

static void under_thread_counts(bool each, Check *check, const void *context) {
    int usual = t4_threads();
    each = each && t4_current_device() == T4_CPU;
    for (int i = 0; i < (each ? LENGTH(THREAD_COUNTS) : 1); i++) {
        t4_set_threads(current->threads = each ? THREAD_COUNTS[i] : usual);
        snprintf(current->isa, sizeof current->isa, "%s", t4_isa());
        check(context);
        ck_assert_msg(!t4_error(), "the test left an error: %s", t4_error());
    }
    t4_set_threads(usual);
}

static void under_variants(bool each_isa, bool each_count, Check *check, const void *context) {
    if (!each_isa || t4_current_device() != T4_CPU) {
        under_thread_counts(each_count, check, context);
        return;
    }
    const char *usual = t4_isa();
    for (int i = 0; i < LENGTH(ISAS) && t4_set_isa(ISAS[i]); i++)
        under_thread_counts(each_count, check, context);
    t4_clear_error(); // from the first that the processor lacks
    t4_set_isa(usual);
}

void under_each_isa_and_thread_count(Check *check, const void *context) {
    ck_assert_msg(!t4_error(), "the test left an error: %s", t4_error());
    under_variants(true, true, check, context);
}

static void run_once(const Test *test, int seed) {
    current->seed = seed;
    current->description[0] = '\0';
    t4_set_precision(T4_PRECISION_FP32);
    const char *round = getenv("T4_TEST_ROUND");
    long start = seed + SEEDS_A_ROUND * (round ? strtol(round, NULL, 10) : 0);
    t4_seed(start);
    srand48(start);

    size_t before = bytes_in_use();
    T4Scope scope = t4_scope_begin();
    test->body();
    t4_scope_end(scope);
    ck_assert_msg(t4_synchronize(), "the test left an error: %s", t4_error());
    ck_assert_msg(bytes_in_use() <= before, "the test leaked %zu bytes", bytes_in_use() - before);
    release_resources();
}

static void run_seeds(const void *context) {
    const Test *test = context;
    for (int seed = 0; seed == 0 || seed < test->seeds; seed++)
        run_once(test, seed);
}

static void run_test(int index) {
    current = &runs[index];
    const Test *test = current->test;
    t4_print_errors(false);
    t4_clear_error();
    ck_assert_msg(t4_set_device_named(device_name()), "%s", t4_error());
    current->running = true;
    under_variants(test->each_isa, test->each_thread_count, run_seeds, test);
    current->running = false;
}

// ---- In the parent

static bool is_wanted(const Test *test, char **patterns) {
    if (strcmp(device_name(), "cpu") == 0 ? test->gpu_only : test->cpu_only)
        return false;
    for (char **pattern = patterns; *pattern; pattern++)
        if (strstr(test->name, *pattern) || strstr(test->file, *pattern))
            return true;
    return !*patterns;
}

static SRunner *make_runner(char **patterns) {
    SRunner *runner = srunner_create(NULL);
    Suite *suite = NULL;
    int index = 0;
    for (const Test *test = first_test; test; test = test->next) {
        if (!is_wanted(test, patterns))
            continue;
        if (!suite || strcmp(test->file, runs[index - 1].test->file) != 0)
            srunner_add_suite(runner, suite = suite_create(test->file));
        runs[index] = (Run){test, .for_check = {test->name, run_test, test->file, test->line}};
        TCase *tcase = tcase_create(test->name);
        tcase_set_timeout(tcase, TIMEOUT_SECONDS);
        tcase_add_loop_test(tcase, &runs[index].for_check, index, index + 1);
        suite_add_tcase(suite, tcase);
        index++;
    }
    return runner;
}

static void describe_failures(void) {
    for (const Run *run = runs; run < runs + test_count; run++)
        if (run->running)
            printf("%s failed with seed %d, %s, %d threads%s%s\n", run->test->name, run->seed,
                   run->isa, run->threads, *run->description ? ": " : "", run->description);
}

// Arguments choose the tests whose name or file holds one of them.
int main(int argc, char **argv) {
    (void)argc;
    runs = mmap(NULL, (test_count + 1) * sizeof *runs, PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (runs == MAP_FAILED || !open_scratch()) {
        perror("tests");
        return EXIT_FAILURE;
    }
    SRunner *runner = make_runner(argv + 1);
    srunner_run_all(runner, CK_ENV);
    describe_failures();
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    close_scratch();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
