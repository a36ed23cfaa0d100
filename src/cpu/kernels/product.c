#include "cpu/kernels/product.h"

#include "cpu/kernels/pack.h"
#include "tensor4d/gpu.h"

enum {
    ROW_BLOCK = 2 * TILE_ROWS,
    FEW_ROWS = 4 * ROW_BLOCK,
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
    bool prefetches, in_bf16; // for bf16, a copy of some rows of `a` follows the block of b
} Plan;

// A part of one product.
typedef struct {
    int64_t index, depth_part;
    T4Range rows, columns, depth;
    real *packed;
    bool is_first, is_last; // of the depth
} Block;

// ---- Packing b into panels [depth, width]

static void pack_block(const Plan *plan, const Block *block) {
    const Product *p = &plan->product;
    int64_t offsets[MOST_DEPTH], depth = block->depth.end - block->depth.begin;
    t4_walk_offsets(&p->b_depth, block->depth.begin, depth, offsets);
    for (int64_t n = block->columns.begin; n < block->columns.end; n += plan->width) {
        real *panel = block->packed + (n - block->columns.begin) * depth;
        int64_t columns = t4_min(plan->width, block->columns.end - n);
        pack_panel(panel, plan->width, p->b + block->index * p->b_batch + n * p->b_step, offsets,
                   depth, columns, p->b_step);
#if BF16_PRODUCTS
        if (plan->in_bf16)
            pair_panel(panel, plan->width, depth, columns);
#endif
    }
}

// ---- Multiplying

// A rectangle of an operand: two stretches of two walks.
typedef struct {
    const real *data;
    const T4Walk *walks[2];
    T4Range ranges[2];
} Area;

// Has the next `tiles` tiles prefetch an area, if it lies close together.
static void look_at(Lookahead *ahead, Area area, int64_t tiles) {
    int64_t first = 0, last = 0, count = 1, offset = 0;
    for (int i = 0; i < 2; i++) {
        if (area.ranges[i].begin >= area.ranges[i].end)
            return;
        t4_walk_offsets(area.walks[i], area.ranges[i].begin, 1, &offset);
        first += offset;
        t4_walk_offsets(area.walks[i], area.ranges[i].end - 1, 1, &offset);
        last += offset;
        count *= area.ranges[i].end - area.ranges[i].begin;
    }
    if (last > first && last - first < 2 * count)
        look_ahead(ahead, area.data + first, area.data + last + 1, tiles);
}

static int64_t tiles_in(const Plan *plan, int64_t rows, T4Range columns) {
    return t4_ceil_div(rows, 8) * t4_ceil_div(columns.end - columns.begin, plan->width);
}

// Fetches what this block's tiles leave the most to wait for: the next block or, if there are many
// rows, the next of those.
static bool look_at_next_block(const Plan *plan, Lookahead *ahead, const Block *block,
                               const Block *next) {
    const Product *p = &plan->product;
    int64_t rows = block->rows.end - block->rows.begin,
            tiles = tiles_in(plan, rows, block->columns);
    if (!next || (rows > FEW_ROWS && p->a_rows.stride[T4_WALK_AXES - 1] != 1))
        return false;
    T4Walk columns = t4_straight_walk(p->columns, p->b_step);
    look_at(&ahead[0],
            (Area){p->a + block->index * p->a_batch,
                   {&p->a_rows, &p->a_depth},
                   {next->rows, next->depth}},
            tiles);
    look_at(&ahead[1],
            (Area){p->b + block->index * p->b_batch,
                   {&p->b_depth, &columns},
                   {next->depth, next->columns}},
            tiles);
    return true;
}

static void look_at_next_rows(const Plan *plan, Lookahead *ahead, const Block *block, int64_t row) {
    const Product *p = &plan->product;
    int64_t tiles = tiles_in(plan, ROW_BLOCK, block->columns);
    T4Range rows = {0, row + ROW_BLOCK, t4_min(row + 2 * (int64_t)ROW_BLOCK, block->rows.end)};
    T4Walk columns = t4_straight_walk(p->columns, 1);
    look_at(
        &ahead[0],
        (Area){p->a + block->index * p->a_batch, {&p->a_rows, &p->a_depth}, {rows, block->depth}},
        tiles);
    if (!plan->partials)
        look_at(&ahead[1],
                (Area){p->c + block->index * p->c_batch,
                       {&p->c_rows, &columns},
                       {rows, block->columns}},
                tiles);
}

static void multiply_panels(const Plan *plan, const Block *block, Panel panel) {
    const Product *p = &plan->product;
    const Finish *finish = plan->partials ? NULL : p->finish;
    int64_t first = block->columns.begin, end = block->columns.end,
            channel = first_channel(p, block->index);
    const real *b = p->b + block->index * p->b_batch + block->depth.begin * panel.b_stride;
    const real *bias = is_simple(finish) && !panel.accumulate ? finish->bias : NULL;
#if BF16_PRODUCTS
    int64_t a_rows[ROW_BLOCK], a_depth[MOST_DEPTH / 2];
    if (plan->in_bf16)
        panel = with_paired_rows(panel, block->packed + plan->depth_block * plan->column_block,
                                 a_rows, a_depth);
#endif
    real *c = panel.c;
    panel.rectify = block->is_last && is_simple(finish) && finish->slope == 0;
    for (int64_t n = first; n < end; n += plan->width) {
        panel.b = block->packed
                      ? block->packed + (n - first) * (block->depth.end - block->depth.begin)
                      : b + n;
        panel.c = c + n;
        panel.bias = bias ? bias + channel + n : NULL;
        panel.columns = t4_min(plan->width, end - n);
        multiply_panel(&panel);
    }
    if (block->is_last && finish && !is_simple(finish))
        finish_rows(p, block->index, panel.c_rows, panel.rows, block->columns);
}

static void multiply_block(const Plan *plan, const Block *block, const Block *next) {
    const Product *p = &plan->product;
    int64_t a_depth[MOST_DEPTH], a_rows[ROW_BLOCK], c_rows[ROW_BLOCK];
    Lookahead ahead[LOOKAHEADS] = {0};
    Panel panel = {.a = p->a + block->index * p->a_batch,
                   .a_rows = a_rows,
                   .a_depth = a_depth,
                   .b_stride = block->packed ? plan->width : p->b_depth.stride[T4_WALK_AXES - 1],
                   .c = p->c + block->index * p->c_batch,
                   .c_rows = c_rows,
                   .depth = block->depth.end - block->depth.begin,
                   .accumulate = !block->is_first,
                   .ahead = plan->prefetches ? ahead : NULL};
    t4_walk_offsets(&p->a_depth, block->depth.begin, panel.depth, a_depth);
    T4Walk c_walk = p->c_rows;
    if (plan->partials) {
        int64_t partial = block->index * plan->depth_parts + block->depth_part;
        panel.c = plan->partials + partial * plan->rows * p->columns;
        c_walk = t4_straight_walk(plan->rows, p->columns);
    }

    bool looks_at_rows = plan->prefetches && !look_at_next_block(plan, ahead, block, next);
    for (int64_t row = block->rows.begin; row < block->rows.end; row += ROW_BLOCK) {
        panel.rows = t4_min(ROW_BLOCK, block->rows.end - row);
        t4_walk_offsets(&p->a_rows, row, panel.rows, a_rows);
        t4_walk_offsets(&c_walk, row, panel.rows, c_rows);
        if (looks_at_rows)
            look_at_next_rows(plan, ahead, block, row);
        multiply_panels(plan, block, panel);
    }
}

// A part's share of `count` items that come in units.
static T4Range share_of(int64_t part, int parts, int64_t count, int64_t unit) {
    T4Range range = t4_range_of((int)part, parts, t4_ceil_div(count, unit));
    return (T4Range){0, range.begin * unit, t4_min(range.end * unit, count)};
}

// The block at a column and a depth of a task's whole share.
static Block block_at(const Plan *plan, const Block *whole, int64_t column, int64_t depth) {
    Block block = *whole;
    block.columns = (T4Range){0, column, t4_min(column + plan->column_block, whole->columns.end)};
    block.depth = (T4Range){0, depth, t4_min(depth + plan->depth_block, whole->depth.end)};
    block.is_first = depth == whole->depth.begin;
    block.is_last = block.depth.end == whole->depth.end;
    return block;
}

// Groups of a convolution share their pixels, so for them the batch varies fastest.
static Block share_of_task(const Plan *plan, int64_t task) {
    const Product *p = &plan->product;
    int64_t per_product = (int64_t)plan->row_parts * plan->column_parts * plan->depth_parts;
    Block whole = {.index = p->interleaved ? task % p->batch : task / per_product};
    task = p->interleaved ? task / p->batch : task % per_product;
    whole.depth_part = task % plan->depth_parts;
    whole.depth = share_of(whole.depth_part, plan->depth_parts, plan->depth, 1);
    task /= plan->depth_parts;
    whole.columns =
        share_of(task % plan->column_parts, plan->column_parts, p->columns, plan->width);
    whole.rows = share_of(task / plan->column_parts, plan->row_parts, plan->rows, 2);
    return whole;
}

// Without any depth there is still one block, which writes zeros.
static void multiply_task(const Plan *plan, int64_t task, real *packed) {
    Block whole = share_of_task(plan, task);
    whole.packed = packed;
    Block block = block_at(plan, &whole, whole.columns.begin, whole.depth.begin);
    while (block.columns.begin < whole.columns.end) {
        Block next = block.is_last ? block_at(plan, &whole, block.columns.end, whole.depth.begin)
                                   : block_at(plan, &whole, block.columns.begin, block.depth.end);
        if (packed)
            pack_block(plan, &block);
        multiply_block(plan, &block, next.columns.begin < whole.columns.end ? &next : NULL);
        block = next;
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
            finish_rows(p, index, &offset, 1, (T4Range){.end = p->columns});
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

void run_product(Product product) {
    T4Walk *walks[] = {&product.a_rows, &product.a_depth, &product.b_depth, &product.c_rows};
    for (int i = 0; i < 4; i++)
        *walks[i] = t4_merged_walk(*walks[i]);
    if (run_narrow_product(&product) || run_narrow_transposed_product(&product))
        return;
    Plan plan = {product, t4_walk_length(&product.a_rows), t4_walk_length(&product.a_depth),
                 .width = panel_width(product.columns)};
    double cycles = (double)product.batch * split_cycles(&plan, 1, 1, 1);
    int threads = t4_parts_for(INT64_MAX, cycles);
    plan.prefetches = operand_bytes(&plan) > B_BLOCK_BYTES;
    if (product.interleaved)
        split_into_chunks(&plan, threads);
    else
        choose_split(&plan,
                     product.batch % threads && product.batch < 4 * (int64_t)threads ? threads : 1);
    plan.in_bf16 = gains_by_bf16(&plan);
    choose_blocks(&plan);

    int64_t tasks = product.batch * plan.row_parts * plan.column_parts * plan.depth_parts;
    int64_t all_rows = product.batch * plan.rows;
    int64_t partials = plan.depth_parts > 1 ? all_rows * plan.depth_parts * product.columns : 0;
    bool packs = plan.in_bf16 || must_pack(&plan);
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
