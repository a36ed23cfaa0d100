// Random numbers and dropout: tensor/philox.h on whole vectors.
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/vector_math.h"
#include "tensor/philox.h"

enum {
    WIDE_LANES = VEC_BYTES / 8,
    // Each round waits for the one before, so the widest vectors take two groups side by side.
    GROUPS = VEC_BYTES == 64 ? 2 : 1,
    WORDS = GROUPS * T4_PHILOX_GROUP,
    WIDE_VECTORS = GROUPS * T4_PHILOX_COUNTERS / WIDE_LANES,
    GROUP_CYCLES = 1600 / VEC_BYTES,
};

typedef uint32_t narrowed_vec __attribute__((vector_size(VEC_BYTES / 2), aligned(4), may_alias));
typedef uint32_t word_vec __attribute__((vector_size(LANE_COUNT * 4), aligned(4), may_alias));

// Each 32-bit word has a 64-bit lane, whose high half may hold anything.
static void philox_words(uint32_t words[WORDS], T4Random state, int64_t unit) {
    wide_vec a[WIDE_VECTORS], b[WIDE_VECTORS], c[WIDE_VECTORS], d[WIDE_VECTORS], lane = {0};
    UNROLL
    for (int i = 0; i < WIDE_LANES; i++)
        lane[i] = i;
    UNROLL
    for (int64_t k = 0; k < WIDE_VECTORS; k++) {
        a[k] = lane + (state.counter + unit * GROUPS * T4_PHILOX_COUNTERS + k * WIDE_LANES);
        b[k] = a[k] >> 32;
        c[k] = (wide_vec){0} + state.stream;
        d[k] = c[k] >> 32;
    }
    uint64_t key_0 = state.seed, key_1 = state.seed >> 32;
    for (int round = 0; round < T4_PHILOX_ROUNDS; round++) {
        UNROLL
        for (int k = 0; k < WIDE_VECTORS; k++) {
            wide_vec first = multiply_low_words(a[k], T4_PHILOX_MULTIPLIER_0);
            wide_vec second = multiply_low_words(c[k], T4_PHILOX_MULTIPLIER_1);
            a[k] = (second >> 32) ^ b[k] ^ key_0;
            b[k] = second;
            c[k] = (first >> 32) ^ d[k] ^ key_1;
            d[k] = first;
        }
        key_0 += T4_PHILOX_KEY_STEP_0;
        key_1 += T4_PHILOX_KEY_STEP_1;
    }
    const wide_vec *results[] = {a, b, c, d};
    UNROLL
    for (int64_t i = 0; i < WORDS; i += WIDE_LANES) {
        int64_t counter = i / T4_PHILOX_GROUP * T4_PHILOX_COUNTERS + i % T4_PHILOX_COUNTERS;
        wide_vec result = results[i % T4_PHILOX_GROUP / T4_PHILOX_COUNTERS][counter / WIDE_LANES];
        *(narrowed_vec *)(words + i) = __builtin_convertvector(result, narrowed_vec);
    }
}

INLINE uvec load_words(const uint32_t *words) {
    return __builtin_convertvector(*(const word_vec *)words, uvec);
}

INLINE vec uniform(const uint32_t *words) {
    ivec whole = (ivec)(load_words(words) >> BY_PRECISION(8, 0));
    return __builtin_convertvector(whole, vec) * BY_PRECISION(0x1p-24F, 0x1p-32);
}

static void box_muller(real *values, const uint32_t *words) {
    for (int pair = 0; pair < WORDS; pair += 2 * T4_PHILOX_COUNTERS) {
        for (int64_t i = pair; i < pair + T4_PHILOX_COUNTERS; i += LANES) {
            vec radius = v_sqrt(-2 * v_log(1 - uniform(words + i)));
            vec angle = (real)(2 * M_PI) * uniform(words + i + T4_PHILOX_COUNTERS);
            store(values + i, radius * v_cos(angle));
            store(values + i + T4_PHILOX_COUNTERS, radius * v_sin(angle));
        }
    }
}

typedef struct {
    real *out;
    const real *in;
    int64_t count;
    T4Random state;
    T4Distribution distribution;
    double p;
} Job;

static void random_units(const void *context, T4Range range) {
    const Job *job = context;
    uint32_t words[WORDS];
    real normals[WORDS];
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        philox_words(words, job->state, unit);
        if (job->distribution == T4_NORMAL)
            box_muller(normals, words);
        int64_t first = unit * WORDS, count = t4_min(WORDS, job->count - first);
        for (int64_t i = 0; i < count; i += LANES) {
            vec values = job->distribution == T4_NORMAL ? load(normals + i) : uniform(words + i);
            store_lanes(job->out + first + i, values, count - i);
        }
    }
}

static void dropout_units(const void *context, T4Range range) {
    const Job job = *(const Job *)context;
    lane_bits threshold = t4_dropout_threshold(job.p);
    real scale = (real)(1 / (1 - job.p));
    uint32_t words[WORDS];
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        philox_words(words, job.state, unit);
        int64_t first = unit * WORDS, count = t4_min(WORDS, job.count - first);
        for (int64_t i = 0; i < count; i += LANES) {
            Lanes lanes = count - i;
            vec mask = pick(load_words(words + i) >= threshold, splat(scale), splat(0));
            store_lanes(job.out + first + i, load_lanes(job.in + first + i, lanes) * mask, lanes);
        }
    }
}

static void run_units(const Job *job, void (*task)(const void *job, T4Range range)) {
    int64_t units = t4_ceil_div(job->count, WORDS);
    t4_parallel(t4_parts_for(units, 3.0 * GROUPS * GROUP_CYCLES * (double)units), units, task, job);
}

void VARIANT(random)(Tensor4D *out, T4Distribution distribution, T4Random state) {
    run_units(&(Job){out->data, .count = t4_numel(out), state, distribution}, random_units);
}

void VARIANT(dropout)(Tensor4D *out, const Tensor4D *in, double p, T4Random state) {
    run_units(&(Job){out->data, in->data, t4_numel(out), state, .p = p}, dropout_units);
}
