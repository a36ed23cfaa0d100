#include "tensor/memory.h"

#include <stdlib.h>

struct T4Block {
    T4Pool *pool;
    char *address;
    size_t size;
    bool is_free;
    T4Block *before, *after;            // neighbours in the same segment
    T4Block *previous_free, *next_free; // in its bin, while it is free
    T4Block *lender;                    // the parent's block, for the start of a private segment
};

// The sanitizers see a stray access or a leak only if each block is an allocation of its own.
#ifdef T4_UNCACHED
enum { CACHING = false };
#else
enum { CACHING = true };
#endif

enum { BEST_FIT_TRIES = 32 };
static const size_t LARGEST_REQUEST = (size_t)1 << 60;

static _Thread_local int64_t successes_left = -1;

int64_t t4_fail_allocation_after(int64_t successes) {
    int64_t left = successes_left;
    successes_left = successes;
    return left;
}

// ---- Free blocks

static int bin_of(size_t size) {
    return 63 - __builtin_clzll(size);
}

static void enter_bin(T4Block *block) {
    T4Pool *pool = block->pool;
    int bin = bin_of(block->size);
    block->is_free = true;
    block->previous_free = NULL;
    block->next_free = pool->bins[bin];
    if (block->next_free)
        block->next_free->previous_free = block;
    pool->bins[bin] = block;
    pool->filled_bins |= 1ULL << bin;
}

static void leave_bin(T4Block *block) {
    T4Pool *pool = block->pool;
    int bin = bin_of(block->size);
    block->is_free = false;
    if (block->next_free)
        block->next_free->previous_free = block->previous_free;
    if (block->previous_free)
        block->previous_free->next_free = block->next_free;
    else
        pool->bins[bin] = block->next_free;
    if (!pool->bins[bin])
        pool->filled_bins &= ~(1ULL << bin);
}

// The smallest block that fits, of those freed last: they are the likeliest to be in a cache.
static T4Block *best_fit(const T4Pool *pool, size_t size) {
    for (uint64_t bins = pool->filled_bins & (~0ULL << bin_of(size)); bins; bins &= bins - 1) {
        T4Block *best = NULL, *block = pool->bins[__builtin_ctzll(bins)];
        for (int tries = 0; block && tries < BEST_FIT_TRIES; tries++, block = block->next_free)
            if (block->size >= size && (!best || block->size < best->size))
                best = block;
        if (best)
            return best;
    }
    return NULL;
}

// ---- Cutting and joining

static T4Block *new_record(T4Pool *pool) {
    T4Block *record = pool->spare_records;
    if (!record)
        return malloc(sizeof *record);
    pool->spare_records = record->next_free;
    return record;
}

static void retire_record(T4Block *record) {
    record->next_free = record->pool->spare_records;
    record->pool->spare_records = record;
}

static void split_after(T4Block *block, size_t size) {
    T4Block *rest = block->size > size ? new_record(block->pool) : NULL;
    if (!rest)
        return;
    *rest = (T4Block){block->pool, block->address + size, block->size - size, .before = block,
                      .after = block->after};
    if (block->after)
        block->after->before = rest;
    block->after = rest;
    block->size = size;
    enter_bin(rest);
}

static void absorb_next(T4Block *block) {
    T4Block *next = block->after;
    block->size += next->size;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    retire_record(next);
}

static void join_neighbours(T4Block *block) {
    if (block->after && block->after->is_free) {
        leave_bin(block->after);
        absorb_next(block);
    }
    if (block->before && block->before->is_free) {
        block = block->before;
        leave_bin(block);
        absorb_next(block);
    }
    enter_bin(block);
}

// ---- Parked blocks

static T4Block *unpark(T4Pool *pool, int index) {
    T4Block *block = pool->parked[index];
    pool->parked_count--;
    pool->parked_bytes -= block->size;
    for (int i = index; i < pool->parked_count; i++)
        pool->parked[i] = pool->parked[i + 1];
    return block;
}

static void limit_parked(T4Pool *pool, size_t bytes) {
    while (pool->parked_bytes > bytes)
        join_neighbours(unpark(pool, 0));
}

static void park(T4Block *block) {
    T4Pool *pool = block->pool;
    if (pool->parked_count == T4_POOL_PARKED)
        join_neighbours(unpark(pool, 0));
    pool->parked[pool->parked_count++] = block;
    pool->parked_bytes += block->size;
}

// Without a match, it makes room: parked and live blocks stay within 4/3 of the peak. A miss after
// a long run of matches means that the shapes have changed, as from training to evaluation. Then
// all go, so that each such phase starts from the same state and memory does not creep up.
static T4Block *take_parked(T4Pool *pool, size_t size) {
    enum { STEADY_MATCHES = 512 };
    for (int i = pool->parked_count - 1; i >= 0; i--) {
        if (pool->parked[i]->size == size) {
            pool->matches += pool->matches < STEADY_MATCHES;
            return unpark(pool, i);
        }
    }
    size_t needed = pool->usage.in_use + size, allowed = pool->usage.peak / 3 * 4;
    limit_parked(pool, allowed > needed && pool->matches < STEADY_MATCHES ? allowed - needed : 0);
    pool->matches = 0;
    return NULL;
}

// ---- Segments

static T4Block *take_block(T4Pool *pool, size_t bytes);

static bool caches(const T4Pool *pool) {
    return pool->parent || (CACHING && !pool->uncached);
}

static char *acquire_segment(T4Pool *pool, T4Block *first) {
    if (!pool->parent)
        return pool->acquire(first->size);
    pthread_mutex_lock(&pool->parent->lock);
    first->lender = take_block(pool->parent, first->size);
    pthread_mutex_unlock(&pool->parent->lock);
    return first->lender ? first->lender->address : NULL;
}

static void release_free_segments(T4Pool *pool) {
    if (pool->parent && !pool->closed)
        return;
    for (uint64_t bins = pool->filled_bins; bins; bins &= bins - 1) {
        for (T4Block *block = pool->bins[__builtin_ctzll(bins)], *next; block; block = next) {
            next = block->next_free;
            if (block->before || block->after)
                continue;
            leave_bin(block);
            if (block->lender)
                t4_block_free(block->lender);
            else
                pool->release(block->address, block->size);
            pool->usage.reserved -= block->size;
            retire_record(block);
        }
    }
}

static T4Block *new_segment(T4Pool *pool, size_t size) {
    // Any free segment is too small, so dropping them keeps the cache bounded as shapes vary.
    release_free_segments(pool);
    if (caches(pool) && size < pool->segment_size)
        size = pool->segment_size;
    T4Block *block = new_record(pool);
    if (!block)
        return NULL;
    *block = (T4Block){.pool = pool, .size = size};
    block->address = acquire_segment(pool, block);
    if (!block->address) {
        retire_record(block);
        return NULL;
    }
    pool->usage.reserved += size;
    return block;
}

static T4Block *cut_block(T4Pool *pool, size_t size) {
    T4Block *block = best_fit(pool, size);
    if (block)
        leave_bin(block);
    else
        block = new_segment(pool, size);
    if (!block && pool->parked_count > 0) {
        limit_parked(pool, 0);
        return cut_block(pool, size);
    }
    if (block)
        split_after(block, size);
    return block;
}

static T4Block *take_block(T4Pool *pool, size_t bytes) {
    size_t size = bytes ? bytes : 1;
    if (caches(pool))
        size = (size + pool->alignment - 1) & ~(pool->alignment - 1);
    T4Block *block = take_parked(pool, size);
    if (!block && !(block = cut_block(pool, size)))
        return NULL;
    pool->usage.in_use += block->size;
    if (pool->usage.peak < pool->usage.in_use)
        pool->usage.peak = pool->usage.in_use;
    return block;
}

T4Block *t4_pool_allocate(T4Pool *pool, size_t bytes) {
    bool refused = bytes > LARGEST_REQUEST || (successes_left >= 0 && successes_left-- == 0);
    pthread_mutex_lock(&pool->lock);
    T4Block *block = refused ? NULL : take_block(pool, bytes);
    pthread_mutex_unlock(&pool->lock);
    if (!block)
        t4_fail("out of %s memory: cannot allocate %zu bytes, with %.1f MB in use", pool->name,
                bytes, (double)t4_pool_usage(pool->parent ? pool->parent : pool).in_use / 1e6);
    return block;
}

// Takes a locked pool.
static void tidy_and_unlock(T4Pool *pool) {
    if (pool->closed || !caches(pool))
        release_free_segments(pool);
    bool gone = pool->closed && pool->usage.in_use == 0;
    pthread_mutex_unlock(&pool->lock);
    if (!gone)
        return;
    while (pool->spare_records)
        free(new_record(pool));
    t4_deallocate(pool);
}

void t4_block_free(T4Block *block) {
    T4Pool *pool = block->pool;
    pthread_mutex_lock(&pool->lock);
    pool->usage.in_use -= block->size;
    if (pool->parks && caches(pool))
        park(block);
    else
        join_neighbours(block);
    tidy_and_unlock(pool);
}

void *t4_block_address(const T4Block *block) {
    return block->address;
}

T4Memory t4_pool_usage(T4Pool *pool) {
    pthread_mutex_lock(&pool->lock);
    T4Memory usage = pool->usage;
    pthread_mutex_unlock(&pool->lock);
    return usage;
}

void t4_pool_trim(T4Pool *pool) {
    pthread_mutex_lock(&pool->lock);
    limit_parked(pool, 0);
    release_free_segments(pool);
    pthread_mutex_unlock(&pool->lock);
}

// ---- Private pools

T4Pool *t4_private_pool(T4Pool *parent, size_t segment_size) {
    T4Pool *pool = t4_allocate(1, sizeof *pool);
    if (pool)
        *pool = (T4Pool){parent->name, parent->alignment, segment_size,
                         .lock = PTHREAD_MUTEX_INITIALIZER, .parent = parent};
    return pool;
}

void t4_pool_close(T4Pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    tidy_and_unlock(pool);
}

T4Pool *t4_block_pool(const T4Block *block) {
    return block->pool;
}
