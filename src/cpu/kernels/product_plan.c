#include "cpu/kernels/product_plan.h"

#include "tensor4d/gpu.h"

enum {
    MOST_COLUMNS = 256,
    B_BLOCK_BYTES = 320 << 10, // stays in a core's second-level cache
};

// The time of the slowest thread: its arithmetic, and the operands that it must fetch.
static double split_cycles(const Plan *plan, int row_parts, int column_parts, int depth_parts) {
    int64_t rows = t4_ceil_div(plan->rows, row_parts),
            depth = t4_ceil_div(plan->depth, depth_parts);
    int64_t panels = t4_ceil_div(t4_ceil_div(plan->product.columns, plan->width), column_parts);
    int64_t columns = t4_min(panels * plan->width, plan->product.columns);
    double merging = depth_parts > 1 ? 4 * pass_cycles(rows * columns) + 4000 : 0;
    return product_cycles(rows, depth, columns) + pass_cycles(depth * (rows / 4 + columns)) +
           merging;
}

static void choose_split(Plan *plan, int parts) {
    double best = INFINITY;
    plan->row_parts = plan->column_parts = plan->depth_parts = 1;
    for (int columns = 1; columns <= parts; columns++) {
        for (int depth = 1; columns * depth <= parts && depth <= t4_max(plan->depth, 1); depth++) {
            // Rows are shared out in pairs, and no part may be left without any.
            int rows = (int)t4_min(parts / (columns * depth), t4_ceil_div(plan->rows, 2));
            double cycles = split_cycles(plan, rows, columns, depth);
            if (cycles < best) {
                best = cycles;
                plan->row_parts = rows;
                plan->column_parts = columns;
                plan->depth_parts = depth;
            }
        }
    }
}

// About how much memory one product touches. Windows overlap, so `a` counts by its extent.
static int64_t operand_bytes(const Plan *plan) {
    const Product *p = &plan->product;
    int64_t extent = 0;
    for (int i = 0; i < T4_WALK_AXES; i++)
        extent = t4_max(extent, t4_max(p->a_rows.size[i] * p->a_rows.stride[i],
                                       p->a_depth.size[i] * p->a_depth.stride[i]));
    return (extent + (plan->rows + plan->depth) * p->columns) * (int64_t)sizeof(real);
}

// Each part of the depth has results of its own. They may take as much memory as the operands, or
// what it takes to give every thread a task.
static int64_t most_partials(const Plan *plan, int threads) {
    const Product *p = &plan->product;
    int64_t result_bytes = p->batch * plan->rows * p->columns * (int64_t)sizeof(real);
    return t4_max(operand_bytes(plan) / result_bytes, t4_ceil_div(threads, p->batch));
}

// Cuts the pixels into chunks that stay in cache from one group to the next.
static void split_into_chunks(Plan *plan, int threads) {
    int64_t longest = t4_max(plan->rows, plan->depth);
    int64_t chunks = t4_round_up(t4_ceil_div(operand_bytes(plan), B_BLOCK_BYTES), threads);
    chunks = t4_max(1, t4_min(chunks, longest / FEW_ROWS));
    if (plan->rows < longest)
        chunks = t4_min(chunks, most_partials(plan, threads));
    plan->row_parts = plan->rows == longest ? (int)chunks : 1;
    plan->depth_parts = plan->rows == longest ? 1 : (int)chunks;
    plan->column_parts = 1;
}

static int64_t even_block(int64_t count, int64_t most, int64_t unit) {
    return t4_round_up(t4_ceil_div(count, t4_ceil_div(count, most / unit * unit)), unit);
}

static void choose_blocks(Plan *plan) {
    const Product *p = &plan->product;
    int64_t columns = t4_ceil_div(p->columns, plan->column_parts);
    plan->column_block = even_block(columns, MOST_COLUMNS, plan->width);
    int64_t most = t4_min(MOST_DEPTH, B_BLOCK_BYTES / (int64_t)sizeof(real) / plan->column_block);
    if (plan->rows <= FEW_ROWS) // b is the stream, and two blocks of it are in cache at once
        most = t4_min(most / 2, 512);
    plan->depth_block = even_block(t4_max(t4_ceil_div(plan->depth, plan->depth_parts), 1), most, 1);
    plan->packed_size =
        plan->depth_block * plan->column_block + (plan->in_bf16 ? ROW_BLOCK * MOST_DEPTH / 2 : 0);
}

// Packing pays when b is read many times and its rows lie far apart.
static bool must_pack(const Plan *plan) {
    const Product *p = &plan->product;
    if (p->b_step != 1 || p->columns % LANES || p->b_depth.size[T4_WALK_AXES - 1] != plan->depth)
        return true;
    int64_t row_bytes = p->b_depth.stride[T4_WALK_AXES - 1] * (int64_t)sizeof(real);
    return row_bytes > 512 && plan->rows > (int64_t)12 * plan->row_parts;
}

// Converting pays only if each value is used often, and comes in whole vectors.
static bool gains_by_bf16(const Plan *plan) {
    const Product *p = &plan->product;
    const T4Walk *runs = p->a_depth.stride[T4_WALK_AXES - 1] == 1 ? &p->a_depth : &p->a_rows;
    return t4_precision() == T4_PRECISION_BF16 && has_bf16_products() && p->columns >= 64 &&
           plan->rows >= 48 && plan->depth >= 48 && runs->stride[T4_WALK_AXES - 1] == 1 &&
           runs->size[T4_WALK_AXES - 1] >= LANES;
}

Plan plan_product(const Product *p) {
    Plan plan = {*p, t4_walk_length(&p->a_rows), t4_walk_length(&p->a_depth),
                 .width = panel_width(p->columns)};
    int threads = t4_parts_for(INT64_MAX, (double)p->batch * split_cycles(&plan, 1, 1, 1));
    plan.threads = threads;
    plan.prefetches = operand_bytes(&plan) > B_BLOCK_BYTES;
    if (p->interleaved)
        split_into_chunks(&plan, threads);
    else
        choose_split(&plan, p->batch % threads && p->batch < 4 * (int64_t)threads ? threads : 1);
    plan.in_bf16 = gains_by_bf16(&plan);
    plan.packs = plan.in_bf16 || must_pack(&plan);
    choose_blocks(&plan);
    return plan;
}
