// Reading and writing tensors.
#include "harness/harness.h"

TEST(arrays_are_in_logical_order_whatever_the_layout, .seeds = 40, .each_isa = true) {
    T4Dtype dtype = random_int(T4_F32, T4_I64);
    T4Shape shape = random_shape(random_int(0, T4_MAX_RANK), 4);
    Tensor4D *source = random_tensor(shape, dtype);
    Tensor4D *target = in_random_layout(t4_zeros(shape, .dtype = dtype));
    assert_succeeds(t4_set_array(target, values_of(source), T4_F64, t4_numel(source)));
    assert_equal(target, source);
}

TEST(assign_broadcasts_and_converts) {
    Tensor4D *target = t4_zeros(T4_SHAPE(2, 3), .dtype = T4_I32);
    assert_succeeds(t4_assign(t4_slice(target, 1, .step = 2), VECTOR(1.9, -2.9)));
    assert_values(target, 1, 0, -2, 1, 0, -2);
    assert_succeeds(t4_fill(t4_select(target, 1, 1), 7));
    assert_values(target, 1, 7, -2, 1, 7, -2);
}

TEST(assign_copes_with_overlap) {
    Tensor4D *x = TENSOR(T4_SHAPE(2, 2), 1, 2, 3, 4), *row = t4_arange(0, 100, 1);
    t4_assign(x, t4_transpose(x, 0, 1));
    assert_values(x, 1, 3, 2, 4);
    t4_assign(t4_slice(row, 0, .start = 1), t4_slice(row, 0, .stop = -1));
    assert_equal(t4_slice(row, 0, .start = 1), t4_arange(0, 99, 1));
}

TEST(bad_reads_and_writes_are_named) {
    Tensor4D *x = VECTOR(1, 2, 3);
    float array[3] = {0};
    assert_fails(t4_to_array(x, array, T4_F32, 2), "to_array: ", "[3]", "array 2");
    assert_fails(t4_set_array(x, array, T4_F32, 4), "set_array: ", "[3]", "array 4");
    assert_fails(t4_to_array(x, array, 99, 3), "dtype number 99");
    assert_fails(t4_assign(x, VECTOR(1, 2)), "assign: ", "[2]", "[3]");
    assert_fails(t4_fill(t4_expand(x, T4_SHAPE(2, 3)), 0), "fill: ", "expanded");
    assert_fails(t4_fill(t4_exp(random_leaf(T4_SHAPE(2))), 0), "has a history");
    assert_fails(t4_size(x, 1), "[3] has no axis 1");
    ck_assert(isnan(t4_item(x)));
    assert_error("item: ", "[3]");
    assert_values(x, 1, 2, 3);
}

TEST(an_unknown_device_is_named) {
    assert_fails(t4_set_device_named("tpu"), "\"tpu\"", "cpu and cuda");
    assert_fails(t4_to_device(VECTOR(1), 7), "device number 7");
}
