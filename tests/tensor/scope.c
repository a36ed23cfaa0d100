#include "harness/harness.h"

TEST(a_scope_releases_its_tensors_and_those_left_open_inside) {
    size_t before = bytes_in_use();
    T4Scope outer = t4_scope_begin();
    t4_ones(T4_SHAPE(100));
    t4_no_grad_begin();
    t4_ones(T4_SHAPE(100));
    ck_assert_uint_gt(bytes_in_use(), before);
    t4_scope_end(outer);
    ck_assert_uint_eq(bytes_in_use(), before);
    ck_assert(t4_is_recording());
}

TEST(keep_moves_a_tensor_exactly_one_scope_out) {
    size_t before = bytes_in_use();
    T4Scope outer = t4_scope_begin(), inner = t4_scope_begin();
    Tensor4D *kept = t4_keep(t4_neg(VECTOR(1, 2)));
    t4_scope_end(inner);
    t4_scope_end(t4_scope_begin());
    assert_values(kept, -1, -2);
    t4_scope_end(outer);
    ck_assert_uint_eq(bytes_in_use(), before);
}

TEST(a_returned_tensor_keeps_its_history) {
    Tensor4D *x = t4_set_requires_grad(VECTOR(1, 2), true);
    T4Scope scope = t4_scope_begin();
    Tensor4D *y = t4_scope_return(scope, t4_sum(t4_mul(t4_square(x), VECTOR(3, 5))));
    assert_values(t4_grad(y, x), 6, 20);
}

TEST(returning_an_outer_tensor_gives_a_new_handle) {
    Tensor4D *x = VECTOR(1, 2), *returned = t4_scope_return(t4_scope_begin(), x);
    ck_assert_ptr_ne(returned, x);
    t4_free(returned);
    assert_values(x, 1, 2);
}

TEST(an_owned_view_outlives_its_scope_and_its_base) {
    T4Scope scope = t4_scope_begin();
    Tensor4D *view = t4_own(t4_slice(VECTOR(1, 2, 3), 0, .start = 1));
    t4_scope_end(scope);
    assert_values(view, 2, 3);
    t4_free(view);
}

TEST(handles_can_be_freed_and_kept_in_any_order, .seeds = 10) {
    enum { COUNT = 12 };
    Tensor4D *tensors[COUNT];
    T4Scope scope = t4_scope_begin();
    for (int i = 0; i < COUNT; i++)
        tensors[i] = t4_scalar(i);
    for (int turn = 0; turn < COUNT; turn++) {
        int i = random_int(0, COUNT - 1);
        t4_free(tensors[i]);
        tensors[i] = NULL;
    }
    for (int i = 0; i < COUNT; i += 2)
        t4_keep(tensors[i]);
    t4_scope_end(scope);
    for (int i = 0; i < COUNT; i += 2)
        ck_assert(!tensors[i] || t4_item(tensors[i]) == i);
}

TEST(ending_a_scope_twice_is_an_error) {
    T4Scope scope = t4_scope_begin();
    t4_scope_end(scope);
    t4_scope_end(scope);
    assert_error("already ended");
}

TEST(ending_a_scope_twice_spares_the_one_that_took_its_place) {
    T4Scope first = t4_scope_begin();
    t4_scope_end(first);
    T4Scope second = t4_scope_begin();
    Tensor4D *x = VECTOR(1, 2);
    t4_scope_end(first);
    assert_error("already ended");
    assert_values(x, 1, 2);
    t4_scope_end(second);
}

TEST(no_grad_scopes_nest) {
    Tensor4D *x = random_leaf(T4_SHAPE(2));
    T4Scope outer = t4_no_grad_begin();
    t4_scope_end(t4_no_grad_begin());
    t4_scope_begin();
    ck_assert(!t4_is_recording() && !t4_requires_grad(t4_exp(x)));
    t4_scope_end(outer);
    ck_assert(t4_requires_grad(t4_exp(x)));
}
