#include "cpu/kernels/product.h"

#include "cpu/kernels/pack.h"
#include "cpu/kernels/product_plan.h"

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

// Has an area prefetched in so many steps, if it lies close together.
static void look_at(Lookahead *ahead, Area area, int64_t steps) {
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
        look_ahead(ahead, area.data + first, area.data + last + 1, steps);
}

static int64_t steps_in(const Plan *plan, const Block *block, int64_t rows) {
    return prefetches_in(rows, block->depth.end - block->depth.begin) *
           t4_ceil_div(block->columns.end - block->columns.begin, plan->width);
}

// Fetches what this block's tiles leave the most to wait for: the next block or, if there are many
// rows, the next of those.
static bool look_at_next_block(const Plan *plan, Lookahead *ahead, const Block *block,
                               const Block *next) {
    const Product *p = &plan->product;
    int64_t rows = block->rows.end - block->rows.begin, steps = steps_in(plan, block, rows);
    if (!next || (rows > FEW_ROWS && p->a_rows.stride[T4_WALK_AXES - 1] != 1))
        return false;
    T4Walk columns = t4_straight_walk(p->columns, p->b_step);
    look_at(&ahead[0],
            (Area){p->a + next->index * p->a_batch,
                   {&p->a_rows, &p->a_depth},
                   {next->rows, next->depth}},
            steps);
    look_at(&ahead[1],
            (Area){p->b + next->index * p->b_batch,
                   {&p->b_depth, &columns},
                   {next->depth, next->columns}},
            steps);
    return true;
}

static void look_at_next_rows(const Plan *plan, Lookahead *ahead, const Block *block, int64_t row) {
    const Product *p = &plan->product;
    int64_t steps = steps_in(plan, block, ROW_BLOCK);
    T4Range rows = {0, row + ROW_BLOCK, t4_min(row + 2 * (int64_t)ROW_BLOCK, block->rows.end)};
    T4Walk columns = t4_straight_walk(p->columns, 1);
    look_at(
        &ahead[0],
        (Area){p->a + block->index * p->a_batch, {&p->a_rows, &p->a_depth}, {rows, block->depth}},
        steps);
    if (!plan->partials)
        look_at(&ahead[1],
                (Area){p->c + block->index * p->c_batch,
                       {&p->c_rows, &columns},
                       {rows, block->columns}},
                steps);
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
    panel.activation =
        block->is_last && is_simple(finish) && finish->activates ? &finish->activation : NULL;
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

// Without any depth there is still one block, which writes zeros. `following` starts the next task.
static void multiply_task(const Plan *plan, const Block *whole, const Block *following) {
    Block block = block_at(plan, whole, whole->columns.begin, whole->depth.begin);
    while (block.columns.begin < whole->columns.end) {
        Block next = block.is_last ? block_at(plan, whole, block.columns.end, whole->depth.begin)
                                   : block_at(plan, whole, block.columns.begin, block.depth.end);
        if (block.packed)
            pack_block(plan, &block);
        multiply_block(plan, &block, next.columns.begin < whole->columns.end ? &next : following);
        block = next;
    }
}

static void multiply_range(const void *job, T4Range range) {
    const Plan *plan = job;
    Block next = share_of_task(plan, range.begin);
    for (int64_t task = range.begin; task < range.end; task++) {
        Block whole = next;
        whole.packed = plan->packed ? plan->packed + range.part * plan->packed_size : NULL;
        next = share_of_task(plan, t4_min(task + 1, range.end - 1));
        Block following = block_at(plan, &next, next.columns.begin, next.depth.begin);
        multiply_task(plan, &whole, task + 1 < range.end ? &following : NULL);
    }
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
            Lanes lanes = p->columns - n;
            vec sum = splat(0);
            for (int64_t part = 0; part < plan->depth_parts; part++)
                sum += load_lanes(from + part * plan->rows * p->columns + n, lanes);
            store_lanes(p->c + index * p->c_batch + offset + n, sum, lanes);
        }
        if (p->finish)
            finish_rows(p, index, &offset, 1, (T4Range){.end = p->columns});
    }
}

void run_product(Product product) {
    T4Walk *walks[] = {&product.a_rows, &product.a_depth, &product.b_depth, &product.c_rows};
    for (int i = 0; i < 4; i++)
        *walks[i] = t4_merged_walk(*walks[i]);
    if (run_narrow_product(&product) || run_narrow_transposed_product(&product) ||
        run_shallow_product(&product))
        return;
    Plan plan = plan_product(&product);
    int64_t tasks = product.batch * plan.row_parts * plan.column_parts * plan.depth_parts;
    int64_t all_rows = product.batch * plan.rows;
    int64_t partials = plan.depth_parts > 1 ? all_rows * plan.depth_parts * product.columns : 0;
    plan.packed = plan.packs ? new_workspaces(plan.threads, &plan.packed_size) : NULL;
    plan.partials = partials ? new_workspace(partials) : NULL;
    if ((plan.packed || !plan.packs) && (plan.partials || !partials)) {
        t4_parallel((int)t4_min(plan.threads, tasks), tasks, multiply_range, &plan);
        if (partials)
            t4_parallel(t4_parts_for(all_rows, pass_cycles(partials)), all_rows, add_partials,
                        &plan);
    }
    t4_deallocate(plan.partials);
    t4_deallocate(plan.packed);
}
