// What the routes of a convolution share. A "position" is a row of y and a "pixel" a row of x, both
// counted through the whole batch.
#ifndef T4_CUDA_KERNELS_CONV_CUH
#define T4_CUDA_KERNELS_CONV_CUH

#include "cuda/kernels/epilogue.cuh"

namespace t4_cuda {

enum class Pass { FORWARD, INPUT_GRAD, WEIGHT_GRAD };

struct Geometry {
    int64_t batch, groups, in_channels, out_channels;
    int64_t group_in, group_out;     // the channels of one group
    int64_t taps, pixels, positions; // of one sample
    Divisor in[3], out[3], kernel[3], stride[3];
    int64_t dilation[3], pad[3];

    explicit Geometry(const T4ConvGeometry &from)
        : batch(from.batch), groups(from.groups), in_channels(from.in_channels),
          out_channels(from.out_channels), group_in(in_channels / groups),
          group_out(out_channels / groups), taps(1), pixels(1), positions(1) {
        for (int axis = 0; axis < 3; axis++) {
            in[axis] = from.in[axis];
            out[axis] = from.out[axis];
            kernel[axis] = from.kernel[axis];
            stride[axis] = from.stride[axis];
            dilation[axis] = from.dilation[axis];
            pad[axis] = from.pad[axis];
            taps *= from.kernel[axis];
            pixels *= from.in[axis];
            positions *= from.out[axis];
        }
    }

    struct Place {
        int64_t sample, along[3];
    };

    static __device__ Place place_of(int64_t row, const Divisor (&size)[3]) {
        int64_t x = size[2].peel(row), y = size[1].peel(row), z = size[0].peel(row);
        return {row, {z, y, x}};
    }

    // These two move a row number one axis further in. It stays at -1 once it has left the tensor.
    __device__ int64_t read_along(int axis, int64_t so_far, const Place &position,
                                  int64_t tap) const {
        int64_t at = position.along[axis] * stride[axis].size + tap * dilation[axis] - pad[axis];
        return so_far >= 0 && at >= 0 && at < in[axis].size ? so_far * in[axis].size + at : -1;
    }

    __device__ int64_t reader_along(int axis, int64_t so_far, const Place &pixel,
                                    int64_t tap) const {
        int64_t at = pixel.along[axis] + pad[axis] - tap * dilation[axis];
        bool is_read = so_far >= 0 && at >= 0 && stride[axis].peel(at) == 0 && at < out[axis].size;
        return is_read ? so_far * out[axis].size + at : -1;
    }

    // Calls visit(tap, pixel) for each tap of a position, with -1 for a pixel in the padding. With
    // BACKWARD it calls visit(tap, position) for a pixel, with -1 where no position has that tap on
    // it.
    template <bool BACKWARD, class Visit>
    __device__ void each_tap(const Place &place, Visit visit) const {
        auto along = [&](int axis, int64_t so_far, int64_t tap) {
            return BACKWARD ? reader_along(axis, so_far, place, tap)
                            : read_along(axis, so_far, place, tap);
        };
        int64_t tap = 0;
        for (int64_t z = 0; z < kernel[0].size; z++) {
            int64_t plane = along(0, place.sample, z);
            for (int64_t y = 0; y < kernel[1].size; y++) {
                int64_t line = along(1, plane, y);
                for (int64_t x = 0; x < kernel[2].size; x++)
                    visit(tap++, along(2, line, x));
            }
        }
    }

    __device__ int64_t pixel_under(const Place &position, int64_t tap) const {
        Place offset = place_of(tap, kernel);
        int64_t row = position.sample;
        for (int axis = 0; axis < 3; axis++)
            row = read_along(axis, row, position, offset.along[axis]);
        return row;
    }
};

// conv.cu: the activation times its scale, if there is one, in the given dtype. It may be a new
// tensor.
template <class T>
const Tensor4D *as_operand(const Tensor4D *activation, const Tensor4D *scale, T4Dtype dtype);

// conv_direct.cu: a thread for each result. False if the other routes suit the geometry better.
template <class T> bool convolve_directly(Pass pass, const T4Conv *conv, const Geometry &geometry);

// conv_cudnn.cu: false if cuDNN has no deterministic algorithm for the case.
bool convolve_with_cudnn(Pass pass, const T4Conv *conv, const Geometry &geometry);

// conv_columns.cu: im2col and col2im around cuBLAS, for every case.
template <class T>
void convolve_by_columns(Pass pass, const T4Conv *conv, const Geometry &geometry);

} // namespace t4_cuda

#endif
