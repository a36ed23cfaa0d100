// im2col and col2im, which are each other's gradients. Each tap of the kernel pairs one strided
// view of the picture with one of the columns, so they need no kernel of their own.
#include "ops/conv_geometry.h"
#include "ops/op.h"
#include "tensor4d/spatial.h"

typedef struct {
    T4ConvGeometry geometry;
    T4Shape picture, columns;
} Patches;

static int64_t volume(const int64_t sizes[T4_SPATIAL_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

static void advance(Tensor4D *view, int64_t elements) {
    view->data = (char *)view->data + elements * (int64_t)t4_dtype_size(view->dtype);
}

// Narrows both to [N, C, the positions at which this tap lies within the picture]. False if there
// are none.
static bool narrow_to_tap(Tensor4D *picture, Tensor4D *columns, const T4ConvGeometry *geometry,
                          int64_t tap) {
    int64_t step = columns->strides[2];
    advance(columns, tap * columns->strides[1]);
    columns->strides[1] *= volume(geometry->kernel);
    for (int axis = picture->shape.rank - 1, i = T4_SPATIAL_AXES - 1; axis >= 2; axis--, i--) {
        int64_t stride = geometry->stride[i];
        int64_t shift = tap % geometry->kernel[i] * geometry->dilation[i] - geometry->pad[i];
        int64_t begin = t4_ceil_div(t4_max(-shift, 0), stride);
        int64_t end = t4_ceil_div(t4_max(geometry->in[i] - shift, 0), stride);
        picture->shape.dims[axis] = t4_min(end, geometry->out[i]) - begin;
        if (picture->shape.dims[axis] <= 0)
            return false;
        advance(picture, (begin * stride + shift) * picture->strides[axis]);
        advance(columns, begin * step);
        picture->strides[axis] *= t4_min(stride, geometry->in[i]);
        columns->strides[axis] = step;
        step *= geometry->out[i];
        tap /= geometry->kernel[i];
    }
    columns->shape = picture->shape;
    return true;
}

static void unfold_backward(T4Backward *pass);
static void fold_backward(T4Backward *pass);

// Copies a picture into columns or, if it `folds`, sums columns into a picture.
static Tensor4D *move_patches(Tensor4D *x, const Patches *patches, bool folds) {
    Tensor4D *out = t4_empty(folds ? patches->picture : patches->columns, x->dtype, x->device);
    Tensor4D *source = t4_contiguous(x);
    bool done = source && t4_fill_values(out, 0);
    int64_t taps = t4_numel(x) && t4_numel(out) ? volume(patches->geometry.kernel) : 0;
    for (int64_t tap = 0; done && tap < taps; tap++) {
        Tensor4D picture = folds ? *out : *source, columns = folds ? *source : *out;
        if (!narrow_to_tap(&picture, &columns, &patches->geometry, tap))
            continue;
        done = folds ? t4_map_into(&picture, (T4Map){T4_MAP_COMBINE, .formula = T4_ADD}, &picture,
                                   &columns, NULL)
                     : t4_copy_into(&columns, &picture);
    }
    return t4_record(out, &(T4Record){folds ? "col2im" : "im2col",
                                      folds ? fold_backward : unfold_backward, .inputs = {x},
                                      T4_ATTRIBUTES(*patches)});
}

// Halves are summed in f32.
static void unfold_backward(T4Backward *pass) {
    Tensor4D *grad = t4_cast(pass->grad, t4_compute_dtype(pass->grad->dtype));
    if (grad)
        pass->input_grads[0] =
            t4_cast(move_patches(grad, pass->attributes, true), pass->grad->dtype);
}

static void fold_backward(T4Backward *pass) {
    pass->input_grads[0] = move_patches(pass->grad, pass->attributes, false);
}

// [first, second, sizes...]
static T4Shape with_leading(int64_t first, int64_t second, T4Shape sizes) {
    return (T4Shape){2 + sizes.rank, {first, second, sizes.dims[0], sizes.dims[1], sizes.dims[2]}};
}

static bool describe(Patches *patches, T4Shape picture, T4Shape kernel,
                     const T4ConvOptions *options) {
    if (kernel.rank < 1 || kernel.rank > T4_SPATIAL_AXES || picture.rank != 2 + kernel.rank)
        return t4_fail("kernel %s needs one size for each of the 1 to 3 last axes of %s",
                       t4_shape_text(kernel).text, t4_shape_text(picture).text);
    if (options->groups != 1 || t4_has_fused_options(options))
        return t4_fail("patches of %s take only strides, dilations and padding",
                       t4_shape_text(picture).text);
    T4ConvGeometry *geometry = &patches->geometry;
    if (!t4_conv_geometry(geometry, picture, with_leading(1, picture.dims[1], kernel), options) ||
        t4_checked_count(t4_conv_output_shape(geometry, picture.rank)) < 0)
        return false;
    patches->picture = picture;
    patches->columns = T4_SHAPE(picture.dims[0], picture.dims[1] * volume(geometry->kernel),
                                volume(geometry->out));
    return true;
}

Tensor4D *t4_im2col_with(Tensor4D *x, T4Shape kernel, T4ConvOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "im2col", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    Patches patches;
    if (!describe(&patches, x->shape, kernel, &options))
        return t4_op_end(&op, NULL);
    return t4_op_end(&op, move_patches(x, &patches, false));
}

Tensor4D *t4_col2im_with(Tensor4D *columns, T4Shape size, T4Shape kernel, T4ConvOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "col2im", T4_NUMBERS, T4_OPERANDS(1, &columns)))
        return NULL;
    int64_t taps = t4_checked_count(kernel), *dims = columns->shape.dims;
    if (columns->shape.rank != 3 || taps < 1 || dims[1] % taps || size.rank != kernel.rank)
        return t4_op_fail(&op,
                          "columns %s are not [N, C * taps, positions] for kernel %s and size %s",
                          T4_DIMS(columns), t4_shape_text(kernel).text, t4_shape_text(size).text);
    Patches patches;
    if (!describe(&patches, with_leading(dims[0], dims[1] / taps, size), kernel, &options))
        return t4_op_end(&op, NULL);
    if (!t4_same_shape(columns->shape, patches.columns))
        return t4_op_fail(&op, "columns %s do not fit picture %s, whose patches make %s",
                          T4_DIMS(columns), t4_shape_text(patches.picture).text,
                          t4_shape_text(patches.columns).text);
    return t4_op_end(&op, move_patches(columns, &patches, true));
}
