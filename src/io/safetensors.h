// The safetensors format: a little-endian 64-bit length, a JSON header of that length, and then the
// tensors' bytes with no gaps. The header gives each tensor's dtype, shape and data_offsets.
#ifndef T4_IO_SAFETENSORS_H
#define T4_IO_SAFETENSORS_H

#include "tensor4d/safetensors.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "values are stored as they are in memory");

#define T4_METADATA_KEY "__metadata__"

// "F32", "BF16" and so on; NULL past the last dtype.
const char *t4_stored_dtype_name(T4Dtype dtype);

// Overwrites a tensor of the same shape with a stored one, converting the dtype.
bool t4_tensor_file_read_into(const T4TensorFile *file, const char *name, Tensor4D *target);

#endif
