// Device memory.
//
// It is one range of addresses that is mapped only while queued work runs. Each allocation starts
// as NaNs, between two guards of NaNs: a stray read spoils a result, and a stray write is found
// when the allocation is freed. Under AddressSanitizer both are caught where they happen.
#include "sim.h"

#include <map>
#include <sanitizer/asan_interface.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

namespace sim {
namespace {

constexpr size_t CAPACITY = size_t{4} << 30, ADDRESSES = 8 * CAPACITY;
constexpr size_t GUARD = 256, MOST_FILLED = 128 << 10, MOST_AWAITING_RELEASE = 128 << 20;
constexpr size_t MAPPING_STEP = 2 << 20;

struct Allocation {
    char *start;
    size_t bytes;
    uint32_t pattern; // a NaN as float and as double, unlike that of its neighbours

    // Slots are powers of two.
    int size_class() const {
        return 64 - __builtin_clzll(bytes + 2 * GUARD - 1);
    }
    char expected(const char *address) const {
        return (char)(pattern >> 8 * ((uintptr_t)address % 4));
    }
};

struct Memory {
    char *base = nullptr;
    size_t top = 0, in_use = 0, awaiting_release = 0;
    uint32_t serial = 0;
    std::map<const char *, Allocation> live;
    std::map<const char *, size_t> pinned;
    std::vector<Allocation> fresh, freed;
    std::vector<char *> free_slots[64];
};
Memory &memory = *new Memory; // outlives the threads that free memory as they end

struct sigaction earlier_action;

void on_fault(int /*signal*/, siginfo_t *info, void * /*context*/) {
    if ((size_t)((char *)info->si_addr - memory.base) < ADDRESSES)
        violation("the host touched device memory, or a kernel went far out of bounds");
    sigaction(SIGSEGV, &earlier_action, nullptr);
}

void reserve_addresses() {
    void *base =
        mmap(nullptr, ADDRESSES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(base != MAP_FAILED, "there is no room for the device's addresses");
    memory.base = static_cast<char *>(base);
    struct sigaction action = {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &earlier_action);
}

void set_access(int access) {
    size_t used = (memory.top + MAPPING_STEP - 1) / MAPPING_STEP * MAPPING_STEP;
    require(mprotect(memory.base, used, access) == 0, "device memory cannot be mapped");
}

// Of a large allocation, only the first part and the guards.
void fill_with_nans(const Allocation &allocation) {
    char *end = allocation.start + allocation.bytes;
    ASAN_UNPOISON_MEMORY_REGION(allocation.start - GUARD, allocation.bytes + 2 * GUARD);
    size_t words = (GUARD + std::min(allocation.bytes, MOST_FILLED) + 3) / 4;
    std::fill_n(reinterpret_cast<uint32_t *>(allocation.start - GUARD), words, allocation.pattern);
    for (char *byte = end; byte < end + GUARD; byte++)
        *byte = allocation.expected(byte);
}

void prepare(const Allocation &allocation) {
    fill_with_nans(allocation);
    ASAN_POISON_MEMORY_REGION(allocation.start - GUARD, GUARD);
    ASAN_POISON_MEMORY_REGION(allocation.start + allocation.bytes, GUARD);
}

void release(const Allocation &allocation) {
    for (const char *guard : {allocation.start - GUARD, allocation.start + allocation.bytes}) {
        ASAN_UNPOISON_MEMORY_REGION(guard, GUARD);
        for (const char *byte = guard; byte < guard + GUARD; byte++)
            require(*byte == allocation.expected(byte), "a kernel wrote out of bounds");
    }
    fill_with_nans(allocation);
    ASAN_POISON_MEMORY_REGION(allocation.start - GUARD, allocation.bytes + 2 * GUARD);
    memory.free_slots[allocation.size_class()].push_back(allocation.start);
}

char *take_slot(int size_class) {
    std::vector<char *> &slots = memory.free_slots[size_class];
    if (slots.empty()) {
        slots.push_back(memory.base + memory.top + GUARD);
        memory.top += size_t{1} << size_class;
        require(memory.top <= ADDRESSES, "the device's addresses are used up");
    }
    char *start = slots.back();
    slots.pop_back();
    return start;
}

bool is_pinned(const void *start) {
    auto after = memory.pinned.upper_bound(static_cast<const char *>(start));
    return after != memory.pinned.begin() &&
           start < std::prev(after)->first + std::prev(after)->second;
}

void require_host(const void *start) {
    require((size_t)((const char *)start - memory.base) >= ADDRESSES,
            "a copy takes device memory for the host's");
}

} // namespace

void violation(const char *what) {
    fprintf(stderr, "CUDA simulation: %s\n", what);
    abort();
}

void open_memory() {
    set_access(PROT_READ | PROT_WRITE);
    for (const Allocation &allocation : memory.fresh)
        prepare(allocation);
    memory.fresh.clear();
}

void close_memory(bool all_work_is_done) {
    if (all_work_is_done) {
        for (const Allocation &allocation : memory.freed)
            release(allocation);
        memory.freed.clear();
        memory.awaiting_release = 0;
    }
    set_access(PROT_NONE);
}

void require_device(const void *start, size_t bytes) {
    const char *first = static_cast<const char *>(start);
    auto after = memory.live.upper_bound(first);
    require(after != memory.live.begin() &&
                first + bytes <= std::prev(after)->first + std::prev(after)->second.bytes,
            "a range of addresses is not within one allocation on the device");
}

} // namespace sim

using namespace sim;

cudaError_t cudaMalloc(void **address, size_t bytes) {
    Guard guard(runtime_lock);
    note_unsafe_call();
    if (bytes > CAPACITY - memory.in_use)
        return cudaErrorMemoryAllocation;
    if (!memory.base)
        reserve_addresses();
    if (memory.awaiting_release > MOST_AWAITING_RELEASE)
        finish_all_streams();
    Allocation allocation = {nullptr, bytes, 0xFFF80000U | (++memory.serial * 0x9E3779B1U >> 13)};
    *address = allocation.start = take_slot(allocation.size_class());
    memory.in_use += bytes;
    memory.live[allocation.start] = allocation;
    memory.fresh.push_back(allocation);
    return cudaSuccess;
}

cudaError_t cudaFree(void *address) {
    Guard guard(runtime_lock);
    require(!any_capture(), "cudaFree() during a graph capture");
    auto found = memory.live.find(static_cast<char *>(address));
    require(found != memory.live.end(), "cudaFree() of what is not allocated");
    memory.in_use -= found->second.bytes;
    memory.awaiting_release += found->second.bytes;
    memory.freed.push_back(found->second);
    memory.live.erase(found);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **address, size_t bytes) {
    Guard guard(runtime_lock);
    note_unsafe_call();
    *address = new char[bytes];
    memory.pinned[static_cast<char *>(*address)] = bytes;
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *address, int value, size_t bytes, cudaStream_t stream) {
    Guard guard(runtime_lock);
    require_device(address, bytes);
    enqueue(stream, [=] { memset(address, value, bytes); });
    return cudaSuccess;
}

// Even pageable memory is read or written late here, which is all that the documentation promises.
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    Guard guard(runtime_lock);
    kind == cudaMemcpyDeviceToHost ? require_host(to) : require_device(to, bytes);
    kind == cudaMemcpyHostToDevice ? require_host(from) : require_device(from, bytes);
    require(!is_capturing(stream) || kind == cudaMemcpyDeviceToDevice ||
                is_pinned(kind == cudaMemcpyDeviceToHost ? to : from),
            "a copy of pageable memory during a graph capture");
    enqueue(stream, [=] { memcpy(to, from, bytes); });
    return cudaSuccess;
}
