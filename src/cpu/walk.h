// A run of indices mapped to offsets in memory, such as all pixels of a batch, or all taps and
// channels of a filter. Tables of these offsets turn any convolution into a matrix product.
#ifndef T4_CPU_WALK_H
#define T4_CPU_WALK_H

#include "tensor/tensor.h"

enum { T4_WALK_AXES = 4 };

// The last axis varies fastest.
typedef struct {
    int64_t size[T4_WALK_AXES], stride[T4_WALK_AXES];
} T4Walk;

static inline T4Walk t4_straight_walk(int64_t count, int64_t stride) {
    return (T4Walk){{1, 1, 1, count}, {0, 0, 0, stride}};
}

static inline int64_t t4_walk_length(const T4Walk *walk) {
    return walk->size[0] * walk->size[1] * walk->size[2] * walk->size[3];
}

// The same walk with as long a last axis as possible.
T4Walk t4_merged_walk(T4Walk walk);
void t4_walk_offsets(const T4Walk *walk, int64_t first, int64_t count, int64_t *offsets);

#endif
