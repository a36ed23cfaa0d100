// Losses.
#include "tensor4d/loss.h"

#include "ops/index.h"
#include "tensor/thread.h"
#include "tensor4d/index.h"

// ---- Cross entropy

// The definition in recorded operations, for labels or probabilities.
static Tensor4D *cross_entropy_chain(Tensor4D *const *inputs, const void *attributes) {
    Tensor4D *log_p = t4_log_softmax(inputs[0], 1), *target = inputs[1];
    double smoothing = *(const double *)attributes;
    Tensor4D *likelihood =
        t4_mean(t4_is_float(target->dtype) ? t4_sum(t4_mul(log_p, target), .axes = T4_AXES(1))
                                           : t4_gather(log_p, 1, t4_unsqueeze(target, 1)));
    Tensor4D *loss = t4_mul_scalar(likelihood, smoothing - 1);
    return smoothing == 0 ? loss : t4_sub(loss, t4_mul_scalar(t4_mean(log_p), smoothing));
}

static T4CrossEntropy describe(const Tensor4D *logits, const Tensor4D *labels, double smoothing) {
    return (T4CrossEntropy){t4_rows_along(logits, 1), smoothing, logits, .labels = labels};
}

static void cross_entropy_backward(T4Backward *pass) {
    if (t4_is_recording()) {
        t4_backward_through(pass, cross_entropy_chain);
        return;
    }
    Tensor4D *logits = pass->saved[0];
    T4CrossEntropy loss = describe(logits, pass->saved[1], *(const double *)pass->attributes);
    loss.grad = pass->grad;
    loss.logits_grad = pass->input_grads[0] = t4_empty_like(logits);
    if (t4_numel(loss.logits_grad) > 0)
        t4_kernels(logits)->cross_entropy(&loss);
}

static Tensor4D *against_labels(Tensor4D *logits, Tensor4D *labels, double smoothing) {
    T4Shape expected = {logits->shape.rank - 1, {logits->shape.dims[0]}};
    for (int axis = 1; axis < expected.rank; axis++)
        expected.dims[axis] = logits->shape.dims[axis + 1];
    if (!t4_same_shape(labels->shape, expected))
        return t4_fail("logits %s need labels %s, not %s", T4_DIMS(logits),
                       t4_shape_text(expected).text, T4_DIMS(labels));
    labels = t4_contiguous(t4_as_indices(labels, logits));
    // Both layouts have the rows in the order of the labels.
    bool planar = t4_has_layout(logits, t4_row_major_order(logits->shape.rank));
    if (!labels || !(logits = planar ? t4_in_rows(logits, 1) : t4_channels_last(logits)))
        return NULL;
    T4CrossEntropy loss = describe(logits, labels, smoothing);
    loss.losses = t4_empty(T4_SHAPE(loss.rows.count), logits->dtype, logits->device);
    if (t4_numel(loss.losses) > 0)
        t4_kernels(logits)->cross_entropy(&loss);
    return t4_record(t4_mean(loss.losses),
                     &(T4Record){"cross_entropy", cross_entropy_backward, .inputs = {logits},
                                 .saved = {logits, labels}, T4_ATTRIBUTES(smoothing)});
}

static Tensor4D *against_probabilities(Tensor4D *logits, Tensor4D *target, double smoothing) {
    if (!t4_same_shape(target->shape, logits->shape))
        return t4_fail("target %s is %s, so it must hold probabilities like the logits %s; labels "
                       "are integers",
                       T4_DIMS(target), t4_dtype_name(target->dtype), T4_DIMS(logits));
    Tensor4D *inputs[] = {logits, t4_cast(target, logits->dtype)};
    return inputs[1] ? cross_entropy_chain(inputs, &smoothing) : NULL;
}

Tensor4D *t4_cross_entropy_with(Tensor4D *logits, Tensor4D *target, T4CrossEntropyOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "cross_entropy", T4_FLOATS, T4_OPERANDS(1, &logits)))
        return NULL;
    double smoothing = options.label_smoothing;
    if (!t4_given(target))
        return t4_op_end(&op, NULL);
    if (logits->shape.rank < 2 || logits->shape.dims[1] == 0)
        return t4_op_fail(&op, "logits %s are not [N, classes, ...]", T4_DIMS(logits));
    if (!(smoothing >= 0 && smoothing <= 1))
        return t4_op_fail(&op, "label smoothing %g for logits %s is not between 0 and 1", smoothing,
                          T4_DIMS(logits));
    if (t4_is_float(target->dtype))
        return t4_op_end(&op, against_probabilities(logits, target, smoothing));
    return t4_op_end(&op, against_labels(logits, target, smoothing));
}

T4CrossEntropyOptions t4_cross_entropy_defaults(void) {
    return T4_CROSS_ENTROPY_OPTIONS();
}

// ---- Means of a loss for each element

static Tensor4D *squared_error(Tensor4D *x, Tensor4D *target) {
    return t4_square(t4_sub(x, target));
}

static Tensor4D *absolute_error(Tensor4D *x, Tensor4D *target) {
    return t4_abs(t4_sub(x, target));
}

// Unlike softplus(x) - x * target, this does not cancel where x is confidently right.
static Tensor4D *binary_cross_entropy(Tensor4D *x, Tensor4D *target) {
    return t4_lerp(t4_softplus(x), t4_softplus(t4_neg(x)), target);
}

// The definition in recorded operations, and the fused forms of it and of its gradient in x.
typedef struct {
    Tensor4D *(*losses)(Tensor4D *x, Tensor4D *target);
    T4Combination value, grad;
} Loss;

static Tensor4D *mean_loss_chain(Tensor4D *const *inputs, const void *attributes) {
    return t4_mean(((const Loss *)attributes)->losses(inputs[0], inputs[1]));
}

static void mean_loss_backward(T4Backward *pass) {
    if (t4_is_recording()) {
        t4_backward_through(pass, mean_loss_chain);
        return;
    }
    T4Map slope = t4_combination(((const Loss *)pass->attributes)->grad);
    slope.p = 1 / (double)t4_numel(pass->saved[0]);
    pass->input_grads[0] = t4_map(slope, pass->saved[0], pass->saved[1], pass->grad);
}

static Tensor4D *mean_loss(const char *name, Tensor4D *x, Tensor4D *target, Loss loss) {
    T4Op op;
    if (!t4_op_begin(&op, name, T4_FLOATS, T4_OPERANDS(2, &x, &target)))
        return NULL;
    if (!t4_broadcasts_to(target->shape, x->shape))
        return t4_op_fail(&op, "target %s does not fit input %s", T4_DIMS(target), T4_DIMS(x));
    if (t4_tracked(target))
        return t4_op_end(&op, t4_mean(loss.losses(x, target)));
    Tensor4D *mean = t4_mean(t4_map(t4_combination(loss.value), x, target, NULL));
    T4Record record = {name, mean_loss_backward, {x}, {x, target}, T4_ATTRIBUTES(loss)};
    return t4_op_end(&op, t4_record(mean, &record));
}

Tensor4D *t4_mse_loss(Tensor4D *x, Tensor4D *target) {
    return mean_loss("mse_loss", x, target,
                     (Loss){squared_error, T4_SQUARED_ERROR, T4_SQUARED_ERROR_GRAD});
}

Tensor4D *t4_l1_loss(Tensor4D *x, Tensor4D *target) {
    return mean_loss("l1_loss", x, target,
                     (Loss){absolute_error, T4_ABSOLUTE_ERROR, T4_ABSOLUTE_ERROR_GRAD});
}

Tensor4D *t4_bce_with_logits(Tensor4D *x, Tensor4D *target) {
    return mean_loss("bce_with_logits", x, target,
                     (Loss){binary_cross_entropy, T4_LOGIT_ERROR, T4_LOGIT_ERROR_GRAD});
}
