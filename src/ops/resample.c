// Average pooling and interpolation. Each is a linear map, whose gradient is its adjoint.
#include "ops/op.h"
#include "ops/pool_window.h"

#include <inttypes.h>

typedef struct {
    const char *name;
    T4AxisMap axes[2]; // rows, then columns
} Resampling;

static void resample_backward(T4Backward *pass);

static Tensor4D *resample(Tensor4D *x, Resampling map) {
    T4Shape shape = x->shape;
    for (int i = 0; i < 2; i++)
        shape.dims[2 + i] = map.axes[i].adjoint ? map.axes[i].in : map.axes[i].out;
    Tensor4D *y = t4_empty_channels_last(shape, x);
    x = t4_channels_last(x);
    if (x && t4_numel(y) > 0)
        t4_kernels(x)->resample(y, x, map.axes[0], map.axes[1]);
    return t4_record(y, &(T4Record){map.name, resample_backward, {x}, T4_ATTRIBUTES(map)});
}

static void resample_backward(T4Backward *pass) {
    Resampling map = *(const Resampling *)pass->attributes;
    map.axes[0].adjoint = map.axes[1].adjoint = !map.axes[0].adjoint;
    pass->input_grads[0] = resample(pass->grad, map);
}

static bool is_planar(const Tensor4D *x) {
    return t4_has_layout(x, t4_row_major_order(4)) && !t4_has_layout(x, t4_channels_last_order(4));
}

static T4AxisMap unchanged(int64_t size) {
    return (T4AxisMap){T4_RESAMPLE_WINDOW, .in = size, .out = size, .kernel = 1, .stride = 1};
}

// A row-major picture whose rows shrink a lot loses them before it is transposed. For that step
// each plane counts as a picture one pixel wide, with the columns as its channels.
static Tensor4D *resample_any_layout(Tensor4D *x, Resampling map) {
    enum { LEAST_SHRINKING = 3, LEAST_WIDTH = 8, LEAST_VALUES = 20000 };
    const int64_t *dims = x->shape.dims;
    if (!is_planar(x) || map.axes[0].in / LEAST_SHRINKING < map.axes[0].out ||
        dims[3] < LEAST_WIDTH || t4_numel(x) < LEAST_VALUES)
        return resample(x, map);
    Tensor4D *planes =
        t4_transpose(t4_reshape(x, T4_SHAPE(dims[0] * dims[1], 1, dims[2], dims[3])), 1, 3);
    if (planes)
        planes = resample(planes, (Resampling){map.name, {map.axes[0], unchanged(1)}});
    x = t4_reshape(t4_transpose(planes, 1, 3),
                   T4_SHAPE(dims[0], dims[1], map.axes[0].out, dims[3]));
    map.axes[0] = unchanged(map.axes[0].out);
    return x ? resample(x, map) : NULL;
}

Tensor4D *t4_avg_pool2d_with(Tensor4D *x, T4PoolOptions options) {
    Resampling map = {.name = "avg_pool2d"};
    T4Op op;
    if (!t4_op_begin(&op, map.name, T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    T4Window window;
    T4Shape shape;
    if (!t4_pool_window(&window, &shape, x->shape, options))
        return t4_op_end(&op, NULL);
    for (int i = 0; i < 2; i++)
        map.axes[i] = (T4AxisMap){T4_RESAMPLE_WINDOW, .in = x->shape.dims[2 + i], shape.dims[2 + i],
                                  window.kernel[i],   window.stride[i],           window.pad[i]};
    return t4_op_end(&op, resample_any_layout(x, map));
}

static Tensor4D *resize(const char *name, Tensor4D *x, int64_t height, int64_t width,
                        T4ResampleKind kind) {
    T4Op op;
    if (!t4_op_begin(&op, name, T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    if (!t4_check_picture(x->shape))
        return t4_op_end(&op, NULL);
    if (height < 1 || width < 1)
        return t4_op_fail(&op, "size %" PRId64 " x %" PRId64 " for input %s is not positive",
                          height, width, T4_DIMS(x));
    if (kind == T4_RESAMPLE_ADAPTIVE && height == 1 && width == 1 && is_planar(x))
        return t4_op_end(&op, t4_mean(x, .axes = T4_AXES(2, 3), .keepdim = true));
    Resampling map = {name,
                      {{kind, .in = x->shape.dims[2], .out = height},
                       {kind, .in = x->shape.dims[3], .out = width}}};
    return t4_op_end(&op, resample_any_layout(x, map));
}

Tensor4D *t4_adaptive_avg_pool2d(Tensor4D *x, int64_t height, int64_t width) {
    return resize("adaptive_avg_pool2d", x, height, width, T4_RESAMPLE_ADAPTIVE);
}

Tensor4D *t4_interpolate(Tensor4D *x, int64_t height, int64_t width, T4Interpolation mode) {
    if (mode != T4_NEAREST && mode != T4_BILINEAR)
        return t4_fail("interpolate: there is no mode number %d", (int)mode);
    return resize("interpolate", x, height, width,
                  mode == T4_NEAREST ? T4_RESAMPLE_NEAREST : T4_RESAMPLE_LINEAR);
}
