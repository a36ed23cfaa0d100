#include "cpu/kernels/fir_stage.h"

#include <string.h>

// ---- Setting up

static FirOrder order_of(const T4Fir *fir) {
    if (fir->filter->shape.rank == 2)
        return BOTH_AT_ONCE;
    return fir->y.down > fir->y.up ? ROWS_FIRST : COLUMNS_FIRST;
}

// The pixels of a kept row. Only rows that are yet to be filtered along x need zeros around them.
static Span ring_span(const T4Fir *fir) {
    if (order_of(fir) == BOTH_AT_ONCE)
        return fir_row_reach(&fir->x);
    return (Span){-FIR_BLOCK, (order_of(fir) == ROWS_FIRST ? fir->x.out : fir->x.in) + FIR_BLOCK};
}

// An odd pitch spreads a column over the sets of the cache.
static int64_t pitch_of(Span span) {
    return (span.end - span.begin) | 1;
}

static int64_t ring_rows_of(const T4Fir *fir) {
    return t4_ceil_div(fir->y.taps, fir->y.up);
}

static int64_t vectors_for(int64_t count, size_t size) {
    return t4_ceil_div(count * (int64_t)size, sizeof(vec));
}

int64_t VARIANT(stage_size)(const T4Fir *fir) {
    return pitch_of(fir_row_reach(&fir->x)) + ring_rows_of(fir) * pitch_of(ring_span(fir)) +
           2 * vectors_for(ring_rows_of(fir), sizeof(void *)) +
           vectors_for(2 * t4_numel(fir->filter), sizeof(real));
}

static void set_weights(FirStage *stage, const T4Fir *fir, real *weights) {
    const real *filter = values_of(fir->filter);
    int64_t count = t4_numel(fir->filter);
    T4FirAxis all_taps = {.taps = count}; // reversing both axes reverses the whole array
    for (int64_t i = 0; i < count; i++) {
        weights[count + i] = filter[t4_fir_filter_index(&all_taps, fir->flip, i)];
        weights[i] = (real)(weights[count + i] * fir->gain);
    }
    stage->row_weights = weights;
    stage->column_weights = stage->order == BOTH_AT_ONCE ? weights : weights + count;
}

// Whether each result row meets the whole filter, whose upper half mirrors its lower half.
static bool is_mirrored(const FirStage *stage) {
    int64_t height = stage->y.taps, width = stage->x.taps;
    int64_t last_read = (stage->y.out - 1) * stage->y.down - stage->y.pad + height - 1;
    if (stage->order != BOTH_AT_ONCE || stage->y.up > 1 || height % 2 != 0 || stage->y.pad > 0 ||
        last_read >= stage->y.in)
        return false;
    const real *weights = stage->row_weights;
    for (int64_t y = 0; y < height / 2; y++)
        for (int64_t x = 0; x < width; x++)
            if (weights[y * width + x] != weights[(height - 1 - y) * width + x])
                return false;
    return true;
}

FirStage VARIANT(stage_new)(const T4Fir *fir, vec *memory) {
    memset(memory, 0, VARIANT(stage_size)(fir) * sizeof(vec));
    Span line = fir_row_reach(&fir->x), kept = ring_span(fir);
    FirStage stage = {fir->y, fir->x, order_of(fir), .ring_rows = ring_rows_of(fir),
                      .pitch = pitch_of(kept)};
    stage.line = memory - line.begin;
    memory += pitch_of(line);
    stage.ring = memory - kept.begin;
    memory += stage.ring_rows * stage.pitch;
    int64_t pointers = vectors_for(stage.ring_rows, sizeof(void *));
    stage.terms.rows = (const vec **)memory;
    stage.terms.weights = (const real **)(memory + pointers);
    real *weights = (real *)(memory + 2 * pointers);
    set_weights(&stage, fir, weights);
    stage.filter_row = VARIANT(choose_row_filter)(
        &stage.x, weights, t4_numel(fir->filter) / fir->x.taps, is_mirrored(&stage));
    return stage;
}

// ---- Running

// Rows outside the image are zeros, and are left out.
INLINE void find_wanted_rows(FirStage *stage) {
    int64_t first = stage->start.input, count = stage->ring_rows;
    if (stage->start.tap + (count - 1) * stage->y.up >= stage->y.taps)
        count--;
    stage->wanted = (Span){t4_max(first, 0), t4_min(first + count, stage->y.in)};
}

void VARIANT(stage_restart)(FirStage *stage, int64_t result) {
    stage->start = t4_fir_start(&stage->y, result);
    find_wanted_rows(stage);
    stage->next = t4_min(stage->wanted.begin, stage->y.in);
    stage->slot = 0;
}

INLINE void filter_line(const FirStage *stage, vec *out) {
    const vec *line = stage->line;
    const real *weights = stage->row_weights;
    stage->filter_row(out, &stage->x, &(RowTerms){1, &line, &weights});
}

void VARIANT(stage_accept)(FirStage *stage) {
    if (stage->order == ROWS_FIRST)
        filter_line(stage, stage->ring + stage->slot * stage->pitch);
    stage->next++;
    stage->slot = stage->slot + 1 < stage->ring_rows ? stage->slot + 1 : 0;
}

INLINE void gather_terms(FirStage *stage) {
    int64_t tap_size = stage->order == BOTH_AT_ONCE ? stage->x.taps : 1, count = 0;
    for (int64_t row = stage->wanted.begin; row < stage->wanted.end; row++, count++) {
        int64_t slot = stage->slot - (stage->next - row);
        int64_t tap = stage->start.tap + (row - stage->start.input) * stage->y.up;
        stage->terms.rows[count] =
            stage->ring + (slot < 0 ? slot + stage->ring_rows : slot) * stage->pitch;
        stage->terms.weights[count] = stage->column_weights + tap * tap_size;
    }
    stage->terms.count = count;
}

void VARIANT(stage_emit)(FirStage *stage, vec *out) {
    gather_terms(stage);
    if (stage->order == BOTH_AT_ONCE) {
        stage->filter_row(out, &stage->x, &stage->terms);
    } else if (stage->order == ROWS_FIRST) {
        VARIANT(blend_rows)(out, stage->x.out, &stage->terms);
    } else {
        VARIANT(blend_rows)(stage->line, stage->x.in, &stage->terms);
        filter_line(stage, out);
    }
    for (stage->start.tap -= stage->y.down; stage->start.tap < 0; stage->start.input++)
        stage->start.tap += stage->y.up;
    find_wanted_rows(stage);
}
