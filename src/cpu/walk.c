#include "cpu/walk.h"

enum { LAST = T4_WALK_AXES - 1 };

T4Walk t4_merged_walk(T4Walk walk) {
    T4Walk merged = t4_straight_walk(1, 1);
    int top = LAST;
    for (int axis = LAST; axis >= 0; axis--) {
        if (walk.size[axis] == 1)
            continue;
        if (merged.size[top] != 1 && walk.stride[axis] != merged.size[top] * merged.stride[top])
            top--;
        if (merged.size[top] == 1)
            merged.stride[top] = walk.stride[axis];
        merged.size[top] *= walk.size[axis];
    }
    return merged;
}

void t4_walk_offsets(const T4Walk *walk, int64_t first, int64_t count, int64_t *offsets) {
    int64_t index[T4_WALK_AXES] = {0}, step = walk->stride[LAST];
    for (int axis = LAST; first > 0; axis--) {
        int64_t rest = first < walk->size[axis] ? 0 : first / walk->size[axis];
        index[axis] = first - rest * walk->size[axis];
        first = rest;
    }
    while (count > 0) {
        int64_t offset = 0, run = t4_min(count, walk->size[LAST] - index[LAST]);
        for (int axis = 0; axis <= LAST; axis++)
            offset += index[axis] * walk->stride[axis];
#pragma GCC unroll 4
        for (int64_t i = 0; i < run; i++, offset += step)
            offsets[i] = offset;
        offsets += run;
        count -= run;
        index[LAST] = 0;
        for (int axis = LAST - 1; axis >= 0 && ++index[axis] == walk->size[axis]; axis--)
            index[axis] = 0;
    }
}
