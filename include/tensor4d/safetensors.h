// Named tensors in safetensors files, which PyTorch reads and writes too. Values are stored in
// row-major logical order, whatever a tensor's strides.
#ifndef TENSOR4D_SAFETENSORS_H
#define TENSOR4D_SAFETENSORS_H

#include "tensor.h"

T4_API_BEGIN

enum { T4_MAX_HEADER_BYTES = 4 << 20 }; // a file with a larger header is refused

// ---- Reading

typedef struct T4TensorFile T4TensorFile;

// Reads and checks the header. Tensors are read when they are asked for.
T4TensorFile *t4_tensor_file_open(const char *path);
void t4_tensor_file_close(T4TensorFile *file);

typedef struct {
    const char *name;
    T4Shape shape;
    T4Dtype dtype; // BOOL counts as u8. Files with dtypes that the library lacks are refused
} T4TensorInfo;

// These lend what they return until the file is closed. Tensors are sorted by name.
int t4_tensor_file_count(const T4TensorFile *file);
const T4TensorInfo *t4_tensor_file_at(const T4TensorFile *file, int index);
// These two give NULL, and no error, if the file has no such entry.
const T4TensorInfo *t4_tensor_file_find(const T4TensorFile *file, const char *name);
const char *t4_tensor_file_metadata(const T4TensorFile *file, const char *key);

// A new row-major tensor of the stored dtype, on the current device.
Tensor4D *t4_tensor_file_read(const T4TensorFile *file, const char *name);

// ---- Writing

typedef struct T4TensorWriter T4TensorWriter;

// Collects tensors and metadata for one file. A failure is reported by t4_tensor_writer_save().
T4TensorWriter *t4_tensor_writer(void);
// Shares the tensor's data: the values that it has at the time of saving are written.
void t4_tensor_writer_add(T4TensorWriter *writer, const char *name, const Tensor4D *tensor);
// Names, keys and values are UTF-8.
void t4_tensor_writer_metadata(T4TensorWriter *writer, const char *key, const char *value);
// Writes a temporary file, syncs it and renames it to `path`, so that `path` always holds a whole
// file. Refuses while there is an error. Frees the writer in any case.
bool t4_tensor_writer_save(T4TensorWriter *writer, const char *path);

T4_API_END

#endif
