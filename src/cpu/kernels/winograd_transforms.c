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

INLINE void evaluate(vec *v, Form form) {
    vec even_1 = v[0], even_2 = v[0], odd_1 = v[1], odd_2 = v[1], last = v[form.count - 1];
    UNROLL
    for (int i = 2; i < form.count; i++) {
        *(i % 2 ? &odd_1 : &even_1) += v[i];
        *(i % 2 ? &odd_2 : &even_2) += (real)(1 << (i / 2 * 2)) * v[i];
    }
    v[1] = even_1 + odd_1;
    v[2] = even_1 - odd_1;
    v[3] = even_2 + 2 * odd_2;
    v[4] = even_2 - 2 * odd_2;
    v[form.points - 1] = last;
}

INLINE void collapse(vec *v, Form form) {
    vec even_1 = v[1] + v[2], odd_1 = v[1] - v[2], last = v[form.points - 1];
    vec even_2 = form.points == 6 ? v[3] + v[4] : v[3],
        odd_2 = form.points == 6 ? v[3] - v[4] : v[3];
    v[0] += even_1 + even_2;
    UNROLL
    for (int i = 1; i < form.count; i++)
        v[i] = i % 2 ? odd_1 + (real)(1 << i) * odd_2 : even_1 + (real)(1 << i) * even_2;
    v[form.count - 1] += last;
}

INLINE void transform_line(vec v[MOST_POINTS], Form form) {
    if (form.kind == EVALUATE)
        evaluate(v, form);
    else if (form.kind == COLLAPSE)
        collapse(v, form);
    else if (form.kind == INTERPOLATE && form.points == 6)
        interpolate_six(v);
    else if (form.kind == INTERPOLATE)
        interpolate_five(v);
    else if (form.points == 6)
        spread_six(v);
    else
        spread_five(v);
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
#define SIZES(X, dimensions) \
    X(dimensions, 6, 2, 5) X(dimensions, 6, 3, 4) X(dimensions, 6, 4, 3) X(dimensions, 6, 5, 2) \
    X(dimensions, 5, 2, 4)
#define DEFINE_COUNT(dimensions, points, count, ...) \
    DEFINE(EVALUATE, dimensions, points, count) DEFINE(COLLAPSE, dimensions, points, count)
#define DEFINE_ALL(dimensions)                                      \
    SIZES(DEFINE_COUNT, dimensions) DEFINE_COUNT(dimensions, 5, 4, 2) \
    DEFINE(SPREAD, dimensions, 5, 0) DEFINE(SPREAD, dimensions, 6, 0) \
    DEFINE(INTERPOLATE, dimensions, 5, 0) DEFINE(INTERPOLATE, dimensions, 6, 0)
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
