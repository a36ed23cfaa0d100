#include "harness/harness.h"

#include <pthread.h>
#include <stdlib.h>

TEST(a_precision_is_chosen_by_name) {
    ck_assert(t4_set_precision_named("bf16"));
    ck_assert_int_eq(t4_precision(), T4_PRECISION_BF16);
    assert_fails(t4_set_precision_named("fp8"), "unknown precision \"fp8\"", "tf32, fp32 and bf16");
    assert_fails(t4_set_precision((T4Precision)3), "no precision number 3");
    ck_assert_int_eq(t4_precision(), T4_PRECISION_BF16);
}

typedef struct {
    T4Precision precision;
    bool cudnn;
} Settings;

static void *read_settings(void *settings) {
    *(Settings *)settings = (Settings){t4_precision(), t4_uses_cudnn()};
    return NULL;
}

static Settings settings_of_a_new_thread(void) {
    Settings settings;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, read_settings, &settings), 0);
    pthread_join(thread, NULL);
    return settings;
}

TEST(a_thread_starts_with_the_settings_of_the_environment) {
    unsetenv("T4_PRECISION");
    unsetenv("T4_CUDNN");
    Settings usual = settings_of_a_new_thread();
    ck_assert(usual.precision == T4_PRECISION_TF32 && !usual.cudnn);
    setenv("T4_PRECISION", "bf16", 1);
    setenv("T4_CUDNN", "1", 1);
    Settings chosen = settings_of_a_new_thread();
    ck_assert(chosen.precision == T4_PRECISION_BF16 && chosen.cudnn);
}
