// Errors, scopes, devices, random state and memory. Unless a function says otherwise, what it
// sets belongs to the calling thread, so two threads can train two models.
#ifndef TENSOR4D_RUNTIME_H
#define TENSOR4D_RUNTIME_H

#include "base.h"

T4_API_BEGIN

typedef struct Tensor4D Tensor4D;

// ---- Errors
//
// A failed call returns NULL or false, and NULL passes through later calls. The first error is
// kept, and printed once. Until it is cleared no optimizer step is applied, loaders end and saving
// is refused. The library never exits or aborts.

// The first error since the last t4_clear_error(), or NULL.
const char *t4_error(void);
void t4_clear_error(void);
// Whether errors also go to standard error. They do by default.
void t4_print_errors(bool enabled);
// Raises an error of your own, printf-style. Returns NULL, for `return t4_fail(...)`.
void *t4_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

// ---- Scopes
//
// Every function that returns a tensor returns a new handle, unless it says that it lends one.
// The innermost open scope owns the handle; outside any scope the caller does, and frees it.

typedef struct {
    int depth;
    bool was_recording;
    uint64_t first_serial;
} T4Scope;

T4Scope t4_scope_begin(void);
// A scope in which operations record no history.
T4Scope t4_no_grad_begin(void);
// Releases the tensors of this scope, and of any left open inside it.
void t4_scope_end(T4Scope scope);
// Ends the scope, and hands `result` with its history to the scope around it.
Tensor4D *t4_scope_return(T4Scope scope, Tensor4D *result);
// Moves a tensor one scope out, with its history, and returns it.
Tensor4D *t4_keep(Tensor4D *tensor);
// Moves a tensor out of all scopes, and returns it. The caller frees it.
Tensor4D *t4_own(Tensor4D *tensor);
// Releases a handle now. Data lives on while a view or a history needs it. NULL is ignored.
void t4_free(Tensor4D *tensor);

// ---- Devices

typedef enum { T4_CPU, T4_CUDA } T4Device;

// Chooses where new tensors, layers and batches live. Fails if the device cannot be used.
bool t4_set_device(T4Device device);
// The same by name, "cpu" or "cuda", for a command line.
bool t4_set_device_named(const char *name);
T4Device t4_current_device(void);
// Waits for the current device. Returns false if there is an error, its own or an earlier one.
bool t4_synchronize(void);

// CPU threads that a kernel may use. The default is OpenMP's, capped by the cgroup's CPU quota.
int t4_threads(void);
// Sets that number; 0 restores the default.
void t4_set_threads(int count);

// The instruction set of the CPU kernels: "avx512", "avx2", "neon" or "baseline". The default is
// the best that the processor has, or what the environment variable T4_ISA names.
const char *t4_isa(void);
// Chooses one. Fails if the name is unknown or the processor lacks it.
bool t4_set_isa(const char *name);

// ---- Random numbers

// Philox is counter-based: these three numbers are the whole state, on every device.
typedef struct {
    uint64_t seed;
    uint64_t stream; // separates the ranks of a parallel run
    uint64_t counter;
} T4Random;

// Restarts the random numbers. A thread that never calls it has seed 0.
void t4_seed(uint64_t seed);
T4Random t4_random_state(void);
void t4_set_random_state(T4Random state);

// ---- Memory, counted over all threads. The CPU kernels' scratch for each thread is left out.

typedef struct {
    size_t in_use;   // bytes in live tensors, histories and workspaces
    size_t peak;     // the most that in_use has been
    size_t reserved; // bytes held from the system, the cache included
} T4Memory;

T4Memory t4_memory(T4Device device);
// Gives cached memory that nothing uses back to the system.
void t4_trim_memory(T4Device device);

T4_API_END

#endif
