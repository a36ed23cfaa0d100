// Kernels that take any strides: copies, elementwise maps, reductions and random numbers.
#ifndef T4_TENSOR_KERNELS_ELEMENTWISE_H
#define T4_TENSOR_KERNELS_ELEMENTWISE_H

#include "tensor/functions.h"
#include "tensor/kernels/rows.h"

typedef enum {
    T4_MAP_FUNCTION, // function(a)
    T4_MAP_SLOPE,    // b * function's slope at a, its saved input or output; 0 where the slope is 0
    T4_MAP_COMBINE,  // combination(a, b, c)
} T4MapKind;

typedef struct {
    T4MapKind kind;
    int formula; // a T4Function or a T4Combination
    double p, q; // the formula's parameters
} T4Map;

typedef enum { T4_REDUCE_SUM, T4_REDUCE_SUM_OF_SQUARES, T4_REDUCE_MAX } T4Reduction;

typedef enum { T4_UNIFORM, T4_NORMAL } T4Distribution;

// copy      Any dtypes, one shape, no overlap. Strides of `in` may be 0 or negative. Conversions
//           are those of tensor/convert.h.
// fill      Any dtype.
// map       `inputs` has three entries, NULL where unused, each of out's shape with strides of 0
//           where it is broadcast, or negative ones. `out` may be one of them.
// reduce    `out` is dense in the order of `in`, which is dense too, and has size 1 on the reduced
//           axes. The order of the sum depends on the shapes alone. The maximum is NaN if any is.
// argmax    `out` is dense i64: the position of each row's first NaN, or else first maximum.
// random    Fills a dense tensor in memory order, as tensor/philox.h lays out.
// dropout   out = in / (1 - p) where the element's random word is at least p * 2^32, else 0. Both
//           are dense in one order, and may be the same.
#define T4_ELEMENTWISE_KERNELS(X)                                            \
    X(copy, (Tensor4D * out, const Tensor4D *in))                            \
    X(fill, (Tensor4D * out, double value))                                  \
    X(map, (Tensor4D * out, T4Map map, const Tensor4D *const *inputs))       \
    X(reduce, (Tensor4D * out, const Tensor4D *in, T4Reduction reduction))   \
    X(argmax, (Tensor4D * out, const Tensor4D *in, T4Rows rows))             \
    X(random, (Tensor4D * out, T4Distribution distribution, T4Random state)) \
    X(dropout, (Tensor4D * out, const Tensor4D *in, double p, T4Random state))

#endif
