// Gradients. Operations on tensors that require gradients record their history on a tape, and the
// gradients are themselves written in such operations, so any order works.
#ifndef TENSOR4D_AUTOGRAD_H
#define TENSOR4D_AUTOGRAD_H

#include "tensor.h"

T4_API_BEGIN

// Makes a floating-point tensor without history a leaf that collects a gradient, or freezes a leaf
// again. Returns the same handle.
Tensor4D *t4_set_requires_grad(Tensor4D *tensor, bool required);
bool t4_requires_grad(const Tensor4D *tensor);
// False inside a no-grad scope.
bool t4_is_recording(void);
// The same data without the history.
Tensor4D *t4_detach(const Tensor4D *tensor);

// Lends the gradient that a leaf has collected, or gives NULL if there is none. It has the leaf's
// shape and layout, and lasts until it is cleared; t4_detach() it to hold it longer.
Tensor4D *t4_grad_of(const Tensor4D *leaf);
void t4_clear_grad(Tensor4D *leaf);

typedef struct {
    Tensor4D *seed;  // the gradient of `output`; needed unless that has one element
    bool keep_graph; // keep the saved tensors, for another pass over the same history
} T4BackwardOptions;

T4BackwardOptions t4_backward_defaults(void);

// Adds the gradient of `output` to each of `count` leaves, or to every leaf if `leaves` is NULL.
// Work that only other leaves need is skipped. t4_backward() is this for an optimizer's leaves.
bool t4_backward_to(Tensor4D *output, int count, Tensor4D *const *leaves,
                    T4BackwardOptions options);

typedef struct {
    Tensor4D *seed;      // as above
    bool differentiable; // the result has a history of its own, and the graph is kept
    bool keep_graph;     // keep the graph even if the result is not differentiable
} T4GradOptions;

#define T4_GRAD_OPTIONS(...) T4_OPTIONS(T4GradOptions, .differentiable = true, __VA_ARGS__)
T4GradOptions t4_grad_defaults(void);

// The gradient of `output` with respect to `input`, a leaf or not; zeros if it does not depend on
// it. No leaf collects anything.
#define t4_grad(output, input, ...) t4_grad_with(output, input, T4_GRAD_OPTIONS(__VA_ARGS__))
Tensor4D *t4_grad_with(Tensor4D *output, Tensor4D *input, T4GradOptions options);

// The same for `count` inputs in one pass, into `grads`.
#define t4_grads(output, count, inputs, grads, ...) \
    t4_grads_with(output, count, inputs, grads, T4_GRAD_OPTIONS(__VA_ARGS__))
bool t4_grads_with(Tensor4D *output, int count, Tensor4D *const *inputs, Tensor4D **grads,
                   T4GradOptions options);

// ---- Your own operation

enum { T4_MAX_INPUTS = 8 };

// What a backward function gets, and where it puts its results. It runs in a scope of its own.
typedef struct {
    Tensor4D *grad;                       // the gradient of the output
    Tensor4D *saved[T4_MAX_INPUTS];       // for your own operation: its inputs
    Tensor4D *output;                     // the output, if it was saved, as it is for your own
    const void *attributes;               // the operation's other arguments
    bool needed[T4_MAX_INPUTS];           // which inputs want a gradient
    T4Shape shapes[T4_MAX_INPUTS];        // the shapes of those inputs
    Tensor4D *input_grads[T4_MAX_INPUTS]; // to fill in; NULL stands for zeros
} T4Backward;

typedef struct {
    const char *name; // for messages and profiles; must outlive the history
    // Runs without recording. It may use any operation, or read and make C arrays.
    Tensor4D *(*forward)(Tensor4D *const *inputs, const void *attributes);
    // Written in tensor operations, it gives gradients of any order.
    void (*backward)(T4Backward *pass);
    size_t attributes_size; // this many bytes of the attributes are copied for `backward`
} T4CustomOp;

#define t4_custom(op, attributes, ...) \
    t4_custom_with(op, attributes, T4_LIST(Tensor4D *, __VA_ARGS__))
Tensor4D *t4_custom_with(const T4CustomOp *op, const void *attributes, int count,
                         Tensor4D *const *inputs);

T4_API_END

#endif
