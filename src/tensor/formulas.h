// The formula of each row in functions.h, shared by all back ends. It has no include guard, since a
// back end may include it once for each precision. The includer provides:
//
//   real, vec    a number, and what a formula works on: a SIMD vector, or again a number
//   FORMULA      a function's qualifiers
//   splat(r)     a vec of one number
//   pick(c,a,b)  a where the comparison c holds, else b
//   v_abs v_floor v_round v_sqrt v_exp v_expm1 v_log v_log1p v_pow v_sin v_cos v_tanh v_erfc
//
// Comparisons are written so that NaN takes the branch that passes it on.

// NOLINTBEGIN(misc-unused-parameters,misc-redundant-expression): one signature; x != x finds NaN
#define T4_UNUSED __attribute__((unused))
#define VALUE(name) FORMULA vec name##_value(vec x, T4_UNUSED real p, T4_UNUSED real q)
#define SLOPE_AT(name, saved) \
    FORMULA vec name##_slope(T4_UNUSED vec saved, T4_UNUSED real p, T4_UNUSED real q)
#define COMBINE(name)                                                                \
    FORMULA vec name##_of(vec a, T4_UNUSED vec b, T4_UNUSED vec c, T4_UNUSED real p, \
                          T4_UNUSED real q)

// clang-format off

// ---- Activations

VALUE(identity) { return x; }
SLOPE_AT(identity, y) { return splat(1); }

VALUE(relu) { return pick(x <= 0, splat(0), x); }
SLOPE_AT(relu, y) { return pick(y <= 0, splat(0), splat(1)); }

VALUE(leaky_relu) { return pick(x <= 0, x * p, x); }
SLOPE_AT(leaky_relu, x) { return pick(x <= 0, splat(p), splat(1)); }

VALUE(elu) { return pick(x <= 0, p * v_expm1(x), x); }
SLOPE_AT(elu, x) { return pick(x > 0, splat(1), p * v_exp(x)); }

VALUE(tanh) { return v_tanh(x); }
SLOPE_AT(tanh, y) { return 1 - y * y; }

FORMULA vec logistic(vec x) { return 1 / (1 + v_exp(-x)); }

VALUE(sigmoid) { return logistic(x); }
SLOPE_AT(sigmoid, y) { return y * (1 - y); }

VALUE(silu) { return x / (1 + v_exp(-x)); }
SLOPE_AT(silu, x) {
    vec gate = logistic(x);
    return gate * (1 + x * (1 - gate));
}

FORMULA vec erfc_argument(vec x) { return x * (real)-0.70710678118654752; }

VALUE(gelu) { return (real)0.5 * x * v_erfc(erfc_argument(x)); }
SLOPE_AT(gelu, x) {
    vec z = erfc_argument(x); // v_erfc() has the same exponential, which is then computed once
    return (real)0.5 * v_erfc(z) + x * (real)T4_NORMAL_PEAK * v_exp(-z * z);
}

FORMULA vec gelu_gate(vec x) {
    return logistic(x * ((real)T4_GELU_LINEAR + (real)T4_GELU_CUBIC * x * x));
}

VALUE(gelu_tanh) { return x * gelu_gate(x); }
SLOPE_AT(gelu_tanh, x) {
    vec gate = gelu_gate(x);
    vec flank = x * gate * (1 - gate); // 0 far out, before any power of x can overflow
    return gate + flank * (real)T4_GELU_LINEAR + flank * x * x * (real)(3 * T4_GELU_CUBIC);
}

VALUE(quick_gelu) { return x * logistic(x * (real)T4_QUICK_GELU_SCALE); }
SLOPE_AT(quick_gelu, x) { return silu_slope(x * (real)T4_QUICK_GELU_SCALE, p, q); }

VALUE(softplus) { return relu_value(x, p, q) + v_log1p(v_exp(-v_abs(x))); }
SLOPE_AT(softplus, x) { return logistic(x); }

// ---- Other functions of one tensor

VALUE(exp) { return v_exp(x); }
SLOPE_AT(exp, y) { return y; }

VALUE(log) { return v_log(x); }
SLOPE_AT(log, x) { return 1 / x; }

VALUE(sqrt) { return v_sqrt(x); }
SLOPE_AT(sqrt, y) { return (real)0.5 / y; }

VALUE(rsqrt) { return 1 / v_sqrt(x); }
SLOPE_AT(rsqrt, y) { return (real)-0.5 * y * y * y; }

VALUE(reciprocal) { return 1 / x; }
SLOPE_AT(reciprocal, y) { return -y * y; }

VALUE(sin) { return v_sin(x); }
SLOPE_AT(sin, x) { return v_cos(x); }

VALUE(cos) { return v_cos(x); }
SLOPE_AT(cos, x) { return -v_sin(x); }

VALUE(square) { return x * x; }
SLOPE_AT(square, x) { return x + x; }

VALUE(sign) { return pick(x > 0, splat(1), pick(x < 0, splat(-1), x)); }
SLOPE_AT(sign, y) { return splat(0); }

VALUE(abs) { return v_abs(x); }
SLOPE_AT(abs, x) { return sign_value(x, p, q); }

VALUE(floor) { return v_floor(x); }
SLOPE_AT(floor, y) { return splat(0); }

VALUE(round) { return v_round(x); }
SLOPE_AT(round, y) { return splat(0); }

VALUE(pow) { return v_pow(x, p); }
SLOPE_AT(pow, x) { return p == 0 ? splat(0) : p * v_pow(x, p - 1); }

VALUE(clamp) {
    vec raised = pick(x < p, splat(p), x);
    return pick(raised > q, splat(q), raised);
}
SLOPE_AT(clamp, x) { return pick(x >= p, pick(x <= q, splat(1), splat(0)), splat(0)); }

// An epilogue's activation: a leaky ReLU with slope p >= 0, clamped to +-q.
VALUE(leaky_clamp) {
    return clamp_value(p == 0 ? relu_value(x, p, q) : leaky_relu_value(x, p, q), -q, q);
}
SLOPE_AT(leaky_clamp, y) { return pick(v_abs(y) >= q, splat(0), leaky_relu_slope(y, p, q)); }

// How every backward pass applies a slope. Where it is 0 nothing passes, not even an infinity, so
// that sqrt(relu(x)) has a gradient for negative x.
FORMULA vec through_slope(vec grad, vec slope) { return pick(slope == 0, splat(0), grad * slope); }

// ---- Combinations

COMBINE(affine) { return a * p + q; }
COMBINE(div_scalar) { return a / p; }
COMBINE(add) { return a + b; }
COMBINE(sub) { return a - b; }
COMBINE(mul) { return a * b; }
COMBINE(div) { return a / b; }
COMBINE(minimum) { return pick(a != a, a, pick(a < b, a, b)); }
COMBINE(maximum) { return pick(a != a, a, pick(a > b, a, b)); }
COMBINE(eq) { return pick(a == b, splat(1), splat(0)); }
COMBINE(ne) { return pick(a != b, splat(1), splat(0)); }
COMBINE(lt) { return pick(a < b, splat(1), splat(0)); }
COMBINE(le) { return pick(a <= b, splat(1), splat(0)); }
COMBINE(where) { return pick(a != 0, b, c); }
// From the nearer end, so that weights 0 and 1 give the ends exactly.
COMBINE(lerp) { return pick(c < (real)0.5, a + c * (b - a), b - (1 - c) * (b - a)); }

// ---- Fused combinations

// The gradient of b / c in c, where `a` is its gradient in b.
COMBINE(divisor_grad) { return -(a * b) / c; }
// The gradient `a` of maximum(b, c) as far as it goes to b.
COMBINE(unless_less) { return pick(b < c, splat(0), pick(b == c, a * (real)0.5, a)); }

// Losses of `a` for the target b, and their slopes in `a` times c * p.
COMBINE(squared_error) { return (a - b) * (a - b); }
COMBINE(squared_error_grad) { return through_slope(c * p, 2 * (a - b)); }
COMBINE(absolute_error) { return v_abs(a - b); }
COMBINE(absolute_error_grad) { return through_slope(c * p, sign_value(a - b, p, q)); }
// Binary cross entropy, in forms that do not cancel where the logit is confidently right.
COMBINE(logit_error) { return pick(a > 0, 1 - b, -b) * a + v_log1p(v_exp(-v_abs(a))); }
COMBINE(logit_error_grad) {
    vec odds = v_exp(-v_abs(a)), doubt = odds / (1 + odds);
    return through_slope(c * p, pick(a > 0, 1 - b - doubt, doubt - b));
}

// activation(a) * b, and its slope in `a` times c.
#define GATE(name)                                              \
    COMBINE(gated_##name) { return name##_value(a, p, q) * b; } \
    COMBINE(gated_##name##_grad) { return through_slope(b * c, name##_slope(a, p, q)); }
GATE(gelu)
GATE(gelu_tanh)
GATE(silu)

// clang-format on
// NOLINTEND(misc-unused-parameters,misc-redundant-expression)

#undef VALUE
#undef SLOPE_AT
#undef COMBINE
#undef GATE
