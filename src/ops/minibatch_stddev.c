// Lets a discriminator see how varied a batch is.
#include "ops/op.h"
#include "tensor4d/stylegan_ops.h"

Tensor4D *t4_minibatch_stddev(Tensor4D *x, int group) {
    T4Op op;
    if (!t4_op_begin(&op, "minibatch_stddev", T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    if (x->shape.rank != 4 || t4_numel(x) == 0)
        return t4_op_fail(&op, "input %s is empty or not [N, C, H, W]", T4_DIMS(x));
    const int64_t *dims = x->shape.dims;
    int64_t members = t4_min(group, dims[0]);
    if (members < 1 || dims[0] % members != 0)
        return t4_op_fail(&op, "the batch of input %s is not a multiple of the group size %d",
                          T4_DIMS(x), group);

    int64_t groups = dims[0] / members;
    x = t4_channels_last(x);
    Tensor4D *pixels = t4_permute(x, T4_AXES(0, 2, 3, 1)); // in memory order, to spare a copy
    Tensor4D *variance =
        t4_var(t4_reshape(pixels, T4_SHAPE(members, groups, -1)), .axes = T4_AXES(0));
    Tensor4D *spread = t4_mean(t4_sqrt(t4_add_scalar(variance, 1e-8)), .axes = T4_AXES(1));
    spread = t4_reshape(t4_expand(spread, T4_SHAPE(members, groups)), T4_SHAPE(dims[0], 1, 1, 1));
    spread = t4_expand(spread, T4_SHAPE(dims[0], 1, dims[2], dims[3]));
    return t4_op_end(&op, t4_channels_last(t4_concat(1, x, spread)));
}
