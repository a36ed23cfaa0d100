// The card, its streams and events, launches, and graphs.
#include "sim.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <stdlib.h>
#include <vector>

using Work = std::function<void()>;

struct SimGraph {
    std::vector<Work> nodes;
};

struct SimExecutable {
    std::shared_ptr<const SimGraph> graph;
};

struct SimStream {
    std::deque<Work> queue;
    uint64_t done = 0;
    SimGraph *capture = nullptr;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;

    uint64_t end() const {
        return done + queue.size();
    }
    void run_until(uint64_t place) {
        for (; done < place; done++) {
            queue.front()();
            queue.pop_front();
        }
    }
};

// A place in a stream's queue.
struct SimEvent {
    SimStream *stream;
    uint64_t place;
};

namespace sim {

enum { LONGEST_QUEUE = 4096, CAPABILITY_MAJOR = 8 };

static std::vector<SimStream *> &streams = *new std::vector<SimStream *>;

template <class Test> static bool any_stream(Test test) {
    return std::any_of(streams.begin(), streams.end(), test);
}

static void wait_for(SimEvent event) {
    if (!event.stream || event.stream->done >= event.place)
        return;
    open_memory();
    event.stream->run_until(event.place);
    close_memory(!any_stream([](SimStream *stream) { return !stream->queue.empty(); }));
}

void finish_all_streams() {
    open_memory();
    for (SimStream *stream : streams)
        stream->run_until(stream->end());
    close_memory(true);
}

bool is_capturing(cudaStream_t stream) {
    require(stream != nullptr, "work on the default stream, which is not ordered with the others");
    return stream->capture != nullptr;
}

bool any_capture() {
    return any_stream(is_capturing);
}

void note_unsafe_call() {
    require(!any_stream([](SimStream *stream) {
        return stream->capture && stream->mode != cudaStreamCaptureModeRelaxed;
    }),
            "a call that only a relaxed graph capture allows");
}

void enqueue(cudaStream_t stream, Work work) {
    if (is_capturing(stream)) {
        stream->capture->nodes.push_back(std::move(work));
        return;
    }
    stream->queue.push_back(std::move(work));
    if (stream->queue.size() > LONGEST_QUEUE)
        wait_for({stream, stream->end()});
}

cudaError_t launch(const cudaLaunchConfig_t &config, const Kernel *kernel) {
    Guard guard(runtime_lock);
    dim3 grid = config.gridDim, block = config.blockDim;
    uint64_t threads = (uint64_t)block.x * block.y * block.z;
    require(threads >= 1 && threads <= 1024 && block.z <= 64, "a block past the hardware's limits");
    require(grid.x >= 1 && grid.x <= INT32_MAX && grid.y >= 1 && grid.y <= 65535 && grid.z >= 1 &&
                grid.z <= 65535,
            "a grid past the hardware's limits");
    enqueue(config.stream,
            [=, held = std::shared_ptr<const Kernel>(kernel)] { run_grid(grid, block, *held); });
    return cudaSuccess;
}

} // namespace sim

using namespace sim;

// ---- The card

const char *cudaGetErrorString(cudaError_t status) {
    return status == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "out of memory";
}

cudaError_t cudaGetLastError() {
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = 13000;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    *count = visible && !*visible ? 0 : 1;
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int /*device*/) {
    *value = attribute == cudaDevAttrComputeCapabilityMajor ? CAPABILITY_MAJOR : 0;
    return cudaSuccess;
}

// ---- Streams and events

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned /*flags*/) {
    Guard guard(runtime_lock);
    streams.push_back(*stream = new SimStream);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    Guard guard(runtime_lock);
    cudaStreamSynchronize(stream);
    streams.erase(std::find(streams.begin(), streams.end(), stream));
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    Guard guard(runtime_lock);
    require(!is_capturing(stream), "a wait for a stream during its graph capture");
    note_unsafe_call();
    wait_for({stream, stream->end()});
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned /*flags*/) {
    *event = new SimEvent{};
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    Guard guard(runtime_lock);
    require(!is_capturing(stream), "an event recorded during a graph capture");
    *event = {stream, stream->end()};
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    Guard guard(runtime_lock);
    note_unsafe_call();
    wait_for(*event);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    Guard guard(runtime_lock);
    require(!is_capturing(stream), "a wait for work outside the graph capture");
    if (event->stream)
        enqueue(stream, [awaited = *event] { awaited.stream->run_until(awaited.place); });
    return cudaSuccess;
}

// ---- Graphs

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    Guard guard(runtime_lock);
    require(!is_capturing(stream), "a second graph capture on one stream");
    stream->capture = new SimGraph;
    stream->mode = mode;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    Guard guard(runtime_lock);
    require(is_capturing(stream), "the end of a graph capture that did not begin");
    *graph = stream->capture;
    stream->capture = nullptr;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
    *executable = new SimExecutable{std::make_shared<SimGraph>(*graph)};
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    Guard guard(runtime_lock);
    require(!is_capturing(stream), "a graph launched during a graph capture");
    enqueue(stream, [graph = executable->graph] {
        for (const Work &node : graph->nodes)
            node();
    });
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    delete executable;
    return cudaSuccess;
}
