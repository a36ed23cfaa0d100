// The conventions that every other header builds on.
//
// A call with options comes in three parts: a macro `t4_x(required..., .option = value)`, the
// function `t4_x_with(required..., options)` beneath it, and a `t4_..._defaults()` function that
// gives C++ and foreign-function callers the options to start from. Through a macro, an option that
// is a pointer must point to a variable: a compound literal there is gone before the call.
#ifndef TENSOR4D_BASE_H
#define TENSOR4D_BASE_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// clang-format off
#ifdef __cplusplus
#define T4_API_BEGIN extern "C" { _Pragma("GCC visibility push(default)")
#define T4_API_END _Pragma("GCC visibility pop") }
#else
#define T4_API_BEGIN _Pragma("GCC visibility push(default)")
#define T4_API_END _Pragma("GCC visibility pop")
#endif

// A struct whose later initializers override its earlier ones, the defaults, without a warning.
#define T4_OPTIONS(Type, ...) T4_OPTIONS_IN(T4_JOIN(t4_options_, __COUNTER__), Type, __VA_ARGS__)
#define T4_OPTIONS_IN(variable, Type, ...)                    \
    __extension__({                                           \
        _Pragma("GCC diagnostic push")                        \
        _Pragma("GCC diagnostic ignored \"-Woverride-init\"") \
        Type variable = {__VA_ARGS__};                        \
        _Pragma("GCC diagnostic pop")                         \
        variable;                                             \
    })
// clang-format on

#define T4_JOIN(a, b) T4_JOIN_EXPANDED(a, b)
#define T4_JOIN_EXPANDED(a, b) a##b

// Expands to the two arguments `count, array`, and evaluates each element once.
#define T4_LIST(Type, ...) T4_COUNT(Type, __VA_ARGS__), ((Type[]){__VA_ARGS__})
#define T4_COUNT(Type, ...) ((int)(sizeof((Type[]){__VA_ARGS__}) / sizeof(Type)))

#endif
