// Pairs of bf16 values in a lane. Ask has_bf16_products() first. The instructions are spelt
// out, so that the files need no further compiler flag.
#ifndef T4_CPU_SIMD_BF16_H
#define T4_CPU_SIMD_BF16_H

#include "cpu/kernels/simd.h"

#if defined(__AVX512F__) && T4_BITS == 32
#define BF16_PRODUCTS 1

INLINE bool has_bf16_products(void) {
    return __builtin_cpu_supports("avx512bf16");
}

INLINE __m256i to_bf16(vec values) {
    __m256i halves;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(values));
    return halves;
}

INLINE void store_bf16(uint16_t *to, vec values, Lanes lanes) {
    _mm256_mask_storeu_epi16(to, lanes >= LANES ? 0xFFFF : (1U << lanes) - 1, to_bf16(values));
}

INLINE vec pair_bf16(vec first, vec second) {
    return (vec)((uvec)_mm512_cvtepu16_epi32(to_bf16(first)) |
                 (uvec)_mm512_cvtepu16_epi32(to_bf16(second)) << 16);
}

INLINE vec add_pair_products(vec sums, vec a, vec b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
#else
#define BF16_PRODUCTS 0

INLINE bool has_bf16_products(void) {
    return false;
}

INLINE vec add_pair_products(vec sums, vec a, vec b) {
    return sums + a * b;
}
#endif

#endif
