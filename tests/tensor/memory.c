#include "harness/harness.h"

#include "tensor/memory.h"

#include <stdlib.h>
#include <string.h>

enum { SEGMENT = 1 << 16, ALIGNMENT = 64 };

static int acquisitions;

static void *acquire(size_t bytes) {
    void *segment = NULL;
    acquisitions++;
    return posix_memalign(&segment, ALIGNMENT, bytes) == 0 ? segment : NULL;
}

static void release(void *segment, size_t bytes) {
    (void)bytes;
    free(segment);
}

static T4Pool pool = {"test",  ALIGNMENT, SEGMENT,
                      acquire, release,   .lock = PTHREAD_MUTEX_INITIALIZER};

static bool is_filled_with(const T4Block *block, size_t size, int byte) {
    const unsigned char *bytes = t4_block_address(block);
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != byte)
            return false;
    return (uintptr_t)bytes % ALIGNMENT == 0;
}

TEST(blocks_never_overlap_and_all_come_back, .seeds = 3, .cpu_only = true) {
    enum { SLOTS = 40 };
    T4Block *blocks[SLOTS] = {0};
    size_t sizes[SLOTS] = {0};
    bool intact = true;
    for (int turn = 0; turn < 2000; turn++) {
        int slot = random_int(0, SLOTS - 1);
        if (blocks[slot]) {
            intact &= is_filled_with(blocks[slot], sizes[slot], slot);
            t4_block_free(blocks[slot]);
        }
        sizes[slot] = random_int(0, 1 << random_int(0, 17));
        blocks[slot] = t4_pool_allocate(&pool, sizes[slot]);
        memset(t4_block_address(blocks[slot]), slot, sizes[slot]);
    }
    ck_assert(intact);
    for (int slot = 0; slot < SLOTS; slot++)
        if (blocks[slot])
            t4_block_free(blocks[slot]);
    t4_pool_trim(&pool);
    ck_assert_uint_eq(t4_pool_usage(&pool).in_use, 0);
    ck_assert_uint_eq(t4_pool_usage(&pool).reserved, 0);
}

// Allocates as a forward pass does, and frees in reverse.
static void step(size_t unit) {
    static const int units[] = {8, 8, 1, 4, 4, 2, 16, 1, 3};
    T4Block *blocks[LENGTH(units)];
    for (int i = 0; i < LENGTH(units); i++)
        blocks[i] = t4_pool_allocate(&pool, units[i] * unit);
    for (int i = LENGTH(units) - 1; i >= 0; i--)
        t4_block_free(blocks[i]);
}

#ifndef T4_UNCACHED
TEST(a_repeated_step_soon_asks_nothing_of_the_system, .seeds = 20, .cpu_only = true) {
    size_t unit = random_int(100, SEGMENT);
    for (int i = 0; i < 3; i++)
        step(unit);
    acquisitions = 0;
    for (int i = 0; i < 10; i++)
        step(unit);
    ck_assert_int_eq(acquisitions, 0);
    t4_pool_trim(&pool);
}
#endif

TEST(the_cache_stays_bounded_when_shapes_vary, .cpu_only = true) {
    for (int turn = 1; turn <= 300; turn++) {
        step(turn % 2 ? 100 * turn : random_int(1, 100 * turn));
        T4Memory usage = t4_pool_usage(&pool);
        ck_assert_uint_le(usage.reserved, 2 * usage.peak + SEGMENT);
    }
    t4_pool_trim(&pool);
}

TEST(memory_does_not_grow_from_step_to_step) {
    Tensor4D *x = random_leaf(T4_SHAPE(64, 100));
    T4Memory settled = {0};
    for (int i = 0; i < 20; i++) {
        T4Scope scope = t4_scope_begin();
        t4_backward_to(t4_mean(t4_tanh(t4_mul(x, x))), 0, NULL, t4_backward_defaults());
        t4_scope_end(scope);
        if (i == 2)
            settled = t4_memory(t4_current_device());
    }
    ck_assert_uint_eq(t4_memory(t4_current_device()).in_use, settled.in_use);
    ck_assert_uint_eq(t4_memory(t4_current_device()).reserved, settled.reserved);
}

TEST(more_than_the_machine_has_is_an_error) {
    assert_fails(t4_zeros(T4_SHAPE(1LL << 25, 1LL << 25)), "out of", "4503599627370496 bytes");
    assert_fails(t4_allocate(SIZE_MAX / 2, 4), "out of CPU memory");
}

static void *churn(void *shared) {
    bool right = true;
    for (int i = 0; i < 300; i++) {
        T4Scope scope = t4_scope_begin();
        right &= t4_item(t4_sum(t4_slice(t4_neg(shared), 0, .stop = i))) == -i;
        t4_scope_end(scope);
    }
    return right ? shared : NULL;
}

TEST(threads_share_the_pools_and_a_tensor, .cpu_only = true) {
    Tensor4D *shared = t4_ones(T4_SHAPE(300), .requires_grad = true);
    pthread_t threads[4];
    for (int i = 0; i < LENGTH(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, churn, shared), 0);
    for (int i = 0; i < LENGTH(threads); i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        ck_assert_ptr_nonnull(result);
    }
}
