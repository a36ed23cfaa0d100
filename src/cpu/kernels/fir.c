// upfirdn2d and filtered_lrelu. A thread takes a tile of a group of planes through all passes while
// it stays in its second-level cache: rows on the way in, then columns, and rows on the way out.
// So a column of fine samples is made, activated and used up within the first-level cache.
#include "cpu/kernels/fir_signs.h"
#include "cpu/kernels/vector_math.h"
#include "cpu/kernels/window.h"

// A tile's densest grid is about this long on each side, or has this area if it is kept whole.
enum { LONGEST_SIDE = 100, KEPT_AREA = 5000 };
// A tile computes the pixels around it again, so it is not cut below this for the threads' sake.
enum { THINNEST = 8 };

// A tile along one axis, from the results back to the input. Without a chain `made` is `computed`.
typedef struct {
    Span wanted, computed; // results
    Span needed, made;     // what the last filter reads, and what the first one writes
    Span fine;             // both of those
    Span owned;            // the fine samples whose signs this tile notes
    Span in;
} Cut;

typedef struct {
    Tensor4D *out;
    const Tensor4D *in;
    const T4FilteredLrelu *chain; // or NULL, and then there is only the first filter
    Filter first, last;
    real safe_input; // no smaller input can make a fine sample reach the clamp
    int64_t x_tiles, y_tiles;
    int64_t line_size, source_size, fine_size, result_size; // in pixels
    real *workspace;
    int64_t workspace_size;
} Job;

// ---- Tiles

static Cut cut_of(const Job *job, const Pass *first, const Pass *last, int64_t tile,
                  int64_t tiles) {
    int64_t size = (job->chain ? last : first)->axis.out;
    T4Range range = t4_range_of((int)tile, (int)tiles, size);
    Cut cut = {.wanted = {range.begin, range.end}};
    cut.computed = cut.needed = cut.made = whole_blocks(job->chain ? last : first, cut.wanted);
    if (job->chain) {
        cut.needed = reach_of(last, cut.computed);
        int64_t end = range.end < size ? t4_fir_start(&last->axis, range.end).input : INT64_MAX;
        cut.owned = overlap(cut.needed, (Span){0, t4_min(end, first->axis.out)});
        Span inside = overlap(cut.needed, (Span){0, first->axis.out});
        cut.made = whole_blocks(first, (Span){inside.begin, t4_max(inside.end, inside.begin + 1)});
    }
    cut.fine =
        (Span){t4_min(cut.needed.begin, cut.made.begin), t4_max(cut.needed.end, cut.made.end)};
    cut.in = reach_of(first, cut.made);
    return cut;
}

typedef struct {
    int64_t group;
    Cut x, y;
} Tile;

static Tile tile_of(const Job *job, int64_t unit) {
    int64_t groups = group_count(job->in->shape), tiles = job->x_tiles * job->y_tiles;
    // The groups of a sample share cache lines and pages, and so follow each other.
    int64_t together = t4_max(groups / job->in->shape.dims[0], 1);
    together = groups % together || job->in->shape.dims[1] <= FEW_CHANNELS ? 1 : together;
    int64_t tile = unit / together % tiles;
    return (Tile){unit / together / tiles * together + unit % together,
                  cut_of(job, &job->first.x, &job->last.x, tile % job->x_tiles, job->x_tiles),
                  cut_of(job, &job->first.y, &job->last.y, tile / job->x_tiles, job->y_tiles)};
}

// An odd pitch spreads a line across the grid over the sets of the cache.
static int64_t pitch_of(Span span) {
    return length_of(span) | 1;
}

// Rows are contiguous for a separable filter, and columns for any other.
static Grid grid_for(const Filter *filter, vec *memory, Span x, Span y) {
    return filter->run_grid ? (Grid){memory, x, y, pitch_of(y), 1}
                            : (Grid){memory, x, y, 1, pitch_of(x)};
}

// ---- One tile

typedef struct {
    const Job *job;
    Tile tile;
    Planes planes;
    vec *line;
    Grid source, fine, result;
    Upcoming out, next_in;
    Gate gate;
    bool may_clamp;
} Work;

// Called for each of `steps` steps, this fetches the tile's results and then the next tile's input.
static void prefetch(Work *work, int64_t steps) {
    for (int64_t rows = t4_ceil_div(work->out.rows + work->next_in.rows, steps); rows > 0; rows--)
        prefetch_row(work->out.rows > 0 ? &work->out : &work->next_in);
}

static void load_source(Work *work) {
    const Filter *first = &work->job->first;
    const Cut *x = &work->tile.x, *y = &work->tile.y;
    Line line = {work->line, 1};
    vec largest = splat(0);
    for (int64_t at = y->in.begin; at < y->in.end; at++) {
        Line row = row_of(&work->source, at);
        if (!first->run_grid && (at < 0 || at >= first->y.axis.in)) {
            clear_around(row, x->fine, (Span){x->fine.end, x->fine.end});
            continue;
        }
        largest = at_least(largest, read_row(first->run_grid ? row : line, work->job->in,
                                             &work->planes, at, x->in));
        if (!first->run_grid)
            first->x.run(&first->x, skip(row, x->made.begin - x->fine.begin), line, x->made, NULL);
    }
    work->may_clamp = any_lane(largest > work->job->safe_input);
}

// Writes a rectangle of `out` along the columns, or along both axes if the filter is not separable.
INLINE void filter_columns(const Filter *filter, const Grid *out, Span x, Span y, Grid from,
                           Gate *gate) {
    Grid to = part_of(out, x, y);
    from = part_of(&from, filter->run_grid ? reach_of(&filter->x, x) : x, from.y);
    if (filter->run_grid)
        filter->run_grid(filter, &to, &from, gate);
    for (int64_t at = x.begin; !filter->run_grid && at < x.end; at++)
        filter->y.run(&filter->y, column_of(&to, at), column_of(&from, at), y, gate);
}

// Makes, activates and pads one or two columns of the fine grid.
static void make_fine_columns(Work *work, Span columns) {
    const T4FilteredLrelu *chain = work->job->chain;
    const Cut *x = &work->tile.x, *y = &work->tile.y;
    Span rows = overlap(y->needed, (Span){0, chain->up.y.out});
    Span inside =
        overlap(overlap(columns, x->needed), (Span){0, length_of(rows) ? chain->up.x.out : 0});
    FineColumn fine[2];
    for (int64_t i = 0, at = inside.begin; at < inside.end; i++, at++) {
        fine[i] = (FineColumn){chain,
                               &work->planes,
                               at,
                               rows,
                               skip(column_of(&work->fine, at), rows.begin - y->fine.begin).first,
                               &work->gate.leaks[at - columns.begin][rows.begin - y->made.begin]};
        if (chain->reads_signs)
            recall_leaks(&fine[i]);
    }
    if (length_of(inside) > 0)
        filter_columns(&work->job->first, &work->fine, columns, y->made, work->source, &work->gate);
    for (int64_t i = 0; i < length_of(inside); i++) {
        if (chain->reads_signs)
            replay_clamp(&fine[i]);
        else
            clamp_and_note(&fine[i], overlap(rows, fine[i].x < x->owned.end ? y->owned : (Span){0}),
                           work->may_clamp);
    }
    for (int64_t at = columns.begin; at < columns.end; at++)
        clear_around(column_of(&work->fine, at), y->fine,
                     at >= inside.begin && at < inside.end ? rows
                                                           : (Span){y->fine.end, y->fine.end});
}

// A separable last filter uses up each column at once. Any other needs them all.
static void run_chain(Work *work) {
    const Job *job = work->job;
    const Cut *x = &work->tile.x, *y = &work->tile.y;
    work->gate.kind = job->chain->reads_signs ? REPLAYING : NOTING;
    work->gate.slope = (real)job->chain->slope;
    for (Span columns = {x->fine.begin, x->fine.begin}; columns.end < x->fine.end;) {
        bool made = columns.end >= x->made.begin && columns.end < x->made.end;
        columns = (Span){columns.end,
                         columns.end + (made && job->first.run_grid ? job->first.x.block : 1)};
        if (!job->last.run_grid)
            work->fine.x = columns;
        prefetch(work, t4_ceil_div(x->fine.end - columns.begin, length_of(columns)));
        make_fine_columns(work, columns);
        if (!job->last.run_grid)
            filter_columns(&job->last, &work->result, overlap(columns, x->needed), y->computed,
                           part_of(&work->fine, columns, y->needed), NULL);
    }
    if (job->last.run_grid)
        filter_columns(&job->last, &work->result, x->computed, y->computed,
                       part_of(&work->fine, x->fine, y->needed), NULL);
}

static bool ends_with_rows(const Job *job) {
    return job->chain && !job->last.run_grid;
}

static void store_result(const Work *work) {
    const Job *job = work->job;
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

// Between two separable filters each column of results takes the place of its source.
static bool works_in_place(const Job *job) {
    return ends_with_rows(job) && !job->first.run_grid;
}

static void lay_out(Work *work, vec *memory) {
    const Job *job = work->job;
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

static vec bias_of(const Job *job, const Planes *planes) {
    const real *values = job->chain ? values_of(job->chain->bias) : NULL;
    vec bias = {0};
    for (int lane = 0; values && lane < planes->count; lane++)
        bias[lane] = values[(planes->first + lane) % job->in->shape.dims[1]];
    return bias;
}

static void run_tile(Work *work) {
    const Job *job = work->job;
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

static void run_units(const void *context, T4Range units) {
    const Job *job = context;
    Tile next = tile_of(job, units.begin);
    for (int64_t unit = units.begin; unit < units.end; unit++) {
        Work work = {job, .tile = next};
        work.out = upcoming(job->out, next.group, next.x.wanted, next.y.wanted);
        if (unit + 1 < units.end) {
            next = tile_of(job, unit + 1);
            work.next_in = upcoming(job->in, next.group, next.x.in, next.y.in);
        }
        lay_out(&work, (vec *)(job->workspace + units.part * job->workspace_size));
        run_tile(&work);
    }
}

// ---- Planning

// How many tiles keep the densest grid along an axis within about `most` pixels.
static int64_t tiles_along(const T4FirAxis *axis, int64_t most) {
    return t4_ceil_div(axis->out, t4_min(most, most * axis->up / axis->down + 1));
}

// The longest of each span over the tiles, as its end.
static Cut longest_cut(const Job *job, const Pass *first, const Pass *last, int64_t tiles) {
    Cut longest = {0};
    for (int64_t tile = 0; tile < tiles; tile++) {
        Cut cut = cut_of(job, first, last, tile, tiles);
        longest.computed.end = t4_max(longest.computed.end, pitch_of(cut.computed));
        longest.fine.end = t4_max(longest.fine.end, pitch_of(cut.fine));
        longest.in.end = t4_max(longest.in.end, pitch_of(cut.in));
    }
    return longest;
}

static void choose_tiles(Job *job, int64_t groups, int parts) {
    const Filter *last = job->chain ? &job->last : &job->first;
    // Without a chain the results have a grid of their own. A long filter needs tall tiles, or most
    // of the rows that it filters would be their rim.
    int64_t side = job->chain ? LONGEST_SIDE : LONGEST_SIDE / 2, height = side;
    if (!job->chain)
        height = t4_max(side, 2 * last->y.axis.taps / last->y.axis.up);
    job->y_tiles = tiles_along(&last->y.axis, height);
    height = longest_cut(job, &job->first.y, &job->last.y, job->y_tiles).fine.end;
    job->x_tiles =
        tiles_along(&last->x.axis, job->last.run_grid ? KEPT_AREA / t4_max(height, 32) : side);
    const int64_t *dims = job->out->shape.dims;
    for (int64_t units;
         (units = groups * job->x_tiles * job->y_tiles) % parts && units < 8L * parts;) {
        int64_t rows = dims[2] / (job->y_tiles + 1), columns = dims[3] / (job->x_tiles + 1);
        if (t4_max(rows, columns) < THINNEST)
            break;
        ++*(rows >= columns ? &job->y_tiles : &job->x_tiles);
    }
}

static void size_workspace(Job *job) {
    Cut x = longest_cut(job, &job->first.x, &job->last.x, job->x_tiles);
    Cut y = longest_cut(job, &job->first.y, &job->last.y, job->y_tiles);
    job->line_size = t4_max(x.in.end, x.computed.end);
    job->fine_size = job->chain ? y.fine.end * (job->last.run_grid ? x.fine.end : 2) : 0;
    job->source_size = y.in.end * (job->first.run_grid ? x.in.end : x.fine.end);
    job->result_size = y.computed.end * (ends_with_rows(job) ? x.fine.end : x.computed.end);
    job->workspace_size =
        (job->line_size + job->fine_size + job->source_size + job->result_size) * LANES;
}

static double cycles_for_a_group(const T4Fir *fir) {
    double taps = (double)t4_numel(fir->filter) / (double)fir->x.up;
    return (double)fir->y.out * (double)fir->x.out * (6 + taps / 2) * GROUP / (double)LANES;
}

static void run(Job job, const T4Fir *first, const T4Fir *last) {
    int64_t first_size = 2 * t4_numel(first->filter), groups = group_count(job.in->shape);
    real *weights = new_workspace(first_size + (last ? 2 * t4_numel(last->filter) : 0));
    if (!weights)
        return;
    job.first = new_filter(first, weights);
    if (last)
        job.last = new_filter(last, weights + first_size);
    double cycles = cycles_for_a_group(first) + (last ? cycles_for_a_group(last) : 0);
    int parts = t4_parts_for(INT64_MAX, (double)groups * cycles);
    choose_tiles(&job, groups, parts);
    size_workspace(&job);
    int64_t units = groups * job.x_tiles * job.y_tiles;
    parts = (int)t4_min(parts, units);
    job.workspace = new_workspaces(parts, &job.workspace_size);
    if (job.workspace)
        t4_parallel(parts, units, run_units, &job);
    t4_deallocate(job.workspace);
    t4_deallocate(weights);
}

// A filter of a few taps is bound by memory, and so goes straight from one tensor to the other.
enum { FEW_TAPS = 4 };

static void run_as_window(Tensor4D *out, const Tensor4D *in, const T4Fir *fir) {
    const real *filter = values_of(fir->filter);
    vec weights[FEW_TAPS * FEW_TAPS];
    for (int64_t tap = 0, taps = fir->x.taps; tap < taps * taps; tap++) {
        int64_t y = t4_fir_filter_index(&fir->y, fir->flip, tap / taps);
        int64_t x = t4_fir_filter_index(&fir->x, fir->flip, tap % taps);
        double weight =
            fir->filter->shape.rank == 2 ? filter[y * taps + x] : (double)filter[y] * filter[x];
        weights[tap] = splat((real)(weight * fir->gain));
    }
    window_filter(&(Window){fir->y, fir->x, in->shape.dims[0], in->shape.dims[1], in->data,
                            out->data, (real *)weights, LANES, .shared = true});
}

void VARIANT(upfirdn2d)(Tensor4D *out, const Tensor4D *in, const T4Fir *fir) {
    if (in->shape.dims[1] > FEW_CHANNELS && fir->x.taps <= FEW_TAPS &&
        window_suits(&fir->y, &fir->x))
        run_as_window(out, in, fir);
    else
        run((Job){out, .in = in}, fir, NULL);
}

// A bound on how many times larger than the largest input a result can be.
static double largest_gain(const T4Fir *fir) {
    int64_t up = fir->x.up, width = fir->x.taps, rank = fir->filter->shape.rank;
    double phases[4][4] = {0}, largest = 0;
    for (int64_t i = 0; i < t4_numel(fir->filter); i++) {
        double *sum = &phases[i / width % up][i % width % up];
        largest = fmax(largest, *sum += fabs(values_of(fir->filter)[i]));
    }
    return fabs(fir->gain) * (rank == 1 ? largest * largest : largest);
}

void VARIANT(filtered_lrelu)(Tensor4D *out, const Tensor4D *in, const T4FilteredLrelu *chain) {
    const double for_rounding = 1.001;
    double safe = chain->clamp / (largest_gain(&chain->up) * fmax(chain->slope, 1) * for_rounding);
    run((Job){out, in, chain, .safe_input = (real)safe}, &chain->up, &chain->down);
}
