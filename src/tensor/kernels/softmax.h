// Softmax and cross entropy, of dense tensors that share one layout.
#ifndef T4_TENSOR_KERNELS_SOFTMAX_H
#define T4_TENSOR_KERNELS_SOFTMAX_H

#include "tensor/kernels/rows.h"

// With log_p = x - max(x) - log(sum(exp(x - max(x)))) over a row, and s the smoothing:
//   loss = -(1 - s) * log_p[label] - s * mean(log_p), without the second term if s is 0
//   logits_grad = (exp(log_p) - (1 - s) * one_hot(label) - s / classes) * grad / rows
typedef struct {
    T4Rows rows;
    double smoothing;
    const Tensor4D *logits;
    const Tensor4D *labels; // dense [rows], i32 or i64; see t4_fail_out_of_range() in index.h
    Tensor4D *losses;       // dense [rows]; NULL in the backward pass
    const Tensor4D *grad;   // one element, the gradient of the mean loss; NULL in the forward pass
    Tensor4D *logits_grad;  // NULL in the forward pass
} T4CrossEntropy;

// softmax            out = log_p, or exp(log_p) without `logarithm`.
// softmax_backward   With y that result, x_grad = grad - exp(y) * sum(grad), or without `logarithm`
//                    y * (grad - sum(grad * y)). It may be the same tensor as `grad`.
// cross_entropy      Writes either `losses` or `logits_grad`.
#define T4_SOFTMAX_KERNELS(X)                                                                    \
    X(softmax, (Tensor4D * out, const Tensor4D *x, T4Rows rows, bool logarithm))                 \
    X(softmax_backward,                                                                          \
      (Tensor4D * x_grad, const Tensor4D *y, const Tensor4D *grad, T4Rows rows, bool logarithm)) \
    X(cross_entropy, (const T4CrossEntropy *loss))

#endif
