// What each thread keeps for itself, beyond the public runtime.h.
#ifndef T4_TENSOR_THREAD_H
#define T4_TENSOR_THREAD_H

#include "tensor/tensor.h"

// ---- error.c

// Counts every failure, also those after the first. Compare two readings to tell whether the calls
// between them failed.
uint64_t t4_failure_count(void);
// Whether a required argument is there. NULL is an error unless an earlier one explains it.
static inline bool t4_given(const void *argument) {
    if (!argument)
        t4_fail("a required argument is NULL");
    return argument != NULL;
}
// A progress bar leaves its line on standard error open, and the next message erases it first.
void t4_mark_open_line(void);
void t4_erase_open_line(void);

// ---- scope.c

// Puts a new handle into the innermost scope, and takes one out again.
void t4_scope_adopt(Tensor4D *tensor);
void t4_scope_forget(Tensor4D *tensor);
// Turns recording on or off until the innermost scope ends.
void t4_set_recording(bool enabled);
bool t4_recording_enabled(void);

// ---- trace.c
//
// The outermost traced call names the errors raised inside it, is what T4_PROFILE=1 times, and is
// what T4_CHECK_FINITE=1 blames.

void t4_trace_begin(const char *name, bool backward);
// `results` may hold NULLs.
void t4_trace_end(int count, Tensor4D *const *results);
// "conv2d: ", "conv2d backward: ", or nothing outside a traced call.
void t4_trace_prefix(char *text, size_t size);

// ---- random.c

// Reserves random numbers for `count` elements, and returns the state that they start from.
T4Random t4_random_reserve(int64_t count);

#endif
