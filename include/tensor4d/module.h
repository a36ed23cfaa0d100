// Modules: trees of named parameters and buffers, with a forward function. Names are dotted paths,
// as in PyTorch: "features.0.weight". layers.h has the ready-made ones.
#ifndef TENSOR4D_MODULE_H
#define TENSOR4D_MODULE_H

#include "tensor.h"

#include <stdio.h>

T4_API_BEGIN

// No scope owns a module. Its parent does, or else the caller.
typedef struct T4Module T4Module;

// Frees a module that has no parent, with all that is in it. NULL is ignored.
void t4_free_module(T4Module *module);

// ---- Running. A forward function runs in a scope of its own, and gives a new handle.

Tensor4D *t4_forward(T4Module *module, Tensor4D *x);

// The same for a module with any number of inputs: t4_call(block, x, style).
#define t4_call(module, ...) t4_call_with(module, T4_LIST(Tensor4D *, __VA_ARGS__))
Tensor4D *t4_call_with(T4Module *module, int count, Tensor4D *const *inputs);

// The mode of a module and all in it, which dropout and batch norm obey. It starts as training.
void t4_train(T4Module *module);
void t4_eval(T4Module *module);
bool t4_is_training(const T4Module *module);

// Frozen parameters get no gradients, lose those that they had, and cost no work in backward.
// Buffers, such as running statistics, go by the mode instead.
void t4_freeze(T4Module *module);
void t4_unfreeze(T4Module *module);

// ---- Looking inside

// A list that owns nothing. After a failure, `count` is -1.
typedef struct {
    int count;
    Tensor4D *const *tensors;
    const char *const *names; // NULL if they have none
} T4Tensors;

// A list of your own tensors, valid in the enclosing block: t4_sgd(T4_TENSORS(w, b)).
#define T4_TENSORS(...) ((T4Tensors){T4_LIST(Tensor4D *, __VA_ARGS__), NULL})

// These lend the module's tensors in the order of PyTorch's state_dict(): its own parameters, its
// own buffers, then each child's. A list lasts until something is added to the module or to one
// inside it. Write to the tensors with t4_assign() or t4_set_array().
T4Tensors t4_parameters(T4Module *module);
T4Tensors t4_buffers(T4Module *module);
T4Tensors t4_state(T4Module *module); // both

// Lend the parameter or buffer, or the module, at a dotted path. A wrong path is an error.
Tensor4D *t4_tensor_at(const T4Module *module, const char *path);
T4Module *t4_module_at(const T4Module *module, const char *path);

// The children in the order that they were added.
int t4_child_count(const T4Module *module);
T4Module *t4_child(const T4Module *module, int index);

// The number of values in all parameters, frozen or not.
int64_t t4_parameter_count(const T4Module *module);

// Prints a line for each module: its name, kind, output shape and parameter count. The shapes come
// from running `example` through in eval mode; without one they are left out. A NULL stream is
// standard output.
bool t4_print_summary(T4Module *module, Tensor4D *example, FILE *stream);

// ---- Changing all tensors

// Copies the parameters and buffers of a module with the same names and shapes.
bool t4_copy_state(T4Module *target, T4Module *source);

// Converts the floating-point tensors, or moves all tensors. Lent handles stay valid. They fail,
// changing nothing, while an optimizer, a view or a history holds one of the tensors.
bool t4_cast_module(T4Module *module, T4Dtype dtype);
bool t4_move_module(T4Module *module, T4Device device);

// ---- Your own module
//
//     static Tensor4D *scaled_forward(T4Module *self, Tensor4D *x) {
//         return t4_mul(t4_forward(t4_module_at(self, "body"), x), t4_tensor_at(self, "scale"));
//     }
//
//     T4Module *module = t4_module("scaled", .forward = scaled_forward);
//     t4_add_child(module, "body", t4_linear_layer(8, 8));
//     t4_add_parameter(module, "scale", t4_ones(T4_SHAPE(8)));
//     return t4_finish_module(module);
//
// A module needs neither forward function if you run it with a function of your own.

typedef struct {
    Tensor4D *(*forward)(T4Module *self, Tensor4D *x);
    Tensor4D *(*call)(T4Module *self, int count, Tensor4D *const *inputs); // for t4_call()
    const void *data; // `data_size` bytes are copied from here, or are zeros if it is NULL
    size_t data_size;
    const char *name; // as by t4_named()
} T4ModuleOptions;

#define T4_MODULE_OPTIONS(...) T4_OPTIONS(T4ModuleOptions, .name = NULL, __VA_ARGS__)
#define T4_DATA(variable) .data = &(variable), .data_size = sizeof(variable)
T4ModuleOptions t4_module_defaults(void);

// An empty module. `kind` is for summaries and messages. All strings are copied.
#define t4_module(kind, ...) t4_module_with(kind, T4_MODULE_OPTIONS(__VA_ARGS__))
T4Module *t4_module_with(const char *kind, T4ModuleOptions options);

// The module's copy of its data: the place for settings, and for what the next three lend.
void *t4_module_data(T4Module *module);

// Each stores a dense copy of `values`, in their layout, and lends it for the module's lifetime.
Tensor4D *t4_add_parameter(T4Module *module, const char *name, const Tensor4D *values);
Tensor4D *t4_add_buffer(T4Module *module, const char *name, const Tensor4D *values);

// Takes over `child`, also on failure, and lends it back. With the name "", the child's members
// appear as the module's own.
T4Module *t4_add_child(T4Module *module, const char *name, T4Module *child);

// Gives the module back. If any addition to it failed, frees it and gives NULL instead.
T4Module *t4_finish_module(T4Module *module);

// Sets the name that a sequential or a residual will give the module, and returns the module.
// On failure it frees the module.
T4Module *t4_named(const char *name, T4Module *module);

T4_API_END

#endif
