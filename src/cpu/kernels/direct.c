// Convolution as a matrix product over (tap, channel), with no im2col buffer.
#include "cpu/kernels/correlation.h"
#include "cpu/kernels/product.h"

// The walks through a correlation's pixels and taps, and its operands' first elements.
typedef struct {
    T4Walk in_pixels, out_pixels, in_taps, weight_taps;
    real *in, *out, *weight;
} Walks;

static Walks walks_of(const Correlation *c) {
    Walks w = {.in = c->in, .out = c->out + out_offset(c, 0, 0, 0, 0), .weight = c->weight};
    int64_t in_stride = c->in_channels, out_stride = c->out_channels;
    for (int i = WIDTH; i >= 0; i--) {
        const Axis *axis = &c->axes[i];
        w.in_pixels.size[i + 1] = w.out_pixels.size[i + 1] = axis->count;
        w.in_pixels.stride[i + 1] = axis->in_step * in_stride;
        w.out_pixels.stride[i + 1] = axis->out_step * out_stride;
        w.in_taps.size[i] = w.weight_taps.size[i] = axis->taps;
        w.in_taps.stride[i] = axis->tap_step * in_stride;
        w.weight_taps.stride[i] = axis->weight_step;
        w.in += tap_count(c) ? axis->in_first * in_stride : 0;
        w.weight += axis->weight_first;
        in_stride *= axis->in_size;
        out_stride *= axis->out_size;
    }
    w.in_pixels.size[0] = w.out_pixels.size[0] = c->batch;
    w.in_pixels.stride[0] = in_stride;
    w.out_pixels.stride[0] = out_stride;
    w.in_taps.size[AXES] = w.weight_taps.size[AXES] = c->in_channels / c->groups;
    w.in_taps.stride[AXES] = 1;
    w.weight_taps.stride[AXES] = c->weight_in_step;
    return w;
}

void direct_correlate(const Correlation *c) {
    Walks w = walks_of(c);
    run_product((Product){.a = w.in,
                          .b = w.weight,
                          .c = w.out,
                          .a_rows = w.in_pixels,
                          .a_depth = w.in_taps,
                          .b_depth = w.weight_taps,
                          .c_rows = w.out_pixels,
                          .columns = c->out_channels / c->groups,
                          .b_step = c->weight_out_step,
                          .batch = c->groups,
                          .interleaved = c->groups > 1,
                          .a_batch = c->in_channels / c->groups,
                          .b_batch = c->weight_group_step,
                          .c_batch = c->out_channels / c->groups,
                          .finish = c->finish});
}

void direct_weight_grad(const Correlation *c) {
    Walks w = walks_of(c);
    run_product((Product){.a = w.in,
                          .b = w.out,
                          .c = w.weight,
                          .a_rows = w.in_taps,
                          .a_depth = w.in_pixels,
                          .b_depth = w.out_pixels,
                          .c_rows = w.weight_taps,
                          .columns = c->out_channels / c->groups,
                          .b_step = 1,
                          .batch = c->groups,
                          .interleaved = c->groups > 1,
                          .a_batch = c->in_channels / c->groups,
                          .b_batch = c->out_channels / c->groups,
                          .c_batch = c->weight_group_step});
}
