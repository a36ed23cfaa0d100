#include "harness/harness.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

TEST(the_first_error_is_kept) {
    ck_assert_ptr_null(t4_fail("first %d", 1));
    t4_fail("second");
    ck_assert_str_eq(t4_error(), "first 1");
    t4_clear_error();
    ck_assert_ptr_null(t4_error());
}

TEST(null_passes_through_and_keeps_the_cause) {
    Tensor4D *bad = t4_add(VECTOR(1, 2, 3), VECTOR(1, 2));
    assert_fails(t4_sum(t4_relu(t4_mul(bad, bad))), "add: ", "[3]", "[2]");
}

TEST(a_long_message_is_kept_whole) {
    t4_fail("%2000s", "end");
    ck_assert_uint_eq(strlen(t4_error()), 2000);
    assert_error("end");
}

TEST(null_without_an_earlier_error_is_one) {
    assert_fails(t4_relu(NULL), "relu: ", "NULL");
    assert_fails(t4_add(VECTOR(1), NULL), "add: ", "NULL");
    assert_fails(t4_flatten(NULL), "NULL");
    assert_fails(t4_unsqueeze(NULL, 0), "NULL");
    assert_fails(t4_concat(0, VECTOR(1), NULL), "NULL");
    assert_fails(t4_where(NULL, VECTOR(1), VECTOR(1)), "NULL");
    assert_fails(t4_from_array(NULL, T4_SHAPE(2)), "NULL");
    assert_fails(t4_activate_in_place(NULL, T4_RELU, 0), "NULL");
    assert_fails(t4_backward_to(NULL, 0, NULL, t4_backward_defaults()), "NULL");
    assert_fails(t4_grad(NULL, NULL), "NULL");
    assert_fails(t4_assign(NULL, NULL), "NULL");
    assert_fails(t4_set_isa(NULL), "NULL");
    ck_assert(isnan(t4_item(NULL)));
    assert_error("NULL");
    ck_assert(!t4_keep(NULL) && !t4_own(NULL) && !t4_grad_of(NULL) && !t4_numel(NULL));
}

TEST(an_error_is_printed_once, .cpu_only = true) {
    const char *path = scratch_path("stderr");
    ck_assert_ptr_nonnull(freopen(path, "w+", stderr));
    t4_print_errors(true);
    t4_relu(t4_reshape(VECTOR(1, 2, 3), T4_SHAPE(2)));
    char text[200] = "";
    rewind(stderr);
    ck_assert_uint_gt(fread(text, 1, sizeof text - 1, stderr), 0);
    ck_assert_str_eq(text, "tensor4d: reshape: [3] cannot become [2]\n");
    assert_fails(t4_synchronize(), "reshape");
}

static void *fail_and_draw(void *saw_error) {
    *(bool *)saw_error = t4_error() || !t4_is_recording() || t4_random_state().seed != 0;
    t4_print_errors(false);
    t4_free(t4_rand(T4_SHAPE(5)));
    return t4_fail("theirs");
}

TEST(each_thread_has_its_own_state) {
    T4Scope no_grad = t4_no_grad_begin();
    t4_seed(7);
    t4_fail("ours");
    bool shared = true;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, fail_and_draw, &shared), 0);
    pthread_join(thread, NULL);
    ck_assert(!shared);
    ck_assert_uint_eq(t4_random_state().counter, 0);
    assert_error("ours");
    t4_scope_end(no_grad);
}
