// Opening the card, waiting for it, and capturing graphs.
#include "cuda/runtime.cuh"

namespace t4_cuda {

enum { OLDEST_CAPABILITY = 75 };

static pthread_mutex_t card_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int capability;
    cudaStream_t stream;
} card;

struct ThreadState {
    Fault *fault = nullptr;
    cudaStream_t captured = nullptr;

    ~ThreadState() {
        if (fault)
            free_device_memory(fault);
    }
};
static thread_local ThreadState thread;

bool check(cudaError_t status, const char *action) {
    if (status == cudaSuccess)
        return true;
    cudaGetLastError(); // or cuBLAS and cuDNN would take it for their own
    return t4_fail("cuda: cannot %s: %s", action, cudaGetErrorString(status));
}

// ---- Opening

static bool find_card() {
    int driver = 0, count = 0;
    if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0)
        return t4_fail("cuda: no NVIDIA driver is installed");
    return check(cudaGetDeviceCount(&count), "find a card");
}

// Card 0 is the first of CUDA_VISIBLE_DEVICES, and the one that every new thread starts with.
static bool open_card() {
    Lock lock(&card_lock);
    if (card.stream)
        return true;
    int major = 0, minor = 0;
    if (!find_card() ||
        !check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0),
               "ask the card") ||
        !check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0),
               "ask the card"))
        return false;
    card.capability = 10 * major + minor;
    if (card.capability < OLDEST_CAPABILITY)
        return t4_fail("cuda: the card has compute capability %d.%d, and 7.5 is needed", major,
                       minor);
    configure_pools();
    return check(cudaStreamCreateWithFlags(&card.stream, cudaStreamNonBlocking), "open the card");
}

static bool clear_fault() {
    return check(cudaMemsetAsync(thread.fault, 0, sizeof(Fault), card.stream), "clear memory");
}

bool open_device() {
    if (thread.fault)
        return true;
    void *fault = nullptr;
    if (!open_card() || !check(cudaMalloc(&fault, sizeof(Fault)), "allocate memory"))
        return false;
    thread.fault = static_cast<Fault *>(fault);
    return clear_fault();
}

int capability() {
    return card.capability;
}

cudaStream_t work_stream() {
    return card.stream;
}

cudaStream_t kernel_stream() {
    return thread.captured ? thread.captured : card.stream;
}

Fault *fault_record() {
    return open_device() ? thread.fault : nullptr;
}

// ---- Waiting

bool synchronize() {
    t4_capture_give_up("the step waits for the device");
    Fault fault = {};
    if (!open_device() ||
        !check(cudaMemcpyAsync(&fault, thread.fault, sizeof fault, cudaMemcpyDeviceToHost,
                               card.stream),
               "finish its work") ||
        !check(cudaStreamSynchronize(card.stream), "finish its work"))
        return false;
    if (fault.kind == Fault::NONE)
        return true;
    if (fault.kind == Fault::SKIPPED_STEPS)
        t4_fail_skipped_steps();
    else
        t4_fail_out_of_range(fault.kind == Fault::LABEL ? "label" : "index", fault.value,
                             fault.count);
    clear_fault(); // the host's error holds back the optimizer from here on
    return false;
}

// ---- Graphs

// A stream of its own keeps other threads' work out of the graph. The relaxed mode allows
// cudaMalloc() and uploads on other streams meanwhile.
bool begin_capture() {
    cudaStream_t stream = nullptr;
    if (!check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream"))
        return false;
    hold_back_frees();
    if (check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "capture a graph")) {
        thread.captured = stream;
        return true;
    }
    resume_frees();
    cudaStreamDestroy(stream);
    return false;
}

void *end_capture() {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    if (check(cudaStreamEndCapture(thread.captured, &graph), "capture a graph")) {
        if (!check(cudaGraphInstantiate(&executable, graph, 0), "build a graph"))
            executable = nullptr;
        cudaGraphDestroy(graph);
    }
    cudaStreamDestroy(thread.captured);
    thread.captured = nullptr;
    resume_frees();
    return executable;
}

bool launch_graph(void *graph) {
    return check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), card.stream),
                 "launch a graph");
}

void destroy_graph(void *graph) {
    check(cudaStreamSynchronize(card.stream), "finish its work");
    check(cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph)), "destroy a graph");
}

} // namespace t4_cuda
