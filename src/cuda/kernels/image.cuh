// Kernels that give each pack of a dense channels-last [N, C, H, W] tensor a thread.
#ifndef T4_CUDA_KERNELS_IMAGE_CUH
#define T4_CUDA_KERNELS_IMAGE_CUH

#include "cuda/kernels/kernel.cuh"

namespace t4_cuda {

struct Spot {
    int64_t sample, y, x, channel;
};

struct Image {
    int64_t channels, height, width;

    explicit Image(const Tensor4D *tensor)
        : channels(tensor->shape.dims[1]), height(tensor->shape.dims[2]),
          width(tensor->shape.dims[3]) {}

    // Of the spot's sample and channel, at another pixel.
    __device__ int64_t offset(const Spot &spot, int64_t y, int64_t x) const {
        return ((spot.sample * height + y) * width + x) * channels + spot.channel;
    }
};

// Calls body(offset, spot) for each pack of the tensor.
template <int W, class Body> void for_each_spot(const Tensor4D *tensor, Body body) {
    Image image(tensor);
    Divisor packs = image.channels / W, width = image.width, height = image.height;
    for_each(t4_numel(tensor) / W, [=] __device__(int64_t i) {
        int64_t rest = i, channel = packs.peel(rest) * W, x = width.peel(rest),
                y = height.peel(rest);
        body(i * W, Spot{rest, y, x, channel});
    });
}

} // namespace t4_cuda

#endif
