// Copies between any strides and dtypes, and fills.
#include "cuda/kernels/strided.cuh"

namespace t4_cuda {

// ---- Transposition, through shared memory so that both sides are coalesced

enum { TILE = WARP, TILE_ROWS = BLOCK / TILE };

// The target has neighbours along the columns, and the source along the rows.
struct Transposition {
    int64_t rows, columns, out_row_stride, in_column_stride;
    Divisor column_tiles, row_tiles;
    Walk<2> planes;
};

static __global__ void transpose_kernel(uint32_t *out, const uint32_t *in, Transposition job) {
    __shared__ uint32_t tile[TILE][TILE + 1]; // the extra word puts a column into different banks
    int64_t block = blockIdx.x;
    int64_t left = job.column_tiles.peel(block) * TILE, top = job.row_tiles.peel(block) * TILE;
    Offsets<2> plane = job.planes.at(block);
    int x = (int)threadIdx.x;
    for (int y = (int)threadIdx.y; y < TILE; y += TILE_ROWS)
        if (left + y < job.columns && top + x < job.rows)
            tile[y][x] = in[plane.of[1] + (left + y) * job.in_column_stride + top + x];
    __syncthreads();
    for (int y = (int)threadIdx.y; y < TILE; y += TILE_ROWS)
        if (top + y < job.rows && left + x < job.columns)
            out[plane.of[0] + (top + y) * job.out_row_stride + left + x] = tile[x][y];
}

static void transpose(Tensor4D *out, const Tensor4D *in, const T4Loops &loops, int row_axis) {
    int64_t rows = loops.size[row_axis], columns = loops.size[0];
    Transposition job = {rows,
                         columns,
                         loops.stride[row_axis][0],
                         loops.stride[0][1],
                         t4_ceil_div(columns, TILE),
                         t4_ceil_div(rows, TILE),
                         {}};
    for (int axis = 1; axis < loops.rank; axis++)
        if (axis != row_axis)
            job.planes.add(loops, axis);
    launch(transpose_kernel, job.column_tiles.size * job.row_tiles.size * job.planes.count, 1,
           dim3(TILE, TILE_ROWS), writing<uint32_t>(out), reading<uint32_t>(in), job);
}

// ---- Element by element

static void move_bits(Tensor4D *out, const Tensor4D *in, const T4Loops &loops) {
    Walk<2> walk(loops, 1);
    void *target = writing(out);
    const void *source = reading(in);
    int size = (int)t4_dtype_size(in->dtype);
    for_each(walk.count, [=] __device__(int64_t i) {
        Offsets<2> at = walk.at(i);
        move_element(target, at.of[0], source, at.of[1], size);
    });
}

// T holds every value of the target's dtype.
template <class T, int W>
static void convert(Tensor4D *out, const Tensor4D *in, const T4Loops &loops) {
    Walk<2> walk(loops, W);
    void *target = writing(out);
    const void *source = reading(in);
    T4Dtype to = out->dtype, from = in->dtype;
    bool broadcast = loops.stride[0][1] == 0;
    for_each(walk.count, [=] __device__(int64_t i) {
        Offsets<2> at = walk.at(i);
        store_as(target, to, at.of[0], load_as<T, W>(source, from, at.of[1], broadcast));
    });
}

template <class T> void copy(Tensor4D *out, const Tensor4D *in) {
    const Tensor4D *tensors[] = {out, in};
    T4Loops loops = t4_plan_loops(2, tensors);
    bool same = out->dtype == in->dtype;
    int axis =
        same && t4_dtype_size(in->dtype) == sizeof(uint32_t) ? t4_axis_to_transpose(&loops) : 0;
    if (axis && t4_min(loops.size[0], loops.size[axis]) >= TILE_ROWS)
        transpose(out, in, loops, axis);
    else if (same && in->dtype != T4_F32)
        move_bits(out, in, loops);
    else
        BY_WIDTH(walk_in_packs(loops), convert)(out, in, loops);
}

template <class T, int W> static void fill_packs(Tensor4D *out, T value, const T4Loops &loops) {
    Walk<1> walk(loops, W);
    void *target = writing(out);
    T4Dtype dtype = out->dtype;
    for_each(walk.count, [=] __device__(int64_t i) {
        store_as(target, dtype, walk.at(i).of[0], splat<W>(value));
    });
}

template <class T> void fill(Tensor4D *out, double value) {
    T4Loops loops = t4_plan_loops(1, &out);
    BY_WIDTH(walk_in_packs(loops), fill_packs)(out, (T)value, loops);
}

INSTANTIATE(copy, (Tensor4D *, const Tensor4D *))
INSTANTIATE(fill, (Tensor4D *, double))

} // namespace t4_cuda
