// Modulation, warps and the minibatch deviation. Their values are in conformance/cases/stylegan.
#include "harness/harness.h"

TEST(modulated_conv2d_equals_a_weight_for_each_sample) {
    Tensor4D *x = t4_randn(T4_SHAPE(3, 5, 6, 7)), *weight = t4_randn(T4_SHAPE(4, 5, 3, 2));
    Tensor4D *styles = t4_randn(T4_SHAPE(3, 5)), *bias = t4_randn(T4_SHAPE(4));
    Tensor4D *y =
        t4_modulated_conv2d(x, weight, styles, .pad_before = {1, 0}, .bias = bias, .act = T4_RELU);
    for (int n = 0; n < 3; n++) {
        Tensor4D *own = t4_mul(weight, t4_reshape(t4_select(styles, 0, n), T4_SHAPE(5, 1, 1)));
        own = t4_mul(own,
                     t4_rsqrt(t4_sum(t4_square(own), .axes = T4_AXES(1, 2, 3), .keepdim = true)));
        assert_close(t4_slice(y, 0, .start = n, .stop = n + 1),
                     t4_conv2d(t4_slice(x, 0, .start = n, .stop = n + 1), own, .pad_before = {1, 0},
                               .bias = bias, .act = T4_RELU),
                     1e-5);
    }
    assert_fails(t4_modulated_conv2d(x, weight, bias),
                 "modulated_conv2d: weight [4,5,3,2] and styles [4]");
}

TEST(warp_moves_oblong_pictures_by_whole_pixels) {
    Tensor4D *x = t4_randn(T4_SHAPE(1, 2, 3, 9));
    assert_close(t4_warp(x, TENSOR(T4_SHAPE(1, 2, 3), 1, 0, 0, 0, 1, 0)), x, 1e-4);
    Tensor4D *moved =
        t4_pad(x, .mode = T4_PAD_REFLECT, .before = T4_SHAPE(1, -2), .after = T4_SHAPE(-1, 2));
    assert_close(t4_warp(x, TENSOR(T4_SHAPE(1, 2, 3), 1, 0, 2, 0, 1, -1)), moved, 1e-4);
    assert_fails(t4_warp(x, t4_zeros(T4_SHAPE(2, 2, 3))), "warp: matrices [2,2,3]");
    assert_fails(t4_warp(x, t4_zeros(T4_SHAPE(1, 2, 3), .requires_grad = true)), "no gradient");
}

TEST(minibatch_stddev_groups_distant_samples) {
    Tensor4D *x = TENSOR(T4_SHAPE(4, 1, 1, 1), 0, 10, 2, 20);
    assert_close(t4_flatten(t4_minibatch_stddev(x, 2)),
                 TENSOR(T4_SHAPE(4, 2), 0, 1, 10, 5, 2, 1, 20, 5), 1e-6);
    assert_fails(t4_minibatch_stddev(x, 3), "not a multiple of the group size 3");
    assert_fails(t4_minibatch_stddev(x, 0), "group size 0");
}
