#include "peaks.h"

#include "tensor4d.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum { CHAINS = 12, ROUNDS = 1 << 21, TRIES = 12 };

#ifdef __clang__
#pragma STDC FP_CONTRACT ON
#else
#pragma GCC optimize("fp-contract=fast")
#endif

// Independent chains of multiply-adds, enough to fill the pipes. Returns how many operations.
#define DEFINE_BURST(name, lanes)                                               \
    static double name(void) {                                                  \
        typedef float Vector __attribute__((vector_size((lanes)*4)));           \
        static volatile float opaque = 0.5F;                                    \
        Vector sums[CHAINS], factor = (Vector){0} + opaque;                     \
        for (int i = 0; i < CHAINS; i++)                                        \
            sums[i] = factor + (float)i;                                        \
        for (int round = 0; round < ROUNDS; round++)                            \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] = \
                sums[i] * factor + factor;                                      \
        for (int i = 1; i < CHAINS; i++)                                        \
            sums[0] += sums[i];                                                 \
        return sums[0][0] > 0 ? 2.0 * (lanes)*CHAINS * ROUNDS : 0;              \
    }

DEFINE_BURST(burst_baseline, 4)
#ifdef __x86_64__
__attribute__((target("avx2,fma"))) DEFINE_BURST(burst_avx2, 8) __attribute__((target("avx512f")))
DEFINE_BURST(burst_avx512, 16)
#endif

    double peak_flops(void) {
    double (*burst)(void) = burst_baseline;
#ifdef __x86_64__
    burst = strcmp(t4_isa(), "avx2") == 0 ? burst_avx2 : burst;
    burst = strcmp(t4_isa(), "avx512") == 0 ? burst_avx512 : burst;
#endif
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        double operations = 0, start = omp_get_wtime();
#pragma omp parallel num_threads(t4_threads()) reduction(+ : operations)
        operations += burst();
        best = fmax(best, operations / (omp_get_wtime() - start));
    }
    return best;
}

double peak_bytes_a_second(void) {
    const size_t chunk = 1 << 20, chunks = 512;
    char *memory = malloc(chunks * chunk);
    double best = 0;
    if (memory)
        memset(memory, 1, chunks * chunk);
    for (int i = 0; memory && i < TRIES; i++) {
        double start = omp_get_wtime();
#pragma omp parallel for num_threads(t4_threads())
        for (size_t at = 0; at < chunks / 2; at++)
            memcpy(memory + at * chunk, memory + (chunks / 2 + at) * chunk, chunk);
        best = fmax(best, (double)(chunks * chunk) / (omp_get_wtime() - start));
    }
    free(memory);
    return best;
}
