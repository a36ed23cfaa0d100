// Winograd's minimal filtering on five, six or eight points: infinity, and the first of
// 0, 1, -1, 2, -2, 1/2 and -1/2.
//
// n inputs give n + 1 - r results of a filter with r taps in n multiplications:
//
//     results = collapse(evaluate(taps) * spread(inputs))
//
// `evaluate` takes its values as a polynomial's coefficients and evaluates that at the points.
// `collapse` is its transpose, and `spread` the transpose of interpolation. Results and taps can
// swap roles, which gives the weight gradient. In two dimensions each runs along both axes.
// `interpolate` adds its values to those that are there.
// The last point is infinity, where only the last value counts.
#ifndef T4_CPU_WINOGRAD_TRANSFORMS_H
#define T4_CPU_WINOGRAD_TRANSFORMS_H

#include "cpu/kernels/epilogue.h"

enum { MOST_POINTS = 8, PITCH = 8 }; // tables have rows of PITCH entries, to be filled by vectors

// One tile, for `channels` channels. `values` points to each pixel or tap of it; one dimension
// takes the first row. Its transform lies in planes, one for each point, padded to whole vectors.
typedef struct {
    _Alignas(64) real *values[MOST_POINTS][PITCH];
    real *planes;
    int64_t plane_stride, channels;
    const real *scale; // a factor for each channel of the values, or NULL
    // For `collapse` alone, which otherwise ignores the scale too.
    const Activation *activation;
    const real *bias;
} TileTransform;

typedef void Transform(const TileTransform *tile);

// For one size of tile. Those of one kind for the taps and for the results differ in their count.
typedef struct {
    int points, taps;
    Transform *spread, *interpolate, *evaluate_taps, *evaluate_results, *collapse_taps,
        *collapse_results;
} Transforms;

enum { TILE_SIZES = 7 };

// For tiles of 1 or 2 dimensions.
#define transforms_for VARIANT(transforms_for)
const Transforms *transforms_for(int dimensions, int size);

#endif
