// The inside of T4Module, for the built-in layers.
#ifndef T4_LAYERS_MODULE_H
#define T4_LAYERS_MODULE_H

#include "layers/list.h"
#include "tensor/thread.h"
#include "tensor4d.h"

// What follows a layer's own work: act(output + addend). A layer's own has no addend.
typedef struct {
    Tensor4D *addend;
    T4Activation act;
    double alpha;
} T4Tail;

typedef Tensor4D *T4FusedForward(T4Module *self, Tensor4D *x, T4Tail tail);

typedef enum { T4_PARAMETERS, T4_BUFFERS, T4_STATE, T4_LISTINGS } T4Listing;

// What a summary learns from running an example.
typedef struct {
    bool active, was_training, has_run;
    T4Shape output;
} T4Watch;

struct T4Module {
    char *kind;
    char *name; // in its parent, or the one that it asks for; may be NULL without a parent
    T4Module *parent;
    T4Module **children;
    int64_t child_count;
    T4TensorList parameters, buffers;   // its own
    T4TensorList listings[T4_LISTINGS]; // the whole tree's, made when they are asked for
    void *data;

    Tensor4D *(*forward)(T4Module *self, Tensor4D *x);
    Tensor4D *(*call)(T4Module *self, int count, Tensor4D *const *inputs);
    T4FusedForward *fused; // instead of `forward`, in a module that can apply a tail itself
    T4Tail tail;           // the activation that such a layer was made with
    // Where it is set, a faster way to run the layer and the max pooling that follows it.
    Tensor4D *(*pooled)(T4Module *self, Tensor4D *x, T4Module *max_pool);
    bool is_max_pool;

    bool training;
    bool failed; // an addition did
    T4Watch watch;
};

// Runs the module and then the tail, in one pass where the module can. A tail without an addend
// stands for none.
Tensor4D *t4_forward_with_tail(T4Module *module, Tensor4D *x, T4Tail tail);

// Makes `fused` the module's forward function, followed by an activation. Gives the module back.
T4Module *t4_set_fused(T4Module *module, T4FusedForward *fused, T4Activation act, double alpha);

// The tensor or the module at a dotted path, or NULL without an error.
Tensor4D *t4_find_tensor(const T4Module *module, const char *path);
T4Module *t4_find_module(const T4Module *module, const char *path);

// The listings of a module, and of those around it, no longer hold.
void t4_forget_listings(T4Module *module);

// A new parameter, or buffer, that is `value` everywhere.
Tensor4D *t4_add_filled_parameter(T4Module *module, const char *name, T4Shape shape, double value);
Tensor4D *t4_add_filled_buffer(T4Module *module, const char *name, T4Shape shape, double value,
                               T4Dtype dtype);

// Whether two modules' lists have the same names and shapes. Fails with a message if not.
bool t4_check_same_tensors(const char *caller, T4Tensors first, T4Tensors second);

#endif
