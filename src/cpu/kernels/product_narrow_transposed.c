// Products with a few columns where neighbouring values of `a` belong to neighbouring rows, as in
// the weight gradient of a layer with few outputs. The vectors run along the rows.
#include "cpu/kernels/product.h"
#include "cpu/kernels/tile.h"

#include <string.h>

enum { TALLEST = 4, WIDEST = VEC_REGISTERS == 32 ? 5 : 2, DEPTH_BLOCK = 64 };

typedef struct {
    const Product *product;
    int64_t depth, run, runs, padded_run;
    int64_t *run_offsets, *c_rows;
    real *sums; // for each part: [columns, runs, padded_run]
    int64_t sums_size;
    int parts; // of one product's depth
} Job;

// A block of the depth, for some rows and columns.
typedef struct {
    const real *a, *b;
    const int64_t *a_depth, *b_depth;
    int64_t depth, b_step;
    real *sums;
    int64_t sums_stride;
} Tile;

INLINE void multiply_tile(const Tile *tile, int width, int vectors, Lanes lanes) {
    vec sums[WIDEST][TALLEST] = {0};
    for (int64_t k = 0; k < tile->depth; k++) {
        const real *a = tile->a + tile->a_depth[k], *b = tile->b + tile->b_depth[k];
        UNROLL
        for (int v = 0; v < vectors; v++) {
            vec values = load_lanes(a + v * LANES, lanes);
            UNROLL
            for (int n = 0; n < width; n++)
                sums[n][v] += values * b[n * tile->b_step];
        }
    }
    UNROLL
    for (int i = 0; i < width * vectors; i++) {
        real *to = tile->sums + i / vectors * tile->sums_stride + i % vectors * LANES;
        store(to, load(to) + sums[i / vectors][i % vectors]);
    }
}

INLINE void multiply_run(Tile tile, int64_t run, int width) {
    for (int64_t step; run > 0; run -= step, tile.a += step, tile.sums += step) {
        step = run >= TALLEST * LANES ? TALLEST * LANES : (run >= 2 * LANES ? 2 * LANES : LANES);
        if (step == TALLEST * LANES)
            multiply_tile(&tile, width, TALLEST, LANES);
        else if (step == 2 * LANES)
            multiply_tile(&tile, width, 2, LANES);
        else
            multiply_tile(&tile, width, 1, run);
    }
}

static void multiply_columns(Tile tile, int64_t run, int64_t columns) {
    for (int width; columns > 0; columns -= width) {
        width = columns >= WIDEST ? WIDEST : (columns >= 3 ? 3 : 1);
        if (width == WIDEST)
            multiply_run(tile, run, WIDEST);
        else if (width == 1)
            multiply_run(tile, run, 1);
#if VEC_REGISTERS == 32
        else
            multiply_run(tile, run, 3);
#endif
        tile.b += width * tile.b_step;
        tile.sums += width * tile.sums_stride;
    }
}

static void multiply_range(const void *context, T4Range range) {
    const Job *job = context;
    const Product *p = job->product;
    int64_t a_depth[DEPTH_BLOCK], b_depth[DEPTH_BLOCK], stride = job->runs * job->padded_run;
    real *sums =
        memset(job->sums + range.part * job->sums_size, 0, p->columns * stride * sizeof(real));
    // Long rows are best read a few at a time, each as a stream.
    int64_t block = job->run > 16 * LANES ? DEPTH_BLOCK / 8 : DEPTH_BLOCK;
    for (int64_t k = range.begin; k < range.end; k += block) {
        int64_t depth = t4_min(block, range.end - k);
        t4_walk_offsets(&p->a_depth, k, depth, a_depth);
        t4_walk_offsets(&p->b_depth, k, depth, b_depth);
        for (int64_t r = 0; r < job->runs; r++)
            multiply_columns((Tile){p->a + job->run_offsets[r], p->b, a_depth, b_depth, depth,
                                    p->b_step, sums + r * job->padded_run, stride},
                             job->run, p->columns);
    }
}

static void write_results(const Job *job) {
    const Product *p = job->product;
    const real *sums = job->sums;
    for (int part = 1; part < job->parts; part++)
        add_run(job->sums, sums + part * job->sums_size, p->columns * job->runs * job->padded_run);
    for (int64_t n = 0; n < p->columns; n++)
        for (int64_t r = 0; r < job->runs; r++, sums += job->padded_run)
            for (int64_t i = 0; i < job->run; i++)
                p->c[job->c_rows[r * job->run + i] + n] = sums[i];
}

static void multiply_products(const void *context, T4Range range) {
    Job job = *(const Job *)context;
    const Product *all = job.product;
    Product one = *all;
    job.product = &one;
    job.sums += range.part * job.sums_size;
    for (int64_t index = range.begin; index < range.end; index++) {
        one.a = all->a + index * all->a_batch;
        one.b = all->b + index * all->b_batch;
        one.c = all->c + index * all->c_batch;
        t4_parallel(job.parts, job.depth, multiply_range, &job);
        write_results(&job);
    }
}

bool run_narrow_transposed_product(const Product *p) {
    int64_t rows = t4_walk_length(&p->a_rows), run = p->a_rows.size[T4_WALK_AXES - 1];
    if (p->columns >= LANES || p->interleaved || p->finish ||
        p->a_rows.stride[T4_WALK_AXES - 1] != 1)
        return false;
    Job job = {p, t4_walk_length(&p->a_depth), run, rows / run,
               .padded_run = t4_round_up(run, LANES)};
    double vectors = (double)(job.runs * job.padded_run) / (double)LANES,
           columns = (double)p->columns;
    double cycles = (double)job.depth * vectors * (0.7 * columns + 1) + 2 * (double)rows * columns;
    if (cycles >= 1.2 * product_cycles(rows, job.depth, p->columns))
        return false;

    // Threads take whole products if there are enough, and else share each.
    int threads = t4_parts_for(p->batch * job.depth, (double)p->batch * cycles);
    bool whole = p->batch % threads == 0 || p->batch >= 4 * (int64_t)threads;
    job.parts = whole ? 1 : t4_parts_for(job.depth, cycles);
    job.sums_size = p->columns * job.runs * job.padded_run;
    job.sums = new_workspaces(threads, &job.sums_size);
    job.run_offsets = t4_allocate_raw(job.runs + rows, sizeof(int64_t));
    if (job.sums && job.run_offsets) {
        for (int64_t r = 0; r < job.runs; r++)
            t4_walk_offsets(&p->a_rows, r * run, 1, &job.run_offsets[r]);
        job.c_rows = job.run_offsets + job.runs;
        t4_walk_offsets(&p->c_rows, 0, rows, job.c_rows);
        t4_parallel(whole ? threads : 1, p->batch, multiply_products, &job);
    }
    t4_deallocate(job.run_offsets);
    t4_deallocate(job.sums);
    return true;
}
