#include "ops/pool_window.h"

bool t4_check_picture(T4Shape shape) {
    if (shape.rank == 4 && shape.dims[2] > 0 && shape.dims[3] > 0)
        return true;
    return t4_fail("input %s is not [N, C, H, W] with at least one pixel",
                   t4_shape_text(shape).text);
}

#define PAIR(values) t4_shape_text(T4_SHAPE((values)[0], (values)[1])).text

static const char *fault_of(const T4Window *window, int axis, int64_t size) {
    if (window->kernel[axis] < 1 || window->stride[axis] < 1)
        return "the kernel and the stride must be positive";
    if (window->pad[axis] < 0 || window->pad[axis] > window->kernel[axis] / 2)
        return "the padding must be between 0 and half the kernel";
    if (window->kernel[axis] > size + 2 * window->pad[axis])
        return "the kernel is larger than the padded input";
    return NULL;
}

bool t4_pool_window(T4Window *window, T4Shape *output, T4Shape input, T4PoolOptions options) {
    if (!t4_check_picture(input))
        return false;
    bool own_kernels = options.kernels[0] || options.kernels[1];
    bool own_strides = options.strides[0] || options.strides[1];
    for (int axis = 0; axis < 2; axis++) {
        int stride = own_strides ? options.strides[axis] : options.stride;
        window->kernel[axis] = own_kernels ? options.kernels[axis] : options.kernel;
        window->stride[axis] = stride == T4_STRIDE_OF_KERNEL ? window->kernel[axis] : stride;
        window->pad[axis] = (int64_t)options.padding + options.paddings[axis];
    }
    *output = input;
    for (int axis = 0; axis < 2; axis++) {
        int64_t size = input.dims[2 + axis];
        const char *fault = fault_of(window, axis, size);
        if (fault)
            return t4_fail("input %s with kernel %s, stride %s and padding %s: %s",
                           t4_shape_text(input).text, PAIR(window->kernel), PAIR(window->stride),
                           PAIR(window->pad), fault);
        output->dims[2 + axis] =
            (size + 2 * window->pad[axis] - window->kernel[axis]) / window->stride[axis] + 1;
    }
    return true;
}
