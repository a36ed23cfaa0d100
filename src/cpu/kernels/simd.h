// The one header that knows instruction sets. Every file in this folder is compiled once for each
// instruction set and precision, and works on `vec`, a vector of LANES values of type `real`.
// C's operators apply to each lane.
#ifndef T4_CPU_SIMD_H
#define T4_CPU_SIMD_H

#include "tensor4d/base.h"

#include <float.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
// For a loop with a small constant count, so that its arrays live in registers.
#ifdef __SANITIZE_ADDRESS__ // whose checks hide the count from GCC, and multiply its work
#define UNROLL
#elif defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

#if T4_BITS == 32
typedef float real;
typedef int32_t lane_int;
typedef uint32_t lane_bits;
#define BY_PRECISION(f32, f64) f32
#else
typedef double real;
typedef int64_t lane_int;
typedef uint64_t lane_bits;
#define BY_PRECISION(f32, f64) f64
#endif

#ifdef __AVX512F__
#define VEC_BYTES 64
#define X86(name) T4_JOIN(_mm512_##name, BY_PRECISION(_ps, _pd))
#elif defined(__AVX2__)
#define VEC_BYTES 32
#define X86(name) T4_JOIN(_mm256_##name, BY_PRECISION(_ps, _pd))
#elif defined(__x86_64__)
#define VEC_BYTES 16
#define X86(name) T4_JOIN(_mm_##name, BY_PRECISION(_ps, _pd))
#else
#define VEC_BYTES 16
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define VEC_REGISTERS 32
#else
#define VEC_REGISTERS 16
#endif

#define LANE_COUNT (VEC_BYTES * 8 / T4_BITS)
static const int64_t LANES = LANE_COUNT;

typedef real vec __attribute__((vector_size(VEC_BYTES)));
// What a comparison gives: all bits set in the lanes where it holds.
typedef lane_int ivec __attribute__((vector_size(VEC_BYTES)));
typedef lane_bits uvec __attribute__((vector_size(VEC_BYTES)));
typedef real unaligned_vec __attribute__((vector_size(VEC_BYTES), aligned(1), may_alias));

INLINE vec splat(real value) {
    return value - (vec){0}; // unlike an addition, this keeps -0 and so compiles to nothing
}

INLINE vec load(const real *from) {
    return *(const unaligned_vec *)from;
}

INLINE void store(real *to, vec value) {
    *(unaligned_vec *)to = value;
}

INLINE vec pick(ivec condition, vec then, vec otherwise) {
    return (vec)((condition & (ivec)then) | (~condition & (ivec)otherwise));
}

// 0, 1, 2, ...
INLINE ivec lane_numbers(void) {
    ivec numbers = {0};
    UNROLL
    for (int i = 0; i < LANE_COUNT; i++)
        numbers[i] = i;
    return numbers;
}

// ---- Part of a vector, so that one loop serves whole vectors and the tail:
//
//     for (int64_t i = 0; i < count; i += LANES) {
//         Lanes lanes = count - i;
//         store_lanes(out + i, 2 * load_lanes(in + i, lanes), lanes);
//     }
//
// The other lanes load as 0, and their memory is not touched. Whole vectors take a branch to the
// plain instructions, since masked ones ran at half the speed on data that was not in cache.

typedef int64_t Lanes; // how many to take; more than LANES means all

#ifdef __AVX512F__
INLINE vec load_tail(const real *from, Lanes lanes) {
    return X86(maskz_loadu)((1U << lanes) - 1, from);
}

INLINE void store_tail(real *to, vec value, Lanes lanes) {
    X86(mask_storeu)(to, (1U << lanes) - 1, value);
}
#elif defined(__AVX2__)
INLINE vec load_tail(const real *from, Lanes lanes) {
    return X86(maskload)(from, (__m256i)(lane_numbers() < (lane_int)lanes));
}

INLINE void store_tail(real *to, vec value, Lanes lanes) {
    X86(maskstore)(to, (__m256i)(lane_numbers() < (lane_int)lanes), value);
}
#else
static __attribute__((noinline, unused)) vec load_tail(const real *from, Lanes lanes) {
    vec value = {0};
    for (int i = 0; i < lanes; i++)
        value[i] = from[i];
    return value;
}

static __attribute__((noinline, unused)) void store_tail(real *to, vec value, Lanes lanes) {
    for (int i = 0; i < lanes; i++)
        to[i] = value[i];
}
#endif

INLINE vec load_lanes(const real *from, Lanes lanes) {
    return __builtin_expect(lanes >= LANES, 1) ? load(from) : load_tail(from, lanes);
}

INLINE void store_lanes(real *to, vec value, Lanes lanes) {
    if (__builtin_expect(lanes >= LANES, 1))
        store(to, value);
    else
        store_tail(to, value, lanes);
}

// The same loop with the branch taken out, for a body that loads or stores many times.
#define FOR_EACH_VECTOR(i, lanes, count, ...)             \
    do {                                                  \
        const int64_t end_ = (count);                     \
        int64_t i = 0;                                    \
        for (; i + LANES <= end_; i += LANES) {           \
            const Lanes lanes = LANES;                    \
            __VA_ARGS__;                                  \
        }                                                 \
        if (i < end_) {                                   \
            const Lanes lanes = (end_ - i) & (LANES - 1); \
            __VA_ARGS__;                                  \
        }                                                 \
    } while (0)

// out[i] = formula, for a long chain of arithmetic. The processor looks too few instructions ahead
// to overlap such chains, so the compiler is given several to interleave.
enum { ABREAST = BY_PRECISION(VEC_REGISTERS / 8, 1) };

#define STORE_EACH_VECTOR(out, i, lanes, count, formula)                                     \
    do {                                                                                     \
        const int64_t end_ = (count);                                                        \
        int64_t first_ = 0;                                                                  \
        for (; ABREAST > 1 && first_ + ABREAST * LANES <= end_; first_ += ABREAST * LANES) { \
            vec results_[ABREAST];                                                           \
            UNROLL                                                                           \
            for (int k_ = 0; k_ < ABREAST; k_++) {                                           \
                const int64_t i = first_ + k_ * LANES, lanes = LANES;                        \
                results_[k_] = formula;                                                      \
            }                                                                                \
            UNROLL                                                                           \
            for (int k_ = 0; k_ < ABREAST; k_++)                                             \
                store((out) + first_ + k_ * LANES, results_[k_]);                            \
        }                                                                                    \
        for (int64_t i = first_, lanes; (lanes = end_ - i) > 0; i += LANES)                  \
            store_lanes((out) + i, formula, lanes);                                          \
    } while (0)

// `value` in the first `count` lanes, and `filler` in the others.
INLINE vec keep_first(int64_t count, vec value, vec filler) {
    return count >= LANES ? value : pick(lane_numbers() < (lane_int)count, value, filler);
}

// ---- Across lanes

// clang-format off
#if LANE_COUNT == 16
#define ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif LANE_COUNT == 8
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#elif LANE_COUNT == 4
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7
#else
#define ZIP_LOW 0, 2
#define ZIP_HIGH 1, 3
#endif
// clang-format on

// a0 b0 a1 b1 ..., from the low halves or from the high ones.
INLINE vec zip_low(vec a, vec b) {
    return __builtin_shufflevector(a, b, ZIP_LOW);
}

INLINE vec zip_high(vec a, vec b) {
    return __builtin_shufflevector(a, b, ZIP_HIGH);
}

enum { LANE_HALVINGS = __builtin_ctz(LANE_COUNT) };

INLINE real sum_of_lanes(vec value) {
    UNROLL
    for (int round = 0; round < LANE_HALVINGS; round++)
        value = zip_low(value, value) + zip_high(value, value);
    return value[0];
}

INLINE bool any_lane(ivec condition) {
#ifdef __AVX512F__
    return _mm512_test_epi32_mask((__m512i)condition, (__m512i)condition) != 0;
#elif defined(__x86_64__)
    return X86(movemask)((vec)condition) != 0;
#else
    return sum_of_lanes(pick(condition, splat(1), splat(0))) != 0;
#endif
}

// One bit for each lane, from the lowest up.
INLINE unsigned bits_unless_greater(vec a, vec b) {
#ifdef __AVX512F__
    return T4_JOIN(X86(cmp), _mask)(a, b, _CMP_NGT_UQ);
#elif defined(__x86_64__)
    return (unsigned)X86(movemask)((vec) ~(a > b));
#else
    return (unsigned)sum_of_lanes(
        __builtin_convertvector(~(a > b) & (((ivec){0} + 1) << lane_numbers()), vec));
#endif
}

// pick() by such bits. Those beyond the last lane are ignored.
INLINE vec pick_by_bits(unsigned bits, vec then, vec otherwise) {
#ifdef __AVX512F__
    return X86(mask_mov)(otherwise, (Lanes)bits, then);
#else
    return pick(((((ivec){0} + 1) << lane_numbers()) & (lane_int)bits) != 0, then, otherwise);
#endif
}

// Transposes a square of LANES vectors.
INLINE void transpose_square(vec rows[LANE_COUNT]) {
    UNROLL
    for (int round = 0; round < LANE_HALVINGS; round++) {
        vec zipped[LANE_COUNT];
        UNROLL
        for (int i = 0; i < LANE_COUNT; i += 2) {
            zipped[i] = zip_low(rows[i / 2], rows[i / 2 + LANE_COUNT / 2]);
            zipped[i + 1] = zip_high(rows[i / 2], rows[i / 2 + LANE_COUNT / 2]);
        }
        UNROLL
        for (int i = 0; i < LANE_COUNT; i++)
            rows[i] = zipped[i];
    }
}

// ---- Single instructions

// The larger or smaller of each pair. Where `value` is NaN, so is the result.
INLINE vec at_least(vec value, vec low) {
#ifdef __x86_64__
    return X86(max)(low, value);
#else
    return pick(value < low, low, value);
#endif
}

INLINE vec at_most(vec value, vec high) {
#ifdef __x86_64__
    return X86(min)(high, value);
#else
    return pick(value > high, high, value);
#endif
}

INLINE vec v_sqrt(vec x) {
#ifdef __x86_64__
    return X86(sqrt)(x);
#else
    UNROLL
    for (int i = 0; i < LANE_COUNT; i++)
        x[i] = BY_PRECISION(sqrtf, sqrt)(x[i]);
    return x;
#endif
}

enum { MANTISSA_BITS = BY_PRECISION(23, 52), EXPONENT_BIAS = BY_PRECISION(127, 1023) };

// Adding this rounds a small number to a whole one, which then stands in the sum's low bits.
#define ROUNDER ((real)BY_PRECISION(0x1.8p23, 0x1.8p52))

// x * 2^n for whole n, which may reach twice the range of exponents.
INLINE vec scale_by_power_of_two(vec x, vec n) {
#ifdef __AVX512F__
    return X86(scalef)(x, n);
#else
    vec half = n * (real)0.5 + ROUNDER, rest = n - (half - ROUNDER) + ROUNDER;
    return x * (vec)(((uvec)half + (lane_bits)EXPONENT_BIAS) << (int)MANTISSA_BITS) *
           (vec)(((uvec)rest + (lane_bits)EXPONENT_BIAS) << (int)MANTISSA_BITS);
#endif
}

#if defined(__AVX512F__) && T4_BITS == 32
#define CONVERTS_F16 1

INLINE vec load_f16(const uint16_t *from, Lanes lanes) {
    return _mm512_cvtph_ps(lanes >= LANES ? _mm256_loadu_si256((const __m256i *)from)
                                          : _mm256_maskz_loadu_epi16((1U << lanes) - 1, from));
}

INLINE void store_f16(uint16_t *to, vec value, Lanes lanes) {
    __m256i halves = _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    if (lanes >= LANES)
        _mm256_storeu_si256((__m256i *)to, halves);
    else
        _mm256_mask_storeu_epi16(to, (1U << lanes) - 1, halves);
}
#else
#define CONVERTS_F16 0
#endif

// The 64-bit products of the low 32 bits of each 64-bit lane.
typedef uint64_t wide_vec __attribute__((vector_size(VEC_BYTES)));

INLINE wide_vec multiply_low_words(wide_vec a, uint32_t b) {
#ifdef __AVX512F__
    return (wide_vec)_mm512_mul_epu32((__m512i)a, _mm512_set1_epi64(b));
#elif defined(__AVX2__)
    return (wide_vec)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi64x(b));
#else
    return (a & UINT32_MAX) * b;
#endif
}

#endif
