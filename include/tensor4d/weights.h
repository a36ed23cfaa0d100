// A module's parameters and buffers in a safetensors file, with the names and shapes of PyTorch's
// state_dict.
#ifndef TENSOR4D_WEIGHTS_H
#define TENSOR4D_WEIGHTS_H

#include "module.h"
#include "safetensors.h"

T4_API_BEGIN

bool t4_save_weights(T4Module *module, const char *path);
// For a file with metadata or several modules. `prefix`, such as "" or "G.", goes before each name.
void t4_tensor_writer_add_module(T4TensorWriter *writer, const char *prefix, T4Module *module);

typedef struct {
    const char *prefix; // only the file's tensors that start with it count, and it is cut off
    // Names to leave alone on both sides, as shell patterns separated by '|': "fc.*|*_filter".
    const char *ignore;
} T4LoadOptions;

#define T4_LOAD_OPTIONS(...) T4_OPTIONS(T4LoadOptions, .prefix = "", __VA_ARGS__)
T4LoadOptions t4_load_defaults(void);

// Converts to the module's dtypes. If tensors are missing, unexpected or of another shape, the
// error names them all, and nothing is changed.
#define t4_load_weights(module, path, ...) \
    t4_load_weights_with(module, path, T4_LOAD_OPTIONS(__VA_ARGS__))
bool t4_load_weights_with(T4Module *module, const char *path, T4LoadOptions options);

T4_API_END

#endif
