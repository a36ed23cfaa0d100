// Elementwise maps.
#include "cuda/kernels/formulas.cuh"
#include "cuda/kernels/strided.cuh"

namespace t4_cuda {

// An input along the fastest axis.
template <class T, int W> struct Source {
    const T *values;
    bool broadcast;

    __device__ Pack<T, W> at(int64_t offset) const {
        return values ? load_or_splat<W>(values + offset, broadcast) : Pack<T, W>{};
    }
};

template <class T, int W> static Source<T, W> source(const T4Loops &loops, int operand) {
    return {reading<T>(loops.tensors[operand]), loops.stride[0][operand] == 0};
}

// A kernel for each kind, so that plain arithmetic does not pay for the registers of pow().
template <class T, int W> static void map_packs(const T4Loops &loops, T4Map map) {
    T *out = writing<T>(loops.tensors[0]);
    Source<T, W> a = source<T, W>(loops, 1), b = source<T, W>(loops, 2), c = source<T, W>(loops, 3);
    Formula<T> formula(map);
    if (map.kind == T4_MAP_FUNCTION) {
        Walk<2> walk(loops, W);
        for_each(walk.count, [=] __device__(int64_t i) {
            Offsets<2> at = walk.at(i);
            store(out + at.of[0], formula.value(a.at(at.of[1])));
        });
    } else if (map.kind == T4_MAP_SLOPE) {
        Walk<3> walk(loops, W);
        for_each(walk.count, [=] __device__(int64_t i) {
            Offsets<3> at = walk.at(i);
            store(out + at.of[0], formula.backward(a.at(at.of[1]), b.at(at.of[2])));
        });
    } else {
        Walk<4> walk(loops, W);
        for_each(walk.count, [=] __device__(int64_t i) {
            Offsets<4> at = walk.at(i);
            store(out + at.of[0], formula.combine(a.at(at.of[1]), b.at(at.of[2]), c.at(at.of[3])));
        });
    }
}

template <class T> void map(Tensor4D *out, T4Map map, const Tensor4D *const *inputs) {
    const Tensor4D *operands[] = {out, inputs[0], inputs[1], inputs[2]};
    T4Loops loops = t4_plan_loops(inputs[2] ? 4 : inputs[1] ? 3 : 2, operands);
    BY_WIDTH(walk_in_packs(loops), map_packs)(loops, map);
}

INSTANTIATE(map, (Tensor4D *, T4Map, const Tensor4D *const *))

} // namespace t4_cuda
