// Convolution as a matrix product over (tap, channel), with no im2col buffer.
#include "cpu/kernels/correlation.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/tile.h"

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

static Product forward_product(const Correlation *c) {
    Walks w = walks_of(c);
    return (Product){.a = w.in,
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
                     .finish = c->finish};
}

static Product weight_product(const Correlation *c) {
    Walks w = walks_of(c);
    return (Product){.a = w.in,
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
                     .c_batch = c->weight_group_step};
}

// ---- With few channels on both sides, neighbouring results count as one with more channels. Its
// filter is wider, and holds a shifted copy of the real one for each of them.

enum { MOST_JOINED_CHANNELS = 2 * LANE_COUNT };

// For each real result. A tile that is one vector wide waits for its loads.
static double joined_cycles(const Correlation *c, int64_t count) {
    const Axis *x = &c->axes[WIDTH];
    int64_t width = x->taps + (count - 1) * x->in_step;
    int64_t depth = c->axes[DEPTH].taps * c->axes[HEIGHT].taps * width * c->in_channels;
    double vectors = (double)t4_ceil_div(count * c->out_channels, LANES);
    return ((double)depth * fmax(vectors / 2, 0.7) + 10) / (double)count;
}

static int64_t results_to_join(const Correlation *c) {
    const Axis *x = &c->axes[WIDTH];
    bool possible = c->groups == 1 && x->out_step == 1 && x->tap_step == 1 && tap_count(c) > 1 &&
                    c->in_channels < LANES && result_count(c) > 64 * LANES &&
                    x->out_size == x->count && (!c->finish || is_simple(c->finish));
    int64_t best = 1;
    for (int64_t count = 2; possible && count * c->out_channels <= MOST_JOINED_CHANNELS; count++)
        if (x->count % count == 0 && joined_cycles(c, count) < joined_cycles(c, best))
            best = count;
    return best;
}

static Correlation joined(const Correlation *c, int64_t count) {
    Correlation wide = *c;
    Axis *x = &wide.axes[WIDTH];
    x->taps += (count - 1) * x->in_step;
    x->in_step *= count;
    x->out_size = x->count /= count;
    wide.weight_in_step = wide.out_channels *= count;
    wide.weight_out_step = 1;
    int64_t size = wide.in_channels * wide.out_channels;
    for (int i = WIDTH; i >= 0; size *= wide.axes[i--].taps) {
        wide.axes[i].weight_first = 0;
        wide.axes[i].weight_step = size;
    }
    wide.weight = t4_allocate(size, sizeof(real));
    return wide;
}

// Copies each weight to its places in the wide filter, or sums its gradient from them.
static void relate_weights(const Correlation *c, const Correlation *wide, bool gradient) {
    Walks own = walks_of(c);
    int64_t shift = c->axes[WIDTH].in_step * wide->axes[WIDTH].weight_step + c->out_channels;
    int64_t row_length = c->axes[WIDTH].taps * c->in_channels, offset = 0;
    for (int64_t k = 0; k < t4_walk_length(&own.weight_taps); k++) {
        t4_walk_offsets(&own.weight_taps, k, 1, &offset);
        real *copies = wide->weight + k / row_length * wide->axes[HEIGHT].weight_step +
                       k % row_length * wide->out_channels;
        for (int64_t n = 0; n < c->out_channels; n++) {
            real *weight = own.weight + offset + n * c->weight_out_step, sum = 0;
            for (int64_t i = 0; i * c->out_channels < wide->out_channels; i++) {
                if (gradient)
                    *weight = sum += copies[n + i * shift];
                else
                    copies[n + i * shift] = *weight;
            }
        }
    }
}

double direct_cycles(const Correlation *c) {
    int64_t inputs = c->in_channels / c->groups, outputs = c->out_channels / c->groups;
    double cycles =
        1.12 * (double)c->groups * product_cycles(result_count(c), tap_count(c) * inputs, outputs);
    if (outputs < LANES && inputs >= LANES) // the narrow products
        cycles *= fmin(1, (1.2 * (double)outputs + 2) / (double)LANES);
    return cycles * joined_cycles(c, results_to_join(c)) / joined_cycles(c, 1);
}

void direct_correlate(const Correlation *c) {
    int64_t count = results_to_join(c);
    if (count == 1) {
        run_product(forward_product(c));
        return;
    }
    Correlation wide = joined(c, count);
    real bias[MOST_JOINED_CHANNELS];
    Finish finish;
    if (c->finish) {
        finish = *c->finish;
        for (int64_t n = 0; n < wide.out_channels; n++)
            bias[n] = finish.bias ? finish.bias[n % c->out_channels] : 0;
        finish.bias = bias;
        wide.finish = &finish;
    }
    if (wide.weight) {
        relate_weights(c, &wide, false);
        run_product(forward_product(&wide));
    }
    t4_deallocate(wide.weight);
}

void direct_weight_grad(const Correlation *c) {
    int64_t count = results_to_join(c);
    if (count == 1) {
        run_product(weight_product(c));
        return;
    }
    Correlation wide = joined(c, count);
    if (wide.weight) {
        run_product(weight_product(&wide));
        relate_weights(c, &wide, true);
    }
    t4_deallocate(wide.weight);
}
