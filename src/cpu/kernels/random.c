// Random numbers and dropout: tensor/philox.h on whole vectors.
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/vector_math.h"
#include "tensor/philox.h"

enum {
    WIDE_LANES = VEC_BYTES / 8,
    WIDE_VECTORS = T4_PHILOX_COUNTERS / WIDE_LANES,
    GROUP_CYCLES = 1600 / VEC_BYTES,
};

typedef uint32_t narrowed_vec __attribute__((vector_size(VEC_BYTES / 2), aligned(4), may_alias));
typedef uint32_t word_vec __attribute__((vector_size(LANE_COUNT * 4), aligned(4), may_alias));

// Each 32-bit word has a 64-bit lane, whose high half may hold anything.
static void philox_group(uint32_t *words, T4Random state, int64_t group) {
    wide_vec a[WIDE_VECTORS], b[WIDE_VECTORS], c[WIDE_VECTORS], d[WIDE_VECTORS], lane = {0};
    UNROLL
    for (int i = 0; i < WIDE_LANES; i++)
        lane[i] = i;
    UNROLL
    for (int64_t k = 0; k < WIDE_VECTORS; k++) {
        a[k] = lane + (state.counter + group * T4_PHILOX_COUNTERS + k * WIDE_LANES);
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
    for (int64_t i = 0; i < T4_PHILOX_GROUP; i += WIDE_LANES)
        *(narrowed_vec *)(words + i) = __builtin_convertvector(
            results[i / T4_PHILOX_COUNTERS][i % T4_PHILOX_COUNTERS / WIDE_LANES], narrowed_vec);
}

INLINE uvec load_words(const uint32_t *words) {
    return __builtin_convertvector(*(const word_vec *)words, uvec);
}

INLINE vec uniform(const uint32_t *words) {
    ivec whole = (ivec)(load_words(words) >> BY_PRECISION(8, 0));
    return __builtin_convertvector(whole, vec) * BY_PRECISION(0x1p-24F, 0x1p-32);
}

static void box_muller(real *values, const uint32_t *words) {
    for (int pair = 0; pair < T4_PHILOX_GROUP; pair += 2 * T4_PHILOX_COUNTERS) {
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

static void random_groups(const void *context, T4Range range) {
    const Job *job = context;
    uint32_t words[T4_PHILOX_GROUP];
    real normals[T4_PHILOX_GROUP];
    for (int64_t group = range.begin; group < range.end; group++) {
        philox_group(words, job->state, group);
        if (job->distribution == T4_NORMAL)
            box_muller(normals, words);
        int64_t first = group * T4_PHILOX_GROUP,
                count = t4_min(T4_PHILOX_GROUP, job->count - first);
        for (int64_t i = 0; i < count; i += LANES) {
            vec values = job->distribution == T4_NORMAL ? load(normals + i) : uniform(words + i);
            store_lanes(job->out + first + i, values, count - i);
        }
    }
}

static void dropout_groups(const void *context, T4Range range) {
    const Job job = *(const Job *)context;
    lane_bits threshold = t4_dropout_threshold(job.p);
    real scale = (real)(1 / (1 - job.p));
    uint32_t words[T4_PHILOX_GROUP];
    for (int64_t group = range.begin; group < range.end; group++) {
        philox_group(words, job.state, group);
        int64_t first = group * T4_PHILOX_GROUP, count = t4_min(T4_PHILOX_GROUP, job.count - first);
        for (int64_t i = 0; i < count; i += LANES) {
            Lanes lanes = count - i;
            vec mask = pick(load_words(words + i) >= threshold, splat(scale), splat(0));
            store_lanes(job.out + first + i, load_lanes(job.in + first + i, lanes) * mask, lanes);
        }
    }
}

static void run_groups(const Job *job, void (*task)(const void *job, T4Range range)) {
    int64_t groups = t4_ceil_div(job->count, T4_PHILOX_GROUP);
    t4_parallel(t4_parts_for(groups, 3.0 * GROUP_CYCLES * (double)groups), groups, task, job);
}

void VARIANT(random)(Tensor4D *out, T4Distribution distribution, T4Random state) {
    run_groups(&(Job){out->data, .count = t4_numel(out), state, distribution}, random_groups);
}

void VARIANT(dropout)(Tensor4D *out, const Tensor4D *in, double p, T4Random state) {
    run_groups(&(Job){out->data, in->data, t4_numel(out), state, .p = p}, dropout_groups);
}
