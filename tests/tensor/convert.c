// f16 and bf16 over all their bit patterns, against the formats' definitions.
#include "harness/harness.h"

enum { PATTERNS = 1 << 16, SIGN = 1 << 15 };

typedef struct {
    T4Dtype dtype;
    int fraction_bits, bias, infinity;
} Format;

static const Format FORMATS[] = {{T4_F16, 10, 15, 0x7C00}, {T4_BF16, 7, 127, 0x7F80}};

// Takes infinity's pattern for the power of two that it would be.
static double magnitude_of(Format format, int bits) {
    int exponent = bits >> format.fraction_bits;
    double fraction = ldexp(bits - (exponent << format.fraction_bits), -format.fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - format.bias)
                    : ldexp(fraction, 1 - format.bias);
}

static double value_of(Format format, int bits) {
    int unsigned_bits = bits & ~SIGN;
    double special = unsigned_bits == format.infinity ? INFINITY : NAN;
    double size = unsigned_bits < format.infinity ? magnitude_of(format, unsigned_bits) : special;
    return bits & SIGN ? -size : size;
}

TEST(every_pattern_widens_exactly, .seeds = LENGTH(FORMATS), .each_isa = true) {
    Format format = FORMATS[test_seed()];
    uint16_t *patterns = test_allocate(PATTERNS, sizeof *patterns);
    double *want = test_allocate(PATTERNS, sizeof *want);
    for (int bits = 0; bits < PATTERNS; bits++) {
        patterns[bits] = bits;
        want[bits] = value_of(format, bits);
    }
    Tensor4D *halves = t4_from_array(patterns, T4_SHAPE(PATTERNS), .dtype = format.dtype);
    Tensor4D *expected = t4_from_array(want, T4_SHAPE(PATTERNS), .dtype = T4_F64);
    assert_equal(t4_cast(halves, T4_F32), expected);
    assert_equal(t4_cast(halves, T4_F64), expected);
    assert_equal(t4_cast(expected, format.dtype), expected);
    ck_assert(signbit(values_of(t4_cast(expected, format.dtype))[SIGN]));
}

// Every midpoint between neighbours, and the f32 values just beside it.
TEST(narrowing_rounds_to_nearest_even, .seeds = LENGTH(FORMATS), .each_isa = true) {
    Format format = FORMATS[test_seed()];
    T4Shape shape = T4_SHAPE(format.infinity, 3);
    float(*probes)[3] = test_allocate(format.infinity, sizeof *probes);
    double(*want)[3] = test_allocate(format.infinity, sizeof *want);
    for (int bits = 0; bits < format.infinity; bits++) {
        float middle = (float)((magnitude_of(format, bits) + magnitude_of(format, bits + 1)) / 2);
        probes[bits][0] = nextafterf(middle, 0);
        probes[bits][1] = middle;
        probes[bits][2] = nextafterf(middle, INFINITY);
        want[bits][0] = value_of(format, bits);
        want[bits][1] = value_of(format, bits + bits % 2);
        want[bits][2] = value_of(format, bits + 1);
    }
    Tensor4D *x = t4_from_array(probes, shape);
    Tensor4D *expected = t4_from_array(want, shape, .dtype = T4_F64);
    assert_equal(t4_cast(x, format.dtype), expected);
    assert_equal(t4_cast(t4_neg(x), format.dtype), t4_neg(expected));
}

TEST(a_nan_with_any_payload_stays_nan, .each_isa = true) {
    const uint32_t nans[] = {0x7F800001, 0x7FFFFFFF, 0xFF800001, 0xFFFFFFFF};
    for (int i = 0; i < LENGTH(FORMATS); i++)
        assert_values(t4_cast(t4_from_array(nans, T4_SHAPE(4)), FORMATS[i].dtype), NAN, NAN, NAN,
                      NAN);
}

TEST(integers_cut_off_fractions_and_wrap, .each_isa = true) {
    Tensor4D *x = VECTOR(2.9, -2.9, NAN, 200, 300, -1);
    assert_equal(t4_cast(x, T4_I64), VECTOR(2, -2, 0, 200, 300, -1));
    assert_equal(t4_cast(x, T4_I8), VECTOR(2, -2, 0, -56, 44, -1));
    assert_equal(t4_cast(x, T4_U8), VECTOR(2, 254, 0, 200, 44, 255));
}

TEST(copies_keep_every_bit_of_an_i64, .each_isa = true) {
    // The first two would be signalling NaNs as f64.
    const int64_t values[] = {0x7FF0000000000001, -0xFFFFFFFFFFFFF, INT64_MAX, INT64_MIN + 1};
    Tensor4D *column = t4_from_array(values, T4_SHAPE(4, 1), .dtype = T4_I64);
    Tensor4D *spread = t4_contiguous(t4_expand(column, T4_SHAPE(4, 20)));
    int64_t got[20][4];
    assert_succeeds(t4_to_array(t4_transpose(spread, 0, 1), got, T4_I64, 80));
    ck_assert_mem_eq(got[19], values, sizeof values);
}
