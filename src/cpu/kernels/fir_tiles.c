// Takes one tile through its passes.
#include "cpu/kernels/fir_tiles.h"

#include "cpu/kernels/fir_signs.h"

typedef struct {
    const FirJob *job;
    FirTile tile;
    Planes planes;
    vec *line;
    Grid source, fine, result;
    Gate gate;
    bool may_clamp;
} Work;

static void load_source(Work *work) {
    const Filter *first = &work->job->first;
    const Cut *x = &work->tile.x, *y = &work->tile.y;
    Line line = {work->line, 1};
    vec largest = splat(0);
    for (int64_t at = y->in.begin; at < y->in.end; at++) {
        Line row = row_of(&work->source, at);
        if (!first->run_grid && (at < 0 || at >= first->y.axis.in)) {
            clear_line(row, length_of(x->fine));
            continue;
        }
        vec peak = read_row(first->run_grid ? row : line, work->job->in, &work->planes, at, x->in);
        largest = at_least(largest, peak);
        if (!first->run_grid)
            first->x.run(&first->x, skip(row, x->made.begin - x->fine.begin), line, x->made, NULL);
    }
    work->may_clamp = any_lane(largest > work->job->safe_input);
}

// Writes a rectangle of `out` along the columns, or along both axes if the filter is not separable.
// `from` starts at the first row that it reaches.
INLINE void filter_columns(const Filter *filter, const Grid *out, Span x, Span y, Grid from,
                           Gate *gate) {
    Grid to = part_of(out, x, y);
    from = part_of(&from, filter->run_grid ? reach_of(&filter->x, x) : x, from.y);
    if (filter->run_grid)
        filter->run_grid(filter, &to, &from, gate);
    for (int64_t at = x.begin; !filter->run_grid && at < x.end; at++)
        filter->y.run(&filter->y, column_of(&to, at), column_of(&from, at), y, gate);
}

// Filters one or two columns of the fine grid through the gate. `inside` and `rows` are not empty.
static void activate_columns(Work *work, Span columns, Span inside, Span rows) {
    const T4FilteredLrelu *chain = work->job->chain;
    const Cut *x = &work->tile.x, *y = &work->tile.y;
    FineColumn fine[2];
    for (int64_t i = 0, at = inside.begin; at < inside.end; i++, at++) {
        vec *pixels = skip(column_of(&work->fine, at), rows.begin - y->fine.begin).first;
        Bits *leaks = &work->gate.leaks[at - columns.begin][rows.begin - y->made.begin];
        fine[i] = (FineColumn){chain, &work->planes, at, rows, pixels, leaks};
        if (chain->reads_signs)
            recall_leaks(&fine[i]);
    }
    filter_columns(&work->job->first, &work->fine, columns, y->made, work->source, &work->gate);
    for (int64_t i = 0, at = inside.begin; at < inside.end; i++, at++) {
        Span owned = overlap(rows, at < x->owned.end ? y->owned : (Span){0});
        if (chain->reads_signs)
            replay_clamp(&fine[i]);
        else
            clamp_and_note(&fine[i], owned, work->may_clamp);
    }
}

// Outside the fine grid they are zeros.
static void make_fine_columns(Work *work, Span columns) {
    const T4Fir *up = &work->job->chain->up;
    const Cut *x = &work->tile.x, *y = &work->tile.y;
    Span rows = overlap(y->needed, (Span){0, up->y.out});
    Span inside = overlap(overlap(columns, x->needed), (Span){0, up->x.out});
    if (length_of(inside) > 0 && length_of(rows) > 0)
        activate_columns(work, columns, inside, rows);
    for (int64_t at = columns.begin; at < columns.end; at++) {
        if (at >= inside.begin && at < inside.end)
            clear_around(column_of(&work->fine, at), y->fine, rows);
        else
            clear_line(column_of(&work->fine, at), length_of(y->fine));
    }
}

// A separable last filter uses up each column at once. Any other needs them all.
static void run_chain(Work *work) {
    const FirJob *job = work->job;
    const Cut *x = &work->tile.x, *y = &work->tile.y;
    work->gate.kind = job->chain->reads_signs ? REPLAYING : NOTING;
    work->gate.slope = (real)job->chain->slope;
    for (Span columns = {x->fine.begin, x->fine.begin}; columns.end < x->fine.end;) {
        bool made = columns.end >= x->made.begin && columns.end < x->made.end;
        columns = (Span){columns.end,
                         columns.end + (made && job->first.run_grid ? job->first.x.block : 1)};
        if (!job->last.run_grid)
            work->fine.x = columns;

        make_fine_columns(work, columns);
        if (!job->last.run_grid)
            filter_columns(&job->last, &work->result, overlap(columns, x->needed), y->computed,
                           part_of(&work->fine, columns, y->needed), NULL);
    }
    if (job->last.run_grid)
        filter_columns(&job->last, &work->result, x->computed, y->computed,
                       part_of(&work->fine, x->fine, y->needed), NULL);
}

static void store_result(const Work *work) {
    const FirJob *job = work->job;
    const Cut *x = &work->tile.x, *y = &work->tile.y;
    for (int64_t at = y->wanted.begin; at < y->wanted.end; at++) {
        Line row = row_of(&work->result, at);
        if (ends_with_rows(job)) {
            row = skip(row, x->needed.begin - work->result.x.begin);
            job->last.x.run(&job->last.x, (Line){work->line, 1}, row, x->computed, NULL);
            row = (Line){work->line, 1};
        }
        write_row(job->out, skip(row, x->wanted.begin - x->computed.begin), &work->planes, at,
                  x->wanted);
    }
}

// Rows are contiguous for a separable filter, and columns for any other.
static Grid grid_for(const Filter *filter, vec *memory, Span x, Span y) {
    return filter->run_grid ? (Grid){memory, x, y, pitch_of(y), 1}
                            : (Grid){memory, x, y, 1, pitch_of(x)};
}

// Between two separable filters each column of results takes the place of its source.
static bool works_in_place(const FirJob *job) {
    return ends_with_rows(job) && !job->first.run_grid;
}

static void lay_out(Work *work, vec *memory) {
    const FirJob *job = work->job;
    const Cut *x = &work->tile.x, *y = &work->tile.y;
    work->line = memory;
    memory += job->line_size;
    work->fine = (Grid){memory, x->fine, y->fine, pitch_of(y->fine), 1};
    memory += job->fine_size;
    work->source = grid_for(&job->first, memory, job->first.run_grid ? x->in : x->fine, y->in);
    memory += works_in_place(job) ? 0 : job->source_size;
    work->result = grid_for(job->chain ? &job->last : &job->first, memory,
                            ends_with_rows(job) ? x->fine : x->computed, y->computed);
}

static vec bias_of(const FirJob *job, const Planes *planes) {
    const real *values = job->chain ? values_of(job->chain->bias) : NULL;
    vec bias = {0};
    for (int lane = 0; values && lane < planes->count; lane++)
        bias[lane] = values[(planes->first + lane) % job->in->shape.dims[1]];
    return bias;
}

static void run_tile(Work *work) {
    const FirJob *job = work->job;
    Span all = planes_of_group(job->in->shape, work->tile.group);
    for (int64_t first = all.begin; first < all.end; first += LANES) {
        work->planes = (Planes){work->tile.group, first, t4_min(LANES, all.end - first),
                                .shift = (int)(first - all.begin)};
        work->planes.bias = bias_of(job, &work->planes);
        load_source(work);
        if (job->chain)
            run_chain(work);
        else
            filter_columns(&job->first, &work->result, work->result.x, work->result.y, work->source,
                           NULL);
        store_result(work);
    }
}

void run_fir_tiles(const void *context, T4Range units) {
    const FirJob *job = context;
    Work work = {.job = job};
    for (int64_t unit = units.begin; unit < units.end; unit++) {
        work.tile = fir_tile_of(job, unit);
        lay_out(&work, (vec *)(job->workspace + units.part * job->workspace_size));
        run_tile(&work);
    }
}
