// Functions of each element. Two or more operands are broadcast against each other as in NumPy,
// and must share a dtype and a device. The result keeps the layout of its largest operand.
#ifndef TENSOR4D_ELEMENTWISE_H
#define TENSOR4D_ELEMENTWISE_H

#include "tensor.h"

T4_API_BEGIN

// ---- Activations. At 0 the slope is that of the negative side; NaN goes through.

typedef enum {
    T4_IDENTITY,
    T4_RELU,
    T4_LEAKY_RELU, // alpha is the negative slope, 0.01 by default
    T4_ELU,        // alpha is the depth of the negative side, 1 by default
    T4_TANH,
    T4_SIGMOID,
    T4_SILU,
    T4_GELU,       // the exact one, with erf
    T4_GELU_TANH,  // its tanh approximation
    T4_QUICK_GELU, // x * sigmoid(1.702 x)
    T4_SOFTPLUS,
    T4_ACTIVATION_COUNT
} T4Activation;

// As `alpha`: the activation's own default.
#define T4_DEFAULT_ALPHA NAN

Tensor4D *t4_activate(Tensor4D *x, T4Activation activation, double alpha);
Tensor4D *t4_relu(Tensor4D *x);
Tensor4D *t4_leaky_relu(Tensor4D *x, double slope);
Tensor4D *t4_elu(Tensor4D *x, double alpha);
Tensor4D *t4_tanh(Tensor4D *x);
Tensor4D *t4_sigmoid(Tensor4D *x);
Tensor4D *t4_silu(Tensor4D *x);
Tensor4D *t4_gelu(Tensor4D *x);
Tensor4D *t4_gelu_tanh(Tensor4D *x);
Tensor4D *t4_quick_gelu(Tensor4D *x);
Tensor4D *t4_softplus(Tensor4D *x);

// The in-place form of any activation: overwrites x, extends its history and returns the same
// handle. A leaf that requires gradients is refused, and so is later use of x's other views.
Tensor4D *t4_activate_in_place(Tensor4D *x, T4Activation activation, double alpha);

// act(x * out_scale + addend + bias) * gain, clamped to +-clamp, in one pass over x [N, C, ...].
// Convolutions and linear maps take the same options, and apply them as they write their output.
typedef struct {
    Tensor4D *out_scale; // [N, C]
    Tensor4D *addend;    // broadcasts to the output: a residual, or noise
    Tensor4D *bias;      // [C]
    T4Activation act;
    double alpha, gain, clamp;
} T4BiasActOptions;

#define T4_BIAS_ACT_DEFAULTS .alpha = T4_DEFAULT_ALPHA, .gain = 1, .clamp = INFINITY
#define T4_BIAS_ACT_OPTIONS(...) T4_OPTIONS(T4BiasActOptions, T4_BIAS_ACT_DEFAULTS, __VA_ARGS__)
T4BiasActOptions t4_bias_act_defaults(void);

#define t4_bias_act(x, ...) t4_bias_act_with(x, T4_BIAS_ACT_OPTIONS(__VA_ARGS__))
Tensor4D *t4_bias_act_with(Tensor4D *x, T4BiasActOptions options);

// Zeroes each element with probability p and scales the rest by 1 / (1 - p). The random numbers
// are dealt in memory order, so the mask depends on x's layout.
Tensor4D *t4_dropout(Tensor4D *x, double p);

// ---- Functions of floating-point tensors

Tensor4D *t4_exp(Tensor4D *x);
Tensor4D *t4_log(Tensor4D *x);
Tensor4D *t4_sqrt(Tensor4D *x);
Tensor4D *t4_rsqrt(Tensor4D *x);
Tensor4D *t4_reciprocal(Tensor4D *x);
Tensor4D *t4_sin(Tensor4D *x);
Tensor4D *t4_cos(Tensor4D *x);
Tensor4D *t4_pow(Tensor4D *x, double exponent);
Tensor4D *t4_div(Tensor4D *a, Tensor4D *b);
Tensor4D *t4_div_scalar(Tensor4D *x, double divisor);
// a + weight * (b - a)
Tensor4D *t4_lerp(Tensor4D *a, Tensor4D *b, Tensor4D *weight);

// ---- Functions that take integer tensors too, with whole scalars

Tensor4D *t4_add(Tensor4D *a, Tensor4D *b);
Tensor4D *t4_sub(Tensor4D *a, Tensor4D *b);
Tensor4D *t4_mul(Tensor4D *a, Tensor4D *b);
Tensor4D *t4_add_scalar(Tensor4D *x, double value);
Tensor4D *t4_sub_scalar(Tensor4D *x, double value);
Tensor4D *t4_mul_scalar(Tensor4D *x, double value);
// x * scale + shift
Tensor4D *t4_affine(Tensor4D *x, double scale, double shift);
Tensor4D *t4_neg(Tensor4D *x);
Tensor4D *t4_square(Tensor4D *x);
Tensor4D *t4_abs(Tensor4D *x);
Tensor4D *t4_sign(Tensor4D *x);
Tensor4D *t4_floor(Tensor4D *x);
// Halves go to the even neighbour.
Tensor4D *t4_round(Tensor4D *x);
// Use -INFINITY or INFINITY for an open side.
Tensor4D *t4_clamp(Tensor4D *x, double low, double high);
// NaN wins. Equal operands share the gradient.
Tensor4D *t4_minimum(Tensor4D *a, Tensor4D *b);
Tensor4D *t4_maximum(Tensor4D *a, Tensor4D *b);

// Comparisons give 1 or 0 in their operands' dtype, ready to be used as a mask.
Tensor4D *t4_eq(Tensor4D *a, Tensor4D *b);
Tensor4D *t4_ne(Tensor4D *a, Tensor4D *b);
Tensor4D *t4_lt(Tensor4D *a, Tensor4D *b);
Tensor4D *t4_le(Tensor4D *a, Tensor4D *b);
Tensor4D *t4_gt(Tensor4D *a, Tensor4D *b);
Tensor4D *t4_ge(Tensor4D *a, Tensor4D *b);
// a where the condition, of any dtype, is not zero, and b elsewhere.
Tensor4D *t4_where(Tensor4D *condition, Tensor4D *a, Tensor4D *b);

T4_API_END

#endif
