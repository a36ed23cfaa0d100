// Row-major positions, for plain-loop references.
#ifndef TESTS_REFERENCE_INDEX_H
#define TESTS_REFERENCE_INDEX_H

#include "harness/harness.h"

// One coordinate for each axis.
typedef T4Shape Index;

static inline int64_t count_of(T4Shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.dims[axis];
    return count;
}

static inline Index index_at(T4Shape shape, int64_t position) {
    Index index = {.rank = shape.rank};
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an empty shape has no positions
        index.dims[axis] = position % shape.dims[axis];
        position /= shape.dims[axis];
    }
    return index;
}

// The shape may be one that broadcasts to the index's.
static inline int64_t position_of(T4Shape shape, Index index) {
    int64_t position = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] > 1)
            position = position * shape.dims[axis] + index.dims[axis + index.rank - shape.rank];
    return position;
}

// Drops some leading axes and shrinks others to 1.
static inline T4Shape random_broadcast_source(T4Shape shape) {
    T4Shape source = {0};
    for (int axis = random_int(0, shape.rank); axis < shape.rank; axis++)
        source.dims[source.rank++] = random_bool() ? shape.dims[axis] : 1;
    return source;
}

static inline double *new_values(T4Shape shape) {
    return test_allocate(count_of(shape), sizeof(double));
}

#endif
