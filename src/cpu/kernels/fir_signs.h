// What filtered_lrelu keeps of its activation, and the rest of that activation: the clamp.
#ifndef T4_CPU_FIR_SIGNS_H
#define T4_CPU_FIR_SIGNS_H

#include "cpu/kernels/fir_planes.h"

// A column of fine samples that goes through a gate.
typedef struct {
    const T4FilteredLrelu *chain;
    const Planes *planes;
    int64_t x;
    Span inside; // the rows that are within the fine grid; not empty
    vec *pixels; // for those rows
    Bits *leaks; // likewise, in the gate
} FineColumn;

// Before the filter, in the gradients.
#define recall_leaks VARIANT(recall_leaks)
void recall_leaks(const FineColumn *column);
// After the filter, in the gradients.
#define replay_clamp VARIANT(replay_clamp)
void replay_clamp(const FineColumn *column);
// After the filter, in the forward pass. Tiles share the samples along their edges, so only the
// rows `owned` are noted.
#define clamp_and_note VARIANT(clamp_and_note)
void clamp_and_note(const FineColumn *column, Span owned, bool may_clamp);

#endif
