// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"), and how its words
// are dealt to the elements of a tensor. All back ends use this, so they draw the same numbers.
//
// Elements come in groups of 64, which use 16 counters. Element 16 * w + i of a group gets word w
// of its counter i, so that a SIMD vector of any width holds neighbouring elements.
//
// Uniform: an element's top 24 bits over 2^24 in f32, and all 32 over 2^32 in f64.
// Normal: words 0 and 1 of a counter, and words 2 and 3, are a Box-Muller pair. With u and v their
// uniforms, the first gets sqrt(-2 log(1 - u)) * cos(2 pi v) and the second the same with sin.
#ifndef T4_TENSOR_PHILOX_H
#define T4_TENSOR_PHILOX_H

#include "tensor/portable.h"
#include "tensor4d/runtime.h"

enum { T4_PHILOX_COUNTERS = 16, T4_PHILOX_GROUP = 4 * T4_PHILOX_COUNTERS, T4_PHILOX_ROUNDS = 10 };

#define T4_PHILOX_MULTIPLIER_0 0xD2511F53U
#define T4_PHILOX_MULTIPLIER_1 0xCD9E8D57U
#define T4_PHILOX_KEY_STEP_0 0x9E3779B9U
#define T4_PHILOX_KEY_STEP_1 0xBB67AE85U

typedef struct {
    uint32_t words[4];
} T4PhiloxBits;

// The bits of the counter that is `offset` after the state's own.
T4_PORTABLE T4PhiloxBits t4_philox(T4Random state, uint64_t offset) {
    uint64_t counter = state.counter + offset;
    uint32_t a = (uint32_t)counter, b = (uint32_t)(counter >> 32);
    uint32_t c = (uint32_t)state.stream, d = (uint32_t)(state.stream >> 32);
    uint32_t key_0 = (uint32_t)state.seed, key_1 = (uint32_t)(state.seed >> 32);
    for (int i = 0; i < T4_PHILOX_ROUNDS; i++) {
        uint64_t first = (uint64_t)T4_PHILOX_MULTIPLIER_0 * a;
        uint64_t second = (uint64_t)T4_PHILOX_MULTIPLIER_1 * c;
        a = (uint32_t)(second >> 32) ^ b ^ key_0;
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ key_1;
        d = (uint32_t)first;
        key_0 += T4_PHILOX_KEY_STEP_0;
        key_1 += T4_PHILOX_KEY_STEP_1;
    }
    T4PhiloxBits bits = {{a, b, c, d}};
    return bits;
}

// Dropout keeps an element whose word is at least this. p is below 1.
T4_PORTABLE uint32_t t4_dropout_threshold(double p) {
    return (uint32_t)(p * 4294967296.0);
}

#endif
