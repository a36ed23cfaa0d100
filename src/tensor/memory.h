// The caching allocator. It cuts blocks out of large segments and joins them again when they are
// freed, so a steady-state step asks nothing of the system. Its bookkeeping is on the host, so one
// design serves every device.
#ifndef T4_TENSOR_MEMORY_H
#define T4_TENSOR_MEMORY_H

#include "tensor/tensor.h"

#include <pthread.h>

enum { T4_POOL_BINS = 64, T4_POOL_PARKED = 256 };

typedef struct T4Pool {
    const char *name;                             // for messages: "CPU"
    size_t alignment;                             // of every block; a power of two
    size_t segment_size;                          // the least to ask of the system at once
    void *(*acquire)(size_t bytes);               // NULL when the system has no more
    void (*release)(void *segment, size_t bytes); //
    pthread_mutex_t lock;
    bool uncached; // each block is a segment, so that a memory checker sees its bounds
    // Freed blocks wait whole for a request of the same size. Kernels split tensors of one size
    // between threads alike, so each part then stays in one core's cache.
    bool parks;

    // The rest starts as zeros.
    struct T4Pool *parent;       // of a private pool
    bool closed;                 // likewise
    T4Block *bins[T4_POOL_BINS]; // free blocks, by the logarithm of their size
    uint64_t filled_bins;
    T4Block *spare_records;
    T4Block *parked[T4_POOL_PARKED]; // oldest first
    int parked_count, matches;       // requests in a row that found a parked block
    size_t parked_bytes;
    T4Memory usage;
} T4Pool;

// Fails with a message. Any thread may free a block; it goes back to the pool that it came from.
T4Block *t4_pool_allocate(T4Pool *pool, size_t bytes);
void t4_block_free(T4Block *block);
void *t4_block_address(const T4Block *block);
T4Memory t4_pool_usage(T4Pool *pool);
// Releases the segments that are wholly free.
void t4_pool_trim(T4Pool *pool);

// A pool that takes its segments from another, and gives none back before it is closed. So the
// addresses that it hands out stay its own, as a captured graph needs them to.
T4Pool *t4_private_pool(T4Pool *parent, size_t segment_size);
// The pool goes when its last block is freed, which may be now.
void t4_pool_close(T4Pool *pool);
T4Pool *t4_block_pool(const T4Block *block);

// Host memory for the library's own objects, zeroed and 64-byte aligned. Fails with a message.
void *t4_allocate(size_t count, size_t size);
// The same with undefined contents, for workspaces.
void *t4_allocate_raw(size_t count, size_t size);
void t4_deallocate(void *memory);
// A workspace for each of several threads, `*size` bytes apart; that is rounded up. Each thread's
// tends to be where its last one was, and so in its own cache instead of another core's.
void *t4_allocate_for_threads(int threads, size_t *size);
void t4_trim_thread_workspaces(void);
// Small and large blocks have a pool each, so that handles do not split the room for activations.
T4Pool *t4_host_pool(size_t bytes);

// For tests: the calling thread's allocation after `successes` more fails, once. -1 disarms it.
// Returns how many were left of the previous count: -1 once that failure has happened.
int64_t t4_fail_allocation_after(int64_t successes);

#endif
