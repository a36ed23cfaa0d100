// Products with a depth of a few steps, such as the weight gradient at batch 1 or a layer from RGB.
// They are bound by their stores, which go fastest along whole rows.
#include "cpu/kernels/product.h"

enum { DEEPEST = 4, ROW_BLOCK = 64 };

typedef struct {
    const Product *product;
    int64_t rows, depth, a_depth[DEEPEST], b_depth[DEEPEST];
} Job;

typedef struct {
    const real *b[DEEPEST], *bias;
    bool activates;
    Activation activation;
} Columns;

INLINE void write_row(real *c, const real *factors, const Columns *columns, int64_t count,
                      int depth) {
    FOR_EACH_VECTOR(n, lanes, count, {
        vec sum = columns->bias ? load_lanes(columns->bias + n, lanes) : splat(0);
        UNROLL
        for (int k = 0; k < depth; k++)
            sum += factors[k] * load_lanes(columns->b[k] + n, lanes);
        store_lanes(c + n, columns->activates ? activate(sum, columns->activation) : sum, lanes);
    });
}

INLINE void multiply_block(const Job *job, int64_t index, int64_t first, int64_t rows, int depth) {
    const Product *p = job->product;
    int64_t a_rows[ROW_BLOCK], c_rows[ROW_BLOCK];
    t4_walk_offsets(&p->a_rows, first, rows, a_rows);
    t4_walk_offsets(&p->c_rows, first, rows, c_rows);
    Columns columns = {.bias = NULL};
    if (is_simple(p->finish))
        columns = (Columns){.bias = p->finish->bias, p->finish->activates, p->finish->activation};
    UNROLL
    for (int k = 0; k < depth; k++)
        columns.b[k] = p->b + index * p->b_batch + job->b_depth[k];
    const real *a = p->a + index * p->a_batch;
    real *c = p->c + index * p->c_batch;
    for (int64_t m = 0, count = p->columns; m < rows; m++) {
        real factors[DEEPEST];
        UNROLL
        for (int k = 0; k < depth; k++)
            factors[k] = a[a_rows[m] + job->a_depth[k]];
        write_row(c + c_rows[m], factors, &columns, count, depth);
    }
    if (p->finish && !is_simple(p->finish))
        finish_rows(p, index, c_rows, rows, (T4Range){.end = p->columns});
}

static void multiply_range(const void *context, T4Range range) {
    const Job *job = context;
    for (int64_t unit = range.begin, rows; unit < range.end; unit += rows) {
        int64_t index = unit / job->rows, first = unit % job->rows;
        rows = t4_min(ROW_BLOCK, t4_min(range.end - unit, job->rows - first));
        if (job->depth == 1)
            multiply_block(job, index, first, rows, 1);
        else if (job->depth == 2)
            multiply_block(job, index, first, rows, 2);
        else if (job->depth == 3)
            multiply_block(job, index, first, rows, 3);
        else
            multiply_block(job, index, first, rows, DEEPEST);
    }
}

bool run_shallow_product(const Product *p) {
    Job job = {p, t4_walk_length(&p->a_rows), .depth = t4_walk_length(&p->a_depth)};
    if (job.depth < 1 || job.depth > DEEPEST || p->b_step != 1 || p->columns < LANES ||
        p->interleaved || job.rows < LANES)
        return false;
    t4_walk_offsets(&p->a_depth, 0, job.depth, job.a_depth);
    t4_walk_offsets(&p->b_depth, 0, job.depth, job.b_depth);
    int64_t rows = p->batch * job.rows;
    t4_parallel(t4_parts_for(rows, pass_cycles(rows * p->columns)), rows, multiply_range, &job);
    return true;
}
