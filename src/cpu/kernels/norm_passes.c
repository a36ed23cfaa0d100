// The passes of batch and group norm over memory, with a copy for each activation, so that its
// arithmetic overlaps the wait for the data.
#include "cpu/kernels/lookahead.h"
#include "cpu/kernels/norm.h"
#include "cpu/kernels/vector_math.h"

// The way through one period. A plane has one vector of each coefficient, and its sums in
// registers.
typedef struct {
    int64_t start, i, count;
    const real *coefficients[COEFFICIENTS];
    int64_t coefficient_step;
    vec sum, product;
} Cursor;

// The next few vectors.
typedef struct {
    int count;
    Lanes lanes;
} Block;

INLINE Cursor open_period(const Stretch *s, int64_t start, int64_t index, vec *splats) {
    Cursor c = {start, .count = t4_min(s->period, s->count - start),
                .coefficient_step = !s->planar};
    UNROLL
    for (int k = 0; k < COEFFICIENTS; k++) {
        if (s->planar)
            splats[k] = splat(s->coefficients[k][index]);
        c.coefficients[k] = s->planar ? (const real *)&splats[k] : s->coefficients[k];
    }
    return c;
}

// Defines a pass from a function of one block.
#define DEFINE_PASS(pass, step, has_sums)                                                   \
    void pass(const Stretch *stretch) {                                                     \
        const Stretch s = *stretch;                                                         \
        vec splats[COEFFICIENTS];                                                           \
        for (int64_t start = 0, index = 0; start < s.count; start += s.period, index++) {   \
            Cursor c = open_period(&s, start, index, splats);                               \
            for (; ABREAST > 1 && c.i + ABREAST * LANES <= c.count; c.i += ABREAST * LANES) \
                step(&s, &c, (Block){ABREAST, LANES});                                      \
            for (; c.i < c.count; c.i += LANES)                                             \
                step(&s, &c, (Block){1, c.count - c.i});                                    \
            if ((has_sums) && s.planar) {                                                   \
                s.sums[index] = sum_of_lanes(c.sum);                                        \
                s.products[index] = sum_of_lanes(c.product);                                \
            }                                                                               \
        }                                                                                   \
    }

// ---- A block

enum { AHEAD = 2048 / sizeof(real) };

INLINE vec fetch(const real *values, const Cursor *c, Block b, int k) {
    const real *at = values + c->start + c->i + k * LANES;
    prefetch_beyond(at, AHEAD);
    return load_lanes(at, b.lanes);
}

INLINE vec coefficient(const Cursor *c, int which, int k) {
    return load(c->coefficients[which] + (c->i + k * LANES) * c->coefficient_step);
}

INLINE void put(const Stretch *s, const Cursor *c, Block b, const vec *values) {
    UNROLL
    for (int k = 0; k < b.count; k++) {
        real *at = s->out + c->start + c->i + k * LANES;
        prefetch_beyond(at, AHEAD);
        store_lanes(at, values[k], b.lanes);
    }
}

INLINE void centre(const Stretch *s, const Cursor *c, Block b, vec *centred) {
    UNROLL
    for (int k = 0; k < b.count; k++)
        centred[k] = fetch(s->x, c, b, k) - coefficient(c, MEAN, k);
}

INLINE void normalise(const Stretch *s, const Cursor *c, Block b, const vec *centred, vec *z) {
    UNROLL
    for (int k = 0; k < b.count; k++)
        z[k] = centred[k] * coefficient(c, FACTOR, k) + coefficient(c, BIAS, k);
    if (!s->addend)
        return;
    UNROLL
    for (int k = 0; k < b.count; k++)
        z[k] += fetch(s->addend, c, b, k);
}

// Lanes past the end must be 0 in the values.
INLINE void add_to_sums(const Stretch *s, Cursor *c, Block b, const vec *values,
                        const vec *centred) {
    vec sum = splat((real)-0.0), product = sum;
    UNROLL
    for (int k = 0; k < b.count; k++) {
        vec value = values[k];
        if (s->planar) {
            sum += value;
            product += value * centred[k];
            continue;
        }
        real *sums = s->sums + c->i + k * LANES, *products = s->products + c->i + k * LANES;
        store(sums, load(sums) + value);
        store(products, load(products) + value * centred[k]);
    }
    c->sum += sum;
    c->product += product;
}

// ---- The passes

INLINE void add_moments(const Stretch *s, Cursor *c, Block b) {
    vec centred[ABREAST];
    centre(s, c, b, centred);
    centred[0] = keep_first(b.lanes, centred[0], splat(0));
    add_to_sums(s, c, b, centred, centred);
}
DEFINE_PASS(sum_moments, add_moments, true)

INLINE void input_gradient(const Stretch *s, const Cursor *c, Block b) {
    vec values[ABREAST];
    centre(s, c, b, values);
    UNROLL
    for (int k = 0; k < b.count; k++)
        values[k] = fetch(s->grad, c, b, k) * coefficient(c, FACTOR, k) +
                    (values[k] * coefficient(c, CENTRED_FACTOR, k) + coefficient(c, SHIFT, k));
    put(s, c, b, values);
}
DEFINE_PASS(write_input_gradient, input_gradient, false)

// clang-format off
#define DEFINE_PASSES(id, name, saves, bend)                                                 \
    INLINE void forward_##name(const Stretch *s, const Cursor *c, Block b) {                 \
        vec z[ABREAST];                                                                      \
        centre(s, c, b, z);                                                                  \
        normalise(s, c, b, z, z);                                                            \
        UNROLL                                                                               \
        for (int k = 0; k < b.count; k++)                                                    \
            z[k] = name##_value(z[k], s->alpha, 0);                                          \
        put(s, c, b, z);                                                                     \
    }                                                                                        \
    INLINE void backward_##name(const Stretch *s, Cursor *c, Block b) {                      \
        vec centred[ABREAST], z[ABREAST];                                                    \
        centre(s, c, b, centred);                                                            \
        normalise(s, c, b, centred, z);                                                      \
        UNROLL                                                                               \
        for (int k = 0; k < b.count; k++) {                                                  \
            vec saved = T4_SAVES_##saves ? name##_value(z[k], s->alpha, 0) : z[k];           \
            z[k] = through_slope(fetch(s->grad, c, b, k), name##_slope(saved, s->alpha, 0)); \
        }                                                                                    \
        add_to_sums(s, c, b, z, centred);                                                    \
        if (s->out)                                                                          \
            put(s, c, b, z);                                                                 \
    }                                                                                        \
    static DEFINE_PASS(normalise_##name, forward_##name, false)                              \
    static DEFINE_PASS(sum_through_##name, backward_##name, true)
// clang-format on
#define ACTIVATIONS(X) T4_PLAIN_ACTIVATIONS(X) T4_TUNABLE_ACTIVATIONS(X)
ACTIVATIONS(DEFINE_PASSES)

NormPass *normaliser(int activation) {
#define FORWARD_ENTRY(id, name, ...) [id] = normalise_##name,
    static NormPass *const passes[] = {ACTIVATIONS(FORWARD_ENTRY)};
    return passes[activation];
}

NormPass *gradient_summer(int activation) {
#define BACKWARD_ENTRY(id, name, ...) [id] = sum_through_##name,
    static NormPass *const passes[] = {ACTIVATIONS(BACKWARD_ENTRY)};
    return passes[activation];
}
