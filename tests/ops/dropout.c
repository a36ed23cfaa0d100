// tests/tensor/random.c checks the mask itself.
#include "harness/harness.h"

TEST(the_gradient_has_the_same_mask_in_any_layout, .seeds = 16) {
    Tensor4D *x = random_leaf(random_shape(4, 6));
    Tensor4D *y = t4_dropout(in_layout(x, test_seed() % LAYOUT_COUNT), 0.4);
    Tensor4D *seed = in_layout(random_tensor(t4_shape(x), T4_F64), test_seed() / LAYOUT_COUNT);
    assert_close(t4_grad(y, x, .seed = seed), t4_mul(seed, t4_div(y, x)), 1e-14);
}

static Tensor4D *dropped_square(Tensor4D *const *inputs, const void *attributes) {
    (void)attributes;
    return t4_square(t4_dropout(inputs[0], 0.3));
}

TEST(dropout_gradients) {
    Tensor4D *x = random_leaf(T4_SHAPE(5, 7));
    assert_succeeds(t4_check_gradients(dropped_square, 1, &x));
}

TEST(the_ends_of_the_range) {
    Tensor4D *x = VECTOR(1, 2, 3);
    assert_values(t4_dropout(x, 0), 1, 2, 3);
    assert_values(t4_dropout(x, 1), 0, 0, 0);
    assert_fails(t4_dropout(x, 1.5), "dropout: ", "1.5", "[3]");
    assert_fails(t4_dropout(x, NAN), "dropout: ", "nan");
}
