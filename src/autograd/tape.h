// The tape: how an operation records itself. It knows no particular operation.
#ifndef T4_AUTOGRAD_TAPE_H
#define T4_AUTOGRAD_TAPE_H

#include "tensor/tensor.h"
#include "tensor4d/autograd.h"

typedef struct {
    const char *name;
    void (*backward)(T4Backward *pass);
    Tensor4D *inputs[T4_MAX_INPUTS]; // what the output depends on; NULL where absent
    Tensor4D *saved[T4_MAX_INPUTS];  // becomes pass->saved; save no more than backward will read
    bool saves_output;               // becomes pass->output
    bool is_view;                    // saves nothing, so any number of passes may cross it
    const void *attributes;          // copied; becomes pass->attributes
    size_t attributes_size;
} T4Record;

#define T4_ATTRIBUTES(variable) .attributes = &(variable), .attributes_size = sizeof(variable)

// Gives `output` its history, if any input is tracked. Returns `output`, or NULL on an error.
Tensor4D *t4_record(Tensor4D *output, const T4Record *record);

// Whether an operation on this tensor, which may be NULL, would be recorded.
bool t4_tracked(const Tensor4D *tensor);

// Records that the gradient of `output` is that of `input` too.
Tensor4D *t4_record_identity(Tensor4D *output, Tensor4D *input);

// Whether a tracked tensor is a leaf, or shares its data with one through recorded views.
bool t4_views_a_leaf(const Tensor4D *tensor);

// A view with a node of its own, at which a gradient can be asked for.
Tensor4D *t4_mark(Tensor4D *tensor);

// Whether a backward function may write its result over this tensor, which is its incoming
// gradient or its own temporary: nothing is recording, and nothing else sees the data.
bool t4_is_expendable(const Tensor4D *tensor);

// Higher orders for a fused operation whose backward kernel has no gradient of its own. Call it
// when t4_is_recording(): it differentiates `chain`, the same operation written in recorded ones,
// on pass->saved, where the operation must have saved its inputs in order.
void t4_backward_through(T4Backward *pass,
                         Tensor4D *(*chain)(Tensor4D *const *inputs, const void *attributes));

#endif
