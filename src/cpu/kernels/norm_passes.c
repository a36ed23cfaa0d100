// The passes of batch and group norm over memory, with a copy for each activation, so that its
// arithmetic overlaps the wait for the data.
#include "cpu/kernels/lookahead.h"
#include "cpu/kernels/norm.h"
#include "cpu/kernels/vector_math.h"

// The same vector of channels in some periods that follow each other.
typedef struct {
    int64_t start, i; // of the first period, and within each
    int periods;
    Lanes lanes;
} Block;

INLINE vec fetch(const Stretch *s, const real *values, Block b, int period) {
    const real *at = values + b.start + b.i + period * s->period;
    prefetch_beyond(at, 2 * ABREAST * s->period);
    return load_lanes(at, b.lanes);
}

INLINE vec coefficient(const Stretch *s, Block b, int which) {
    return load(s->coefficients[which] + b.i);
}

INLINE void centre(const Stretch *s, Block b, vec *centred) {
    UNROLL
    for (int k = 0; k < b.periods; k++)
        centred[k] = fetch(s, s->x, b, k) - coefficient(s, b, MEAN);
}

INLINE void normalise(const Stretch *s, Block b, vec *z) {
    centre(s, b, z);
    UNROLL
    for (int k = 0; k < b.periods; k++)
        z[k] = z[k] * coefficient(s, b, FACTOR) + coefficient(s, b, BIAS);
    if (!s->addend)
        return;
    UNROLL
    for (int k = 0; k < b.periods; k++)
        z[k] += fetch(s, s->addend, b, k);
}

INLINE void put(const Stretch *s, Block b, const vec *values) {
    UNROLL
    for (int k = 0; k < b.periods; k++)
        store_lanes(s->out + b.start + b.i + k * s->period, values[k], b.lanes);
}

// Adds the values to the sums, and their products with x - MEAN to the products.
INLINE void add_to_sums(const Stretch *s, Block b, const vec *values) {
    vec centred[ABREAST], sum = load(s->sums + b.i), product = load(s->products + b.i);
    centre(s, b, centred);
    UNROLL
    for (int k = 0; k < b.periods; k++) {
        sum += values[k];
        product += values[k] * centred[k];
    }
    store_lanes(s->sums + b.i, sum, b.lanes);
    store_lanes(s->products + b.i, product, b.lanes);
}

// Defines a pass from a function of one block.
#define DEFINE_PASS(pass, step)                                                             \
    void pass(const Stretch *stretch) {                                                     \
        const Stretch s = *stretch;                                                         \
        const bool whole = ABREAST > 1 && s.period % LANES == 0;                            \
        int64_t start = 0;                                                                  \
        for (; whole && start + ABREAST * s.period <= s.count; start += ABREAST * s.period) \
            for (int64_t i = 0; i < s.period; i += LANES)                                   \
                step(&s, (Block){start, i, ABREAST, LANES});                                \
        for (; start < s.count; start += s.period)                                          \
            for (int64_t i = 0, length = t4_min(s.period, s.count - start); i < length;     \
                 i += LANES)                                                                \
                step(&s, (Block){start, i, 1, length - i});                                 \
    }

INLINE void add_moments(const Stretch *s, Block b) {
    vec centred[ABREAST];
    centre(s, b, centred);
    add_to_sums(s, b, centred);
}
DEFINE_PASS(sum_moments, add_moments)

INLINE void input_gradient(const Stretch *s, Block b) {
    vec values[ABREAST];
    centre(s, b, values);
    UNROLL
    for (int k = 0; k < b.periods; k++)
        values[k] = fetch(s, s->grad, b, k) * coefficient(s, b, FACTOR) +
                    (values[k] * coefficient(s, b, CENTRED_FACTOR) + coefficient(s, b, SHIFT));
    put(s, b, values);
}
DEFINE_PASS(write_input_gradient, input_gradient)

// clang-format off
#define DEFINE_PASSES(id, name, saves, bend)                                                \
    INLINE void forward_##name(const Stretch *s, Block b) {                                 \
        vec z[ABREAST];                                                                     \
        normalise(s, b, z);                                                                 \
        UNROLL                                                                              \
        for (int k = 0; k < b.periods; k++)                                                 \
            z[k] = name##_value(z[k], s->alpha, 0);                                         \
        put(s, b, z);                                                                       \
    }                                                                                       \
    INLINE void backward_##name(const Stretch *s, Block b) {                                \
        vec z[ABREAST];                                                                     \
        normalise(s, b, z);                                                                 \
        UNROLL                                                                              \
        for (int k = 0; k < b.periods; k++) {                                               \
            vec saved = T4_SAVES_##saves ? name##_value(z[k], s->alpha, 0) : z[k];          \
            z[k] = through_slope(fetch(s, s->grad, b, k), name##_slope(saved, s->alpha, 0)); \
        }                                                                                   \
        add_to_sums(s, b, z);                                                               \
        if (s->out)                                                                         \
            put(s, b, z);                                                                   \
    }                                                                                       \
    static DEFINE_PASS(normalise_##name, forward_##name)                                    \
    static DEFINE_PASS(sum_through_##name, backward_##name)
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
