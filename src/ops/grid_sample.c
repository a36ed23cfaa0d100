// Bilinear sampling. It is a linear map of the picture, so its gradient there is its adjoint, and
// that in the grid is the same map with differentiated weights.
#include "ops/op.h"
#include "tensor4d/spatial.h"

// From this many on, channels are made neighbours in memory, to go in vectors.
enum { MANY_CHANNELS = 8 };

typedef struct {
    T4Sampling how;
    T4Shape from, to;
} Map;

static void apply_backward(T4Backward *pass);

// `grid` is row-major.
static Tensor4D *apply(Tensor4D *x, Tensor4D *grid, Map map) {
    if (!x || !grid)
        return NULL;
    bool planar = x->shape.dims[1] < MANY_CHANNELS && t4_has_layout(x, t4_row_major_order(4));
    T4Layout layout = planar ? t4_row_major_order(4) : t4_channels_last_order(4);
    x = t4_in_layout(x, layout);
    Tensor4D *y = x ? t4_empty_in(map.to, layout, x->dtype, x->device) : NULL;
    if (t4_numel(x) == 0)
        t4_fill_values(y, 0);
    else if (t4_numel(y) > 0)
        t4_kernels(x)->grid_sample(map.how.adjoint ? y : x, map.how.adjoint ? x : y, grid, map.how);
    return t4_record(y, &(T4Record){"grid_sample",
                                    apply_backward,
                                    {x, grid},
                                    {t4_tracked(grid) ? x : NULL, grid},
                                    T4_ATTRIBUTES(map)});
}

static Map adjoint_of(Map map) {
    map.how.adjoint = !map.how.adjoint;
    return (Map){map.how, map.to, map.from};
}

// As [N, h, w, 1]. `map` takes the picture to samples, and is linear in each coordinate.
static Tensor4D *coordinate_grad(Tensor4D *picture, Tensor4D *samples, Tensor4D *grid, Map map,
                                 int coordinate) {
    if (map.how.slope[coordinate])
        return t4_zeros_like(t4_slice(grid, 3, .stop = 1));
    map.how.slope[coordinate] = true;
    return t4_unsqueeze(t4_sum(t4_mul(apply(picture, grid, map), samples), .axes = T4_AXES(1)), 3);
}

static void apply_backward(T4Backward *pass) {
    Map map = *(const Map *)pass->attributes;
    Tensor4D *x = pass->saved[0], *grid = pass->saved[1];
    if (pass->needed[0])
        pass->input_grads[0] = apply(pass->grad, grid, adjoint_of(map));
    if (!pass->needed[1])
        return;
    Tensor4D *picture = map.how.adjoint ? pass->grad : x,
             *samples = map.how.adjoint ? x : pass->grad;
    Map forward = map.how.adjoint ? adjoint_of(map) : map;
    pass->input_grads[1] = t4_concat(3, coordinate_grad(picture, samples, grid, forward, 0),
                                     coordinate_grad(picture, samples, grid, forward, 1));
}

Tensor4D *t4_grid_sample(Tensor4D *x, Tensor4D *grid) {
    T4Op op;
    if (!t4_op_begin(&op, "grid_sample", T4_FLOATS, T4_OPERANDS(2, &x, &grid)))
        return NULL;
    if (x->shape.rank != 4 || grid->shape.rank != 4 || grid->shape.dims[3] != 2 ||
        grid->shape.dims[0] != x->shape.dims[0])
        return t4_op_fail(&op, "input %s and grid %s are not [N, C, H, W] and [N, h, w, 2]",
                          T4_DIMS(x), T4_DIMS(grid));
    const int64_t *dims = x->shape.dims, *points = grid->shape.dims;
    Map map = {.from = x->shape, .to = T4_SHAPE(dims[0], dims[1], points[1], points[2])};
    return t4_op_end(&op, apply(x, t4_contiguous(grid), map));
}
