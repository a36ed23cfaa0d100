// Scale, addend, bias and activation, alone or as another operation's epilogue. A fused operation
// still records two nodes, its own and this one, so the gradients here serve them all.
#include "ops/bias_act.h"

enum { VALUE, SCALE, ADDEND, BIAS };

typedef struct {
    double slope, gain, clamp;
} Activation;

static T4Epilogue kernel_form(Activation activation, Tensor4D *const *inputs) {
    return (T4Epilogue){inputs[SCALE],    inputs[ADDEND],  inputs[BIAS],
                        activation.slope, activation.gain, activation.clamp};
}

// ---- Gradients

static T4Shape per_channel_shape(const Tensor4D *x, int64_t samples) {
    return (T4Shape){x->shape.rank, {samples, x->shape.dims[1], 1, 1, 1, 1}};
}

static void backward_in_operations(T4Backward *pass) {
    const Activation *activation = pass->attributes;
    Tensor4D *grad = pass->grad, *scale = pass->saved[SCALE];
    if (pass->output) {
        T4Map function = {.formula = T4_LEAKY_CLAMP, activation->slope, activation->clamp};
        grad = t4_function_backward(function, pass->output, grad);
        grad = activation->gain == 1 ? grad : t4_mul_scalar(grad, activation->gain);
    }
    if (!grad)
        return;
    if (pass->needed[VALUE])
        pass->input_grads[VALUE] = scale ? t4_bias_act(grad, .out_scale = scale) : grad;
    if (pass->needed[SCALE]) {
        T4Shape shape = per_channel_shape(grad, grad->shape.dims[0]);
        Tensor4D *sums = t4_sum_to(t4_mul(grad, pass->saved[VALUE]), shape);
        pass->input_grads[SCALE] = t4_reshape(sums, pass->shapes[SCALE]);
    }
    if (pass->needed[ADDEND])
        pass->input_grads[ADDEND] = t4_sum_to(grad, pass->shapes[ADDEND]);
    if (pass->needed[BIAS])
        pass->input_grads[BIAS] =
            t4_reshape(t4_sum_to(grad, per_channel_shape(grad, 1)), pass->shapes[BIAS]);
}

static void backward_in_one_pass(T4Backward *pass) {
    Tensor4D *grad = t4_in_layout(pass->grad, t4_channels_last_order(pass->grad->shape.rank));
    T4Epilogue epilogue = kernel_form(*(const Activation *)pass->attributes, pass->saved);
    T4EpilogueGrads grads = {grad, pass->output, .value = pass->saved[VALUE]};
    bool wants_z = pass->needed[ADDEND] || (pass->needed[VALUE] && !epilogue.scale);
    bool ready = grad != NULL;
    if (ready && wants_z && pass->output)
        ready = (grads.z_grad = t4_reuse_or_empty(grad));
    if (ready && pass->needed[VALUE] && epilogue.scale)
        ready = (grads.value_grad = wants_z ? t4_empty_like(grad) : t4_reuse_or_empty(grad));
    if (ready && pass->needed[SCALE])
        ready = (grads.scale_grad = t4_empty(pass->shapes[SCALE], grad->dtype, grad->device));
    if (ready && pass->needed[BIAS])
        ready = (grads.bias_grad = t4_empty(pass->shapes[BIAS], grad->dtype, grad->device));
    if (!ready)
        return;
    if (grads.z_grad || grads.value_grad || grads.scale_grad || grads.bias_grad)
        t4_kernels(grad)->epilogue_backward(&grads, &epilogue);

    Tensor4D *z_grad = grads.z_grad ? grads.z_grad : grad;
    pass->input_grads[VALUE] = epilogue.scale ? grads.value_grad : z_grad;
    pass->input_grads[SCALE] = grads.scale_grad;
    pass->input_grads[BIAS] = grads.bias_grad;
    if (pass->needed[ADDEND])
        pass->input_grads[ADDEND] = t4_sum_to(z_grad, pass->shapes[ADDEND]);
}

static void bias_act_backward(T4Backward *pass) {
    if (t4_is_recording() || t4_numel(pass->grad) == 0)
        backward_in_operations(pass);
    else
        backward_in_one_pass(pass);
}

static Tensor4D *record_epilogue(Tensor4D *out, Tensor4D *const *inputs, Activation activation) {
    T4Epilogue epilogue = kernel_form(activation, inputs);
    T4Record record = {"bias_act",
                       bias_act_backward,
                       .inputs = {inputs[VALUE], inputs[SCALE], inputs[ADDEND], inputs[BIAS]},
                       .saved = {t4_tracked(inputs[SCALE]) ? inputs[VALUE] : NULL, inputs[SCALE]},
                       .saves_output = t4_epilogue_activates(&epilogue),
                       T4_ATTRIBUTES(activation)};
    return t4_record(out, &record);
}

static const Activation NO_ACTIVATION = {1, 1, INFINITY};

Tensor4D *t4_as_if_scaled(Tensor4D *x, Tensor4D *scale) {
    return record_epilogue(t4_bare_alias(x), (Tensor4D *[]){x, scale, NULL, NULL}, NO_ACTIVATION);
}

// ---- Arguments

bool t4_check_scale(const char *name, const Tensor4D *scale, T4Shape shape) {
    return !scale || t4_same_shape(scale->shape, T4_SHAPE(shape.dims[0], shape.dims[1])) ||
           t4_fail("%s %s is not [samples,channels] of %s", name, T4_DIMS(scale),
                   t4_shape_text(shape).text);
}

static bool check_options(const T4BiasActOptions *options, T4Shape shape) {
    if (options->bias && !t4_same_shape(options->bias->shape, T4_SHAPE(shape.dims[1])))
        return t4_fail("bias %s does not fit the channels of %s", T4_DIMS(options->bias),
                       t4_shape_text(shape).text);
    if (options->addend && !t4_broadcasts_to(options->addend->shape, shape))
        return t4_fail("addend %s does not broadcast to %s", T4_DIMS(options->addend),
                       t4_shape_text(shape).text);
    if (!(options->clamp >= 0))
        return t4_fail("clamp %g for %s must not be negative", options->clamp,
                       t4_shape_text(shape).text);
    return t4_check_scale("out_scale", options->out_scale, shape);
}

// Dense, with all the output's channels or, if it does not vary along them, with one.
static Tensor4D *kernel_addend(Tensor4D *addend, T4Shape shape) {
    int channel_axis = addend->shape.rank - shape.rank + 1;
    if (channel_axis < 0 || addend->shape.dims[channel_axis] == 1)
        shape.dims[1] = 1;
    return t4_in_layout(t4_expand(addend, shape), t4_channels_last_order(shape.rank));
}

static bool prepare_inputs(Tensor4D **inputs, const T4BiasActOptions *options, T4Shape shape) {
    inputs[SCALE] = t4_in_layout(options->out_scale, t4_row_major_order(2));
    inputs[BIAS] = t4_in_layout(options->bias, t4_row_major_order(1));
    inputs[ADDEND] = options->addend ? kernel_addend(options->addend, shape) : NULL;
    return (inputs[SCALE] || !options->out_scale) && (inputs[BIAS] || !options->bias) &&
           (inputs[ADDEND] || !options->addend);
}

// The kernels take the activations whose output determines their gradient.
static bool find_fused_form(Activation *fused, T4Map function, const T4BiasActOptions *options) {
    double slope = -1;
    if (function.formula == T4_IDENTITY || function.formula == T4_RELU)
        slope = function.formula == T4_IDENTITY;
    else if (function.formula == T4_LEAKY_RELU)
        slope = function.p;
    bool fits = slope >= 0 && options->gain > 0;
    *fused = fits ? (Activation){slope, options->gain, options->clamp} : NO_ACTIVATION;
    return fits;
}

// ---- Forward

static Tensor4D *apply_to(Tensor4D *value, const T4Epilogue *epilogue) {
    Tensor4D *out = t4_empty_like(value);
    if (t4_numel(out) > 0)
        t4_kernels(out)->epilogue(out, value, epilogue);
    return out;
}

void t4_write_empty_sum(Tensor4D *out, const T4Epilogue *epilogue) {
    if (t4_fill_values(out, 0) && epilogue && t4_numel(out) > 0)
        t4_kernels(out)->epilogue(out, out, epilogue);
}

static Tensor4D *produce_with_epilogue(T4Producer *produce, const void *arguments,
                                       Tensor4D **inputs, Activation activation) {
    T4Epilogue epilogue = kernel_form(activation, inputs);
    if (!inputs[SCALE] && !inputs[ADDEND] && !inputs[BIAS] && !t4_epilogue_activates(&epilogue))
        return produce(arguments, NULL);
    bool keeps_value = t4_tracked(inputs[SCALE]); // the scale's gradient needs it
    Tensor4D *value = inputs[VALUE] = produce(arguments, keeps_value ? NULL : &epilogue);
    Tensor4D *out = keeps_value ? apply_to(value, &epilogue) : t4_bare_alias(value);
    return record_epilogue(out, inputs, activation);
}

Tensor4D *t4_produce_fused(T4Producer *produce, const void *arguments, T4Shape shape,
                           T4BiasActOptions options) {
    T4Map function;
    Tensor4D *inputs[BIAS + 1] = {0};
    if (!check_options(&options, shape) ||
        !t4_activation_map(options.act, options.alpha, &function) ||
        !prepare_inputs(inputs, &options, shape))
        return NULL;
    Activation activation;
    bool fused = find_fused_form(&activation, function, &options);
    Tensor4D *out = produce_with_epilogue(produce, arguments, inputs, activation);
    if (fused)
        return out;
    out = t4_activate(out, options.act, options.alpha);
    out = options.gain == 1 ? out : t4_mul_scalar(out, options.gain);
    return options.clamp == INFINITY ? out : t4_clamp(out, -options.clamp, options.clamp);
}

static Tensor4D *produce_input(const void *arguments, const T4Epilogue *epilogue) {
    Tensor4D *x = (Tensor4D *)arguments;
    return epilogue ? t4_record_identity(apply_to(x, epilogue), x) : x;
}

Tensor4D *t4_bias_act_with(Tensor4D *x, T4BiasActOptions options) {
    T4Op op;
    if (!t4_op_begin(&op, "bias_act", T4_FLOATS,
                     T4_OPERANDS(1, &x, &options.out_scale, &options.addend, &options.bias)))
        return NULL;
    if (x->shape.rank < 2)
        return t4_op_fail(&op, "input %s has no channel axis", T4_DIMS(x));
    x = t4_in_layout(x, t4_channels_last_order(x->shape.rank));
    return t4_op_end(&op, x ? t4_produce_fused(produce_input, x, x->shape, options) : NULL);
}

T4BiasActOptions t4_bias_act_defaults(void) {
    return T4_BIAS_ACT_OPTIONS();
}
