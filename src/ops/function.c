// Functions of one tensor, made from the tables in tensor/functions.h.
#include "ops/op.h"

#define SLOPE(id, saved) \
    t4_function_backward((T4Map){.formula = (id)}, saved, t4_full_like(saved, 1))

static Tensor4D *silu_bend(Tensor4D *x) {
    Tensor4D *gate = t4_sigmoid(x);
    return t4_mul(SLOPE(T4_SIGMOID, gate), t4_add_scalar(t4_mul(x, t4_affine(gate, -2, 1)), 2));
}

// With u the gate's argument: gate' * (2 u' + x u'' + x u'^2 (1 - 2 gate)).
static Tensor4D *gelu_tanh_bend(Tensor4D *x) {
    x = t4_clamp(x, -30, 30); // further out gate' is 0, and the powers of x might overflow
    Tensor4D *square = t4_square(x);
    Tensor4D *gate = t4_sigmoid(t4_mul(x, t4_affine(square, T4_GELU_CUBIC, T4_GELU_LINEAR)));
    Tensor4D *rate = t4_affine(square, 3 * T4_GELU_CUBIC, T4_GELU_LINEAR);
    Tensor4D *even = t4_affine(square, 12 * T4_GELU_CUBIC, 2 * T4_GELU_LINEAR);
    Tensor4D *odd = t4_mul(t4_mul(x, t4_square(rate)), t4_affine(gate, -2, 1));
    return t4_mul(SLOPE(T4_SIGMOID, gate), t4_add(even, odd));
}

#define DEFINE_BEND(id, name, saves, bend)                   \
    static Tensor4D *bend_of_##name(Tensor4D *s, double p) { \
        (void)s, (void)p;                                    \
        return bend;                                         \
    }
T4_FUNCTIONS(DEFINE_BEND)

#define ROW(id, name, saves, bend) [id] = {#name, T4_SAVES_##saves, bend_of_##name},
static const struct {
    const char *name;
    bool saves_output;
    Tensor4D *(*bend)(Tensor4D *saved, double p);
} FUNCTIONS[T4_FUNCTION_COUNT] = {T4_FUNCTIONS(ROW)};

// ---- Gradients

static void slope_backward(T4Backward *pass) {
    const T4Map *function = pass->attributes;
    Tensor4D *saved = pass->saved[0], *grad = pass->saved[1];
    Tensor4D *bend = pass->needed[0] ? FUNCTIONS[function->formula].bend(saved, function->p) : NULL;
    if (bend)
        pass->input_grads[0] = t4_mul(t4_mul(pass->grad, grad), bend);
    if (pass->needed[1])
        pass->input_grads[1] = t4_function_backward(*function, saved, pass->grad);
}

Tensor4D *t4_function_backward(T4Map function, Tensor4D *saved, Tensor4D *grad) {
    T4Op op;
    if (!t4_op_begin(&op, "slope", T4_FLOATS, T4_OPERANDS(2, &saved, &grad)))
        return NULL;
    function.kind = T4_MAP_SLOPE;
    Tensor4D *out = t4_map(function, saved, grad, NULL);
    return t4_op_end(&op, t4_record(out, &(T4Record){"slope",
                                                     slope_backward,
                                                     {saved, grad},
                                                     {saved, grad},
                                                     T4_ATTRIBUTES(function)}));
}

static void function_backward(T4Backward *pass) {
    T4Map function = *(const T4Map *)pass->attributes;
    Tensor4D *saved = pass->output ? pass->output : pass->saved[0], *grad = pass->grad;
    function.kind = T4_MAP_SLOPE;
    if (t4_is_expendable(grad) && t4_has_layout(grad, t4_order_of(saved)))
        pass->input_grads[0] = t4_map_into(grad, function, saved, grad, NULL) ? grad : NULL;
    else
        pass->input_grads[0] = t4_function_backward(function, saved, grad);
}

static Tensor4D *record_function(Tensor4D *out, Tensor4D *x, T4Map function) {
    bool saves_output = FUNCTIONS[function.formula].saves_output;
    return t4_record(out, &(T4Record){FUNCTIONS[function.formula].name,
                                      function_backward,
                                      {x},
                                      {saves_output ? NULL : x},
                                      saves_output,
                                      T4_ATTRIBUTES(function)});
}

// ---- Public functions

static bool keeps_integers_whole(T4Map function) {
    int id = function.formula;
    if (id == T4_CLAMP)
        return function.p == floor(function.p) && function.q == floor(function.q);
    return id == T4_RELU || id == T4_SQUARE || id == T4_ABS || id == T4_SIGN || id == T4_FLOOR ||
           id == T4_ROUND;
}

Tensor4D *t4_apply_function(Tensor4D *x, T4Map function) {
    T4Op op;
    T4Accepts accepts = keeps_integers_whole(function) ? T4_NUMBERS : T4_FLOATS;
    if (!t4_op_begin(&op, FUNCTIONS[function.formula].name, accepts, T4_OPERANDS(1, &x)))
        return NULL;
    return t4_op_end(&op, record_function(t4_map(function, x, NULL, NULL), x, function));
}

#define DEFINE_PUBLIC(id, name, saves, bend)                   \
    Tensor4D *t4_##name(Tensor4D *x) {                         \
        return t4_apply_function(x, (T4Map){.formula = (id)}); \
    }
T4_PLAIN_ACTIVATIONS(DEFINE_PUBLIC)
T4_PLAIN_FUNCTIONS(DEFINE_PUBLIC)

Tensor4D *t4_pow(Tensor4D *x, double exponent) {
    return t4_apply_function(x, (T4Map){.formula = T4_POW, .p = exponent});
}

Tensor4D *t4_clamp(Tensor4D *x, double low, double high) {
    return t4_apply_function(x, (T4Map){.formula = T4_CLAMP, .p = low, .q = high});
}

bool t4_activation_map(T4Activation activation, double alpha, T4Map *map) {
    if ((unsigned)activation >= T4_ACTIVATION_COUNT)
        return t4_fail("there is no activation number %d", (int)activation);
    if (isnan(alpha))
        alpha = activation == T4_LEAKY_RELU ? 0.01 : 1;
    *map = (T4Map){.formula = (int)activation, .p = alpha};
    return true;
}

Tensor4D *t4_activate(Tensor4D *x, T4Activation activation, double alpha) {
    T4Map function;
    if (!t4_activation_map(activation, alpha, &function))
        return NULL;
    return activation == T4_IDENTITY ? t4_alias(x) : t4_apply_function(x, function);
}

Tensor4D *t4_leaky_relu(Tensor4D *x, double slope) {
    return t4_activate(x, T4_LEAKY_RELU, slope);
}

Tensor4D *t4_elu(Tensor4D *x, double alpha) {
    return t4_activate(x, T4_ELU, alpha);
}

// ---- In place

static bool overwrite(Tensor4D *x, T4Map function) {
    if (!t4_is_float(x->dtype))
        return t4_fail("%s is %s, not floating-point", T4_DIMS(x), t4_dtype_name(x->dtype));
    bool tracked = t4_tracked(x);
    if (tracked && t4_views_a_leaf(x))
        return t4_fail("%s is a leaf that requires gradients, or a view of one", T4_DIMS(x));
    // What stands for the old x: its history, and its values if the slope needs them.
    bool needs_values = tracked && !FUNCTIONS[function.formula].saves_output;
    Tensor4D *before = needs_values ? t4_clone(x) : t4_mark(x);
    Tensor4D *values = t4_bare_alias(x);
    if (!before || !t4_begin_write(values) || !t4_map_into(values, function, values, NULL, NULL) ||
        !record_function(x, before, function))
        return false;
    if (tracked)
        x->rewrites = ++x->storage->rewrites;
    return true;
}

Tensor4D *t4_activate_in_place(Tensor4D *x, T4Activation activation, double alpha) {
    T4Op op;
    if (!t4_op_begin(&op, "activate_in_place", T4_AS_IS, T4_OPERANDS(1, &x)))
        return NULL;
    T4Map function;
    bool done = t4_activation_map(activation, alpha, &function) && overwrite(x, function);
    t4_free(t4_op_end(&op, done ? x : NULL));
    return done ? x : NULL;
}
