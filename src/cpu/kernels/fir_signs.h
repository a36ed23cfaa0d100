// The activation in the middle of filtered_lrelu, on one column of fine samples.
#ifndef T4_CPU_FIR_SIGNS_H
#define T4_CPU_FIR_SIGNS_H

#include "cpu/kernels/fir_planes.h"

enum { TALLEST_COLUMN = 160 };

// `pixels` are rows `y` of column `x`, all inside the fine grid. Tiles share the samples along
// their edges, so signs are noted only for the rows `owned`, which are among those.
#define activate_column VARIANT(activate_column)
void activate_column(vec *pixels, const T4FilteredLrelu *chain, const Planes *planes, int64_t x,
                     Span y, Span owned);

#endif
