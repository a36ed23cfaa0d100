// Products with a few columns, which would leave most lanes of the register tile empty. Here the
// vectors run along the depth instead, so `a` must have runs of neighbouring values there.
#include "cpu/kernels/product.h"
#include "cpu/kernels/tile.h"

enum { HEIGHT = 4, WIDEST = VEC_REGISTERS == 32 ? 4 : 2, ROW_BLOCK = 64 };

typedef struct {
    const Product *product;
    int64_t rows, run, runs, padded_depth;
    int64_t *run_offsets;
    real *packed; // [batch, columns, runs, run], each run padded with zeros to whole vectors
} Job;

INLINE void add_products(vec sums[WIDEST][HEIGHT], const real *const *a, int64_t at, const real *b,
                         int64_t b_stride, int width, Lanes lanes) {
    UNROLL
    for (int m = 0; m < HEIGHT; m++) {
        vec values = load_lanes(a[m] + at, lanes);
        UNROLL
        for (int n = 0; n < width; n++)
            sums[n][m] += values * load(b + n * b_stride);
    }
}

#if LANE_COUNT >= 4
// Halves the lanes of each of two vectors, and interleaves what is left.
INLINE vec fold(vec a, vec b) {
    return zip_low(a, b) + zip_high(a, b);
}

INLINE void store_sums(real *const *c, int64_t column, const vec sums[HEIGHT]) {
    vec all = fold(fold(sums[0], sums[2]), fold(sums[1], sums[3]));
    UNROLL
    for (int round = 2; round < LANE_HALVINGS; round++)
        all = fold(all, all);
    UNROLL
    for (int m = 0; m < HEIGHT; m++)
        c[m][column] = all[m * LANE_COUNT / HEIGHT];
}
#else
INLINE void store_sums(real *const *c, int64_t column, const vec sums[HEIGHT]) {
    for (int m = 0; m < HEIGHT; m++)
        c[m][column] = sum_of_lanes(sums[m]);
}
#endif

INLINE void multiply_tile(const Job *job, const real *const *a, const real *b, real *const *c,
                          int64_t column, int width) {
    const int64_t stride = job->padded_depth, run = job->run;
    vec sums[WIDEST][HEIGHT] = {0};
    b += column * stride;
    for (int64_t r = 0; r < job->runs; r++, b += t4_round_up(run, LANES)) {
        int64_t at = job->run_offsets[r];
        FOR_EACH_VECTOR(i, lanes, run, add_products(sums, a, at + i, b + i, stride, width, lanes));
    }
    UNROLL
    for (int n = 0; n < width; n++)
        store_sums(c, column + n, sums[n]);
}

static void multiply_rows(const Job *job, const real *const *a, const real *b, real *const *c) {
    for (int64_t column = 0, left = job->product->columns, width; left > 0;
         column += width, left -= width) {
        width = t4_ceil_div(left, t4_ceil_div(left, WIDEST));
        if (width == WIDEST)
            multiply_tile(job, a, b, c, column, WIDEST);
        else if (width == 1)
            multiply_tile(job, a, b, c, column, 1);
#if VEC_REGISTERS == 32
        else if (width == 2)
            multiply_tile(job, a, b, c, column, 2);
        else
            multiply_tile(job, a, b, c, column, 3);
#endif
    }
}

// Rows past the end repeat the last one.
static void multiply_block(const Job *job, int64_t index, int64_t first, int64_t rows) {
    const Product *p = job->product;
    int64_t a_rows[ROW_BLOCK], c_rows[ROW_BLOCK];
    t4_walk_offsets(&p->a_rows, first, rows, a_rows);
    t4_walk_offsets(&p->c_rows, first, rows, c_rows);
    for (int64_t row = 0; row < rows; row += HEIGHT) {
        const real *a[HEIGHT];
        real *c[HEIGHT];
        for (int m = 0; m < HEIGHT; m++) {
            a[m] = p->a + index * p->a_batch + a_rows[t4_min(row + m, rows - 1)];
            c[m] = p->c + index * p->c_batch + c_rows[t4_min(row + m, rows - 1)];
        }
        multiply_rows(job, a, job->packed + index * p->columns * job->padded_depth, c);
    }
    if (p->finish)
        finish_rows(p, index, c_rows, rows, (T4Range){.end = p->columns});
}

static void multiply_range(const void *context, T4Range range) {
    const Job *job = context;
    int64_t batch = job->product->batch, blocks = t4_ceil_div(job->rows, ROW_BLOCK);
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        bool interleaved = job->product->interleaved;
        int64_t first = (interleaved ? unit / batch : unit % blocks) * ROW_BLOCK;
        multiply_block(job, interleaved ? unit % batch : unit / blocks, first,
                       t4_min(ROW_BLOCK, job->rows - first));
    }
}

static void pack(const Job *job, const int64_t *depth_offsets) {
    const Product *p = job->product;
    real *to = job->packed;
    for (int64_t column = 0; column < p->batch * p->columns; column++) {
        const real *b = p->b + column / p->columns * p->b_batch + column % p->columns * p->b_step;
        for (int64_t r = 0; r < job->runs; r++, to += t4_round_up(job->run, LANES))
            for (int64_t i = 0; i < job->run; i++)
                to[i] = b[depth_offsets[r * job->run + i]];
    }
}

static double cycles_of(const Job *job) {
    double columns = (double)job->product->columns,
           vectors = (double)job->padded_depth / (double)LANES;
    double a_row = vectors * (0.6 * columns + 0.5) + (double)job->runs + 3 * columns + 4;
    return (double)t4_round_up(job->rows, HEIGHT) * a_row + 3 * (double)job->padded_depth * columns;
}

bool run_narrow_product(const Product *p) {
    int64_t depth = t4_walk_length(&p->a_depth), run = p->a_depth.size[T4_WALK_AXES - 1];
    if (p->columns >= LANES || depth == 0 || p->a_depth.stride[T4_WALK_AXES - 1] != 1)
        return false;
    Job job = {p, t4_walk_length(&p->a_rows), run, depth / run,
               .padded_depth = depth / run * t4_round_up(run, LANES)};
    if (cycles_of(&job) >= 1.2 * product_cycles(job.rows, depth, p->columns))
        return false;

    job.packed = t4_allocate(p->batch * p->columns * job.padded_depth, sizeof(real));
    job.run_offsets = t4_allocate_raw(depth, sizeof(int64_t));
    if (job.packed && job.run_offsets) {
        t4_walk_offsets(&p->b_depth, 0, depth, job.run_offsets);
        pack(&job, job.run_offsets);
        for (int64_t r = 0; r < job.runs; r++)
            t4_walk_offsets(&p->a_depth, r * run, 1, &job.run_offsets[r]);
        int64_t units = p->batch * t4_ceil_div(job.rows, ROW_BLOCK);
        t4_parallel(t4_parts_for(units, (double)p->batch * cycles_of(&job)), units, multiply_range,
                    &job);
    }
    t4_deallocate(job.run_offsets);
    t4_deallocate(job.packed);
    return true;
}
