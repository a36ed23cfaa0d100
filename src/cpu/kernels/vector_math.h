// Elementary functions of whole vectors, within a few units in the last place, and the shared
// formulas built on them. Series are Taylor's, cut where the precision ends.
#ifndef T4_CPU_VECTOR_MATH_H
#define T4_CPU_VECTOR_MATH_H

#include "cpu/kernels/simd.h"
#include "tensor/functions.h"

// c[0] + c[1] x + ... with `count` terms.
INLINE vec polynomial(vec x, const double *c, int count) {
    vec sum = splat((real)c[count - 1]);
    UNROLL
    for (int i = count - 2; i >= 0; i--)
        sum = sum * x + (real)c[i];
    return sum;
}

INLINE uvec sign_of(vec x) {
    return (uvec)x & (uvec)splat((real)-0.0);
}

INLINE vec flip_sign(vec x, uvec sign) {
    return (vec)((uvec)x ^ sign);
}

INLINE vec v_abs(vec x) {
    return flip_sign(x, sign_of(x));
}

INLINE vec v_round(vec x) {
    const real whole_from = BY_PRECISION(0x1p23F, 0x1p52);
    vec size = v_abs(x);
    return pick(size < whole_from, flip_sign(size + whole_from - whole_from, sign_of(x)), x);
}

INLINE vec v_floor(vec x) {
    vec nearest = v_round(x);
    return pick(nearest > x, nearest - 1, nearest);
}

// ---- Exponentials and logarithms

// ln 2 in two parts. The first is short enough for its multiples to be exact.
#define LN2_HIGH ((real)BY_PRECISION(0x1.62ep-1, 0x1.62e42feep-1))
#define LN2_LOW ((real)BY_PRECISION(3.1946184945309417e-5, 1.9082149292705877e-10))

// exp(x) = 2^n (1 + result)
INLINE vec reduced_expm1(vec x, vec *n) {
    static const double series[] = {1.0 / 2,        1.0 / 6,         1.0 / 24,
                                    1.0 / 120,      1.0 / 720,       1.0 / 5040,
                                    1.0 / 40320,    1.0 / 362880,    1.0 / 3628800,
                                    1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};
    const real beyond_range = BY_PRECISION(110, 760);
    x = at_most(at_least(x, splat(-beyond_range)), splat(beyond_range));
    *n = x * (real)M_LOG2E + ROUNDER - ROUNDER;
    vec r = x - *n * LN2_HIGH - *n * LN2_LOW;
    return r + r * r * polynomial(r, series, BY_PRECISION(6, 12));
}

INLINE vec v_exp(vec x) {
    vec n, fraction = reduced_expm1(x, &n);
    return scale_by_power_of_two(1 + fraction, n);
}

// For x <= 0, where nothing can overflow.
INLINE vec v_expm1(vec x) {
    vec n, fraction = reduced_expm1(x, &n);
    vec power = scale_by_power_of_two(splat(1), n);
    return power * fraction + (power - 1);
}

INLINE vec v_tanh(vec x) {
    vec below_one = v_expm1(-2 * v_abs(x));
    return flip_sign(v_abs(below_one / (below_one + 2)), sign_of(x));
}

// With x = 2^n m and m near 1, log m = 2 atanh((m - 1) / (m + 1)).
INLINE vec v_log(vec x) {
    static const double series[] = {2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11,
                                    2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21};
    ivec subnormal = x < BY_PRECISION(FLT_MIN, DBL_MIN);
    uvec bits = (uvec)pick(subnormal, x * (real)0x1p60, x);
    uvec exponent = (uvec)((ivec)(bits - (uvec)splat((real)M_SQRT1_2)) >> (int)MANTISSA_BITS);
    vec m = (vec)(bits - (exponent << (int)MANTISSA_BITS));
    vec n = (vec)(exponent + (uvec)splat(ROUNDER)) - ROUNDER - pick(subnormal, splat(60), splat(0));
    vec s = (m - 1) / (m + 1);
    vec log_m = s * s * s * polynomial(s * s, series, BY_PRECISION(4, 10)) + 2 * s;
    vec result = n * LN2_HIGH + (n * LN2_LOW + log_m);
    vec not_positive = pick(x == 0, splat(-INFINITY), splat(NAN));
    return pick(x > 0, pick(x < (real)INFINITY, result, x), not_positive);
}

// Corrects for the rounding of 1 + x.
INLINE vec v_log1p(vec x) {
    vec sum = 1 + x;
    return pick(sum == 1, x, v_log(sum) * x / (sum - 1));
}

INLINE vec v_pow(vec x, real exponent) {
    if (exponent >= -8 && exponent <= 8 && exponent == (real)(int)exponent) {
        vec product = splat(1), factor = exponent < 0 ? 1 / x : x;
        for (int left = (int)(exponent < 0 ? -exponent : exponent); left > 0; left--)
            product *= factor;
        return product;
    }
    vec half = splat(exponent / 2);
    vec size = v_exp(exponent * v_log(v_abs(x)));
    vec of_whole = pick(v_round(half) == half, size, flip_sign(size, sign_of(x)));
    vec of_fraction = pick((x < 0) & (x > (real)-INFINITY), splat(NAN), size);
    return pick(v_round(half + half) == half + half, of_whole, of_fraction);
}

// erfc(x) = exp(-x^2) t P(2 t - 1) with t = 1 / (1 + x / 2), where P is a Chebyshev fit on [-1, 1].
INLINE vec v_erfc(vec x) {
#if T4_BITS == 32
    static const double fit[] = {0.510791353,     0.343580313,     0.139735946,   0.0182217491,
                                 -0.0107533109,   -0.00324373307,  0.00153384704, 0.000431040022,
                                 -0.000304719086, -3.67643616e-05, 4.42884147e-05};
#else
    static const double fit[] = {
        0.5107913526210115,      0.34358034220690531,    0.13973604627801434,
        0.01822111575344406,     -0.010755330944017011,  -0.0032395925341297785,
        0.0015453060137318342,   0.00041864803692931907, -0.00033153657308598259,
        -1.7185781852311767e-05, 7.2234167592393888e-05, -1.7074025151708481e-05,
        -1.0842910058395442e-05, 8.0586546141389298e-06, -5.7782229817987803e-07,
        -1.8167079024791187e-06, 1.0308565838096152e-06, -1.1319613509521392e-08,
        -3.2654749792003861e-07, 1.7630181517105487e-07, 3.6201683260938793e-08,
        -6.8180765990655683e-08, 6.4435979250466531e-09, 1.2683080316045675e-08,
        -1.8983185717900798e-09, -9.7431157549140815e-10};
#endif
    vec t = 2 / (2 + v_abs(x));
    vec tail = v_exp(-x * x) * t * polynomial(2 * t - 1, fit, sizeof fit / sizeof *fit);
    return pick(x < 0, 2 - tail, tail);
}

// ---- Sines

// Beyond this, multiples of the parts of pi below are no longer exact.
#define LARGEST_REDUCED_ANGLE ((real)BY_PRECISION(4e4, 1e8))

// x - turns * pi
INLINE vec reduced_angle(vec x, vec turns) {
#if T4_BITS == 32
    static const double pi[] = {0x1.92p+1, 0x1.fbp-11, 0x1.51p-21, 0x1.0b4611a626331p-33};
#else
    static const double pi[] = {0x1.921fb5p+1, 0x1.110b46p-25, 0x1.1a6263p-53,
                                0x1.8a2e03707344ap-80};
#endif
    UNROLL
    for (int i = 0; i < 4; i++)
        x -= turns * (real)pi[i];
    return x;
}

// For angles within +-pi / 2.
INLINE vec small_sin(vec x) {
    static const double series[] = {-1.0 / 6,
                                    1.0 / 120,
                                    -1.0 / 5040,
                                    1.0 / 362880,
                                    -1.0 / 39916800,
                                    1.0 / 6227020800,
                                    -1.0 / 1307674368000,
                                    1.0 / 355687428096000,
                                    -1.0 / 121645100408832000.0,
                                    1.0 / 51090942171709440000.0};
    return x + x * (x * x) * polynomial(x * x, series, BY_PRECISION(6, 10));
}

static __attribute__((noinline, cold, unused)) vec each_lane(double (*function)(double), vec x) {
    for (int i = 0; i < LANE_COUNT; i++)
        x[i] = (real)function(x[i]);
    return x;
}

// Huge angles, which are rare, go to libm.
INLINE vec mend_huge_angles(vec result, vec x, double (*function)(double)) {
    ivec huge = v_abs(x) > LARGEST_REDUCED_ANGLE;
    return any_lane(huge) ? pick(huge, each_lane(function, x), result) : result;
}

INLINE vec v_sin(vec x) {
    vec turns = x * (real)M_1_PI + ROUNDER;
    vec result =
        flip_sign(small_sin(reduced_angle(x, turns - ROUNDER)), (uvec)turns << (T4_BITS - 1));
    return mend_huge_angles(result, x, sin);
}

INLINE vec v_cos(vec x) {
    vec turns = x * (real)M_1_PI + (real)0.5 + ROUNDER;
    vec result = small_sin(reduced_angle(x, turns - ROUNDER - (real)0.5));
    return mend_huge_angles(flip_sign(result, (uvec)turns << (T4_BITS - 1)), x, cos);
}

#define FORMULA INLINE
#include "tensor/formulas.h"

#endif
