// Padding, with a constant or by reflection.
#include "ops/op.h"
#include "tensor4d/spatial.h"

#include <inttypes.h>

// For every axis; negative amounts crop.
typedef struct {
    int64_t before[T4_MAX_RANK], after[T4_MAX_RANK];
} Margins;

// The part of x that margins of this sign leave: cropping ones for -1, and added ones for 1.
static Tensor4D *inside(Tensor4D *x, const Margins *margins, int sign) {
    for (int axis = 0; axis < t4_rank(x); axis++) {
        int64_t start = t4_max(sign * margins->before[axis], 0);
        int64_t end = t4_max(sign * margins->after[axis], 0);
        if (start || end)
            x = t4_slice(x, axis, .start = start, .stop = t4_max(t4_size(x, axis) - end, 0));
    }
    return x;
}

static void pad_backward(T4Backward *pass) {
    pass->input_grads[0] = inside(pass->grad, pass->attributes, 1);
}

static Tensor4D *empty_padded(const Tensor4D *x, const Margins *margins) {
    T4Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] += margins->before[axis] + margins->after[axis];
    return t4_empty_in(shape, t4_order_of(x), x->dtype, x->device);
}

static Tensor4D *pad_constant(Tensor4D *x, const Margins *margins, double value) {
    Tensor4D *out = empty_padded(x, margins);
    Tensor4D *kept = inside(x, margins, -1);
    if (!t4_fill_values(out, value) || !t4_copy_into(inside(out, margins, 1), kept))
        return NULL;
    return t4_record(out, &(T4Record){"pad", pad_backward, {kept}, T4_ATTRIBUTES(*margins)});
}

// ---- Reflection, and folding the margins back, which are each other's gradients

// Keeps `count` positions of an axis, from `start` on in steps of 1 or -1.
static Tensor4D narrowed(Tensor4D view, int axis, int64_t start, int64_t count, int step) {
    view.data = (char *)view.data + start * view.strides[axis] * (int64_t)t4_dtype_size(view.dtype);
    view.shape.dims[axis] = count;
    view.strides[axis] *= step;
    return view;
}

typedef struct {
    Margins margins; // none is negative
    bool folds;
} Reflection;

// A view of a margin and one of what it mirrors, in the same order.
typedef struct {
    Tensor4D margin, original;
} Mirror;

static Mirror mirror_at(const Tensor4D *padded, int axis, int64_t margin, int64_t original,
                        int64_t count, bool folds) {
    int step = folds ? -1 : 1; // only what is read may run backwards
    int64_t last = t4_max(count - 1, 0);
    return (Mirror){narrowed(*padded, axis, margin + folds * last, count, step),
                    narrowed(*padded, axis, original + !folds * last, count, -step)};
}

static bool move_mirror(Mirror mirror, bool folds) {
    Tensor4D *margin = &mirror.margin, *original = &mirror.original;
    return folds ? t4_map_into(original, t4_combination(T4_ADD), original, margin, NULL)
                 : t4_copy_into(margin, original);
}

// Adds an axis of size 2, which leads from a view to another of the same shape and strides.
static void pair_with(Tensor4D *view, const Tensor4D *other) {
    int64_t bytes = (char *)other->data - (char *)view->data;
    view->strides[view->shape.rank] = bytes / (int64_t)t4_dtype_size(view->dtype);
    view->shape.dims[view->shape.rank++] = 2;
}

// Two margins of one width go in one kernel, unless what they mirror overlaps, or unless they lie
// on the fastest axis, where that would leave it tiny loops.
static bool move_axis(const Tensor4D *padded, int axis, const Reflection *how) {
    int64_t before = how->margins.before[axis], after = how->margins.after[axis];
    if (before == 0 && after == 0)
        return true;
    int64_t end = padded->shape.dims[axis] - after;
    Mirror first = mirror_at(padded, axis, 0, before + 1, before, how->folds);
    Mirror second = mirror_at(padded, axis, end, end - 1 - after, after, how->folds);
    if (before != after || end - 1 - after <= 2 * before || padded->strides[axis] == 1 ||
        padded->shape.rank == T4_MAX_RANK)
        return move_mirror(first, how->folds) && move_mirror(second, how->folds);
    pair_with(&first.margin, &second.margin);
    pair_with(&first.original, &second.original);
    return move_mirror(first, how->folds);
}

// From the slowest axis to the fastest, or back for folding. Each takes the margins of the slower
// ones along, which does the corners.
static bool move_margins(Tensor4D padded, const Reflection *how) {
    T4Layout order = t4_order_of(&padded);
    for (int step = 0; step < padded.shape.rank; step++) {
        int place = how->folds ? padded.shape.rank - 1 - step : step, axis = order.axes[place];
        Tensor4D part = padded;
        for (int faster = place + 1; faster < padded.shape.rank; faster++) {
            int other = order.axes[faster];
            int64_t before = how->margins.before[other];
            part = narrowed(part, other, before,
                            part.shape.dims[other] - before - how->margins.after[other], 1);
        }
        if (!move_axis(&part, axis, how))
            return false;
    }
    return true;
}

// How many positions of the slowest axis to take through all steps at a time. On the CPU those stay
// in cache, where the margins of each row would be further passes over memory.
static int64_t slab_size(const Tensor4D *padded, int axis, const Margins *margins) {
    enum { SLAB_VALUES = 1 << 18 };
    int64_t size = padded->shape.dims[axis];
    if (padded->device != T4_CPU || margins->before[axis] || margins->after[axis])
        return size;
    return t4_max(SLAB_VALUES / (t4_numel(padded) / size), 1);
}

// `body` is the view of `padded` that takes x, or NULL if x is there already.
static bool fill_padded(const Tensor4D *padded, Tensor4D *body, const Tensor4D *x,
                        const Reflection *how) {
    if (padded->shape.rank == 0)
        return !body || t4_copy_into(body, x);
    int axis = t4_order_of(padded).axes[0];
    int64_t size = padded->shape.dims[axis], slab = slab_size(padded, axis, &how->margins);
    for (int64_t start = 0; start < size; start += slab) {
        int64_t count = t4_min(slab, size - start);
        if (body) {
            int64_t copied = slab < size ? count : x->shape.dims[axis];
            Tensor4D to = narrowed(*body, axis, start, copied, 1);
            Tensor4D from = narrowed(*x, axis, start, copied, 1);
            if (!t4_copy_into(&to, &from))
                return false;
        }
        if (!move_margins(narrowed(*padded, axis, start, count, 1), how))
            return false;
    }
    return true;
}

static void reflect_backward(T4Backward *pass);

static Tensor4D *reflect(Tensor4D *x, Reflection how) {
    bool in_place = how.folds && t4_is_expendable(x);
    Tensor4D *padded =
        in_place ? t4_bare_alias(x) : empty_padded(x, how.folds ? &(Margins){0} : &how.margins);
    Tensor4D *body = how.folds ? padded : inside(padded, &how.margins, 1);
    if (!body || (t4_numel(padded) > 0 && !fill_padded(padded, in_place ? NULL : body, x, &how)))
        return NULL;
    return t4_record(how.folds ? inside(padded, &how.margins, 1) : padded,
                     &(T4Record){"pad", reflect_backward, {x}, T4_ATTRIBUTES(how)});
}

static void reflect_backward(T4Backward *pass) {
    Reflection how = *(const Reflection *)pass->attributes;
    how.folds = !how.folds;
    pass->input_grads[0] = reflect(pass->grad, how);
}

static Tensor4D *pad_reflect(Tensor4D *x, const Margins *margins) {
    Reflection how = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        how.margins.before[axis] = t4_max(margins->before[axis], 0);
        how.margins.after[axis] = t4_max(margins->after[axis], 0);
        int64_t wider = t4_max(how.margins.before[axis], how.margins.after[axis]);
        if (wider > 0 && wider >= x->shape.dims[axis])
            return t4_fail("axis %d of %s is too short to reflect %" PRId64 " elements", axis,
                           T4_DIMS(x), wider);
    }
    return inside(reflect(x, how), margins, -1);
}

// ---- The public function

// Aligns amounts with the last axes.
static bool spread_amounts(int64_t *margin, T4Shape amounts, T4Shape shape) {
    if (amounts.rank < 0 || amounts.rank > shape.rank)
        return t4_fail("padding %s has more axes than %s", t4_shape_text(amounts).text,
                       t4_shape_text(shape).text);
    for (int i = 0; i < amounts.rank; i++) {
        if (amounts.dims[i] < -INT64_MAX / 4 || amounts.dims[i] > INT64_MAX / 4)
            return t4_fail("padding %s for %s overflows", t4_shape_text(amounts).text,
                           t4_shape_text(shape).text);
        margin[shape.rank - amounts.rank + i] = amounts.dims[i];
    }
    return true;
}

Tensor4D *t4_pad_with(Tensor4D *x, T4PadOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "pad", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    Margins margins = {0};
    if (!spread_amounts(margins.before, options.before, x->shape) ||
        !spread_amounts(margins.after, options.after, x->shape))
        return t4_op_end(&op, NULL);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (t4_min(margins.before[axis], 0) + t4_min(margins.after[axis], 0) < -x->shape.dims[axis])
            return t4_op_fail(&op, "padding %s and %s crops more than axis %d of %s has",
                              t4_shape_text(options.before).text, t4_shape_text(options.after).text,
                              axis, T4_DIMS(x));
    if (options.mode == T4_PAD_CONSTANT)
        return t4_op_end(&op, pad_constant(x, &margins, options.value));
    if (options.mode == T4_PAD_REFLECT)
        return t4_op_end(&op, pad_reflect(x, &margins));
    return t4_op_fail(&op, "there is no padding mode number %d", (int)options.mode);
}

T4PadOptions t4_pad_defaults(void) {
    return T4_PAD_OPTIONS();
}
