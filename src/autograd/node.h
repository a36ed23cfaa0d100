// The inside of a history, shared by the tape and the backward pass.
#ifndef T4_AUTOGRAD_NODE_H
#define T4_AUTOGRAD_NODE_H

#include "autograd/tape.h"

// The output is saved after the other tensors.
enum { T4_SAVED_OUTPUT = T4_MAX_INPUTS, T4_SAVED_SLOTS };

typedef struct {
    Tensor4D *tensor;
    uint64_t version;
} T4Saved;

// A node points to its inputs' nodes, not to their tensors, so data that no one saved is freed.
struct T4Node {
    T4NodeHeader header;
    uint64_t sequence; // greater than that of every input
    T4Shape shape;     // of the tensor that it stands for
    T4Dtype dtype;
    T4Device device;
    int visit; // its place in the plan of the pass that saw it last
    T4Node *next_doomed;

    // A leaf:
    bool frozen;
    T4Layout layout;
    Tensor4D *grad;

    // An operation:
    const char *name;
    void (*backward)(T4Backward *pass);
    bool is_view, released;
    T4Node *inputs[T4_MAX_INPUTS];
    T4Saved saved[T4_SAVED_SLOTS];
    max_align_t attributes[];
};

// Fails if a recorded write through another view has outdated the tensor's history.
bool t4_check_history(const Tensor4D *tensor);
// Gives the pass its own handles on the saved tensors, or fails if one is gone or has changed.
bool t4_unpack_saved(T4Node *node, T4Backward *pass);
void t4_release_saved(T4Node *node);

#endif
