// Convolution. It ties three tensors together, x, the weight and y, and each of its three kernels
// computes one of them from the other two. The gradient of any is again one of the three.
#include "ops/bias_act.h"
#include "ops/conv_geometry.h"
#include "ops/product.h"

typedef enum { X, WEIGHT, Y, SCALE } Role;

typedef struct {
    T4ConvGeometry geometry;
    int rank;
    Role result;
} Form;

typedef struct {
    Form form;
    Tensor4D *tensors[SCALE + 1]; // NULL for the result
} Call;

static T4Shape shape_of(const Form *form, Role role) {
    if (role == WEIGHT)
        return t4_conv_weight_shape(&form->geometry, form->rank);
    return (role == X ? t4_conv_input_shape : t4_conv_output_shape)(&form->geometry, form->rank);
}

static T4Layout layout_of(const Form *form, Role role) {
    if (role == SCALE)
        return t4_row_major_order(2);
    return (role == WEIGHT ? t4_weight_order : t4_channels_last_order)(form->rank);
}

// The operand that the scale belongs to.
static Role scaled_role(const Form *form) {
    return form->result == X ? Y : X;
}

static Tensor4D *run_kernel(const Call *call, const T4Epilogue *epilogue) {
    const Form *form = &call->form;
    Tensor4D *tensors[] = {call->tensors[X], call->tensors[WEIGHT], call->tensors[Y]};
    const Tensor4D *like = tensors[scaled_role(form)];
    Tensor4D *out = tensors[form->result] = t4_empty_in(
        shape_of(form, form->result), layout_of(form, form->result), like->dtype, like->device);
    if (!t4_numel(tensors[X]) || !t4_numel(tensors[WEIGHT]) || !t4_numel(tensors[Y])) {
        t4_write_empty_sum(out, epilogue);
        return out;
    }
    T4Conv conv = {form->geometry, tensors[X],           tensors[WEIGHT],
                   tensors[Y],     call->tensors[SCALE], epilogue};
    const T4Kernels *kernels = t4_kernels(out);
    if (form->result == Y)
        kernels->conv_forward(&conv);
    else if (form->result == X)
        kernels->conv_input_grad(&conv);
    else
        kernels->conv_weight_grad(&conv);
    return out;
}

static void conv_backward(T4Backward *pass);

static Tensor4D *convolve(const void *arguments, const T4Epilogue *epilogue) {
    Call call = *(const Call *)arguments;
    const Form *form = &call.form;
    T4Record record = {form->result == X ? "conv_transpose" : "conv", conv_backward,
                       T4_ATTRIBUTES(*form)};
    for (Role role = X; role <= SCALE; role++) {
        bool absent = role == form->result || (role == SCALE && !call.tensors[SCALE]);
        if (!absent &&
            !(call.tensors[role] = t4_in_layout(call.tensors[role], layout_of(form, role))))
            return NULL;
        record.inputs[role] = role == SCALE ? NULL : call.tensors[role];
    }
    Role scaled = scaled_role(form), other = X + WEIGHT + Y - scaled - form->result;
    if (call.tensors[SCALE])
        record.inputs[scaled] = t4_as_if_scaled(call.tensors[scaled], call.tensors[SCALE]);
    if (t4_tracked(record.inputs[scaled]))
        record.saved[other] = call.tensors[other];
    if (t4_tracked(record.inputs[other])) {
        record.saved[scaled] = call.tensors[scaled];
        record.saved[SCALE] = call.tensors[SCALE];
    }
    return t4_record(run_kernel(&call, epilogue), &record);
}

static void conv_backward(T4Backward *pass) {
    const Form *form = pass->attributes;
    Role scaled = scaled_role(form);
    pass->saved[form->result] = t4_in_layout(pass->grad, layout_of(form, form->result));
    for (int role = Y; role >= X; role--) {
        if (!pass->needed[role])
            continue;
        Call call = {*form, {pass->saved[X], pass->saved[WEIGHT], pass->saved[Y]}};
        call.form.result = role;
        call.tensors[role] = NULL;
        Tensor4D *scale = role == (int)scaled ? NULL : pass->saved[SCALE];
        if (scaled_role(&call.form) == scaled)
            call.tensors[SCALE] = scale;
        else if (scale)
            call.tensors[scaled] = t4_bias_act(call.tensors[scaled], .out_scale = scale);
        pass->input_grads[role] = convolve(&call, NULL);
    }
}

// ---- A pointwise convolution has few weights. Scaling those for each sample, and finding the
// scales' gradients from theirs, is less work than doing so with the pixels.

typedef struct {
    Tensor4D *x, *weights; // [N, in, out]
    T4Shape shape;
} Pointwise;

// On a GPU a matrix product would lose the convolutions' TF32.
static bool scales_weights(const Call *call, const T4ConvOptions *o) {
    const T4ConvGeometry *g = &call->form.geometry;
    bool pointwise = call->form.result == Y && g->groups == 1 && g->in_channels > 0;
    for (int i = 0; i < T4_SPATIAL_AXES; i++)
        pointwise &=
            g->kernel[i] == 1 && g->stride[i] == 1 && g->pad[i] == 0 && g->in[i] == g->out[i];
    return pointwise && (o->in_scale || o->out_scale) && call->tensors[X]->device == T4_CPU &&
           t4_count_from(call->tensors[X]->shape, 2) > 2 * t4_min(g->in_channels, g->out_channels);
}

static Tensor4D *multiply_pixels(const void *arguments, const T4Epilogue *epilogue) {
    const Pointwise *p = arguments;
    const int64_t *dims = p->x->shape.dims, pixels = t4_count_from(p->shape, 2);
    Tensor4D *rows = t4_transpose(t4_reshape(p->x, T4_SHAPE(dims[0], dims[1], pixels)), 1, 2);
    return t4_reshape(t4_transpose(t4_stack_product(rows, p->weights, epilogue), 1, 2), p->shape);
}

static Tensor4D *with_scaled_weights(const Call *call, Tensor4D *in_scale,
                                     T4BiasActOptions epilogue) {
    const T4ConvGeometry *g = &call->form.geometry;
    Pointwise p = {t4_in_layout(call->tensors[X], layout_of(&call->form, X)),
                   t4_reshape(call->tensors[WEIGHT], T4_SHAPE(1, g->out_channels, g->in_channels)),
                   shape_of(&call->form, Y)};
    if (!t4_check_scale("out_scale", epilogue.out_scale, p.shape))
        return NULL;
    p.weights = t4_contiguous(t4_transpose(p.weights, 1, 2));
    if (in_scale)
        p.weights = t4_mul(p.weights, t4_unsqueeze(in_scale, 2));
    if (epilogue.out_scale)
        p.weights = t4_mul(p.weights, t4_unsqueeze(epilogue.out_scale, 1));
    epilogue.out_scale = NULL;
    return p.x ? t4_produce_fused(multiply_pixels, &p, p.shape, epilogue) : NULL;
}

// ---- Public functions

// i8 goes through f64, where its sums are exact but for Winograd's rounding.
static bool begin(T4Op *op, const char *name, Tensor4D **a, Tensor4D **b, T4ConvOptions *o) {
    bool integers = t4_dtype(*a) == T4_I8;
    if (!t4_op_begin(op, name, integers ? T4_NUMBERS : T4_FLOATS,
                     T4_OPERANDS(2, a, b, &o->in_scale, &o->out_scale, &o->addend, &o->bias)))
        return false;
    if (integers && t4_has_fused_options(o))
        return t4_op_fail(op, "i8 input %s takes no fused options", T4_DIMS(*a));
    op->dtype = integers ? T4_I32 : op->dtype;
    return true;
}

static Tensor4D *end(T4Op *op, Tensor4D *result) {
    return t4_op_end(op, op->dtype == T4_I32 ? t4_round(result) : result);
}

static Tensor4D *fused(Call *call, const T4ConvOptions *o) {
    if (!t4_check_scale("in_scale", o->in_scale, call->tensors[scaled_role(&call->form)]->shape))
        return NULL;
    call->tensors[SCALE] = o->in_scale;
    T4BiasActOptions epilogue = {o->out_scale, o->addend, o->bias, o->act,
                                 o->alpha,     o->gain,   o->clamp};
    if (scales_weights(call, o))
        return with_scaled_weights(call, o->in_scale, epilogue);
    return t4_produce_fused(convolve, call, shape_of(&call->form, call->form.result), epilogue);
}

Tensor4D *t4_conv_with(Tensor4D *x, Tensor4D *weight, T4ConvOptions options) {
    static const char *const names[T4_MAX_RANK + 1] = {"conv",   "conv",   "conv", "conv1d",
                                                       "conv2d", "conv3d", "conv"};
    T4Op op;
    if (!begin(&op, names[t4_rank(weight)], &x, &weight, &options))
        return NULL;
    Call call = {{.rank = x->shape.rank, .result = Y}, {[X] = x, [WEIGHT] = weight}};
    bool fits = t4_conv_geometry(&call.form.geometry, x->shape, weight->shape, &options);
    return end(&op, fits ? fused(&call, &options) : NULL);
}

Tensor4D *t4_conv_transpose_with(Tensor4D *x, Tensor4D *weight, T4ConvOptions options) {
    T4Op op;
    if (!begin(&op, "conv_transpose", &x, &weight, &options))
        return NULL;
    Call call = {{.rank = x->shape.rank, .result = X}, {[WEIGHT] = weight, [Y] = x}};
    bool fits = t4_conv_transpose_geometry(&call.form.geometry, x->shape, weight->shape, &options);
    return end(&op, fits ? fused(&call, &options) : NULL);
}

static Tensor4D *gradient(Call *call, T4Shape input, T4Shape weight, const T4ConvOptions *options) {
    const Tensor4D *grad = call->tensors[Y];
    if (t4_has_fused_options(options))
        return t4_fail("gradient %s takes no fused options", T4_DIMS(grad));
    if (!t4_conv_geometry(&call->form.geometry, input, weight, options))
        return NULL;
    call->form.rank = input.rank;
    T4Shape output = shape_of(&call->form, Y);
    if (!t4_same_shape(grad->shape, output))
        return t4_fail("gradient %s does not fit the convolution of input %s and weight %s, whose "
                       "output is %s",
                       T4_DIMS(grad), t4_shape_text(input).text, t4_shape_text(weight).text,
                       t4_shape_text(output).text);
    return convolve(call, NULL);
}

Tensor4D *t4_conv_input_grad_with(Tensor4D *grad, Tensor4D *weight, T4Shape input_shape,
                                  T4ConvOptions options) {
    T4Op op;
    if (!begin(&op, "conv_input_grad", &grad, &weight, &options))
        return NULL;
    Call call = {{.result = X}, {[WEIGHT] = weight, [Y] = grad}};
    return end(&op, gradient(&call, input_shape, weight->shape, &options));
}

Tensor4D *t4_conv_weight_grad_with(Tensor4D *grad, Tensor4D *x, T4Shape weight_shape,
                                   T4ConvOptions options) {
    T4Op op;
    if (!begin(&op, "conv_weight_grad", &grad, &x, &options))
        return NULL;
    Call call = {{.result = WEIGHT}, {[X] = x, [Y] = grad}};
    return end(&op, gradient(&call, x->shape, weight_shape, &options));
}

T4ConvOptions t4_conv_defaults(void) {
    return T4_CONV_OPTIONS();
}
