// Bilinear sampling, as four gathers from a picture with a border of zeros.
#include "ops/op.h"
#include "tensor4d/index.h"
#include "tensor4d/spatial.h"

// Points are clamped to one pixel outside the picture, and read their next neighbour too.
enum { BORDER_BEFORE = 1, BORDER_AFTER = 2 };
// From this many on, vectors run across channels, and below it across points.
enum { MANY_CHANNELS = 12 };

// Positions along one axis of the bordered picture, as [N, 1, points].
typedef struct {
    Tensor4D *pixel, *fraction;
} Positions;

static Positions positions_along(Tensor4D *grid, int component, int64_t size) {
    double half = (double)size / 2;
    Tensor4D *unit = t4_unsqueeze(t4_flatten(t4_select(grid, 3, component)), 1);
    Tensor4D *place = t4_affine(unit, half, half - 0.5 + BORDER_BEFORE);
    place = t4_clamp(place, 0, (double)(size + BORDER_BEFORE));
    Tensor4D *pixel = t4_floor(t4_detach(place));
    return (Positions){pixel, t4_sub(place, pixel)};
}

// The pixels `offset` further on than `index` in a flattened picture.
static Tensor4D *neighbours(Tensor4D *flat, Tensor4D *index, int64_t offset) {
    return t4_gather(t4_slice(flat, 2, .start = offset), 2, index);
}

static Tensor4D *sample(Tensor4D *x, Tensor4D *grid) {
    int64_t batch = x->shape.dims[0], channels = x->shape.dims[1];
    Positions row = positions_along(grid, 1, x->shape.dims[2]);
    Positions column = positions_along(grid, 0, x->shape.dims[3]);
    x = channels < MANY_CHANNELS ? t4_contiguous(x) : t4_channels_last(x);
    Tensor4D *bordered = t4_pad(x, .before = T4_SHAPE(BORDER_BEFORE, BORDER_BEFORE),
                                .after = T4_SHAPE(BORDER_AFTER, BORDER_AFTER));
    int64_t width = t4_size(bordered, 3), area = t4_size(bordered, 2) * width;
    Tensor4D *flat = t4_reshape(bordered, T4_SHAPE(batch, channels, area));

    T4Dtype exact = area > INT64_C(1) << 24 ? T4_F64 : grid->dtype;
    Tensor4D *index = t4_add(t4_mul_scalar(t4_cast(row.pixel, exact), (double)width),
                             t4_cast(column.pixel, exact));
    index = t4_expand(t4_cast(index, T4_I64), T4_SHAPE(batch, channels, -1));
    Tensor4D *upper =
        t4_lerp(neighbours(flat, index, 0), neighbours(flat, index, 1), column.fraction);
    Tensor4D *lower = t4_lerp(neighbours(flat, index, width), neighbours(flat, index, width + 1),
                              column.fraction);
    return t4_reshape(t4_lerp(upper, lower, row.fraction),
                      T4_SHAPE(batch, channels, grid->shape.dims[1], grid->shape.dims[2]));
}

Tensor4D *t4_grid_sample(Tensor4D *x, Tensor4D *grid) {
    T4Op op;
    if (!t4_op_begin(&op, "grid_sample", T4_FLOATS, T4_OPERANDS(2, &x, &grid)))
        return NULL;
    if (x->shape.rank != 4 || grid->shape.rank != 4 || grid->shape.dims[3] != 2 ||
        grid->shape.dims[0] != x->shape.dims[0])
        return t4_op_fail(&op, "input %s and grid %s are not [N, C, H, W] and [N, h, w, 2]",
                          T4_DIMS(x), T4_DIMS(grid));
    return t4_op_end(&op, sample(x, grid));
}
