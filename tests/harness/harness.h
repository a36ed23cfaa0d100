// What every test file includes. A test registers itself, and its file is its suite:
//
//     TEST(relu_keeps_the_shape, .seeds = 20, .each_isa = true) {
//         Tensor4D *x = in_random_layout(random_tensor(random_shape(4, 9), T4_F32));
//         ck_assert(t4_same_shape(t4_shape(t4_relu(x)), t4_shape(x)));
//     }
//
// A test runs from the repository's root in a process of its own, inside a scope, with errors not
// printed, on the device that T4_TEST_DEVICE names. It fails if it leaves an error or leaks pool
// memory. Each ck_assert costs a system call, so keep them out of loops over many elements.
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include "tensor4d.h"

#include <check.h>

// ---- Tests

typedef struct Test {
    const char *name, *file;
    void (*body)(void);
    int line;
    int seeds;              // runs once for each seed below this
    bool each_isa;          // and under each instruction set that the processor has
    bool each_thread_count; // and on 1, 3 and 16 threads
    bool cpu_only;          // is left out on other devices
    bool gpu_only;          // is left out on the CPU
    struct Test *next;
} Test;

#define TEST(...) TEST_WITH_OPTIONS(__VA_ARGS__, .next = NULL)
#define TEST_WITH_OPTIONS(title, ...)                                               \
    static void test_##title(void);                                                 \
    __attribute__((constructor)) static void register_##title(void) {               \
        static Test test = {#title, __FILE__, test_##title, __LINE__, __VA_ARGS__}; \
        register_test(&test);                                                       \
    }                                                                               \
    static void test_##title(void)
void register_test(Test *test);

// The seed of this run, which the library's and the helpers' random numbers start from.
int test_seed(void);
// Describes the case at hand. The last description is shown if the test fails or crashes.
void describe_case(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Like the two options, for part of a test: a costly reference is then computed only once.
void under_each_isa_and_thread_count(void (*check)(const void *context), const void *context);

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

// ---- Things that last until the end of the run

// Zeroed memory, from outside the library's pools.
void *test_allocate(size_t count, size_t size);
char *test_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
// A path in a folder that starts empty. "" gives the folder.
const char *scratch_path(const char *name);
// Makes a file in that folder, and returns its path.
const char *scratch_file(const char *name, const void *bytes, size_t size);
// The path of one of this build's programs.
const char *program_path(const char *name);

// ---- Random cases

// Both ends are included.
int random_int(int low, int high);
double random_real(double low, double high);
bool random_bool(void);
#define RANDOM_CHOICE(...) \
    ((const int[]){__VA_ARGS__}[random_int(0, T4_COUNT(int, __VA_ARGS__) - 1)])
// Sizes from 1 to `largest`.
T4Shape random_shape(int rank, int largest);
// Standard normal; for an integer dtype, whole numbers that any of them can hold.
Tensor4D *random_tensor(T4Shape shape, T4Dtype dtype);
// Standard normal, f64, and requiring a gradient.
Tensor4D *random_leaf(T4Shape shape);

// STRIDED is a view with an offset and with gaps.
typedef enum { ROW_MAJOR, CHANNELS_LAST, WEIGHT_LAYOUT, STRIDED, LAYOUT_COUNT } Layout;
// The same values and history under other strides.
Tensor4D *in_layout(Tensor4D *x, Layout layout);
Tensor4D *in_random_layout(Tensor4D *x);

// ---- Values

// TENSOR(T4_SHAPE(2, 2), 1, 2, 3, 4) and VECTOR(1, 2, 3) are f32.
#define TENSOR(shape, ...) tensor_of_list(shape, T4_LIST(double, __VA_ARGS__))
#define VECTOR(...) TENSOR(T4_SHAPE(T4_COUNT(double, __VA_ARGS__)), __VA_ARGS__)
Tensor4D *tensor_of_list(T4Shape shape, int count, const double *values);
Tensor4D *tensor_of(const double *values, T4Shape shape, T4Dtype dtype);
// All elements in row-major order.
double *values_of(const Tensor4D *tensor);

// ---- Assertions

typedef struct {
    const char *file;
    int line;
    const char *expression;
} Site;
#define SITE(expression) ((Site){__FILE__, __LINE__, expression})

// The same shape, and |got - want| <= tolerance * (|want| + 0.01 * sqrt(n)) in the 2-norm. NaN
// never passes.
#define assert_close(got, want, tolerance) assert_close_at(SITE(#got), got, want, tolerance)
void assert_close_at(Site site, const Tensor4D *got, const Tensor4D *want, double tolerance);

// The same shape and exactly the same values, where NaN equals NaN.
#define assert_equal(got, want) assert_equal_at(SITE(#got), got, want)
void assert_equal_at(Site site, const Tensor4D *got, const Tensor4D *want);

// Exactly these values in row-major order, once they are rounded to got's dtype.
#define assert_values(got, ...) assert_values_at(SITE(#got), got, T4_LIST(double, __VA_ARGS__))
void assert_values_at(Site site, const Tensor4D *got, int count, const double *values);

#define assert_shape(got, ...) assert_shape_at(SITE(#got), got, T4_SHAPE(__VA_ARGS__))
void assert_shape_at(Site site, const Tensor4D *got, T4Shape want);

#define assert_succeeds(call) ck_assert_msg(call, "%s failed: %s", #call, t4_error())

// There is an error, and its message holds each of the given texts. Clears it.
#define assert_error(...) assert_error_at(SITE("error"), true, T4_LIST(const char *, __VA_ARGS__))
// The same, after a call that has to give NULL or false.
#define assert_fails(call, ...) \
    assert_error_at(SITE(#call), !(call), T4_LIST(const char *, __VA_ARGS__))
void assert_error_at(Site site, bool failed, int count, const char *const *parts);

// Runs `work` again and again, each time in a scope and with a later allocation failing, until it
// gets through. Each failure has to be reported as one, and leak nothing.
#define assert_survives_failed_allocations(work) assert_survives_at(SITE(#work), work)
void assert_survives_at(Site site, void (*work)(void));

// Pool memory in use on the host and on the current device.
size_t bytes_in_use(void);

#endif
