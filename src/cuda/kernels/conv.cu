// Chooses the route of a convolution, from its geometry and the thread's settings alone.
#include "cuda/kernels/conv.cuh"

namespace t4_cuda {

template <class T>
const Tensor4D *as_operand(const Tensor4D *activation, const Tensor4D *scale, T4Dtype dtype) {
    if (scale) {
        Tensor4D *scaled = t4_empty_like(activation);
        if (!scaled)
            return nullptr;
        int64_t channels = scale->shape.dims[1], pixels = t4_numel(scaled) / t4_numel(scale);
        T4Epilogue only_scale = {scale, nullptr, nullptr, 1, 1, INFINITY};
        run_epilogue<T>(scaled, activation, &only_scale, channels, pixels);
        activation = scaled;
    }
    return activation->dtype == dtype ? activation
                                      : t4_copy_as(activation, t4_order_of(activation), dtype);
}

template <class T> static void convolve(Pass pass, const T4Conv *conv) {
    Geometry geometry(conv->geometry);
    if (conv->x->dtype == T4_F32 && t4_uses_cudnn() && convolve_with_cudnn(pass, conv, geometry))
        return;
    if (!convolve_directly<T>(pass, conv, geometry))
        convolve_by_columns<T>(pass, conv, geometry);
}

template <class T> void conv_forward(const T4Conv *conv) {
    convolve<T>(Pass::FORWARD, conv);
}

template <class T> void conv_input_grad(const T4Conv *conv) {
    convolve<T>(Pass::INPUT_GRAD, conv);
}

template <class T> void conv_weight_grad(const T4Conv *conv) {
    convolve<T>(Pass::WEIGHT_GRAD, conv);
}

template const Tensor4D *as_operand<float>(const Tensor4D *, const Tensor4D *, T4Dtype);
template const Tensor4D *as_operand<double>(const Tensor4D *, const Tensor4D *, T4Dtype);
INSTANTIATE(conv_forward, (const T4Conv *))
INSTANTIATE(conv_input_grad, (const T4Conv *))
INSTANTIATE(conv_weight_grad, (const T4Conv *))

} // namespace t4_cuda
