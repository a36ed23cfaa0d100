// Winograd's minimal filtering on the six points 0, 1, -1, 2, -2 and infinity.
//
// Six inputs give 7 - r results of a filter with r taps in six multiplications:
//
//     results = collapse(evaluate(taps) * spread(inputs))
//
// `evaluate` takes its values as a polynomial's coefficients and evaluates that at the points.
// `collapse` is its transpose, and `spread` the transpose of interpolation. Results and taps can
// swap roles, which gives the weight gradient. In two dimensions each runs along both axes.
#ifndef T4_CPU_WINOGRAD_TRANSFORMS_H
#define T4_CPU_WINOGRAD_TRANSFORMS_H

#include "cpu/kernels/kernel.h"

enum { POINTS = 6, MOST_PLANES = POINTS * POINTS };

// One tile, for `channels` channels. `values` points to each pixel or tap of it, in row-major
// order. Its transform lies in planes, one for each point, and is padded to whole vectors.
typedef struct {
    real *values[MOST_PLANES];
    real *planes;
    int64_t plane_stride, channels;
    bool rectify;      // collapsing only: negative results become 0
    const real *scale; // spreading only: a factor for each channel, or NULL
} TileTransform;

typedef void Transform(const TileTransform *tile);

// For tiles of 1 or 2 dimensions with `count` values along each, from 2 to 5.
#define spreader VARIANT(spreader)
Transform *spreader(int dimensions);
#define evaluator VARIANT(evaluator)
Transform *evaluator(int dimensions, int count);
#define collapser VARIANT(collapser)
Transform *collapser(int dimensions, int count);

#endif
