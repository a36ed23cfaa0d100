#include "ops/conv_geometry.h"

#include <inttypes.h>

#define TEXT(shape) (t4_shape_text(shape).text)

// The options of one axis.
typedef struct {
    int64_t stride, dilation, before, after, output_padding;
} AxisOptions;

static int per_axis(const int values[T4_SPATIAL_AXES], int axis, int common) {
    return values[0] || values[1] || values[2] ? values[axis] : common;
}

static AxisOptions axis_options(const T4ConvOptions *options, int axis) {
    return (AxisOptions){per_axis(options->strides, axis, options->stride),
                         per_axis(options->dilations, axis, options->dilation),
                         (int64_t)options->padding + options->pad_before[axis],
                         (int64_t)options->padding + options->pad_after[axis],
                         options->output_padding[axis]};
}

static bool check_axis(AxisOptions axis, int64_t kernel, T4Shape input, T4Shape weight) {
    const char *fault = NULL;
    if (axis.stride < 1)
        fault = "the stride must be positive";
    else if (axis.dilation < 1)
        fault = "the dilation must be positive";
    else if (axis.before < 0 || axis.after < 0 || axis.output_padding < 0)
        fault = "the padding must not be negative";
    else if (kernel < 1 || kernel > INT32_MAX)
        fault = "the kernel is empty or too large";
    return !fault || t4_fail("%s, for input %s and weight %s", fault, TEXT(input), TEXT(weight));
}

static bool check_arguments(T4Shape input, T4Shape weight, const T4ConvOptions *options) {
    if (t4_checked_count(input) < 0 || t4_checked_count(weight) < 0)
        return false;
    if (input.rank != weight.rank || input.rank < 3 || input.rank > 2 + T4_SPATIAL_AXES)
        return t4_fail("input %s and weight %s must both have 3, 4 or 5 axes", TEXT(input),
                       TEXT(weight));
    if (options->groups < 1 || input.dims[1] % options->groups || weight.dims[0] % options->groups)
        return t4_fail("the channels of input %s and weight %s are not divisible by %d groups",
                       TEXT(input), TEXT(weight), options->groups);
    for (int axis = 0; axis < input.rank - 2; axis++)
        if (!check_axis(axis_options(options, axis), weight.dims[2 + axis], input, weight))
            return false;
    return true;
}

static bool check_channels(T4Shape input, T4Shape weight, int64_t expected) {
    return input.dims[1] == expected ||
           t4_fail("input %s has %" PRId64 " channels, weight %s expects %" PRId64, TEXT(input),
                   input.dims[1], TEXT(weight), expected);
}

// All but the sizes of the input and the output.
static T4ConvGeometry outline(T4Shape input, T4Shape weight, const T4ConvOptions *options) {
    T4ConvGeometry geometry = {.batch = input.dims[0],
                               .in_channels = weight.dims[1] * options->groups,
                               .out_channels = weight.dims[0],
                               .groups = options->groups};
    for (int i = 0; i < T4_SPATIAL_AXES; i++) {
        int axis = i + input.rank - 2 - T4_SPATIAL_AXES;
        AxisOptions along =
            axis < 0 ? (AxisOptions){.stride = 1, .dilation = 1} : axis_options(options, axis);
        geometry.in[i] = geometry.out[i] = 1;
        geometry.kernel[i] = axis < 0 ? 1 : weight.dims[2 + axis];
        geometry.stride[i] = along.stride;
        geometry.dilation[i] = along.dilation;
        geometry.pad[i] = along.before;
    }
    return geometry;
}

static int64_t kernel_reach(const T4ConvGeometry *geometry, int i) {
    return (geometry->kernel[i] - 1) * geometry->dilation[i] + 1;
}

bool t4_conv_geometry(T4ConvGeometry *geometry, T4Shape input, T4Shape weight,
                      const T4ConvOptions *options) {
    if (!check_arguments(input, weight, options) ||
        !check_channels(input, weight, t4_min(weight.dims[1], INT32_MAX) * options->groups))
        return false;
    *geometry = outline(input, weight, options);
    for (int axis = 0; axis < input.rank - 2; axis++) {
        int i = axis + T4_SPATIAL_AXES - (input.rank - 2);
        AxisOptions along = axis_options(options, axis);
        int64_t padded = input.dims[2 + axis] + along.before + along.after;
        if (along.output_padding)
            return t4_fail("output_padding is for transposed convolution, not for input %s",
                           TEXT(input));
        if (kernel_reach(geometry, i) > padded)
            return t4_fail("the kernel of weight %s spans %" PRId64 ", which is larger than the "
                           "padded input %s with %" PRId64,
                           TEXT(weight), kernel_reach(geometry, i), TEXT(input), padded);
        geometry->in[i] = input.dims[2 + axis];
        geometry->out[i] = (padded - kernel_reach(geometry, i)) / along.stride + 1;
    }
    return true;
}

bool t4_conv_transpose_geometry(T4ConvGeometry *geometry, T4Shape input, T4Shape weight,
                                const T4ConvOptions *options) {
    if (!check_arguments(input, weight, options) || !check_channels(input, weight, weight.dims[0]))
        return false;
    *geometry = outline(input, weight, options);
    for (int axis = 0; axis < input.rank - 2; axis++) {
        int i = axis + T4_SPATIAL_AXES - (input.rank - 2);
        AxisOptions along = axis_options(options, axis);
        if (along.output_padding >= t4_max(along.stride, along.dilation))
            return t4_fail("output_padding for input %s must be below the stride or the dilation",
                           TEXT(input));
        geometry->out[i] = input.dims[2 + axis];
        if (geometry->out[i] > INT32_MAX)
            return t4_fail("input %s is too large: the output's size overflows", TEXT(input));
        geometry->in[i] = (geometry->out[i] - 1) * along.stride + kernel_reach(geometry, i) -
                          along.before - along.after + along.output_padding;
        if (geometry->in[i] < 1 || geometry->out[i] < 1)
            return t4_fail("the padding leaves no output of input %s and weight %s", TEXT(input),
                           TEXT(weight));
    }
    return true;
}

static T4Shape shape_from(int64_t first, int64_t second, const int64_t *sizes, int rank) {
    T4Shape shape = {rank, {first, second}};
    for (int axis = 2; axis < rank; axis++)
        shape.dims[axis] = sizes[axis + T4_SPATIAL_AXES - rank];
    return shape;
}

T4Shape t4_conv_input_shape(const T4ConvGeometry *geometry, int rank) {
    return shape_from(geometry->batch, geometry->in_channels, geometry->in, rank);
}

T4Shape t4_conv_weight_shape(const T4ConvGeometry *geometry, int rank) {
    return shape_from(geometry->out_channels, geometry->in_channels / geometry->groups,
                      geometry->kernel, rank);
}

T4Shape t4_conv_output_shape(const T4ConvGeometry *geometry, int rank) {
    return shape_from(geometry->batch, geometry->out_channels, geometry->out, rank);
}

bool t4_has_fused_options(const T4ConvOptions *options) {
    return options->in_scale || options->out_scale || options->addend || options->bias ||
           options->act != T4_IDENTITY || options->gain != 1 || options->clamp != INFINITY;
}
