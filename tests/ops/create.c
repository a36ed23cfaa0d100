#include "harness/harness.h"

TEST(every_dtype_can_be_filled_and_counted, .seeds = T4_I64 + 1) {
    T4Dtype dtype = test_seed();
    assert_equal(t4_full(T4_SHAPE(3), 7, .dtype = dtype), VECTOR(7, 7, 7));
    assert_equal(t4_arange(9, 0, -4, .dtype = dtype), VECTOR(9, 5, 1));
    ck_assert_int_eq(t4_dtype(t4_zeros_like(t4_arange(0, 2, 1, .dtype = dtype))), dtype);
}

TEST(arange_stops_short_of_its_end) {
    assert_values(t4_arange(0, 1, 0.25), 0, 0.25, 0.5, 0.75);
    assert_shape(t4_arange(3, 3, 1), 0);
    assert_values(t4_sum(t4_arange(0, 100001, 1, .dtype = T4_I32)), 5000050000);
}

TEST(from_array_copies) {
    int32_t array[] = {1, -2, 3};
    Tensor4D *x = t4_from_array(array, T4_SHAPE(3), .dtype = T4_I32);
    array[0] = 0;
    assert_values(x, 1, -2, 3);
}

TEST(bad_requests_are_named) {
    assert_fails(t4_zeros(T4_SHAPE(2, -3)), "[2,-3]", "negative");
    assert_fails(t4_zeros(T4_SHAPE(1LL << 32, 1LL << 32)), "[4294967296,4294967296]", "overflows");
    assert_fails(t4_randn(T4_SHAPE(0, INT64_MAX, 2)), "randn: ", "overflows");
    assert_fails(t4_zeros((T4Shape){.rank = 7}), "not 7");
    assert_fails(t4_rand(T4_SHAPE(2), .dtype = T4_I32), "rand: ", "i32");
    assert_fails(t4_randint(T4_SHAPE(2), 3, 3), "randint: ", "[3, 3)");
    assert_fails(t4_randint(T4_SHAPE(2), 0, 1000, .dtype = T4_U8), "randint: ", "1000", "u8");
    assert_fails(t4_arange(0, 1, 0), "arange: ", "steps of 0");
    assert_fails(t4_arange(1, 0, 1), "arange: ");
}

static void make_each_kind(void) {
    t4_arange(0, 9, 1, .requires_grad = true);
    t4_rand(T4_SHAPE(3), .dtype = T4_F16);
    t4_zeros_like(t4_randint(T4_SHAPE(3), 0, 5));
    t4_from_array((float[]){1}, T4_SCALAR, .requires_grad = true);
}

TEST(making_survives_failed_allocations) {
    assert_survives_failed_allocations(make_each_kind);
}
