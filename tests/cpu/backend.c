// The choice of instruction set and of threads.
#include "harness/harness.h"

#include "cpu/parallel.h"

#include <pthread.h>
#include <stdlib.h>

static void *isa_of_a_new_thread(void *unused) {
    (void)unused;
    t4_print_errors(false);
    const char *name = t4_isa();
    return t4_error() ? NULL : (void *)name;
}

static const char *isa_under(const char *setting) {
    setenv("T4_ISA", setting, true);
    pthread_t thread;
    void *name = NULL;
    ck_assert_int_eq(pthread_create(&thread, NULL, isa_of_a_new_thread, NULL), 0);
    pthread_join(thread, &name);
    return name;
}

TEST(the_environment_chooses_the_instruction_set, .cpu_only = true) {
    ck_assert_pstr_eq(isa_under("baseline"), "baseline");
    ck_assert_ptr_null(isa_under("mmx"));
    assert_fails(t4_set_isa("mmx"), "\"mmx\"", "T4_ISA");
}

static void count_visits(const void *visits, T4Range range) {
    for (int64_t unit = range.begin; unit < range.end; unit++)
        ((int *)visits)[unit]++;
}

TEST(parts_cover_each_unit_once, .seeds = 8, .each_thread_count = true, .cpu_only = true) {
    int units = random_int(1, 50), *visits = test_allocate(units, sizeof *visits);
    t4_parallel(t4_parts_for(units, 1e9), units, count_visits, visits);
    for (int unit = 0; unit < units; unit++)
        ck_assert_int_eq(visits[unit], 1);
}

TEST(zero_restores_the_default_thread_count, .cpu_only = true) {
    int usual = t4_threads();
    t4_set_threads(usual + 1);
    ck_assert_int_eq(t4_threads(), usual + 1);
    t4_set_threads(0);
    ck_assert_int_eq(t4_threads(), usual);
}
