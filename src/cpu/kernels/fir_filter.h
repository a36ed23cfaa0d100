// A T4Fir applied to pixels in scratch memory. Each pixel is a vector, with a plane in each lane.
#ifndef T4_CPU_FIR_FILTER_H
#define T4_CPU_FIR_FILTER_H

#include "cpu/kernels/kernel.h"

// Pixels that are `step` apart.
typedef struct {
    vec *first;
    int64_t step;
} Line;

// A rectangle of a picture, which may reach outside it.
typedef struct {
    vec *first;
    Span x, y;
    int64_t x_step, y_step;
} Grid;

INLINE Grid part_of(const Grid *grid, Span x, Span y) {
    int64_t offset =
        (x.begin - grid->x.begin) * grid->x_step + (y.begin - grid->y.begin) * grid->y_step;
    return (Grid){grid->first + offset, x, y, grid->x_step, grid->y_step};
}

INLINE Line row_of(const Grid *grid, int64_t y) {
    return (Line){grid->first + (y - grid->y.begin) * grid->y_step, grid->x_step};
}

INLINE Line column_of(const Grid *grid, int64_t x) {
    return (Line){grid->first + (x - grid->x.begin) * grid->x_step, grid->y_step};
}

INLINE Line skip(Line line, int64_t pixels) {
    return (Line){line.first + pixels * line.step, line.step};
}

INLINE void clear_line(Line line, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        line.first[i * line.step] = splat(0);
}

// Clears a line that covers `span`, but for `kept`, which is within it.
INLINE void clear_around(Line line, Span span, Span kept) {
    clear_line(line, kept.begin - span.begin);
    clear_line(skip(line, kept.end - span.begin), span.end - kept.end);
}

// filtered_lrelu's leaky ReLU, which a filter applies to one or two columns as it writes them.
typedef enum { NO_GATE, NOTING, REPLAYING } GateKind;
typedef uint16_t Bits; // one for each lane

enum { TALLEST_COLUMN = 160 };

typedef struct {
    GateKind kind;
    real slope;
    Bits leaks[2][TALLEST_COLUMN]; // where the slope applies
} Gate;

// A filter along one axis. It checks no bounds: it writes a span that whole_blocks() gave, and
// reads all of reach_of() that span, with zeros where that is outside the picture. `gate` may be
// NULL, and must be if the filter downsamples.
typedef struct Pass {
    T4FirAxis axis;
    int64_t block;
    const real *weights;
    void (*run)(const struct Pass *pass, Line out, Line in, Span results, Gate *gate);
} Pass;

// A separable filter runs its two passes. Any other has only their geometry, and `run_grid`, for
// grids whose columns are contiguous.
typedef struct Filter {
    Pass x, y;
    void (*run_grid)(const struct Filter *filter, const Grid *out, const Grid *in, Gate *gate);
} Filter;

// The least span around `results` that the pass can write.
INLINE Span whole_blocks(const Pass *pass, Span results) {
    if (pass->block > 1)
        results.begin -= pass->axis.up - 1 - t4_fir_start(&pass->axis, results.begin).tap;
    return (Span){results.begin, results.begin + t4_round_up(length_of(results), pass->block)};
}

INLINE Span reach_of(const Pass *pass, Span results) {
    const T4FirAxis *axis = &pass->axis;
    return (Span){t4_fir_start(axis, results.begin).input,
                  t4_fir_start(axis, results.end - 1).input + t4_ceil_div(axis->taps, axis->up)};
}

// Picks the fastest loops for the filter, and gives them room for twice its values in `weights`.
#define new_filter VARIANT(new_filter)
Filter new_filter(const T4Fir *fir, real *weights);

#endif
