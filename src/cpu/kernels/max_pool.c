// Max pooling, with vectors across channels.
#include "cpu/kernels/lookahead.h"

#include <string.h>

typedef struct {
    T4Window window;
    int64_t channels, height, width, out_height, out_width;
    real *x, *y; // or their gradients
    int32_t *winners;
    int64_t ahead; // from a pixel to where the next row of windows has it
} Job;

static Job job_of(const Tensor4D *x, const Tensor4D *y, const Tensor4D *winners, T4Window window) {
    return (Job){window,
                 x->shape.dims[1],
                 x->shape.dims[2],
                 x->shape.dims[3],
                 y->shape.dims[2],
                 y->shape.dims[3],
                 x->data,
                 y->data,
                 winners ? winners->data : NULL,
                 window.stride[0] * x->shape.dims[3] * x->shape.dims[1]};
}

INLINE void store_winners(int32_t *to, ivec winners, int64_t count) {
#if T4_BITS == 32
    store_lanes((real *)to, (vec)winners, count);
#else
    for (int i = 0; i < t4_min(count, LANES); i++)
        to[i] = (int32_t)winners[i];
#endif
}

INLINE ivec load_winners(const int32_t *from, int64_t count) {
#if T4_BITS == 32
    return (ivec)load_lanes((const real *)from, count);
#else
    ivec winners = {0};
    for (int i = 0; i < t4_min(count, LANES); i++)
        winners[i] = from[i];
    return winners;
#endif
}

// ---- Forward

// `first` is the position of the window's first pixel inside the picture.
INLINE void pool_window(const Job *job, const real *picture, int64_t first, int64_t rows,
                        int64_t columns, int64_t out) {
    for (int64_t c = 0; c < job->channels; c += LANES) {
        Lanes lanes = job->channels - c;
        vec best = splat(-INFINITY);
        ivec winners = (ivec){0} + (lane_int)first;
#pragma GCC unroll 3
        for (int64_t row = 0; row < rows; row++) {
#pragma GCC unroll 3
            for (int64_t column = 0; column < columns; column++) {
                int64_t position = first + row * job->width + column;
                vec value = load_lanes(picture + position * job->channels + c, lanes);
                if (row >= rows - 2 && column >= columns - 2) // the others are a neighbour's too
                    prefetch_far(picture + position * job->channels + c, job->ahead);
                ivec wins = (value > best) | (value != value); // NOLINT(misc-redundant-expression)
                best = pick(wins, value, best);
                winners = (wins & (lane_int)position) | (~wins & winners);
            }
        }
        store_lanes(job->y + out + c, best, lanes);
        if (job->winners)
            store_winners(job->winners + out + c, winners, job->channels - c);
    }
}

static void pool_rows(const void *context, T4Range range) {
    const Job job = *(const Job *)context;
    const T4Window *w = &job.window;
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        const real *picture = job.x + unit / job.out_height * job.height * job.width * job.channels;
        int64_t y = unit % job.out_height * w->stride[0] - w->pad[0], top = t4_max(y, 0);
        int64_t rows = t4_min(y + w->kernel[0], job.height) - top;
        for (int64_t j = 0; j < job.out_width; j++) {
            int64_t x = j * w->stride[1] - w->pad[1], left = t4_max(x, 0);
            int64_t columns = t4_min(x + w->kernel[1], job.width) - left;
            int64_t first = top * job.width + left, out = (unit * job.out_width + j) * job.channels;
            if (rows == 2 && columns == 2) // the usual windows, with their loops unrolled
                pool_window(&job, picture, first, 2, 2, out);
            else if (rows == 3 && columns == 3)
                pool_window(&job, picture, first, 3, 3, out);
            else
                pool_window(&job, picture, first, rows, columns, out);
        }
    }
}

void VARIANT(max_pool)(Tensor4D *y, Tensor4D *winners, const Tensor4D *x, T4Window window) {
    Job job = job_of(x, y, winners, window);
    int64_t rows = y->shape.dims[0] * job.out_height;
    t4_parallel(t4_parts_for(rows, pass_cycles(t4_numel(x))), rows, pool_rows, &job);
}

// ---- Backward. Each row of the input gathers from the rows of windows that cover it.

INLINE void gather_row(const Job *job, real *row, int64_t y, int64_t out_row, bool add) {
    const T4Window *w = &job->window;
    for (int64_t j = 0; j < job->out_width; j++) {
        int64_t start = j * w->stride[1] - w->pad[1],
                end = t4_min(start + w->kernel[1], job->width);
        int64_t out = (out_row * job->out_width + j) * job->channels;
        for (int64_t c = 0; c < job->channels; c += LANES) {
            Lanes lanes = job->channels - c;
            vec grad = load_lanes(job->y + out + c, lanes);
            ivec winners = load_winners(job->winners + out + c, job->channels - c);
            for (int64_t x = t4_max(start, 0); x < end; x++) {
                real *to = row + x * job->channels + c;
                vec won = pick(winners == (lane_int)(y * job->width + x), grad, splat(0));
                store_lanes(to, add ? load_lanes(to, lanes) + won : won, lanes);
            }
        }
    }
}

static void unpool_rows(const void *context, T4Range range) {
    const Job job = *(const Job *)context;
    const T4Window *w = &job.window;
    int64_t length = job.width * job.channels;
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        int64_t y = unit % job.height, base = unit / job.height * job.out_height;
        int64_t first = t4_ceil_div(t4_max(y + w->pad[0] - w->kernel[0] + 1, 0), w->stride[0]);
        int64_t end = t4_min((y + w->pad[0]) / w->stride[0] + 1, job.out_height), written = 0;
        real *row = job.x + unit * length;
        if (first < end && w->stride[1] == w->kernel[1]) { // side by side, so nothing to add to
            gather_row(&job, row, y, base + first++, false);
            written = t4_min(job.out_width * w->kernel[1] - w->pad[1], job.width) * job.channels;
        }
        memset(row + written, 0, (length - written) * sizeof(real));
        for (int64_t i = first; i < end; i++)
            gather_row(&job, row, y, base + i, true);
    }
}

void VARIANT(max_pool_backward)(Tensor4D *x_grad, const Tensor4D *grad, const Tensor4D *winners,
                                T4Window window) {
    Job job = job_of(x_grad, grad, winners, window);
    int64_t rows = x_grad->shape.dims[0] * job.height;
    t4_parallel(t4_parts_for(rows, pass_cycles(t4_numel(x_grad))), rows, unpool_rows, &job);
}
