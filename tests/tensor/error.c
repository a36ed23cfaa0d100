#include "harness/harness.h"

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
