// The gradients of leaves, for those who work on them while the backward pass goes on.
#ifndef T4_AUTOGRAD_LEAVES_H
#define T4_AUTOGRAD_LEAVES_H

#include "autograd/tape.h"

typedef struct {
    // The pass has added all that it will to this leaf's gradient.
    void (*on_gradient)(void *context, const T4Node *leaf);
    void *context;
} T4Watcher;

// t4_backward_to(), where each leaf gets its gradient as soon as that is complete. So unlike there,
// a pass that fails may have filled some.
bool t4_backward_watched(Tensor4D *output, int count, Tensor4D *const *leaves,
                         const T4Watcher *watcher);
// How often this thread has called t4_backward_to().
uint64_t t4_unwatched_passes(void);

// Makes `values` a leaf's gradient. It shares their data, if they have the leaf's dtype and layout.
bool t4_set_grad(Tensor4D *leaf, const Tensor4D *values);

#endif
