// Fused filtered_lrelu. A block takes a tile of the output in four channels through upsampling,
// activation and downsampling in shared memory, so the fine grid never reaches device memory.
//
// The signs are bytes, [N, ceil(C / 4), fine height, fine width], with two bits for each channel.
#include "cuda/kernels/fir.cuh"
#include "cuda/kernels/formulas.cuh"

namespace t4_cuda {

enum { QUAD = 4, PACK_BYTES = 16, POSITIVE = 1, CLAMPED = 2 };
// Under the 48 KiB that any block may have. One result of the longest filters needs 2769.
enum { SHARED_PACKS = 3000, LARGEST_TILE = 16 };

// ---- The plan of a tile, in which all sizes and places are small

struct Extent {
    int y, x;
};

// A filter along one axis, from one piece of shared memory to another. Result j starts at the
// stuffed sample j * down + phase, where phase is in (-up, 0].
struct Line {
    int taps, up_shift, down, phase;
};

struct TileAxis {
    T4FirAxis up, down;
    int up_shift;
    int coarse, fine, results; // the tile's sizes before, between and after the filters
    Divisor tiles;

    TileAxis(T4FirAxis upwards, T4FirAxis downwards, int64_t most_results)
        : up(upwards), down(downwards), up_shift(__builtin_ctzll(up.up)),
          tiles(t4_ceil_div(down.out, most_results)) {
        results = (int)t4_ceil_div(down.out, tiles.size);
        fine = (int)((results - 1) * down.down + down.taps);
        coarse = (int)((fine - 1 + up.taps - 1) / up.up + 1);
    }
};

// Where one tile lies along an axis.
struct TileStart {
    int64_t result, fine, coarse;
    int owned; // fine samples that the next tile does not cover too
    Line up, down;

    __device__ TileStart(const TileAxis &axis, int64_t tile) {
        result = tile * axis.results;
        fine = result * axis.down.down - axis.down.pad;
        int64_t place = fine - axis.up.pad;
        coarse = (place + axis.up.up - 1) >> axis.up_shift;
        owned = tile + 1 == axis.tiles.size ? axis.fine : axis.results * (int)axis.down.down;
        up = {(int)axis.up.taps, axis.up_shift, 1, (int)(place - coarse * axis.up.up)};
        down = {(int)axis.down.taps, 0, (int)axis.down.down, 0};
    }
};

template <class T> struct Job {
    TileAxis y, x;
    Weights<T> up, down;
    const T *in, *bias;
    T *out;
    uint8_t *signs;
    bool reads_signs, aligned;
    T slope, clamp;
    int64_t channels;
    Divisor quads;
    int first_room; // packs in the first of the two pieces of shared memory
};

// The stages go back and forth between two pieces of shared memory, and the fine grid is in the
// first. Gives the packs that both need.
template <class T> static int share_out(Job<T> *job) {
    int coarse = job->y.coarse * job->x.coarse, fine = job->y.fine * job->x.fine;
    bool two_up = job->up.is_separable();
    int before = two_up ? job->y.coarse * job->x.fine : coarse;
    int after = job->down.is_separable() ? job->y.fine * job->x.results : 0;
    job->first_room = greater(fine, two_up ? coarse : 0);
    return job->first_room + greater(before, after);
}

// ---- Filters in shared memory

template <class Visit> static __device__ void each_place(Extent extent, Visit visit) {
    int y = (int)threadIdx.x / extent.x, x = (int)threadIdx.x % extent.x;
    int rows = (int)blockDim.x / extent.x, columns = (int)blockDim.x % extent.x;
    while (y < extent.y) {
        visit(y, x);
        x += columns;
        y += rows + (x >= extent.x);
        x -= x >= extent.x ? extent.x : 0;
    }
}

// Calls visit(tap, input) for the taps of a result that meet a real sample.
template <class Visit> static __device__ void each_tap(Line line, int result, Visit visit) {
    int up = 1 << line.up_shift, place = result * line.down + line.phase;
    int input = (place + up - 1) >> line.up_shift;
    for (int tap = input * up - place; tap < line.taps; tap += up)
        visit(tap, input++);
}

// Gives each result to deliver(y, x, pack). A separable filter first goes along x into `halfway`.
template <class T, int W, class Deliver>
static __device__ void filter(const Weights<T> &weights, Line rows, Line columns,
                              const Pack<T, W> *source, Extent from, Pack<T, W> *halfway, Extent to,
                              Deliver deliver) {
    auto along_x = [&](int source_row, int weight_row, int x) {
        Pack<T, W> sum = {};
        each_tap(columns, x, [&](int tap, int input) {
            sum = sum + source[source_row * from.x + input] * weights.in_row(weight_row, tap);
        });
        return sum;
    };
    bool separable = weights.is_separable();
    if (separable) {
        each_place({from.y, to.x}, [&](int y, int x) { halfway[y * to.x + x] = along_x(y, 0, x); });
        __syncthreads();
    }
    each_place(to, [&](int y, int x) {
        Pack<T, W> sum = {};
        each_tap(rows, y, [&](int tap, int input) {
            sum = sum + (separable ? halfway[input * to.x + x] * weights.along(tap)
                                   : along_x(input, tap, x));
        });
        deliver(y, x, sum * weights.gain);
    });
    __syncthreads();
}

// ---- One block

// W of a quad's channels in one tile: all four in float, and two at a time in double.
template <class T, int W> struct Tile {
    const Job<T> &job;
    TileStart top, left;
    int64_t sample, quad;
    int first_lane;

    __device__ int64_t channel() const {
        return quad * QUAD + first_lane;
    }

    __device__ Pack<T, W> load_channels(const T *values) const {
        if (job.aligned)
            return load<W>(values + channel());
        Pack<T, W> pack;
        EACH_LANE (i)
            pack[i] = channel() + i < job.channels ? values[channel() + i] : 0;
        return pack;
    }

    __device__ void load_input(Pack<T, W> *coarse) const {
        Pack<T, W> bias = job.bias ? load_channels(job.bias) : Pack<T, W>{};
        int64_t height = job.y.up.in, width = job.x.up.in;
        each_place({job.y.coarse, job.x.coarse}, [&](int y, int x) {
            int64_t row = top.coarse + y, column = left.coarse + x;
            Pack<T, W> values = {};
            if (row >= 0 && row < height && column >= 0 && column < width)
                values = load_channels(job.in +
                                       ((sample * height + row) * width + column) * job.channels) +
                         bias;
            coarse[y * job.x.coarse + x] = values;
        });
        __syncthreads();
    }

    __device__ Pack<T, W> activate(int y, int x, Pack<T, W> fine) const {
        int64_t row = top.fine + y, column = left.fine + x, height = job.y.up.out,
                width = job.x.up.out;
        if (row < 0 || row >= height || column < 0 || column >= width)
            return {};
        int64_t at = ((sample * job.quads.size + quad) * height + row) * width + column;
        unsigned bits = job.reads_signs ? job.signs[at] >> 2 * first_lane : 0;
        EACH_LANE (i) {
            if (job.reads_signs) {
                unsigned noted = bits >> 2 * i;
                fine[i] = noted & CLAMPED ? 0 : noted & POSITIVE ? fine[i] : fine[i] * job.slope;
            } else {
                T leaked = fine[i] > 0 ? fine[i] : fine[i] * job.slope;
                bits |= ((fine[i] > 0 ? POSITIVE : 0) | (fabs(leaked) > job.clamp ? CLAMPED : 0))
                        << 2 * i;
                fine[i] = Formulas<T>::clamp_value(leaked, -job.clamp, job.clamp);
            }
        }
        if (job.signs && !job.reads_signs && y < top.owned && x < left.owned)
            job.signs[at] = (first_lane > 0 ? job.signs[at] : 0) | bits << 2 * first_lane;
        return fine;
    }

    __device__ void store_result(int y, int x, Pack<T, W> values) const {
        int64_t row = top.result + y, column = left.result + x, height = job.y.down.out,
                width = job.x.down.out;
        if (row >= height || column >= width)
            return;
        T *target = job.out + ((sample * height + row) * width + column) * job.channels + channel();
        if (job.aligned)
            return store(target, values);
        EACH_LANE (i)
            if (channel() + i < job.channels)
                target[i] = values[i];
    }
};

// Neighbouring blocks take neighbouring channels, which share their cache lines.
template <class T>
static __global__ void __launch_bounds__(BLOCK) tile_kernel(const __grid_constant__ Job<T> job) {
    constexpr int W = PACK_BYTES / sizeof(T);
    __shared__ Pack<T, W> memory[SHARED_PACKS];
    Pack<T, W> *first = memory, *second = memory + job.first_room;
    Pack<T, W> *coarse = job.up.is_separable() ? first : second;
    int64_t block = blockIdx.x, quad = job.quads.peel(block);
    int64_t column = job.x.tiles.peel(block), row = job.y.tiles.peel(block);
    Extent fine = {job.y.fine, job.x.fine};
    for (int lane = 0; lane < QUAD; lane += W) {
        Tile<T, W> tile = {job, {job.y, row}, {job.x, column}, block, quad, lane};
        tile.load_input(coarse);
        filter(job.up, tile.top.up, tile.left.up, coarse, {job.y.coarse, job.x.coarse}, second,
               fine, [&](int y, int x, Pack<T, W> values) {
                   first[y * fine.x + x] = tile.activate(y, x, values);
               });
        filter(job.down, tile.top.down, tile.left.down, first, fine, second,
               {job.y.results, job.x.results},
               [&](int y, int x, Pack<T, W> values) { tile.store_result(y, x, values); });
    }
}

template <class T>
void filtered_lrelu(Tensor4D *out, const Tensor4D *in, const T4FilteredLrelu *chain) {
    const T4Fir &up = chain->up, &down = chain->down;
    int64_t channels = in->shape.dims[1];
    uint8_t *signs = chain->reads_signs ? (uint8_t *)reading<uint8_t>(chain->signs)
                                        : writing<uint8_t>(chain->signs);
    Job<T> job = {{up.y, down.y, LARGEST_TILE},
                  {up.x, down.x, LARGEST_TILE},
                  Weights<T>(up),
                  Weights<T>(down),
                  reading<T>(in),
                  reading<T>(chain->bias),
                  writing<T>(out),
                  signs,
                  chain->reads_signs,
                  fit_packs(channels, in, out, chain->bias),
                  (T)chain->slope,
                  (T)chain->clamp,
                  channels,
                  t4_ceil_div(channels, QUAD),
                  0};
    for (int size = LARGEST_TILE - 1; share_out(&job) > SHARED_PACKS && size > 0; size--) {
        job.y = {up.y, down.y, size};
        job.x = {up.x, down.x, size};
    }
    int64_t threads = t4_min(BLOCK, t4_round_up(t4_ceil_div(job.y.fine * job.x.fine, 4), WARP));
    launch(tile_kernel<T>, in->shape.dims[0] * job.y.tiles.size * job.x.tiles.size * job.quads.size,
           1, threads, job);
}

INSTANTIATE(filtered_lrelu, (Tensor4D *, const Tensor4D *, const T4FilteredLrelu *))

} // namespace t4_cuda
