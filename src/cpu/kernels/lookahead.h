// Prefetching.
#ifndef T4_CPU_LOOKAHEAD_H
#define T4_CPU_LOOKAHEAD_H

#include "cpu/kernels/kernel.h"

// The address may lie outside any object, where no pointer may even be formed.
INLINE const void *address_beyond(const void *start, int64_t bytes) {
    return (const void *)((uintptr_t)start + bytes); // NOLINT(performance-no-int-to-ptr)
}

// Prefetches what lies `count` values on.
INLINE void prefetch_beyond(const real *values, int64_t count) {
    __builtin_prefetch(address_beyond(values, count * (int64_t)sizeof(real)));
}

// The same into the second-level cache, for what is not needed at once.
INLINE void prefetch_far(const real *values, int64_t count) {
    __builtin_prefetch(address_beyond(values, count * (int64_t)sizeof(real)), 0, 2);
}

// Memory that will be needed soon. Each step of a loop prefetches a few lines of it, so that
// the wait for memory overlaps the arithmetic.
typedef struct {
    const char *next, *end;
    int64_t bytes_a_step;
} Lookahead;

enum { LOOKAHEADS = 2 };

// Moves the end on, and spreads what is left over about `steps` steps.
INLINE void look_ahead(Lookahead *ahead, const real *from, const real *to, int64_t steps) {
    if (!ahead->next || ahead->next < (const char *)from || ahead->next > (const char *)to)
        ahead->next = (const char *)from;
    ahead->end = (const char *)to;
    ahead->bytes_a_step = t4_min(t4_round_up((ahead->end - ahead->next) / steps + 1, 64), 2048);
}

INLINE void prefetch_some(Lookahead *ahead) {
    const char *next = ahead->next, *stop = next + t4_min(ahead->bytes_a_step, ahead->end - next);
    for (; next < stop; next += 64)
        __builtin_prefetch(next, 0, 2);
    ahead->next = next;
}

#endif
