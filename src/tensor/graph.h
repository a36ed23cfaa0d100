// Captured graphs. A launch repeats kernels and no host code, so a graph also does on the host what
// that code would have done: it moves the random counter on, and counts the writes to tensors.
#ifndef T4_TENSOR_GRAPH_H
#define T4_TENSOR_GRAPH_H

#include "tensor/memory.h"

typedef struct T4Graph T4Graph;

// ---- For t4_replay()

// Starts to capture this thread's work on a device that can.
T4Graph *t4_graph_begin(T4Device device);
// Ends the capture, and runs the work once. All tensors made since should have been freed.
void t4_graph_end(T4Graph *graph);
// Why the graph must not be launched, or NULL.
const char *t4_graph_obstacle(const T4Graph *graph);
// Whether it must be captured anew, as when a tensor that it uses has been freed.
bool t4_graph_is_stale(const T4Graph *graph);
void t4_graph_launch(T4Graph *graph);
void t4_graph_free(T4Graph *graph);

// During a capture: a copy that every launch writes anew. The graph lends it.
Tensor4D *t4_graph_output(T4Graph *graph, const Tensor4D *result);

// ---- For the rest of the library and the back ends. All may be called outside a capture too.

bool t4_is_capturing(void);
// Where new tensors on this device must come from, or NULL for its usual pools.
T4Pool *t4_capture_pool(T4Device device);
// A kernel reports each tensor that it uses.
void t4_capture_note(const Tensor4D *tensor, bool written);
// The step has found `*grad`, which belongs to this leaf, to be NULL. The graph holds only while it
// is.
void t4_capture_no_grad_yet(T4Node *leaf, Tensor4D *const *grad);
// For what a graph cannot do. The work so far is launched, and the rest of the step runs as usual.
void t4_capture_give_up(const char *obstacle);

// In a capture, gives the device's copy of the random state at the start of each launch, and makes
// the counter of `state` count from there. Otherwise gives NULL.
const T4Random *t4_capture_random(T4Random *state);

// Overwrites a dense tensor with host memory. Each launch of a graph writes these same bytes.
bool t4_upload(Tensor4D *target, const void *host_memory, size_t bytes);

#endif
