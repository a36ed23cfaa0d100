// Arithmetic with broadcasting, comparisons and selection.
#include "ops/op.h"

// Gives input i its gradient, summed over the axes along which it was broadcast.
#define GIVE(i, grad) \
    (pass->input_grads[i] = pass->needed[i] ? t4_sum_to(grad, pass->shapes[i]) : NULL)

// Maps a gradient in place, which only an expendable one allows.
static Tensor4D *overwritten(Tensor4D *grad, T4Map map, const Tensor4D *other) {
    return t4_map_into(grad, map, grad, other, NULL) ? grad : NULL;
}

// ---- With a scalar

static void scalar_backward(T4Backward *pass) {
    T4Map map = *(const T4Map *)pass->attributes;
    map.q = -0.0;
    if (map.p == 1)
        pass->input_grads[0] = pass->grad;
    else if (t4_is_expendable(pass->grad))
        pass->input_grads[0] = overwritten(pass->grad, map, NULL);
    else if (map.formula == T4_DIV_SCALAR)
        pass->input_grads[0] = t4_div_scalar(pass->grad, map.p);
    else
        pass->input_grads[0] = t4_mul_scalar(pass->grad, map.p);
}

static Tensor4D *with_scalars(const char *name, Tensor4D *x, T4Combination formula, double p,
                              double q) {
    T4Op op;
    bool whole = formula == T4_AFFINE && p == floor(p) && q == floor(q);
    if (!t4_op_begin(&op, name, whole ? T4_NUMBERS : T4_FLOATS, T4_OPERANDS(1, &x)))
        return NULL;
    T4Map map = {T4_MAP_COMBINE, (int)formula, p, q};
    return t4_op_end(&op, t4_record(t4_map(map, x, NULL, NULL),
                                    &(T4Record){name, scalar_backward, {x}, T4_ATTRIBUTES(map)}));
}

Tensor4D *t4_affine(Tensor4D *x, double scale, double shift) {
    return with_scalars("affine", x, T4_AFFINE, scale, shift);
}

Tensor4D *t4_add_scalar(Tensor4D *x, double value) {
    return with_scalars("add_scalar", x, T4_AFFINE, 1, value);
}

Tensor4D *t4_sub_scalar(Tensor4D *x, double value) {
    return with_scalars("sub_scalar", x, T4_AFFINE, 1, -value);
}

// Adding -0 changes nothing, not even a zero's sign.
Tensor4D *t4_mul_scalar(Tensor4D *x, double value) {
    return with_scalars("mul_scalar", x, T4_AFFINE, value, -0.0);
}

Tensor4D *t4_neg(Tensor4D *x) {
    return with_scalars("neg", x, T4_AFFINE, -1, -0.0);
}

Tensor4D *t4_div_scalar(Tensor4D *x, double divisor) {
    return with_scalars("div_scalar", x, T4_DIV_SCALAR, divisor, 0);
}

// ---- Of two tensors

static void add_backward(T4Backward *pass) {
    GIVE(0, pass->grad);
    GIVE(1, pass->grad);
}

static void sub_backward(T4Backward *pass) {
    GIVE(0, pass->grad);
    if (pass->needed[1])
        GIVE(1, t4_neg(t4_sum_to(pass->grad, pass->shapes[1])));
}

// The first factor, which is usually the larger, comes last and may then take the gradient's place.
static void mul_backward(T4Backward *pass) {
    Tensor4D *grad = pass->grad, *b = pass->saved[1];
    GIVE(1, t4_mul(grad, pass->saved[0]));
    GIVE(0,
         t4_is_expendable(grad) ? overwritten(grad, t4_combination(T4_MUL), b) : t4_mul(grad, b));
}

static void div_backward(T4Backward *pass) {
    Tensor4D *a = pass->saved[0], *b = pass->saved[1];
    Tensor4D *scaled = t4_div(pass->grad, b);
    GIVE(0, scaled);
    if (!pass->needed[1] || !scaled)
        return;
    if (!t4_is_recording())
        GIVE(1, t4_map(t4_combination(T4_DIVISOR_GRAD), scaled, a, b));
    else
        GIVE(1, t4_neg(t4_div(t4_sum_to(t4_mul(scaled, a), b->shape), b)));
}

static void unless_less_backward(T4Backward *pass);

// The winner gets the gradient, and a tie gives each half.
static Tensor4D *unless_less(Tensor4D *grad, Tensor4D *own, Tensor4D *rival) {
    return t4_record(t4_map(t4_combination(T4_UNLESS_LESS), grad, own, rival),
                     &(T4Record){"share", unless_less_backward, {grad}, .saved = {own, rival}});
}

static void unless_less_backward(T4Backward *pass) {
    GIVE(0, unless_less(pass->grad, pass->saved[0], pass->saved[1]));
}

static void minimum_backward(T4Backward *pass) {
    GIVE(0, unless_less(pass->grad, pass->saved[1], pass->saved[0]));
    GIVE(1, unless_less(pass->grad, pass->saved[0], pass->saved[1]));
}

static void maximum_backward(T4Backward *pass) {
    GIVE(0, unless_less(pass->grad, pass->saved[0], pass->saved[1]));
    GIVE(1, unless_less(pass->grad, pass->saved[1], pass->saved[0]));
}

static Tensor4D *binary(const char *name, T4Combination formula, Tensor4D *a, Tensor4D *b,
                        void (*backward)(T4Backward *pass)) {
    T4Op op;
    if (!t4_op_begin(&op, name, formula == T4_DIV ? T4_FLOATS : T4_NUMBERS, T4_OPERANDS(2, &a, &b)))
        return NULL;
    Tensor4D *out = t4_map(t4_combination(formula), a, b, NULL);
    T4Record record = {name, backward, .inputs = {a, b}};
    bool selects = formula == T4_MINIMUM || formula == T4_MAXIMUM;
    if (selects || ((formula == T4_MUL || formula == T4_DIV) && t4_tracked(b)))
        record.saved[0] = a;
    if (selects || formula == T4_DIV || (formula == T4_MUL && t4_tracked(a)))
        record.saved[1] = b;
    return t4_op_end(&op, backward ? t4_record(out, &record) : out);
}

Tensor4D *t4_add(Tensor4D *a, Tensor4D *b) {
    return binary("add", T4_ADD, a, b, add_backward);
}

Tensor4D *t4_sub(Tensor4D *a, Tensor4D *b) {
    return binary("sub", T4_SUB, a, b, sub_backward);
}

Tensor4D *t4_mul(Tensor4D *a, Tensor4D *b) {
    return binary("mul", T4_MUL, a, b, mul_backward);
}

Tensor4D *t4_div(Tensor4D *a, Tensor4D *b) {
    return binary("div", T4_DIV, a, b, div_backward);
}

Tensor4D *t4_minimum(Tensor4D *a, Tensor4D *b) {
    return binary("minimum", T4_MINIMUM, a, b, minimum_backward);
}

Tensor4D *t4_maximum(Tensor4D *a, Tensor4D *b) {
    return binary("maximum", T4_MAXIMUM, a, b, maximum_backward);
}

Tensor4D *t4_eq(Tensor4D *a, Tensor4D *b) {
    return binary("eq", T4_EQ, a, b, NULL);
}

Tensor4D *t4_ne(Tensor4D *a, Tensor4D *b) {
    return binary("ne", T4_NE, a, b, NULL);
}

Tensor4D *t4_lt(Tensor4D *a, Tensor4D *b) {
    return binary("lt", T4_LT, a, b, NULL);
}

Tensor4D *t4_le(Tensor4D *a, Tensor4D *b) {
    return binary("le", T4_LE, a, b, NULL);
}

Tensor4D *t4_gt(Tensor4D *a, Tensor4D *b) {
    return binary("gt", T4_LT, b, a, NULL);
}

Tensor4D *t4_ge(Tensor4D *a, Tensor4D *b) {
    return binary("ge", T4_LE, b, a, NULL);
}

// ---- Of three

static void where_backward(T4Backward *pass) {
    Tensor4D *mask = pass->saved[0], *zero = t4_empty(T4_SCALAR, mask->dtype, mask->device);
    t4_fill_values(zero, 0);
    GIVE(0, t4_where(mask, pass->grad, zero));
    GIVE(1, t4_where(mask, zero, pass->grad));
}

// The condition in another dtype. A tiny f64 would round to 0, so it goes by its sign.
static Tensor4D *as_mask(Tensor4D *condition, T4Dtype dtype) {
    Tensor4D *mask = t4_detach(condition);
    return t4_cast(t4_dtype(mask) == T4_F64 && dtype != T4_F64 ? t4_sign(mask) : mask, dtype);
}

Tensor4D *t4_where(Tensor4D *condition, Tensor4D *a, Tensor4D *b) {
    T4Op op;
    if (!t4_op_begin(&op, "where", T4_NUMBERS, T4_OPERANDS(2, &a, &b)))
        return NULL;
    Tensor4D *mask = as_mask(condition, a->dtype);
    if (mask && mask->device != a->device)
        return t4_op_fail(&op, "condition %s and values %s are on different devices", T4_DIMS(mask),
                          T4_DIMS(a));
    Tensor4D *out = t4_map(t4_combination(T4_WHERE), mask, a, b);
    return t4_op_end(&op, t4_record(out, &(T4Record){"where", where_backward, .inputs = {a, b},
                                                     .saved = {mask}}));
}

static void lerp_backward(T4Backward *pass) {
    Tensor4D *a = pass->saved[0], *b = pass->saved[1], *weight = pass->saved[2];
    GIVE(0, t4_mul(pass->grad, t4_affine(weight, -1, 1)));
    GIVE(1, t4_mul(pass->grad, weight));
    GIVE(2, t4_mul(pass->grad, t4_sub(b, a)));
}

Tensor4D *t4_lerp(Tensor4D *a, Tensor4D *b, Tensor4D *weight) {
    T4Op op;
    if (!t4_op_begin(&op, "lerp", T4_FLOATS, T4_OPERANDS(3, &a, &b, &weight)))
        return NULL;
    bool needs_ends = t4_tracked(weight);
    T4Record record = {"lerp", lerp_backward, .inputs = {a, b, weight},
                       .saved = {needs_ends ? a : NULL, needs_ends ? b : NULL, weight}};
    return t4_op_end(&op, t4_record(t4_map(t4_combination(T4_LERP), a, b, weight), &record));
}
