// Copies between the host and the card.
//
// A batch goes through pinned memory into a staging buffer on a stream of its own, while the
// previous step still runs. Only the short copy from there to its tensor waits its turn.
#include "cuda/launch.cuh"

namespace t4_cuda {

enum { SLOT_COUNT = 8, SLOT_BYTES = 4 << 20, SMALL_BYTES = 1024 };

struct Slot {
    void *pinned, *staged;
    cudaEvent_t arrived, consumed;
};

static pthread_mutex_t ring_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    cudaStream_t stream;
    Slot slots[SLOT_COUNT];
    int next;
} ring;

static bool succeeded(cudaError_t status) {
    return check(status, "copy to the card");
}

// Makes what is still missing, so it can go on where an earlier try failed.
static bool prepare(Slot *slot) {
    return (ring.stream ||
            succeeded(cudaStreamCreateWithFlags(&ring.stream, cudaStreamNonBlocking))) &&
           (slot->pinned || succeeded(cudaMallocHost(&slot->pinned, SLOT_BYTES))) &&
           (slot->staged || succeeded(cudaMalloc(&slot->staged, SLOT_BYTES))) &&
           (slot->arrived ||
            succeeded(cudaEventCreateWithFlags(&slot->arrived, cudaEventDisableTiming))) &&
           (slot->consumed ||
            succeeded(cudaEventCreateWithFlags(&slot->consumed, cudaEventDisableTiming)));
}

// The host waits only if it is a whole ring ahead. An event that was never recorded counts as done.
static bool upload_piece(void *target, const void *source, size_t bytes) {
    Lock lock(&ring_lock);
    Slot *slot = &ring.slots[ring.next];
    ring.next = (ring.next + 1) % SLOT_COUNT;
    if (!prepare(slot) || !succeeded(cudaEventSynchronize(slot->consumed)))
        return false;
    memcpy(slot->pinned, source, bytes);
    cudaStream_t work = work_stream();
    return succeeded(cudaMemcpyAsync(slot->staged, slot->pinned, bytes, cudaMemcpyHostToDevice,
                                     ring.stream)) &&
           succeeded(cudaEventRecord(slot->arrived, ring.stream)) &&
           succeeded(cudaStreamWaitEvent(work, slot->arrived, 0)) &&
           succeeded(
               cudaMemcpyAsync(target, slot->staged, bytes, cudaMemcpyDeviceToDevice, work)) &&
           succeeded(cudaEventRecord(slot->consumed, work));
}

// Labels, rates and random states are small enough to travel as a kernel's argument.
struct Parcel {
    char bytes[SMALL_BYTES];
};

static __global__ void unpack(char *target, const __grid_constant__ Parcel parcel) {
    target[threadIdx.x] = parcel.bytes[threadIdx.x];
}

bool upload(void *device_memory, const void *host_memory, size_t bytes) {
    char *target = static_cast<char *>(device_memory);
    const char *source = static_cast<const char *>(host_memory);
    if (bytes > 0 && bytes <= SMALL_BYTES) {
        Parcel parcel = {};
        memcpy(parcel.bytes, source, bytes);
        return launch_on(work_stream(), unpack, 1, bytes, target, parcel);
    }
    for (size_t done = 0; done < bytes; done += SLOT_BYTES)
        if (!upload_piece(target + done, source + done, t4_min(SLOT_BYTES, bytes - done)))
            return false;
    return true;
}

bool download(void *host_memory, const void *device_memory, size_t bytes) {
    t4_capture_give_up("the step reads a tensor on the host");
    return check(cudaMemcpyAsync(host_memory, device_memory, bytes, cudaMemcpyDeviceToHost,
                                 work_stream()),
                 "copy from the card") &&
           synchronize();
}

} // namespace t4_cuda
