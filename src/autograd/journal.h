// Undoes the updates that a forward pass makes to running statistics, when its step is skipped.
#ifndef T4_AUTOGRAD_JOURNAL_H
#define T4_AUTOGRAD_JOURNAL_H

#include "tensor/tensor.h"

// Call this instead of t4_begin_write() before each such update. The first call since the thread's
// last optimizer step remembers the buffer's values.
bool t4_journal_begin_write(Tensor4D *buffer);

// Lends the floating-point buffers that this step has updated, in a list that the caller
// deallocates.
Tensor4D **t4_journal_statistics(int64_t *count);

// Ends the step. If `skipped`, an f32 scalar, is not zero, the buffers get their remembered values
// back, unless something else has written them since. The host does not wait for the device.
void t4_journal_settle(const Tensor4D *skipped);

// Forgets the buffers that only the journal still holds. Call it after freeing some.
void t4_journal_prune(void);

#endif
