// upfirdn2d. It is linear, so its gradient of any order is another upfirdn2d.
#include "ops/fir.h"
#include "tensor/thread.h"

#include <inttypes.h>

enum { LARGEST_FACTOR = 1 << 16 };

Tensor4D *t4_kernel_filter(Tensor4D *filter, const Tensor4D *x) {
    if (!t4_given(filter))
        return NULL;
    if ((filter->shape.rank != 1 && filter->shape.rank != 2) || t4_numel(filter) == 0)
        return t4_fail("filter %s is neither [taps] nor [height, width]", T4_DIMS(filter));
    if (t4_tracked(filter))
        return t4_fail("filter %s is a constant and gets no gradient; use t4_detach()",
                       T4_DIMS(filter));
    filter = t4_contiguous(t4_cast(filter, x->dtype));
    return filter && t4_check_alike(x, filter) ? filter : NULL;
}

static bool plan_axis(T4FirAxis *axis, int which, T4Shape input, const Tensor4D *filter,
                      const T4UpfirdnOptions *options) {
    *axis = (T4FirAxis){
        .in = input.dims[2 + which],
        .taps = filter->shape.dims[filter->shape.rank == 2 ? which : 0],
        .up = options->ups[0] || options->ups[1] ? options->ups[which] : options->up,
        .down = options->downs[0] || options->downs[1] ? options->downs[which] : options->down,
        .pad = (int64_t)options->padding + options->pad_before[which],
    };
    if (t4_min(axis->up, axis->down) < 1 || t4_max(axis->up, axis->down) > LARGEST_FACTOR)
        return t4_fail("factors up %" PRId64 " and down %" PRId64 " are not within 1 to %d",
                       axis->up, axis->down, LARGEST_FACTOR);
    int64_t padded = axis->in * axis->up + axis->pad + options->padding + options->pad_after[which];
    if (axis->in == 0)
        return t4_fail("input %s has no pixels", t4_shape_text(input).text);
    if (padded < axis->taps)
        return t4_fail("filter %s does not fit input %s, whose %s is %" PRId64
                       " once it is upsampled and padded",
                       T4_DIMS(filter), t4_shape_text(input).text, which ? "width" : "height",
                       padded);
    axis->out = (padded - axis->taps) / axis->down + 1;
    return true;
}

bool t4_plan_fir(T4Fir *fir, T4Shape input, const Tensor4D *filter, T4UpfirdnOptions options) {
    if (!filter)
        return false;
    if (input.rank != 4) {
        t4_fail("input %s is not [N, C, H, W]", t4_shape_text(input).text);
        return false;
    }
    *fir = (T4Fir){.filter = filter, .flip = options.flip, .gain = options.gain};
    return plan_axis(&fir->y, 0, input, filter, &options) &&
           plan_axis(&fir->x, 1, input, filter, &options);
}

T4Shape t4_fir_result_shape(T4Shape input, const T4Fir *fir) {
    return T4_SHAPE(input.dims[0], input.dims[1], fir->y.out, fir->x.out);
}

T4Fir t4_fir_adjoint(const T4Fir *fir, const Tensor4D *filter) {
    return (T4Fir){t4_fir_adjoint_axis(fir->y), t4_fir_adjoint_axis(fir->x), filter, !fir->flip,
                   fir->gain};
}

static void upfirdn_backward(T4Backward *pass);

static Tensor4D *apply_fir(Tensor4D *x, Tensor4D *filter, T4Fir fir) {
    x = t4_in_layout(x, t4_channels_last_order(4));
    Tensor4D *out = x ? t4_empty_channels_last(t4_fir_result_shape(x->shape, &fir), x) : NULL;
    if (t4_numel(out) > 0)
        t4_kernels(out)->upfirdn2d(out, x, &fir);
    return t4_record(out, &(T4Record){"upfirdn2d", upfirdn_backward, .inputs = {x},
                                      .saved = {filter}, T4_ATTRIBUTES(fir)});
}

static void upfirdn_backward(T4Backward *pass) {
    Tensor4D *filter = pass->saved[0];
    pass->input_grads[0] = apply_fir(pass->grad, filter, t4_fir_adjoint(pass->attributes, filter));
}

Tensor4D *t4_upfirdn2d_with(Tensor4D *x, Tensor4D *filter, T4UpfirdnOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "upfirdn2d", T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    T4Fir fir;
    filter = t4_kernel_filter(filter, x);
    if (!t4_plan_fir(&fir, x->shape, filter, options))
        return t4_op_end(&op, NULL);
    return t4_op_end(&op, apply_fir(x, filter, fir));
}

T4UpfirdnOptions t4_upfirdn2d_defaults(void) {
    return T4_UPFIRDN_OPTIONS();
}
