// Separable resampling, with vectors across channels and a table of weights for each axis.
#include "cpu/kernels/kernel.h"

enum { STRIP_VECTORS = 4 };

// What one written position reads.
typedef struct {
    int64_t first, count;
    const real *weights;
} Taps;

// One allocation, with the weights behind the entries. Counts them in `*total`, which starts at 0.
static Taps *tabulate(T4AxisMap map, int64_t size, int64_t *total) {
    for (int64_t written = 0; written < size; written++) {
        T4Span span = t4_resample_span(map, written);
        *total += span.end - span.begin;
    }
    Taps *table = t4_allocate_raw(1, size * sizeof(Taps) + *total * sizeof(real));
    real *weights = table ? (real *)(table + size) : NULL;
    for (int64_t written = 0; table && written < size; written++) {
        T4Span span = t4_resample_span(map, written);
        table[written] = (Taps){span.begin, span.end - span.begin, weights};
        for (int64_t read = span.begin; read < span.end; read++)
            *weights++ = (real)t4_resample_weight(map, written, read);
    }
    return table;
}

// A unit of work is a strip of channels along one row of the output.
typedef struct {
    const real *x;
    real *y;
    int64_t channels, strip, strips, in_height, in_width, out_height, out_width;
    const Taps *rows, *columns;
} Job;

// `x` is at the first tap. Each row is summed apart, which keeps a large window's rounding small.
INLINE void write_pixel(const Job *job, real *y, const real *x, Taps down, Taps across, int vectors,
                        Lanes lanes) {
    vec total[STRIP_VECTORS] = {0};
    for (int64_t i = 0; i < down.count; i++) {
        vec row[STRIP_VECTORS] = {0};
        for (int64_t j = 0; j < across.count; j++) {
            const real *pixel = x + (i * job->in_width + j) * job->channels;
            UNROLL
            for (int k = 0; k < STRIP_VECTORS; k++)
                if (k < vectors)
                    row[k] += across.weights[j] * load_lanes(pixel + k * LANES, lanes);
        }
        UNROLL
        for (int k = 0; k < STRIP_VECTORS; k++)
            total[k] += down.weights[i] * row[k];
    }
    UNROLL
    for (int k = 0; k < STRIP_VECTORS; k++)
        if (k < vectors)
            store_lanes(y + k * LANES, total[k], lanes);
}

INLINE void write_channels(const Job *job, real *y, const real *x, Taps down, Taps across,
                           int64_t count) {
    if (down.count == 1 && across.count == 1) {
        real weight = *down.weights * *across.weights;
        FOR_EACH_VECTOR(c, lanes, count,
                        store_lanes(y + c, weight * load_lanes(x + c, lanes), lanes));
        return;
    }
    int64_t c = 0;
    for (; c + STRIP_VECTORS * LANES <= count; c += STRIP_VECTORS * LANES)
        write_pixel(job, y + c, x + c, down, across, STRIP_VECTORS, LANES);
    for (; c < count; c += LANES)
        write_pixel(job, y + c, x + c, down, across, 1, count - c);
}

static void resample_range(const void *arguments, T4Range range) {
    const Job job = *(const Job *)arguments;
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        int64_t row = unit / job.strips, first = unit % job.strips * job.strip;
        int64_t end = t4_min(first + job.strip, job.channels);
        Taps down = job.rows[row % job.out_height];
        int64_t source_row = row / job.out_height * job.in_height + down.first;
        for (int64_t column = 0; column < job.out_width; column++) {
            Taps across = job.columns[column];
            const real *x = job.x + (source_row * job.in_width + across.first) * job.channels;
            real *y = job.y + (row * job.out_width + column) * job.channels;
            write_channels(&job, y + first, x + first, down, across, end - first);
        }
    }
}

void VARIANT(resample)(Tensor4D *y, const Tensor4D *x, T4AxisMap rows, T4AxisMap columns) {
    const int64_t *in = x->shape.dims, *out = y->shape.dims;
    int64_t row_taps = 0, column_taps = 0;
    Taps *row_table = tabulate(rows, out[2], &row_taps);
    Taps *column_table = tabulate(columns, out[3], &column_taps);
    // Channels are split only if there are too few rows for the threads.
    int64_t strip = out[0] * out[2] < 8L * t4_threads() ? STRIP_VECTORS * LANES : in[1];
    int64_t strips = t4_ceil_div(in[1], strip), units = out[0] * out[2] * strips;
    Job job = {x->data, y->data, in[1],  strip,     strips,      in[2],
               in[3],   out[2],  out[3], row_table, column_table};
    double cycles = pass_cycles(in[0] * t4_round_up(in[1], LANES) * row_taps) * (double)column_taps;
    if (row_table && column_table)
        t4_parallel(t4_parts_for(units, cycles), units, resample_range, &job);
    t4_deallocate(row_table);
    t4_deallocate(column_table);
}
