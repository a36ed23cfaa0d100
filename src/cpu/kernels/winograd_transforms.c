#include "cpu/kernels/winograd_transforms.h"

typedef enum { SPREAD, EVALUATE, COLLAPSE, INTERPOLATE } Kind;

typedef struct {
    Kind kind;
    int dimensions, points, count;
} Form;

// ---- Along one axis, in place

INLINE void spread_six(vec *v) {
    vec even_1 = v[4] - 4 * v[2], odd_1 = (v[3] - 4 * v[1]) * (real)(-1.0 / 6);
    vec even_2 = v[4] - v[2], odd_2 = (v[3] - v[1]) * (real)(1.0 / 12);
    v[0] = v[0] - (real)1.25 * v[2] + (real)0.25 * v[4];
    v[5] = v[5] + 4 * v[1] - 5 * v[3];
    v[1] = even_1 * (real)(-1.0 / 6) + odd_1;
    v[2] = even_1 * (real)(-1.0 / 6) - odd_1;
    v[3] = even_2 * (real)(1.0 / 24) + odd_2;
    v[4] = even_2 * (real)(1.0 / 24) - odd_2;
}

// Of the points +-p among eight, the Lagrange polynomials are scale * x (x +- p) (x^4 + b x^2 + a).
static const struct {
    real p, a, b, scale;
} PAIRS[] = {{1, 1, (real)-4.25, (real)(-2.0 / 9)},
             {2, (real)0.25, (real)-1.25, (real)(1.0 / 90)},
             {(real)0.5, 4, -5, (real)(32.0 / 45)}};

INLINE void spread_eight(vec *v) {
    const vec d[] = {v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]};
    v[0] = d[0] - d[6] + (real)5.25 * (d[4] - d[2]);
    v[7] = d[7] - d[1] + (real)5.25 * (d[3] - d[5]);
    UNROLL
    for (int i = 0; i < 3; i++) {
        vec even = (d[6] + PAIRS[i].a * d[2] + PAIRS[i].b * d[4]) * PAIRS[i].scale;
        vec odd = d[5] + PAIRS[i].a * d[1] + PAIRS[i].b * d[3];
        v[2 * i + 1] = even + odd * (PAIRS[i].p * PAIRS[i].scale);
        v[2 * i + 2] = even - odd * (PAIRS[i].p * PAIRS[i].scale);
    }
}

INLINE void interpolate_eight(vec *v) {
    vec first = (real)5.25 * v[0], last = (real)5.25 * v[7];
    vec d[] = {v[0], -v[7], -first, last, first, -last, -v[0], v[7]};
    UNROLL
    for (int i = 0; i < 3; i++) {
        vec even = v[2 * i + 1] + v[2 * i + 2], odd = v[2 * i + 1] - v[2 * i + 2];
        const real factors[] = {PAIRS[i].a, PAIRS[i].b, 1};
        UNROLL
        for (int k = 0; k < 3; k++) {
            d[2 * k + 1] += odd * (factors[k] * PAIRS[i].p * PAIRS[i].scale);
            d[2 * k + 2] += even * (factors[k] * PAIRS[i].scale);
        }
    }
    UNROLL
    for (int i = 0; i < 8; i++)
        v[i] = d[i];
}

INLINE void spread_five(vec *v) {
    vec odd = v[3] - v[1], at_one = v[1] + (real)0.5 * (v[2] - v[3]);
    v[0] = v[0] - v[2] + (real)0.5 * odd;
    v[4] = v[4] - v[2] - 2 * odd;
    v[3] = odd * (real)(1.0 / 6);
    v[2] = (real)0.5 * (v[2] - v[1]) - v[3];
    v[1] = at_one;
}

INLINE void interpolate_six(vec *v) {
    vec even_1 = (v[1] + v[2]) * (real)(-1.0 / 6), odd_1 = (v[1] - v[2]) * (real)(-1.0 / 6);
    vec even_2 = (v[3] + v[4]) * (real)(1.0 / 24), odd_2 = (v[3] - v[4]) * (real)(1.0 / 12);
    v[1] = 4 * (v[5] - odd_1) - odd_2;
    v[2] = (real)-1.25 * v[0] - 4 * even_1 - even_2;
    v[3] = odd_1 + odd_2 - 5 * v[5];
    v[4] = (real)0.25 * v[0] + even_1 + even_2;
}

INLINE void interpolate_five(vec *v) {
    vec odd = (real)0.5 * v[0] + (v[3] - v[2]) * (real)(1.0 / 6) - 2 * v[4], at_one = v[1];
    v[1] = at_one - (real)0.5 * v[2] - odd;
    v[2] = (real)0.5 * (at_one + v[2]) - v[0] - v[4];
    v[3] = odd - (real)0.5 * at_one;
}

// p to the power of i, for the pair of points +-p.
INLINE real power_of(int pair, int i) {
    return pair == 0 ? 1 : pair == 1 ? (real)(1 << i) : 1 / (real)(1 << i);
}

// With five points the last pair lacks its negative one.
INLINE void evaluate(vec *v, Form form) {
    vec values[MOST_POINTS];
    UNROLL
    for (int i = 0; i < form.count; i++)
        values[i] = v[i];
    UNROLL
    for (int pair = 0; pair < (form.points - 1) / 2; pair++) {
        vec even = values[0], odd = values[1];
        UNROLL
        for (int i = 2; i < form.count; i++)
            *(i % 2 ? &odd : &even) += power_of(pair, i / 2 * 2) * values[i];
        v[2 * pair + 1] = even + power_of(pair, 1) * odd;
        v[2 * pair + 2] = even - power_of(pair, 1) * odd;
    }
    v[form.points - 1] = values[form.count - 1];
}

INLINE void collapse(vec *v, Form form) {
    vec sums[MOST_POINTS] = {v[0]};
    UNROLL
    for (int pair = 0; pair < (form.points - 1) / 2; pair++) {
        vec plus = v[2 * pair + 1], minus = v[2 * pair + 2];
        bool alone = 2 * pair + 3 == form.points;
        UNROLL
        for (int i = 0; i < form.count; i++) {
            vec term = power_of(pair, i) * (alone ? plus : i % 2 ? plus - minus : plus + minus);
            sums[i] = pair == 0 && i > 0 ? term : sums[i] + term;
        }
    }
    sums[form.count - 1] += v[form.points - 1];
    UNROLL
    for (int i = 0; i < form.count; i++)
        v[i] = sums[i];
}

INLINE void transform_line(vec v[MOST_POINTS], Form form) {
    bool spreads = form.kind == SPREAD;
    if (form.kind == EVALUATE)
        evaluate(v, form);
    else if (form.kind == COLLAPSE)
        collapse(v, form);
    else if (form.points == 5)
        spreads ? spread_five(v) : interpolate_five(v);
    else if (form.points == 6)
        spreads ? spread_six(v) : interpolate_six(v);
    else
        spreads ? spread_eight(v) : interpolate_eight(v);
}

// ---- A tile

// One vector of channels. With `extras` it has a scale or, for collapsing, a whole epilogue.
typedef struct {
    const TileTransform *tile;
    real *planes;
    int64_t plane_stride, channel;
    Lanes lanes;
    bool extras;
    vec scale, bias;
    Activation activation;
} Place;

INLINE bool reads_planes(Form form) {
    return form.kind == COLLAPSE || form.kind == INTERPOLATE;
}

INLINE vec fetch(const Place *at, int y, int x, Form form) {
    if (reads_planes(form))
        return load(at->planes + (y * form.points + x) * at->plane_stride);
    vec value = load_lanes(at->tile->values[y][x] + at->channel, at->lanes);
    return at->extras ? value * at->scale : value;
}

INLINE void deliver(const Place *at, int y, int x, vec value, Form form) {
    if (!reads_planes(form)) {
        store(at->planes + (y * form.points + x) * at->plane_stride, value);
        return;
    }
    value = at->extras ? activate(value * at->scale + at->bias, at->activation) : value;
    real *to = at->tile->values[y][x] + at->channel;
    store_lanes(to, form.kind == INTERPOLATE ? load_lanes(to, at->lanes) + value : value,
                at->lanes);
}

INLINE void transform_vector(const Place *at, Form form) {
    const int in = form.kind == EVALUATE ? form.count : form.points;
    const int out = form.kind == COLLAPSE ? form.count : form.points;
    const int in_rows = form.dimensions == 2 ? in : 1, out_rows = form.dimensions == 2 ? out : 1;
    vec rows[MOST_POINTS][MOST_POINTS];
    UNROLL
    for (int y = 0; y < in_rows; y++) {
        UNROLL
        for (int x = 0; x < in; x++)
            rows[y][x] = fetch(at, y, x, form);
        transform_line(rows[y], form);
    }
    UNROLL
    for (int x = 0; x < out; x++) {
        vec column[MOST_POINTS];
        UNROLL
        for (int y = 0; y < in_rows; y++)
            column[y] = rows[y][x];
        if (form.dimensions == 2)
            transform_line(column, form);
        UNROLL
        for (int y = 0; y < out_rows; y++)
            deliver(at, y, x, column[y], form);
    }
}

INLINE Place place_of(const TileTransform *tile, int64_t channel, Lanes lanes, bool extras) {
    return (Place){tile,
                   tile->planes + channel,
                   tile->plane_stride,
                   channel,
                   lanes,
                   extras,
                   extras && tile->scale ? load_lanes(tile->scale + channel, lanes) : splat(1),
                   extras && tile->bias ? load_lanes(tile->bias + channel, lanes) : splat(0),
                   extras && tile->activation ? *tile->activation : (Activation){0}};
}

INLINE void transform_channels(const TileTransform *tile, bool extras, Form form) {
    FOR_EACH_VECTOR(channel, lanes, tile->channels, {
        Place at = place_of(tile, channel, lanes, extras);
        transform_vector(&at, form);
    });
}

INLINE void transform_tile(const TileTransform *tile, Form form) {
    if (reads_planes(form) ? form.kind == COLLAPSE && tile->activation : tile->scale != NULL)
        transform_channels(tile, true, form);
    else
        transform_channels(tile, false, form);
}

// ---- The table

// clang-format off
#define NAME(kind, dimensions, points, count) kind##_##dimensions##_##points##_##count
#define DEFINE(kind, dimensions, points, count)                                  \
    static void NAME(kind, dimensions, points, count)(const TileTransform *tile) { \
        transform_tile(tile, (Form){kind, dimensions, points, count});           \
    }

// Points, taps and results. Each count is the taps of one size and the results of another, or has
// a row of its own below.
#define SIZES(X, dimensions)                                                                    \
    X(dimensions, 6, 2, 5) X(dimensions, 6, 3, 4) X(dimensions, 6, 4, 3) X(dimensions, 6, 5, 2) \
    X(dimensions, 5, 2, 4) X(dimensions, 8, 3, 6) X(dimensions, 8, 5, 4)
#define DEFINE_COUNT(dimensions, points, count, ...) \
    DEFINE(EVALUATE, dimensions, points, count) DEFINE(COLLAPSE, dimensions, points, count)
#define DEFINE_POINTS(dimensions, points) \
    DEFINE(SPREAD, dimensions, points, 0) DEFINE(INTERPOLATE, dimensions, points, 0)
#define DEFINE_ALL(dimensions)                                                                   \
    SIZES(DEFINE_COUNT, dimensions)                                                              \
    DEFINE_COUNT(dimensions, 5, 4, 2) DEFINE_COUNT(dimensions, 8, 6, 3) DEFINE_COUNT(dimensions, 8, 4, 5) \
    DEFINE_POINTS(dimensions, 5) DEFINE_POINTS(dimensions, 6) DEFINE_POINTS(dimensions, 8)
DEFINE_ALL(1)
DEFINE_ALL(2)

#define ROW(dimensions, points, taps, results)                                             \
    {points, taps, NAME(SPREAD, dimensions, points, 0), NAME(INTERPOLATE, dimensions, points, 0), \
     NAME(EVALUATE, dimensions, points, taps), NAME(EVALUATE, dimensions, points, results), \
     NAME(COLLAPSE, dimensions, points, taps), NAME(COLLAPSE, dimensions, points, results)},
// clang-format on

const Transforms *transforms_for(int dimensions, int size) {
    static const Transforms ALL[2][TILE_SIZES] = {{SIZES(ROW, 1)}, {SIZES(ROW, 2)}};
    return &ALL[dimensions - 1][size];
}
