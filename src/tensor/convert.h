// Conversions between dtypes, shared by all back ends. They have no branches that a compiler cannot
// turn into selects, so that loops over them vectorise.
#ifndef T4_TENSOR_CONVERT_H
#define T4_TENSOR_CONVERT_H

#include "tensor/portable.h"

#include <stdint.h>
#include <string.h>

T4_PORTABLE uint32_t t4_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

T4_PORTABLE float t4_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

T4_PORTABLE float t4_from_bf16(uint16_t half) {
    return t4_bits_float((uint32_t)half << 16);
}

// Rounds to the nearest, ties to even.
T4_PORTABLE uint16_t t4_to_bf16(float value) {
    uint32_t bits = t4_float_bits(value);
    uint32_t rounded = bits + 0x7FFFU + ((bits >> 16) & 1U);
    return (uint16_t)((bits & 0x7FFFFFFFU) > 0x7F800000U ? 0x7FC0U : rounded >> 16);
}

T4_PORTABLE float t4_from_f16(uint16_t half) {
    // Scaling by 2^112 moves the exponent's bias from 15 to 127, for subnormals too.
    uint32_t magnitude = (uint32_t)(half & 0x7FFFU) << 13;
    uint32_t scaled = t4_float_bits(t4_bits_float(magnitude) * 0x1p112F);
    uint32_t not_finite = magnitude >= 0x0F800000U ? 0x7F800000U : 0;
    return t4_bits_float(scaled | not_finite | (uint32_t)(half & 0x8000U) << 16);
}

// Rounds to the nearest, ties to even.
T4_PORTABLE uint16_t t4_to_f16(float value) {
    uint32_t bits = t4_float_bits(value), magnitude = bits & 0x7FFFFFFFU;
    uint32_t normal = (magnitude - (112U << 23) + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    // Adding 0.5 leaves multiples of 2^-24, a subnormal's unit, in the low bits.
    uint32_t subnormal = t4_float_bits(t4_bits_float(magnitude) + 0.5F) - t4_float_bits(0.5F);
    uint32_t is_small = magnitude < (113U << 23) ? 0xFFFFFFFFU : 0;
    uint32_t finite = (subnormal & is_small) | (normal & ~is_small);
    uint32_t huge = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
    return (uint16_t)((magnitude >= (143U << 23) ? huge : finite) | ((bits >> 16) & 0x8000U));
}

// Cuts off the fraction. NaN and values beyond i64 give 0. Narrower integers then wrap.
T4_PORTABLE int64_t t4_to_integer(double value) {
    return (int64_t)(value >= -0x1p63 && value < 0x1p63 ? value : 0);
}

// clang-format off
// X(dtype, C type, its value v as a number, a number v as its value)
#define T4_CONVERSIONS(X)                                         \
    X(T4_F32, float, v, (float)v)                                 \
    X(T4_F64, double, v, v)                                       \
    X(T4_F16, uint16_t, t4_from_f16(v), t4_to_f16((float)v))      \
    X(T4_BF16, uint16_t, t4_from_bf16(v), t4_to_bf16((float)v))   \
    X(T4_I8, int8_t, v, (int8_t)t4_to_integer(v))                 \
    X(T4_U8, uint8_t, v, (uint8_t)t4_to_integer(v))               \
    X(T4_I32, int32_t, v, (int32_t)t4_to_integer(v))              \
    X(T4_I64, int64_t, v, t4_to_integer(v))
// clang-format on

#endif
