// The one reduction that all kernels share. Its order depends on the sizes alone.
#ifndef T4_CUDA_KERNELS_FOLD_CUH
#define T4_CUDA_KERNELS_FOLD_CUH

#include "cuda/kernels/kernel.cuh"

namespace t4_cuda {

// Terms in [outer, rows, columns], to be summed over the rows.
struct Folding {
    int64_t outer, rows, columns;
};

// Two sums in one pass.
template <class V> struct Pair {
    V first, second;

    __device__ Pair operator+(const Pair &other) const {
        return {first + other.first, second + other.second};
    }
};

// A block's x goes along the columns, y along the rows and z along the outer axis, so neighbouring
// threads read neighbours even if there is one column. Blocks along the grid's y share the rows.
struct FoldGrid {
    dim3 block;
    int64_t blocks, slices;
    Divisor column_tiles;
};

inline FoldGrid plan_fold(Folding size, bool may_slice) {
    enum { LEAST_ROWS_A_THREAD = 4, LEAST_ROWS_A_SLICE = 8, MAX_BLOCK_Z = 64 };
    int64_t lanes =
        t4_min(t4_ceil_div(size.rows, LEAST_ROWS_A_THREAD), BLOCK / t4_min(size.columns, WARP));
    int64_t across = t4_min(size.columns, BLOCK / lanes);
    int64_t deep = t4_min(t4_min(size.outer, MAX_BLOCK_Z), BLOCK / (lanes * across));
    int64_t tiles = t4_ceil_div(size.columns, across),
            blocks = tiles * t4_ceil_div(size.outer, deep);
    int64_t slices = t4_min(FULL_GRID / blocks, size.rows / (lanes * LEAST_ROWS_A_SLICE));
    return {dim3(across, lanes, deep), blocks, may_slice ? t4_max(slices, 1) : 1, tiles};
}

// Sums the totals of the threads along y into the first of them, sixteen at a time.
template <class V> __device__ void sum_over_lanes(V &total, bool active) {
    constexpr unsigned RADIX = 16;
    __shared__ V totals[BLOCK];
    V *mine = &totals[(threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x];
    for (unsigned lanes = blockDim.y; lanes > 1;) {
        unsigned fewer = (lanes + RADIX - 1) / RADIX;
        if (active && threadIdx.y >= fewer && threadIdx.y < lanes)
            *mine = total;
        __syncthreads();
        if (active && threadIdx.y < fewer)
            for (unsigned step = fewer; threadIdx.y + step < lanes; step += fewer)
                total = total + mine[step * blockDim.x];
        lanes = fewer;
    }
}

// The plan gives each thread at least one row, so V needs no zero.
template <class V, class Term, class Finish>
__global__ void __launch_bounds__(BLOCK)
    fold_kernel(Folding size, Divisor column_tiles, V *partials, Term term, Finish finish) {
    int64_t tile = blockIdx.x;
    int64_t column = column_tiles.peel(tile) * blockDim.x + threadIdx.x;
    int64_t outer = tile * blockDim.z + threadIdx.z;
    bool active = column < size.columns && outer < size.outer;
    V total = {};
    int64_t first = blockIdx.y * blockDim.y + threadIdx.y, step = gridDim.y * blockDim.y;
    for (int64_t row = first; active && row < size.rows; row += step) {
        V next = term(outer, row, column);
        total = row == first ? next : total + next;
    }
    sum_over_lanes(total, active);
    if (!active || threadIdx.y > 0)
        return;
    if (partials)
        partials[(outer * gridDim.y + blockIdx.y) * size.columns + column] = total;
    else
        finish(outer, column, total);
}

template <class V> struct PartialTerm {
    const V *partials;
    Folding size;

    __device__ V operator()(int64_t outer, int64_t slice, int64_t column) const {
        return partials[(outer * size.rows + slice) * size.columns + column];
    }
};

template <class V, class Term, class Finish>
void launch_fold(const FoldGrid &grid, Folding size, V *partials, Term term, Finish finish) {
    launch(fold_kernel<V, Term, Finish>, grid.blocks, grid.slices, grid.block, size,
           grid.column_tiles, partials, term, finish);
}

// Calls term(outer, row, column) exactly once for each term, adds the V that it gives with +, and
// calls finish(outer, column, total) once for each sum.
template <class V, class Term, class Finish> void fold(Folding size, Term term, Finish finish) {
    FoldGrid grid = plan_fold(size, true);
    if (grid.slices == 1)
        return launch_fold<V>(grid, size, nullptr, term, finish);
    Scope scope;
    Folding rest = {size.outer, grid.slices, size.columns};
    V *partials = workspace<V>(rest.outer * rest.rows * rest.columns);
    if (!partials)
        return;
    launch_fold<V>(grid, size, partials, term, finish);
    launch_fold<V>(plan_fold(rest, false), rest, nullptr, PartialTerm<V>{partials, rest}, finish);
}

} // namespace t4_cuda

#endif
