// The vector functions against libm's long double ones, in units in the last place.
#include "harness/harness.h"

#include <float.h>

static long double softplus(long double x) {
    return fmaxl(x, 0) + log1pl(expl(-fabsl(x)));
}

static long double sigmoid(long double x) {
    return 1 / (1 + expl(-x));
}

static long double gelu(long double x) {
    return x * erfcl(-x / sqrtl(2)) / 2;
}

static long double elu(long double x) {
    return x > 0 ? x : expm1l(x);
}

static long double rsqrt(long double x) {
    return 1 / sqrtl(x);
}

static Tensor4D *unit_elu(Tensor4D *x) {
    return t4_elu(x, 1);
}

typedef struct {
    const char *name;
    Tensor4D *(*vector)(Tensor4D *x);
    long double (*exact)(long double x);
    double ulps;
    double lowest; // below this the function is tiny, and only its absolute error is small
} Function;

static const Function FUNCTIONS[] = {
    {"exp", t4_exp, expl, 2, -INFINITY},
    {"log", t4_log, logl, 3, -INFINITY},
    {"sqrt", t4_sqrt, sqrtl, 1, -INFINITY},
    {"rsqrt", t4_rsqrt, rsqrt, 2, -INFINITY},
    {"sin", t4_sin, sinl, 3, -INFINITY},
    {"cos", t4_cos, cosl, 3, -INFINITY},
    {"tanh", t4_tanh, tanhl, 4, -INFINITY},
    {"floor", t4_floor, floorl, 0, -INFINITY},
    {"round", t4_round, nearbyintl, 0, -INFINITY},
    {"elu", unit_elu, elu, 3, -INFINITY},
    {"sigmoid", t4_sigmoid, sigmoid, 4, -87},
    {"softplus", t4_softplus, softplus, 6, -INFINITY},
    {"gelu", t4_gelu, gelu, 16, -2},
};

enum { SAMPLES = 6000 };

// Special values, then in turn: small, moderate, near a multiple of pi / 2, and of any size.
static Tensor4D *samples(T4Dtype dtype) {
    static const double special[] = {
        0,       1,       0.5,     1.5,          2.5,          INFINITY,     NAN,
        FLT_MIN, FLT_MAX, DBL_MIN, FLT_TRUE_MIN, DBL_MAX,      88.7,         88.8,
        103,     709.7,   709.8,   745,          0x1p23 - 0.5, 0x1p52 - 0.5, DBL_TRUE_MIN};
    int exponents = dtype == T4_F32 ? FLT_MAX_EXP + FLT_MANT_DIG : DBL_MAX_EXP + DBL_MANT_DIG;
    double values[SAMPLES];
    for (int i = 0; i < SAMPLES / 2; i++) {
        double kinds[] = {random_real(0, 4), random_real(0, 120), M_PI_2 * random_int(1, 2000),
                          ldexp(random_real(1, 2), random_int(-exponents, exponents))};
        values[2 * i] = i < LENGTH(special) ? special[i] : kinds[i % LENGTH(kinds)];
        values[2 * i + 1] = -values[2 * i];
    }
    return tensor_of(values, T4_SHAPE(SAMPLES), dtype);
}

static double ulps_between(double got, long double exact, T4Dtype dtype) {
    double rounded = dtype == T4_F32 ? (float)exact : (double)exact;
    if (!isfinite(rounded) || !isfinite(got))
        return got == rounded || (isnan(got) && isnan(rounded)) ? 0 : INFINITY;
    int exponent = ilogb(fmax(fabs(rounded), dtype == T4_F32 ? FLT_MIN : DBL_MIN));
    int digits = dtype == T4_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    return (double)ldexpl(fabsl(got - exact), digits - 1 - exponent);
}

TEST(functions_are_within_a_few_ulps, .seeds = 2 * LENGTH(FUNCTIONS), .each_isa = true) {
    const Function *function = &FUNCTIONS[test_seed() / 2];
    T4Dtype dtype = test_seed() % 2 ? T4_F64 : T4_F32;
    Tensor4D *input = samples(dtype);
    const double *x = values_of(input), *y = values_of(function->vector(input));
    for (int i = 0; i < SAMPLES; i++) {
        long double exact = function->exact(x[i]);
        double ulps = ulps_between(y[i], exact, dtype);
        bool tiny = x[i] < function->lowest &&
                    fabsl(y[i] - exact) < (dtype == T4_F32 ? FLT_EPSILON : DBL_EPSILON);
        if (ulps > function->ulps && !tiny)
            ck_abort_msg("%s(%.17g) in %s is %.17g, %.1f ulps from %.17Lg", function->name, x[i],
                         t4_dtype_name(dtype), y[i], ulps, exact);
    }
}

// exp(p log x) magnifies the logarithm's rounding by its own size.
TEST(powers_match_libm, .seeds = 2, .each_isa = true) {
    static const double exponents[] = {0, 1, 2, 3, -1, -2, 8, 9, 10, -11, 0.5, -0.5, 1.5, 0.125};
    T4Dtype dtype = test_seed() ? T4_F64 : T4_F32;
    Tensor4D *input = t4_slice(samples(dtype), 0, .stop = 1000);
    const double *x = values_of(input);
    for (int k = 0; k < LENGTH(exponents); k++) {
        const double *y = values_of(t4_pow(input, exponents[k]));
        for (int i = 0; i < t4_numel(input); i++) {
            long double exact = powl(x[i], exponents[k]);
            double allowed = 10 + 3 * fmin(fabs((double)logl(fabsl(exact))), 750);
            if (ulps_between(y[i], exact, dtype) > allowed)
                ck_abort_msg("pow(%.17g, %g) in %s is %.17g, not %.17Lg", x[i], exponents[k],
                             t4_dtype_name(dtype), y[i], exact);
        }
    }
}
