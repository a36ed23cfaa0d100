// Compares a fused operation with its unfused chain.
#ifndef TESTS_REFERENCE_ORDERS_H
#define TESTS_REFERENCE_ORDERS_H

#include "harness/harness.h"

// The two functions agree in their output, in the gradients of a plain and of a differentiable
// pass, and in second-order gradients. Inputs may be NULL or constant, but not all.
void assert_same_to_second_order(T4CheckedFunction *fused, T4CheckedFunction *chain, int count,
                                 Tensor4D *const *inputs, const void *attributes, double tolerance);

#endif
