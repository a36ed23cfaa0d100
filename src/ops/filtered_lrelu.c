// filtered_lrelu. Once the signs of the upsampled samples are known it is linear, so its gradient
// of any order is the same kernel, with the filters transposed and the signs read back.
#include "ops/fir.h"

typedef struct {
    Tensor4D *up_filter, *down_filter, *signs;
} Constants;

static void fused_backward(T4Backward *pass);

static Tensor4D *run_fused(Tensor4D *x, Tensor4D *bias, Constants constants,
                           T4FilteredLrelu chain) {
    x = t4_in_layout(x, t4_channels_last_order(4));
    Tensor4D *out =
        x ? t4_empty_channels_last(t4_fir_result_shape(x->shape, &chain.down), x) : NULL;
    chain.bias = bias;
    chain.signs = constants.signs;
    if (t4_numel(out) > 0)
        t4_kernels(out)->filtered_lrelu(out, x, &chain);
    return t4_record(
        out, &(T4Record){"filtered_lrelu", fused_backward, .inputs = {x, bias},
                         .saved = {constants.up_filter, constants.down_filter, constants.signs},
                         T4_ATTRIBUTES(chain)});
}

static void fused_backward(T4Backward *pass) {
    const T4FilteredLrelu *forward = pass->attributes;
    Constants swapped = {pass->saved[1], pass->saved[0], pass->saved[2]};
    T4FilteredLrelu chain = {.up = t4_fir_adjoint(&forward->down, swapped.up_filter),
                             .down = t4_fir_adjoint(&forward->up, swapped.down_filter),
                             .slope = forward->slope,
                             .clamp = forward->clamp,
                             .reads_signs = true};
    pass->input_grads[0] = run_fused(pass->grad, NULL, swapped, chain);
    if (pass->needed[1])
        pass->input_grads[1] = t4_sum(pass->input_grads[0], .axes = T4_AXES(0, 2, 3));
}

static bool can_fuse(const T4Fir *fir) {
    int64_t factor = fir->x.up * fir->x.down;
    return (factor == 1 || factor == 2 || factor == 4) &&
           t4_max(fir->y.taps, fir->x.taps) <= factor * T4_FUSED_TAPS_PER_FACTOR;
}

static Tensor4D *new_signs(const Tensor4D *x, const T4Fir *up) {
    T4Shape shape = t4_fir_result_shape(x->shape, up);
    shape.dims[1] = t4_ceil_div(shape.dims[1], 16);
    return t4_empty(shape, T4_I32, x->device);
}

Tensor4D *t4_filtered_lrelu_with(Tensor4D *x, Tensor4D *up_filter, Tensor4D *down_filter,
                                 T4FilteredLreluOptions options) {
    T4Op op;
    Tensor4D *bias = options.bias;
    if (!t4_op_begin(&op, "filtered_lrelu", T4_FLOATS, T4_OPERANDS(1, &x, &bias)))
        return NULL;
    T4UpfirdnOptions up =
        T4_UPFIRDN_OPTIONS(.up = options.up, .padding = options.padding,
                           .pad_before = {options.pad_before[0], options.pad_before[1]},
                           .pad_after = {options.pad_after[0], options.pad_after[1]},
                           .flip = options.flip, .gain = (double)options.up * options.up);
    T4UpfirdnOptions down = T4_UPFIRDN_OPTIONS(.down = options.down, .flip = options.flip);
    Constants constants = {t4_kernel_filter(up_filter, x), t4_kernel_filter(down_filter, x), NULL};
    T4FilteredLrelu chain = {.slope = options.slope, .clamp = options.clamp};
    if (!t4_plan_fir(&chain.up, x->shape, constants.up_filter, up) ||
        !t4_plan_fir(&chain.down, t4_fir_result_shape(x->shape, &chain.up), constants.down_filter,
                     down))
        return t4_op_end(&op, NULL);
    if (bias && !t4_same_shape(bias->shape, T4_SHAPE(x->shape.dims[1])))
        return t4_op_fail(&op, "bias %s does not fit input %s", T4_DIMS(bias), T4_DIMS(x));

    if (options.fused && can_fuse(&chain.up) && can_fuse(&chain.down) && options.slope >= 0 &&
        options.gain > 0 && options.clamp > 0) {
        chain.up.gain *= options.gain;
        if (t4_tracked(x) || t4_tracked(bias))
            constants.signs = new_signs(x, &chain.up);
        return t4_op_end(&op,
                         run_fused(x, t4_in_layout(bias, t4_row_major_order(1)), constants, chain));
    }
    x = t4_upfirdn2d_with(bias ? t4_bias_act(x, .bias = bias) : x, constants.up_filter, up);
    x = t4_bias_act(x, .act = T4_LEAKY_RELU, .alpha = options.slope, .gain = options.gain,
                    .clamp = options.clamp);
    return t4_op_end(&op, t4_upfirdn2d_with(x, constants.down_filter, down));
}

T4FilteredLreluOptions t4_filtered_lrelu_defaults(void) {
    return T4_FILTERED_LRELU_OPTIONS();
}
