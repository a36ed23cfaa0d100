#include "cpu/kernels/winograd_transforms.h"

typedef enum { SPREAD, EVALUATE, COLLAPSE } Kind;

// ---- Along one axis, in place

INLINE void spread(vec v[POINTS]) {
    vec even_1 = v[4] - 4 * v[2], odd_1 = (v[3] - 4 * v[1]) * (real)(-1.0 / 6);
    vec even_2 = v[4] - v[2], odd_2 = (v[3] - v[1]) * (real)(1.0 / 12);
    v[0] = v[0] - (real)1.25 * v[2] + (real)0.25 * v[4];
    v[5] = v[5] + 4 * v[1] - 5 * v[3];
    v[1] = even_1 * (real)(-1.0 / 6) + odd_1;
    v[2] = even_1 * (real)(-1.0 / 6) - odd_1;
    v[3] = even_2 * (real)(1.0 / 24) + odd_2;
    v[4] = even_2 * (real)(1.0 / 24) - odd_2;
}

INLINE void evaluate(vec v[POINTS], int count) {
    vec even_1 = v[0], even_2 = v[0], odd_1 = v[1], odd_2 = v[1];
    UNROLL
    for (int i = 2; i < count; i++) {
        *(i % 2 ? &odd_1 : &even_1) += v[i];
        *(i % 2 ? &odd_2 : &even_2) += (real)(1 << (i / 2 * 2)) * v[i];
    }
    v[5] = v[count - 1];
    v[1] = even_1 + odd_1;
    v[2] = even_1 - odd_1;
    v[3] = even_2 + 2 * odd_2;
    v[4] = even_2 - 2 * odd_2;
}

INLINE void collapse(vec v[POINTS], int count) {
    vec even_1 = v[1] + v[2], odd_1 = v[1] - v[2], even_2 = v[3] + v[4], odd_2 = v[3] - v[4];
    v[0] += even_1 + even_2;
    UNROLL
    for (int i = 1; i < count; i++)
        v[i] = i % 2 ? odd_1 + (real)(1 << i) * odd_2 : even_1 + (real)(1 << i) * even_2;
    v[count - 1] += v[5];
}

INLINE void transform_line(Kind kind, vec v[POINTS], int count) {
    if (kind == SPREAD)
        spread(v);
    else if (kind == EVALUATE)
        evaluate(v, count);
    else
        collapse(v, count);
}

// ---- A tile

typedef struct {
    real *const *values;
    real *planes;
    int64_t plane_stride, channel;
    Lanes lanes;
    bool scaled;
    vec scale, low;
} Place;

INLINE vec fetch(Kind kind, const Place *at, int index) {
    if (kind == COLLAPSE)
        return load(at->planes + index * at->plane_stride);
    vec value = load_lanes(at->values[index] + at->channel, at->lanes);
    return at->scaled ? value * at->scale : value;
}

INLINE void deliver(Kind kind, const Place *at, int index, vec value) {
    if (kind == COLLAPSE)
        store_lanes(at->values[index] + at->channel, at_least(value, at->low), at->lanes);
    else
        store(at->planes + index * at->plane_stride, value);
}

INLINE void transform_vector(Kind kind, int dimensions, int count, const Place *at) {
    const int in = kind == EVALUATE ? count : POINTS, out = kind == COLLAPSE ? count : POINTS;
    const int in_rows = dimensions == 2 ? in : 1;
    vec rows[POINTS][POINTS];
    UNROLL
    for (int y = 0; y < in_rows; y++) {
        UNROLL
        for (int x = 0; x < in; x++)
            rows[y][x] = fetch(kind, at, y * in + x);
        transform_line(kind, rows[y], count);
    }
    UNROLL
    for (int x = 0; x < out; x++) {
        vec column[POINTS];
        UNROLL
        for (int y = 0; y < in_rows; y++)
            column[y] = rows[y][x];
        if (dimensions == 2)
            transform_line(kind, column, count);
        const int out_rows = dimensions == 2 ? out : 1;
        UNROLL
        for (int y = 0; y < out_rows; y++)
            deliver(kind, at, y * out + x, column[y]);
    }
}

INLINE Place place_of(const TileTransform *tile, int64_t channel, Lanes lanes, bool scaled) {
    return (Place){tile->values,
                   tile->planes + channel,
                   tile->plane_stride,
                   channel,
                   lanes,
                   scaled,
                   scaled ? load_lanes(tile->scale + channel, lanes) : splat(1),
                   splat(tile->rectify ? 0 : -INFINITY)};
}

INLINE void transform_tile(Kind kind, int dimensions, int count, bool scaled,
                           const TileTransform *tile) {
    FOR_EACH_VECTOR(channel, lanes, tile->channels, {
        Place at = place_of(tile, channel, lanes, scaled);
        transform_vector(kind, dimensions, count, &at);
    });
}

#define DEFINE_SPREAD(dimensions)                                \
    static void spread_##dimensions(const TileTransform *tile) { \
        if (tile->scale)                                         \
            transform_tile(SPREAD, dimensions, 0, true, tile);   \
        else                                                     \
            transform_tile(SPREAD, dimensions, 0, false, tile);  \
    }
DEFINE_SPREAD(1)
DEFINE_SPREAD(2)

#define EACH_SIZE(X, kind) \
    X(kind, 1, 2)          \
    X(kind, 1, 3)          \
    X(kind, 1, 4) X(kind, 1, 5) X(kind, 2, 2) X(kind, 2, 3) X(kind, 2, 4) X(kind, 2, 5)
#define DEFINE(kind, dimensions, count)                                    \
    static void kind##_##dimensions##_##count(const TileTransform *tile) { \
        transform_tile(kind, dimensions, count, false, tile);              \
    }
#define ENTRY(kind, dimensions, count) [dimensions][count] = kind##_##dimensions##_##count,
EACH_SIZE(DEFINE, EVALUATE)
EACH_SIZE(DEFINE, COLLAPSE)

Transform *spreader(int dimensions) {
    return dimensions == 1 ? spread_1 : spread_2;
}

Transform *evaluator(int dimensions, int count) {
    static Transform *const transforms[3][POINTS] = {EACH_SIZE(ENTRY, EVALUATE)};
    return transforms[dimensions][count];
}

Transform *collapser(int dimensions, int count) {
    static Transform *const transforms[3][POINTS] = {EACH_SIZE(ENTRY, COLLAPSE)};
    return transforms[dimensions][count];
}
