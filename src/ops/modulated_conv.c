// Modulated convolution, as one convolution with a scale on each side.
#include "ops/op.h"
#include "tensor4d/conv.h"
#include "tensor4d/linear.h"
#include "tensor4d/stylegan_ops.h"

static bool check_styles(const Tensor4D *weight, const Tensor4D *styles) {
    if (weight->shape.rank == 4 && styles->shape.rank == 2 &&
        styles->shape.dims[1] == weight->shape.dims[1])
        return true;
    return t4_fail("weight %s and styles %s are not [out, in, height, width] and [N, in]",
                   T4_DIMS(weight), T4_DIMS(styles));
}

Tensor4D *t4_demodulation(Tensor4D *weight, Tensor4D *styles, double eps) {
    T4Op op;
    if (!t4_op_begin(&op, "demodulation", T4_FLOATS, T4_OPERANDS(2, &weight, &styles)))
        return NULL;
    if (!check_styles(weight, styles))
        return t4_op_end(&op, NULL);
    Tensor4D *power = t4_linear(t4_square(styles), t4_mean_square(weight, .axes = T4_AXES(2, 3)));
    return t4_op_end(&op, t4_rsqrt(t4_affine(power, (double)t4_count_from(weight->shape, 2), eps)));
}

Tensor4D *t4_modulated_conv2d_with(Tensor4D *x, Tensor4D *weight, Tensor4D *styles,
                                   T4ModulatedConvOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "modulated_conv2d", T4_FLOATS,
                     T4_OPERANDS(3, &x, &weight, &styles, &options.addend, &options.bias)))
        return NULL;
    if (!check_styles(weight, styles))
        return t4_op_end(&op, NULL);
    Tensor4D *scales = options.demodulate ? t4_demodulation(weight, styles, options.eps) : NULL;
    return t4_op_end(&op,
                     t4_conv2d(x, weight, .padding = options.padding,
                               .pad_before = {options.pad_before[0], options.pad_before[1]},
                               .pad_after = {options.pad_after[0], options.pad_after[1]},
                               .in_scale = styles, .out_scale = scales, .addend = options.addend,
                               .bias = options.bias, .act = options.act, .alpha = options.alpha,
                               .gain = options.gain, .clamp = options.clamp));
}

T4ModulatedConvOptions t4_modulated_conv2d_defaults(void) {
    return T4_MODULATED_CONV_OPTIONS();
}
