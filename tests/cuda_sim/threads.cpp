// Runs a grid, one block at a time.
//
// A fiber runs thread after thread in a plain loop. Only when one has to wait, at a barrier or a
// shuffle, does the next fiber take up the loop. Every other grid runs its blocks and its threads
// backwards, so a result that depends on their order shows as a wrong one.
#include "sim.h"

#include <boost/context/fiber.hpp>
#include <vector>

dim3 gridDim, blockDim, blockIdx, threadIdx;

namespace sim {
namespace {

using boost::context::fiber;

enum { WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 256 << 10 };
enum class Wait { NONE, BARRIER, SHUFFLE };

struct Worker {
    fiber own, scheduler;
};

struct Thread {
    dim3 index;
    Wait wait;
    Worker *worker;
    uint64_t offered, received;
    int partner;
};

struct {
    const Kernel *kernel;
    bool backwards;
    int size, started, waiting, shuffling;
    Thread threads[MAX_THREADS], *current;
    Worker *worker;
    std::vector<Worker *> *idle = new std::vector<Worker *>; // fibers never end, so it stays
} block;

int in_order(int place) {
    return block.backwards ? block.size - 1 - place : place;
}

void enter(Thread *thread) {
    block.current = thread;
    threadIdx = thread->index;
}

void yield(Worker *worker) {
    worker->scheduler = std::move(worker->scheduler).resume();
}

void resume(Worker *worker) {
    block.worker = worker;
    worker->own = std::move(worker->own).resume();
}

[[noreturn]] void work(Worker *worker) {
    for (;;) {
        while (block.started < block.size) {
            enter(&block.threads[in_order(block.started++)]);
            block.kernel->run_thread();
        }
        block.idle->push_back(worker);
        yield(worker);
    }
}

Worker *idle_worker() {
    if (block.idle->empty()) {
        auto *worker = new Worker;
        worker->own = fiber(std::allocator_arg, boost::context::fixedsize_stack(STACK_BYTES),
                            [worker](fiber &&scheduler) -> fiber {
                                worker->scheduler = std::move(scheduler);
                                work(worker);
                            });
        return worker;
    }
    Worker *worker = block.idle->back();
    block.idle->pop_back();
    return worker;
}

void wait_at(Wait wait) {
    Thread *thread = block.current;
    thread->wait = wait;
    thread->worker = block.worker;
    block.waiting++;
    block.shuffling += wait == Wait::SHUFFLE;
    yield(thread->worker);
}

// Lets each thread that waits for this go on as far as it can.
void release(Wait wait) {
    for (int place = 0; place < block.size; place++) {
        Thread *thread = &block.threads[in_order(place)];
        if (thread->wait != wait)
            continue;
        thread->wait = Wait::NONE;
        block.waiting--;
        block.shuffling -= wait == Wait::SHUFFLE;
        enter(thread);
        resume(thread->worker);
    }
}

void exchange_values() {
    for (int i = 0; i < block.size; i++) {
        Thread &thread = block.threads[i];
        int first = i - i % WARP;
        bool shuffles = thread.wait == Wait::SHUFFLE;
        require(shuffles == (block.threads[first].wait == Wait::SHUFFLE) &&
                    (!shuffles || first + WARP <= block.size),
                "only part of a warp reached a shuffle");
        if (shuffles)
            thread.received = block.threads[thread.partner].offered;
    }
}

void run_block() {
    block.started = 0;
    while (block.started < block.size)
        resume(idle_worker());
    while (block.waiting > 0) {
        if (block.shuffling > 0)
            exchange_values();
        else
            require(block.waiting == block.size, "only part of a block reached __syncthreads()");
        release(block.shuffling > 0 ? Wait::SHUFFLE : Wait::BARRIER);
    }
}

dim3 index_in(dim3 size, uint64_t place) {
    return dim3(place % size.x, place / size.x % size.y, place / size.x / size.y);
}

} // namespace

void run_grid(dim3 grid, dim3 size, const Kernel &kernel) {
    gridDim = grid;
    blockDim = size;
    block.kernel = &kernel;
    block.backwards = !block.backwards;
    block.size = 0;
    for (unsigned z = 0; z < size.z; z++)
        for (unsigned y = 0; y < size.y; y++)
            for (unsigned x = 0; x < size.x; x++)
                block.threads[block.size++].index = dim3(x, y, z);
    uint64_t count = (uint64_t)grid.x * grid.y * grid.z;
    for (uint64_t place = 0; place < count; place++) {
        blockIdx = index_in(grid, block.backwards ? count - 1 - place : place);
        run_block();
    }
}

uint64_t shuffle_xor(unsigned mask, uint64_t bits, int distance) {
    require(mask == 0xFFFFFFFFU && distance >= 0 && distance < WARP,
            "a shuffle must span one whole warp");
    Thread *thread = block.current;
    thread->offered = bits;
    thread->partner = (int)(thread - block.threads) ^ distance;
    wait_at(Wait::SHUFFLE);
    return thread->received;
}

} // namespace sim

void __syncthreads() {
    sim::wait_at(sim::Wait::BARRIER);
}
