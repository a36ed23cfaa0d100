// Batch, group, layer and RMS norm.
#include "tensor4d/norm.h"

#include "autograd/journal.h"
#include "ops/op.h"

enum { X, WEIGHT, BIAS, ADDEND, MEAN, RSTD };

// The kernels' arguments without their tensors, and the shape of the weight and the bias.
typedef struct {
    T4Norm norm;
    T4Shape parameters;
    bool stays_row_major;
} Form;

static bool is_along_rows(const Form *form) {
    return form->norm.kind == T4_NORM_LAYER || form->norm.kind == T4_NORM_RMS;
}

static T4Layout layout_of(const Form *form, int rank) {
    bool row_major = is_along_rows(form) || form->norm.planar;
    return row_major ? t4_row_major_order(rank) : t4_channels_last_order(rank);
}

static T4Norm with_tensors(const Form *form, Tensor4D *const *tensors) {
    T4Norm norm = form->norm;
    norm.x = tensors[X];
    norm.weight = tensors[WEIGHT];
    norm.bias = tensors[BIAS];
    norm.addend = tensors[ADDEND];
    norm.mean = tensors[MEAN];
    norm.rstd = tensors[RSTD];
    return norm;
}

// ---- The same in plain operations, for higher orders

static Tensor4D *standardised(const Form *form, Tensor4D *const *inputs) {
    const T4Norm *norm = &form->norm;
    Tensor4D *x = inputs[X];
    int rank = t4_rank(x);
    if (norm->kind == T4_NORM_FIXED)
        return t4_mul(t4_sub(x, t4_per_channel(inputs[MEAN], rank)),
                      t4_per_channel(inputs[RSTD], rank));

    int64_t groups = norm->kind == T4_NORM_BATCH ? norm->channels : norm->groups;
    int64_t size = groups ? norm->channels / groups : 0;
    Tensor4D *grouped = t4_reshape(x, T4_SHAPE(norm->samples, groups, size, norm->pixels));
    T4ReduceOptions over = {norm->kind == T4_NORM_BATCH ? T4_AXES(0, 3) : T4_AXES(2, 3), true};
    if (norm->kind != T4_NORM_RMS)
        grouped = t4_sub(grouped, t4_mean_with(grouped, over));
    Tensor4D *rstd = t4_rsqrt(t4_add_scalar(t4_mean_square_with(grouped, over), norm->eps));
    return t4_reshape(t4_mul(grouped, rstd), t4_shape(x));
}

static Tensor4D *norm_in_operations(Tensor4D *const *inputs, const void *attributes) {
    const Form *form = attributes;
    int rank = is_along_rows(form) ? 0 : t4_rank(inputs[X]);
    Tensor4D *z = standardised(form, inputs);
    z = inputs[WEIGHT] ? t4_mul(z, t4_per_channel(inputs[WEIGHT], rank)) : z;
    z = inputs[BIAS] ? t4_add(z, t4_per_channel(inputs[BIAS], rank)) : z;
    z = inputs[ADDEND] ? t4_add(z, inputs[ADDEND]) : z;
    return t4_activate(z, form->norm.activation.formula, form->norm.activation.p);
}

// ---- Fused

static void norm_backward(T4Backward *pass) {
    const Form *form = pass->attributes;
    if (t4_numel(pass->grad) == 0) {
        for (int i = X; i <= ADDEND; i++)
            pass->input_grads[i] = pass->needed[i] ? t4_zeros_like(pass->saved[i]) : NULL;
        return;
    }
    if (t4_is_recording()) {
        t4_backward_through(pass, norm_in_operations);
        return;
    }
    Tensor4D **out = pass->input_grads;
    Tensor4D *grad = t4_in_layout(pass->grad, layout_of(form, pass->grad->shape.rank));
    bool ready = (out[X] = t4_reuse_or_empty(grad));
    for (int i = WEIGHT; ready && i <= ADDEND; i++)
        ready = !pass->needed[i] || (out[i] = t4_empty_like(pass->saved[i]));
    T4Norm norm = with_tensors(form, pass->saved);
    if (ready)
        t4_kernels(grad)->norm_backward(
            &(T4NormGrads){grad, out[X], out[WEIGHT], out[BIAS], out[ADDEND]}, &norm);
}

static bool check_shape(const char *name, const Tensor4D *tensor, T4Shape shape,
                        const Tensor4D *x) {
    return !tensor || t4_same_shape(tensor->shape, shape) ||
           t4_fail("%s %s does not fit input %s, which needs %s", name, T4_DIMS(tensor), T4_DIMS(x),
                   t4_shape_text(shape).text);
}

static int64_t statistic_count(const T4Norm *norm) {
    return norm->kind == T4_NORM_BATCH ? norm->channels : norm->samples * norm->groups;
}

// `tensors` has x, and for fixed statistics those too.
static bool gather_tensors(Tensor4D **tensors, const Form *form, const T4NormOptions *options) {
    Tensor4D *x = tensors[X];
    if (!check_shape("weight", options->weight, form->parameters, x) ||
        !check_shape("bias", options->bias, form->parameters, x) ||
        !check_shape("addend", options->addend, x->shape, x))
        return false;
    Tensor4D *given[] = {x, options->weight, options->bias, options->addend};
    for (int i = X; i <= ADDEND; i++)
        if (given[i] &&
            !(tensors[i] = t4_in_layout(given[i], layout_of(form, given[i]->shape.rank))))
            return false;
    for (int i = MEAN; i <= RSTD && form->norm.kind != T4_NORM_FIXED; i++)
        tensors[i] = t4_empty(T4_SHAPE(statistic_count(&form->norm)), x->dtype, x->device);
    return tensors[MEAN] && tensors[RSTD];
}

static Tensor4D *normalise(const char *name, Form form, Tensor4D **tensors,
                           const T4NormOptions *options, const T4RunningStatistics *running) {
    if (!(options->eps >= 0))
        return t4_fail("eps %g for input %s must not be negative", options->eps,
                       T4_DIMS(tensors[X]));
    form.norm.eps = options->eps;
    if (!t4_activation_map(options->act, options->alpha, &form.norm.activation) ||
        !gather_tensors(tensors, &form, options))
        return NULL;
    Tensor4D *y = t4_empty_like(tensors[X]);
    T4Norm norm = with_tensors(&form, tensors);
    if (t4_numel(y) > 0)
        t4_kernels(y)->norm_forward(y, &norm, running);
    T4Record record = {name, norm_backward, T4_ATTRIBUTES(form)};
    for (int i = X; i <= RSTD; i++)
        record.inputs[i] = record.saved[i] = tensors[i];
    y = t4_record(y, &record);
    return form.stays_row_major ? t4_in_layout(y, t4_row_major_order(t4_rank(y))) : y;
}

static bool begin(T4Op *op, const char *name, Tensor4D **x, T4NormOptions *options) {
    return t4_op_begin(op, name, T4_FLOATS,
                       T4_OPERANDS(1, x, &options->weight, &options->bias, &options->addend));
}

// ---- Along rows

static Tensor4D *row_norm(const char *name, T4NormKind kind, Tensor4D *x, T4NormOptions options) {
    T4Op op;
    if (!begin(&op, name, &x, &options))
        return NULL;
    const Tensor4D *model = options.weight ? options.weight : options.bias;
    int axes = options.axes ? options.axes : (int)t4_max(t4_rank(model), 1);
    if (axes < 1 || axes > x->shape.rank)
        return t4_op_fail(&op, "input %s does not have %d trailing axes", T4_DIMS(x), axes);
    Form form = {{kind, .samples = 1, .pixels = 1, .groups = 1}, .parameters = {.rank = axes}};
    for (int axis = 0, first = x->shape.rank - axes; axis < x->shape.rank; axis++) {
        if (axis < first)
            form.norm.samples *= x->shape.dims[axis];
        else
            form.parameters.dims[axis - first] = x->shape.dims[axis];
    }
    form.norm.channels = t4_count_from(form.parameters, 0);
    return t4_op_end(&op, normalise(name, form, (Tensor4D * [RSTD + 1]){x}, &options, NULL));
}

Tensor4D *t4_layer_norm_with(Tensor4D *x, T4NormOptions options) {
    return row_norm("layer_norm", T4_NORM_LAYER, x, options);
}

Tensor4D *t4_rms_norm_with(Tensor4D *x, T4NormOptions options) {
    return row_norm("rms_norm", T4_NORM_RMS, x, options);
}

// ---- Along channels

static bool channel_form(Form *form, T4NormKind kind, const Tensor4D *x, int groups) {
    if (x->shape.rank < 2)
        return t4_fail("input %s has no channel axis", T4_DIMS(x));
    int64_t channels = x->shape.dims[1];
    if (groups < 1 || channels % groups)
        return t4_fail("the channels of input %s are not divisible by %d groups", T4_DIMS(x),
                       groups);
    *form = (Form){{kind, x->shape.dims[0], t4_count_from(x->shape, 2), channels, .groups = groups},
                   .parameters = T4_SHAPE(channels)};
    // Row-major pictures stay so, unless they are too small for a loop each.
    form->stays_row_major = form->norm.pixels >= 100 && channels > 1 &&
                            t4_has_layout(x, t4_row_major_order(x->shape.rank));
    form->norm.planar = form->stays_row_major && x->device == T4_CPU;
    return true;
}

Tensor4D *t4_group_norm_with(Tensor4D *x, int groups, T4NormOptions options) {
    T4Op op;
    if (!begin(&op, "group_norm", &x, &options))
        return NULL;
    Form form;
    if (!channel_form(&form, T4_NORM_GROUP, x, groups))
        return t4_op_end(&op, NULL);
    return t4_op_end(&op,
                     normalise("group_norm", form, (Tensor4D * [RSTD + 1]){x}, &options, NULL));
}

static bool check_running(const char *name, const Tensor4D *running, const Tensor4D *x) {
    if (!running)
        return t4_fail("%s is missing for input %s", name, T4_DIMS(x));
    if (running->device != x->device || !t4_is_float(running->dtype))
        return t4_check_alike(x, running);
    return check_shape(name, running, T4_SHAPE(x->shape.dims[1]), x);
}

static Tensor4D *dense_copy(const Tensor4D *running, const Tensor4D *x) {
    return t4_copy_as(running, t4_row_major_order(1), x->dtype);
}

static Tensor4D *with_running_statistics(Form form, Tensor4D *x, const T4NormOptions *options) {
    Tensor4D *rstd = t4_rsqrt(t4_add_scalar(dense_copy(options->running_var, x), options->eps));
    Tensor4D *tensors[] = {[X] = x, [MEAN] = dense_copy(options->running_mean, x), [RSTD] = rstd};
    form.norm.kind = T4_NORM_FIXED;
    return normalise("batch_norm", form, tensors, options, NULL);
}

// The kernel updates the running statistics where they are, or a copy if they are of another kind.
static Tensor4D *updating_statistics(Form form, Tensor4D *x, const T4NormOptions *options) {
    Tensor4D *buffers[] = {options->running_mean, options->running_var}, *updated[2];
    for (int i = 0; i < 2; i++) {
        bool usable = buffers[i]->dtype == x->dtype && t4_is_dense(buffers[i]);
        updated[i] = usable ? buffers[i] : dense_copy(buffers[i], x);
        if (!updated[i] || !t4_journal_begin_write(buffers[i]))
            return NULL;
    }
    T4RunningStatistics running = {updated[0], updated[1], options->momentum};
    Tensor4D *y = normalise("batch_norm", form, (Tensor4D * [RSTD + 1]){x}, options, &running);
    for (int i = 0; i < 2; i++)
        if (updated[i] != buffers[i])
            t4_copy_into(buffers[i], updated[i]);
    return y;
}

Tensor4D *t4_batch_norm_with(Tensor4D *x, T4NormOptions options) {
    T4Op op;
    if (!begin(&op, "batch_norm", &x, &options))
        return NULL;
    Form form;
    bool running = options.running_mean || options.running_var || !options.training;
    if (!channel_form(&form, T4_NORM_BATCH, x, 1) ||
        (running && !(check_running("running_mean", options.running_mean, x) &&
                      check_running("running_var", options.running_var, x))))
        return t4_op_end(&op, NULL);
    if (!options.training)
        return t4_op_end(&op, with_running_statistics(form, x, &options));
    if (form.norm.samples * form.norm.pixels == 1)
        return t4_op_fail(&op, "training needs more than one value a channel, and input %s has one",
                          T4_DIMS(x));
    if (running)
        return t4_op_end(&op, updating_statistics(form, x, &options));
    return t4_op_end(&op,
                     normalise("batch_norm", form, (Tensor4D * [RSTD + 1]){x}, &options, NULL));
}

T4NormOptions t4_norm_defaults(void) {
    return T4_NORM_OPTIONS();
}
