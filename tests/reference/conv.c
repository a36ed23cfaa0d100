#include "reference/conv.h"

// How far the first tap can move along an axis of the padded input.
static int64_t travel(const ConvShapes *s, int axis) {
    const T4ConvOptions *o = &s->options;
    return s->x.dims[2 + axis] + o->pad_before[axis] + o->pad_after[axis] -
           (s->weight.dims[2 + axis] - 1) * o->dilations[axis] - 1;
}

ConvShapes conv_shapes(T4Shape x, T4Shape weight, T4ConvOptions options) {
    ConvShapes s = {x, weight, {x.rank, {x.dims[0], weight.dims[0]}}, options};
    s.options.padding = 0;
    for (int axis = 0; axis < x.rank - 2; axis++) {
        s.options.strides[axis] = options.strides[0] ? options.strides[axis] : options.stride;
        s.options.dilations[axis] =
            options.dilations[0] ? options.dilations[axis] : options.dilation;
        s.options.pad_before[axis] += options.padding;
        s.options.pad_after[axis] += options.padding;
        s.y.dims[2 + axis] = travel(&s, axis) / s.options.strides[axis] + 1;
    }
    return s;
}

ConvShapes random_conv_shapes(int groups, int in_per_group, int out_per_group, int size) {
    int axes = RANDOM_CHOICE(1, 2, 2, 3);
    ConvShapes s = {{2 + axes, {random_int(1, 3), groups * in_per_group}},
                    {2 + axes, {groups * out_per_group, in_per_group}},
                    .options = T4_CONV_OPTIONS(.groups = groups)};
    for (int axis = 0; axis < axes; axis++) {
        bool shallow = axes == 3 && axis == 0;
        s.x.dims[2 + axis] = random_int(1, axes == 1 ? size * size / 2 : shallow ? 3 : size);
        s.weight.dims[2 + axis] = axes == 3 ? random_int(1, 3) : RANDOM_CHOICE(1, 2, 3, 3, 4, 5, 7);
        s.options.strides[axis] = RANDOM_CHOICE(1, 1, 1, 2, 2, 3, 4);
        s.options.dilations[axis] = RANDOM_CHOICE(1, 1, 1, 2, 3);
        s.options.pad_before[axis] = RANDOM_CHOICE(0, 0, 1, 2, 5);
        s.options.pad_after[axis] = RANDOM_CHOICE(0, 0, 1, 3);
        while (travel(&s, axis) < 0)
            (random_bool() ? s.options.pad_before : s.options.pad_after)[axis]++;
    }
    return conv_shapes(s.x, s.weight, s.options);
}

#define TRIPLE(values) t4_shape_text(T4_SHAPE((values)[0], (values)[1], (values)[2])).text

void describe_conv(const ConvShapes *s) {
    const T4ConvOptions *o = &s->options;
    describe_case("x %s, weight %s, %d groups, strides %s, dilations %s, padding %s and %s",
                  t4_shape_text(s->x).text, t4_shape_text(s->weight).text, o->groups,
                  TRIPLE(o->strides), TRIPLE(o->dilations), TRIPLE(o->pad_before),
                  TRIPLE(o->pad_after));
}

T4ConvOptions transposed_options(const ConvShapes *s) {
    T4ConvOptions options = s->options;
    for (int axis = 0; axis < s->x.rank - 2; axis++)
        options.output_padding[axis] = (int)(travel(s, axis) % options.strides[axis]);
    return options;
}

ConvTensors random_conv_operands(const ConvShapes *s, T4Dtype dtype) {
    ConvTensors operands;
    operands.x = in_random_layout(random_tensor(s->x, dtype));
    operands.weight = in_random_layout(random_tensor(s->weight, dtype));
    operands.y = in_random_layout(random_tensor(s->y, dtype));
    return operands;
}

static T4Shape spatial(T4Shape shape) {
    T4Shape rest = {shape.rank - 2, {0}};
    for (int axis = 0; axis < rest.rank; axis++)
        rest.dims[axis] = shape.dims[2 + axis];
    return rest;
}

// The input pixel that a tap reads for an output pixel, or -1 in the padding.
static int64_t pixel_read(const ConvShapes *s, int64_t out_pixel, int64_t tap) {
    Index at = index_at(spatial(s->y), out_pixel), offset = index_at(spatial(s->weight), tap);
    for (int axis = 0; axis < at.rank; axis++) {
        at.dims[axis] = at.dims[axis] * s->options.strides[axis] +
                        offset.dims[axis] * s->options.dilations[axis] -
                        s->options.pad_before[axis];
        if (at.dims[axis] < 0 || at.dims[axis] >= s->x.dims[2 + axis])
            return -1;
    }
    return position_of(spatial(s->x), at);
}

ConvTensors plain_conv(const ConvShapes *s, ConvTensors operands) {
    const double *x = values_of(operands.x), *w = values_of(operands.weight);
    const double *y = values_of(operands.y);
    double *x_sum = new_values(s->x), *w_sum = new_values(s->weight), *y_sum = new_values(s->y);
    int64_t in_pixels = count_of(spatial(s->x)), out_pixels = count_of(spatial(s->y));
    int64_t taps = count_of(spatial(s->weight)), outs = s->y.dims[1], ins = s->weight.dims[1];

    int64_t *reads = test_allocate(taps * out_pixels, sizeof *reads);
    for (int64_t i = 0; i < taps * out_pixels; i++)
        reads[i] = pixel_read(s, i % out_pixels, i / out_pixels);

    for (int64_t plane = 0; plane < s->y.dims[0] * outs; plane++) {
        int64_t sample = plane / outs, out = plane % outs, group = out / (outs / s->options.groups);
        for (int64_t k = 0; k < ins * taps; k++) {
            int64_t x_plane = sample * s->x.dims[1] + group * ins + k / taps;
            int64_t w_at = out * ins * taps + k;
            const int64_t *read = reads + k % taps * out_pixels;
            for (int64_t pixel = 0; pixel < out_pixels; pixel++) {
                if (read[pixel] < 0)
                    continue;
                int64_t x_at = x_plane * in_pixels + read[pixel], y_at = plane * out_pixels + pixel;
                y_sum[y_at] += x[x_at] * w[w_at];
                x_sum[x_at] += y[y_at] * w[w_at];
                w_sum[w_at] += y[y_at] * x[x_at];
            }
        }
    }
    return (ConvTensors){tensor_of(x_sum, s->x, T4_F64), tensor_of(w_sum, s->weight, T4_F64),
                         tensor_of(y_sum, s->y, T4_F64)};
}
