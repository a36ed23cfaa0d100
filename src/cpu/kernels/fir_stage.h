// One T4Fir applied to a stream of rows. It keeps only the rows that the next result needs, so that
// stages can be chained within the cache:
//
//     while (stage_wants_input(stage)) {
//         fill stage_input(stage) with input row stage->next;
//         VARIANT(stage_accept)(stage);
//     }
//     VARIANT(stage_emit)(stage, out);
#ifndef T4_CPU_FIR_STAGE_H
#define T4_CPU_FIR_STAGE_H

#include "cpu/kernels/fir_row.h"

typedef enum {
    COLUMNS_FIRST, // separable, growing: the kept rows are still narrow
    ROWS_FIRST,    // separable, shrinking: the kept rows are narrow already
    BOTH_AT_ONCE,  // not separable
} FirOrder;

typedef struct {
    T4FirAxis y, x;
    FirOrder order;
    RowFilter *filter_row;
    const real *row_weights;    // [x.taps], or [y.taps, x.taps] for BOTH_AT_ONCE
    const real *column_weights; // the same for BOTH_AT_ONCE, else [y.taps]
    RowTerms terms;

    vec *line;                // between the two passes, or before both for ROWS_FIRST
    vec *ring;                // the last `ring_rows` input rows
    int64_t ring_rows, pitch; //
    int64_t slot;             // where in the ring row `next` goes

    int64_t next;     // the input row that comes next
    T4FirStart start; // of the result row that comes next
    Span wanted;      // its input rows
} FirStage;

// How many vectors of memory a stage needs.
int64_t VARIANT(stage_size)(const T4Fir *fir);
FirStage VARIANT(stage_new)(const T4Fir *fir, vec *memory);
// Forgets the kept rows, and makes `result` the next one.
void VARIANT(stage_restart)(FirStage *stage, int64_t result);
void VARIANT(stage_accept)(FirStage *stage);
// Writes the next result row, which needs FIR_BLOCK pixels of room on each side. Zeros there stay.
void VARIANT(stage_emit)(FirStage *stage, vec *out);

INLINE bool stage_wants_input(const FirStage *stage) {
    return stage->next < stage->wanted.end;
}

INLINE vec *stage_input(const FirStage *stage) {
    return stage->order == ROWS_FIRST ? stage->line : stage->ring + stage->slot * stage->pitch;
}

#endif
