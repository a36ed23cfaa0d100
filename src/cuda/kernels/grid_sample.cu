// Bilinear sampling, and its adjoint.
#include "cuda/kernels/kernel.cuh"

namespace t4_cuda {

// A dense [N, C, H, W] tensor, channels-last or row-major.
struct Pictures {
    int64_t height, width, size, pixel_step, channel_step;

    Pictures(const Tensor4D *tensor, bool planar)
        : height(tensor->shape.dims[2]), width(tensor->shape.dims[3]),
          size(t4_count_from(tensor->shape, 1)), pixel_step(planar ? 1 : tensor->shape.dims[1]),
          channel_step(planar ? height * width : 1) {}
    explicit Pictures(const Tensor4D *tensor)
        : Pictures(tensor, !t4_has_layout(tensor, t4_channels_last_order(4))) {}

    __device__ int64_t offset(int64_t sample, int64_t channel, int64_t pixel) const {
        return sample * size + channel * channel_step + pixel * pixel_step;
    }
};

// Calls body(row, column, weight) for each neighbour of a point that lies inside the picture.
template <class T, class Body>
static __device__ void for_each_tap(const Pictures &picture, const T *place, T4Sampling how,
                                    Body body) {
    T4Neighbours across = t4_neighbours_of(place[0], picture.width, how.slope[0]);
    T4Neighbours down = t4_neighbours_of(place[1], picture.height, how.slope[1]);
    for (int i = 0; i < 4; i++) {
        int64_t row = down.first + i / 2, column = across.first + i % 2;
        if (row >= 0 && row < picture.height && column >= 0 && column < picture.width)
            body(row, column, (T)(down.weights[i / 2] * across.weights[i % 2]));
    }
}

template <class T>
static void read_points(const Tensor4D *picture, Tensor4D *samples, const Tensor4D *grid,
                        T4Sampling how) {
    T *out = writing<T>(samples);
    const T *in = reading<T>(picture), *places = reading<T>(grid);
    Pictures from(picture), to(samples);
    Divisor channels = picture->shape.dims[1], points = to.height * to.width;
    for_each(t4_numel(samples), [=] __device__(int64_t sample) {
        int64_t channel = channels.peel(sample);
        const T *place = places + 2 * sample;
        int64_t point = points.peel(sample);
        T sum = 0;
        for_each_tap(from, place, how, [&](int64_t row, int64_t column, T weight) {
            sum += weight * in[from.offset(sample, channel, row * from.width + column)];
        });
        out[to.offset(sample, channel, point)] = sum;
    });
}

// Atomic additions would come in any order. Instead a thread goes through all points of a plane,
// and adds to the rows that it owns. Few planes get more owners each.
template <class T>
static void spread_points(Tensor4D *picture, const Tensor4D *samples, const Tensor4D *grid,
                          T4Sampling how) {
    fill<T>(picture, 0);
    T *out = writing<T>(picture);
    const T *in = reading<T>(samples), *places = reading<T>(grid);
    Pictures to(picture), from(samples);
    Divisor channels = picture->shape.dims[1], batch = picture->shape.dims[0];
    int64_t planes = channels.size * batch.size, points = from.height * from.width, owners = 1;
    while (2 * owners <= t4_min(to.height, WARP) && owners * planes < FULL_GRID * WARP)
        owners *= 2;
    for_each(owners * planes, [=] __device__(int64_t owner) {
        int64_t channel = channels.peel(owner), sample = batch.peel(owner);
        for (int64_t point = 0; point < points; point++) {
            const T *place = places + 2 * (sample * points + point);
            for_each_tap(to, place, how, [&](int64_t row, int64_t column, T weight) {
                if ((row & (owners - 1)) == owner)
                    out[to.offset(sample, channel, row * to.width + column)] +=
                        weight * in[from.offset(sample, channel, point)];
            });
        }
    });
}

template <class T>
void grid_sample(Tensor4D *picture, Tensor4D *samples, const Tensor4D *grid, T4Sampling how) {
    if (how.adjoint)
        spread_points<T>(picture, samples, grid, how);
    else
        read_points<T>(picture, samples, grid, how);
}

T4_GRID_SAMPLE_KERNELS(INSTANTIATE)

} // namespace t4_cuda
