// The passes of batch and group norm over memory, with a copy for each activation, so that its
// arithmetic overlaps the wait for the data.
#include "cpu/kernels/norm.h"
#include "cpu/kernels/vector_math.h"

// Runs `step` for each vector, at offset `at` of the values and `i` of the rows.
#define SWEEP(step)                                                            \
    const Stretch s = *stretch;                                                \
    for (int64_t start = 0; start < s.count; start += s.period) {              \
        const int64_t length = t4_min(s.period, s.count - start);              \
        for (int64_t i = 0, at = start; i < length; i += LANES, at += LANES) { \
            Lanes lanes = length - i;                                          \
            step;                                                              \
        }                                                                      \
    }

INLINE vec centred(const Stretch *s, int64_t at, int64_t i, Lanes lanes) {
    return load_lanes(s->x + at, lanes) - load(s->coefficients[MEAN] + i);
}

INLINE vec normalised(const Stretch *s, int64_t at, int64_t i, Lanes lanes) {
    vec z = centred(s, at, i, lanes) * load(s->coefficients[FACTOR] + i) +
            load(s->coefficients[BIAS] + i);
    return s->addend ? z + load_lanes(s->addend + at, lanes) : z;
}

INLINE void add_to_sums(const Stretch *s, int64_t i, vec value, vec factor, Lanes lanes) {
    store_lanes(s->sums + i, load(s->sums + i) + value, lanes);
    store_lanes(s->products + i, load(s->products + i) + value * factor, lanes);
}

void sum_moments(const Stretch *stretch) {
    SWEEP(vec value = centred(&s, at, i, lanes); add_to_sums(&s, i, value, value, lanes))
}

INLINE void keep_gradient(const Stretch *s, int64_t at, int64_t i, vec z_grad, Lanes lanes) {
    add_to_sums(s, i, z_grad, centred(s, at, i, lanes), lanes);
    if (s->out)
        store_lanes(s->out + at, z_grad, lanes);
}

#define DEFINE_PASSES(id, name, saves, bend)                                                     \
    static void normalise_##name(const Stretch *stretch){                                        \
        SWEEP(store_lanes(s.out + at, name##_value(normalised(&s, at, i, lanes), s.alpha, 0),    \
                          lanes))} INLINE vec through_##name(vec grad, vec z, real alpha) {      \
        return through_slope(                                                                    \
            grad, name##_slope(T4_SAVES_##saves ? name##_value(z, alpha, 0) : z, alpha, 0));     \
    }                                                                                            \
    static void sum_through_##name(const Stretch *stretch) {                                     \
        SWEEP(vec z = normalised(&s, at, i, lanes); keep_gradient(                               \
                  &s, at, i, through_##name(load_lanes(s.grad + at, lanes), z, s.alpha), lanes)) \
    }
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

INLINE vec input_gradient(const Stretch *s, int64_t at, int64_t i, Lanes lanes) {
    real *const *k = s->coefficients;
    vec indirect = centred(s, at, i, lanes) * load(k[CENTRED_FACTOR] + i) + load(k[SHIFT] + i);
    return load_lanes(s->grad + at, lanes) * load(k[FACTOR] + i) + indirect;
}

void write_input_gradient(const Stretch *stretch) {
    SWEEP(store_lanes(s.out + at, input_gradient(&s, at, i, lanes), lanes))
}
