// The pools of host memory, and the library's own allocations from them.
#include "tensor/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, LARGE_BLOCK = 32 << 10 };

#ifdef T4_UNCACHED
enum { THREAD_SPACING = CACHE_LINE };

static void *acquire(size_t bytes) {
    void *segment = NULL;
    return posix_memalign(&segment, CACHE_LINE, bytes) == 0 ? segment : NULL;
}

static void release(void *segment, size_t bytes) {
    (void)bytes;
    free(segment);
}
#else
enum { THREAD_SPACING = 8 << 20 };

static void *acquire(size_t bytes) {
    void *segment = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (segment == MAP_FAILED)
        return NULL;
    madvise(segment, bytes, MADV_HUGEPAGE); // fewer TLB misses; only advice, so it may fail
    return segment;
}

static void release(void *segment, size_t bytes) {
    munmap(segment, bytes);
}
#endif

// A segment's pages cost nothing until they are touched.
static T4Pool small_pool = {"CPU",   CACHE_LINE, 1 << 20,
                            acquire, release,    .lock = PTHREAD_MUTEX_INITIALIZER};
static T4Pool large_pool = {"CPU",        CACHE_LINE, 128 << 20,
                            acquire,      release,    .lock = PTHREAD_MUTEX_INITIALIZER,
                            .parks = true};

static T4Pool thread_pool = {"CPU",   CACHE_LINE, 0,
                             acquire, release,    .lock = PTHREAD_MUTEX_INITIALIZER};

T4Pool *t4_host_pool(size_t bytes) {
    return bytes < LARGE_BLOCK ? &small_pool : &large_pool;
}

// The cache line before the caller's memory points to its block.
static void *allocate_from(T4Pool *pool, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        __builtin_add_overflow(bytes, CACHE_LINE, &bytes))
        bytes = SIZE_MAX;
    T4Block *block = t4_pool_allocate(pool, bytes);
    if (!block)
        return NULL;
    T4Block **header = t4_block_address(block);
    *header = block;
    return (char *)header + CACHE_LINE;
}

void *t4_allocate_raw(size_t count, size_t size) {
    return allocate_from(t4_host_pool(count * size), count, size);
}

void *t4_allocate_for_threads(int threads, size_t *size) {
    *size = (*size + THREAD_SPACING - 1) / THREAD_SPACING * THREAD_SPACING;
    return allocate_from(&thread_pool, threads, *size);
}

void t4_trim_thread_workspaces(void) {
    t4_pool_trim(&thread_pool);
}

void *t4_allocate(size_t count, size_t size) {
    void *memory = t4_allocate_raw(count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void t4_deallocate(void *memory) {
    if (memory)
        t4_block_free(*(T4Block **)((char *)memory - CACHE_LINE));
}
