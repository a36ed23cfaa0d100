#include "cpu/kernels/product.h"

#include "cpu/kernels/copy.h"
#include "cpu/kernels/tile.h"

enum {
    ROW_BLOCK = 2 * TILE_ROWS,
    MOST_DEPTH = 1024,
    MOST_COLUMNS = 256,
    B_BLOCK_BYTES = 320 << 10, // stays in a core's second-level cache
};

typedef struct {
    Product product;
    int64_t rows, depth, width;
    int row_parts, column_parts, depth_parts;
    int64_t depth_block, column_block;
    real *packed;   // a block of b for each part, or NULL if b is used where it lies
    real *partials; // [batch, depth_parts, rows, columns], if the depth is split
    int64_t packed_size;
} Plan;

// A part of one product.
typedef struct {
    int64_t index, depth_part;
    T4Range rows, columns, depth;
    real *packed;
} Block;

// ---- Packing b into panels [depth, width]

static void pack_transposed(real *to, int64_t width, const real *b, const int64_t *offsets,
                            int64_t depth, int64_t columns, int64_t step) {
    for (int64_t k = 0, run; k < depth; k += run) {
        for (run = 1; k + run < depth && offsets[k + run] == offsets[k] + run;)
            run++;
        if (run >= 4) {
            transpose(to + k * width, width, b + offsets[k], step, run, columns);
            continue;
        }
        for (int64_t i = k; i < k + run; i++)
            for (int64_t n = 0; n < columns; n++)
                to[i * width + n] = b[offsets[i] + n * step];
    }
}

static void pack_panel(real *to, int64_t width, const real *b, const int64_t *offsets,
                       int64_t depth, int64_t columns, int64_t step) {
    if (step == 1) {
        for (int64_t k = 0; k < depth; k++)
            for (int64_t n = 0; n < columns; n += LANES)
                store(to + k * width + n, load_lanes(b + offsets[k] + n, first_lanes(columns - n)));
        return;
    }
    for (int64_t k = 0; columns % LANES && k < depth; k++)
        store(to + k * width + columns / LANES * LANES, splat(0));
    pack_transposed(to, width, b, offsets, depth, columns, step);
}

static void pack_block(const Plan *plan, const Block *block) {
    const Product *p = &plan->product;
    int64_t offsets[MOST_DEPTH], depth = block->depth.end - block->depth.begin;
    t4_walk_offsets(&p->b_depth, block->depth.begin, depth, offsets);
    for (int64_t n = block->columns.begin; n < block->columns.end; n += plan->width)
        pack_panel(block->packed + (n - block->columns.begin) * depth, plan->width,
                   p->b + block->index * p->b_batch + n * p->b_step, offsets, depth,
                   t4_min(plan->width, block->columns.end - n), p->b_step);
}

// ---- Multiplying

static void multiply_block(const Plan *plan, const Block *block, bool first, bool last) {
    const Product *p = &plan->product;
    int64_t a_depth[MOST_DEPTH], a_rows[ROW_BLOCK], c_rows[ROW_BLOCK];
    Panel panel = {.a = p->a + block->index * p->a_batch,
                   .a_rows = a_rows,
                   .a_depth = a_depth,
                   .b_stride = block->packed ? plan->width : p->b_depth.stride[T4_WALK_AXES - 1],
                   .c_rows = c_rows,
                   .depth = block->depth.end - block->depth.begin,
                   .accumulate = !first};
    t4_walk_offsets(&p->a_depth, block->depth.begin, panel.depth, a_depth);
    const real *b = p->b + block->index * p->b_batch + block->depth.begin * panel.b_stride;

    real *c = p->c + block->index * p->c_batch;
    T4Walk c_walk = p->c_rows;
    if (plan->partials) {
        int64_t partial = block->index * plan->depth_parts + block->depth_part;
        c = plan->partials + partial * plan->rows * p->columns;
        c_walk = t4_straight_walk(plan->rows, p->columns);
    }

    T4Range columns = block->columns;
    for (int64_t row = block->rows.begin; row < block->rows.end; row += ROW_BLOCK) {
        panel.rows = t4_min(ROW_BLOCK, block->rows.end - row);
        t4_walk_offsets(&p->a_rows, row, panel.rows, a_rows);
        t4_walk_offsets(&c_walk, row, panel.rows, c_rows);
        for (int64_t n = columns.begin; n < columns.end; n += plan->width) {
            panel.b = block->packed ? block->packed + (n - columns.begin) * panel.depth : b + n;
            panel.c = c + n;
            panel.columns = t4_min(plan->width, columns.end - n);
            multiply_panel(&panel);
        }
        if (last && p->finish && !plan->partials)
            finish_pixels(p->finish, p->c, c_rows, panel.rows,
                          block->index * p->c_batch + columns.begin, columns.end - columns.begin);
    }
}

// A part's share of `count` items that come in units.
static T4Range share_of(int64_t part, int parts, int64_t count, int64_t unit) {
    T4Range range = t4_range_of((int)part, parts, t4_ceil_div(count, unit));
    return (T4Range){0, range.begin * unit, t4_min(range.end * unit, count)};
}

static void multiply_task(const Plan *plan, int64_t task, real *packed) {
    Block block = {.packed = packed, .depth_part = task % plan->depth_parts};
    T4Range depth = share_of(block.depth_part, plan->depth_parts, plan->depth, 1);
    task /= plan->depth_parts;
    T4Range columns =
        share_of(task % plan->column_parts, plan->column_parts, plan->product.columns, plan->width);
    task /= plan->column_parts;
    block.rows = share_of(task % plan->row_parts, plan->row_parts, plan->rows, 2);
    block.index = task / plan->row_parts;

    for (int64_t n = columns.begin; n < columns.end; n += plan->column_block) {
        block.columns = (T4Range){0, n, t4_min(n + plan->column_block, columns.end)};
        block.depth.end = depth.begin;
        do { // once even without depth, which writes zeros
            block.depth.begin = block.depth.end;
            block.depth.end = t4_min(block.depth.begin + plan->depth_block, depth.end);
            if (packed)
                pack_block(plan, &block);
            multiply_block(plan, &block, block.depth.begin == depth.begin,
                           block.depth.end == depth.end);
        } while (block.depth.end < depth.end);
    }
}

static void multiply_range(const void *job, T4Range range) {
    const Plan *plan = job;
    real *packed = plan->packed ? plan->packed + range.part * plan->packed_size : NULL;
    for (int64_t task = range.begin; task < range.end; task++)
        multiply_task(plan, task, packed);
}

static void add_partials(const void *job, T4Range range) {
    const Plan *plan = job;
    const Product *p = &plan->product;
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        int64_t index = unit / plan->rows, row = unit % plan->rows, offset = 0;
        t4_walk_offsets(&p->c_rows, row, 1, &offset);
        const real *from =
            plan->partials + (index * plan->depth_parts * plan->rows + row) * p->columns;
        for (int64_t n = 0; n < p->columns; n += LANES) {
            Lanes lanes = first_lanes(p->columns - n);
            vec sum = splat(0);
            for (int64_t part = 0; part < plan->depth_parts; part++)
                sum += load_lanes(from + part * plan->rows * p->columns + n, lanes);
            store_lanes(p->c + index * p->c_batch + offset + n, sum, lanes);
        }
        if (p->finish)
            finish_pixels(p->finish, p->c, &offset, 1, index * p->c_batch, p->columns);
    }
}

// ---- Planning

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
    for (int columns = 1; columns <= parts; columns++) {
        for (int depth = 1; columns * depth <= parts && depth <= t4_max(plan->depth, 1); depth++) {
            int rows = parts / (columns * depth);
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

static int64_t even_block(int64_t count, int64_t most, int64_t unit) {
    return t4_round_up(t4_ceil_div(count, t4_ceil_div(count, most / unit * unit)), unit);
}

static void choose_blocks(Plan *plan) {
    const Product *p = &plan->product;
    int64_t columns = t4_ceil_div(p->columns, plan->column_parts);
    plan->column_block = even_block(columns, MOST_COLUMNS, plan->width);
    int64_t most = t4_min(MOST_DEPTH, B_BLOCK_BYTES / (int64_t)sizeof(real) / plan->column_block);
    if (p->a_rows.stride[T4_WALK_AXES - 1] == 1) // a cache line a step, which the next tile reuses
        most = t4_min(most, 192);
    plan->depth_block = even_block(t4_max(t4_ceil_div(plan->depth, plan->depth_parts), 1), most, 1);
    plan->packed_size = plan->depth_block * plan->column_block;
}

// Packing pays when b is read many times and its rows lie far apart.
static bool must_pack(const Plan *plan) {
    const Product *p = &plan->product;
    if (p->b_step != 1 || p->columns % LANES || p->b_depth.size[T4_WALK_AXES - 1] != plan->depth)
        return true;
    int64_t row_bytes = p->b_depth.stride[T4_WALK_AXES - 1] * (int64_t)sizeof(real);
    return row_bytes > 512 && plan->rows > (int64_t)12 * plan->row_parts;
}

void run_product(Product product) {
    T4Walk *walks[] = {&product.a_rows, &product.a_depth, &product.b_depth, &product.c_rows};
    for (int i = 0; i < 4; i++)
        *walks[i] = t4_merged_walk(*walks[i]);
    Plan plan = {product, t4_walk_length(&product.a_rows), t4_walk_length(&product.a_depth),
                 .width = panel_width(product.columns)};
    double cycles = (double)product.batch * split_cycles(&plan, 1, 1, 1);
    int threads = t4_parts_for(INT64_MAX, cycles);
    bool batch_suffices = product.batch % threads == 0 || product.batch >= 4 * (int64_t)threads;
    choose_split(&plan, batch_suffices ? 1 : threads);
    choose_blocks(&plan);

    int64_t tasks = product.batch * plan.row_parts * plan.column_parts * plan.depth_parts;
    int64_t all_rows = product.batch * plan.rows;
    int64_t partials = plan.depth_parts > 1 ? all_rows * plan.depth_parts * product.columns : 0;
    bool packs = must_pack(&plan);
    plan.packed = packs ? new_workspaces(threads, &plan.packed_size) : NULL;
    plan.partials = partials ? new_workspace(partials) : NULL;
    if ((plan.packed || !packs) && (plan.partials || !partials)) {
        t4_parallel((int)t4_min(threads, tasks), tasks, multiply_range, &plan);
        if (partials)
            t4_parallel(t4_parts_for(all_rows, pass_cycles(partials)), all_rows, add_partials,
                        &plan);
    }
    t4_deallocate(plan.partials);
    t4_deallocate(plan.packed);
}

void VARIANT(matmul)(Tensor4D *out, const Tensor4D *a, const Tensor4D *b,
                     const T4Epilogue *epilogue) {
    int64_t rows = a->shape.dims[1], depth = a->shape.dims[2], columns = b->shape.dims[2];
    Finish finish;
    run_product((Product){.a = a->data,
                          .b = b->data,
                          .c = out->data,
                          .a_rows = t4_straight_walk(rows, a->strides[1]),
                          .a_depth = t4_straight_walk(depth, a->strides[2]),
                          .b_depth = t4_straight_walk(depth, b->strides[1]),
                          .c_rows = t4_straight_walk(rows, columns),
                          .columns = columns,
                          .b_step = b->strides[2],
                          .batch = out->shape.dims[0],
                          .a_batch = a->strides[0],
                          .b_batch = b->strides[0],
                          .c_batch = rows * columns,
                          .finish = prepare_finish(&finish, epilogue, out->data, columns, 1)});
}
