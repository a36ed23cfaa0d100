// A thread's place in its stream of random numbers.
#include "tensor/philox.h"
#include "tensor/thread.h"

static _Thread_local T4Random current;

void t4_seed(uint64_t seed) {
    current.seed = seed;
    current.counter = 0;
}

T4Random t4_random_state(void) {
    return current;
}

void t4_set_random_state(T4Random state) {
    current = state;
}

T4Random t4_random_reserve(int64_t count) {
    T4Random start = current;
    current.counter += t4_ceil_div(count, T4_PHILOX_GROUP) * T4_PHILOX_COUNTERS;
    return start;
}
