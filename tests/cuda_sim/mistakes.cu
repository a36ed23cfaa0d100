// Tests the simulation: it makes each kind of mistake in a child process, which has to end with the
// right complaint. The same code without the mistake has to get through.
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 64 };

static cudaStream_t stream;
static float *values;

template <class... Arguments>
static void launch(void (*kernel)(Arguments...), dim3 grid, dim3 block, Arguments... arguments) {
    cudaLaunchConfig_t config = {grid, block, stream};
    cudaLaunchKernelEx(&config, kernel, arguments...);
}

static void expect_first(float wanted) {
    float first = 0;
    cudaMemcpyAsync(&first, values, sizeof first, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    if (first != wanted) {
        fprintf(stderr, "a wrong result\n");
        abort();
    }
}

// ---- Kernels

static __global__ void fill_below(unsigned limit) {
    if (threadIdx.x < limit)
        values[threadIdx.x] = 1;
}

static __global__ void add_last(unsigned last) {
    values[0] += values[last];
}

static __global__ void pass_along(bool waits) {
    __shared__ float shared[2];
    shared[threadIdx.x] = values[threadIdx.x];
    if (waits)
        __syncthreads();
    values[threadIdx.x] += shared[1 - threadIdx.x];
}

static __global__ void meet(unsigned at_barrier, unsigned at_shuffle) {
    if (threadIdx.x < at_barrier)
        __syncthreads();
    if (threadIdx.x < at_shuffle)
        values[threadIdx.x] = __shfl_xor_sync(0xFFFFFFFFU, (float)threadIdx.x, 5);
}

// ---- The cases. `wrong` is 1 to make the mistake, and else 0.

static void write_past_the_end(unsigned wrong) {
    launch(fill_below, 1, 2 * COUNT, COUNT + wrong);
}

static void read_past_the_end(unsigned wrong) {
    launch(add_last, 1, 1, COUNT - 1 + wrong);
    expect_first(2);
}

static void leave_out_a_barrier(unsigned wrong) {
    launch(pass_along, 1, 2, !wrong);
    launch(add_last, 1, 1, 1U);
    expect_first(4);
}

static void split_at_a_barrier(unsigned wrong) {
    launch(meet, 1, COUNT, COUNT - wrong, 0U);
}

static void split_at_a_shuffle(unsigned wrong) {
    launch(meet, 1, COUNT, 0U, COUNT - wrong);
    expect_first(5);
}

static void launch_a_large_block(unsigned wrong) {
    launch(fill_below, 1, 1024 + wrong, 0U);
}

static void launch_a_tall_grid(unsigned wrong) {
    launch(fill_below, dim3(1, 65535 + wrong), 1, 0U);
}

static void read_on_the_host(unsigned wrong) {
    expect_first(1);
    if (wrong)
        expect_first(*values);
}

static void forget_another_stream(unsigned wrong) {
    cudaStream_t other = nullptr;
    static cudaEvent_t cleared;
    expect_first(1);
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&cleared, cudaEventDisableTiming);
    cudaMemsetAsync(values, 0, sizeof *values, other);
    cudaEventRecord(cleared, other);
    if (!wrong)
        cudaStreamWaitEvent(stream, cleared, 0);
    expect_first(0);
}

static void multiply_with_a_short_pitch(unsigned wrong) {
    static cublasHandle_t handle;
    const float one = 1;
    cublasCreate(&handle);
    cublasSetStream(handle, stream);
    cublasGemmStridedBatchedEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 3, &one, values + 8,
                               CUDA_R_32F, 3 - (int)wrong, 1, values + 16, CUDA_R_32F, 3, 1, &one,
                               values, CUDA_R_32F, 2, 1, 1, CUBLAS_COMPUTE_32F,
                               CUBLAS_GEMM_DEFAULT);
    expect_first(4);
}

// Makes a call before a capture ends, or after.
template <void (*call)()> static void in_capture(unsigned wrong) {
    static cudaGraph_t graph;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    if (wrong)
        call();
    cudaStreamEndCapture(stream, &graph);
    call();
}

static void wait_for_stream() {
    cudaStreamSynchronize(stream);
}

static void read_back() {
    expect_first(1);
}

static void allocate() {
    void *memory = nullptr;
    cudaMalloc(&memory, 1);
}

#ifdef __SANITIZE_ADDRESS__
#define OR_SANITIZER(complaint) "AddressSanitizer"
#else
#define OR_SANITIZER(complaint) complaint
#endif

static const struct Case {
    const char *name;
    void (*run)(unsigned wrong);
    const char *complaint;
} CASES[] = {
#define CASE(run, complaint) \
    { #run, run, complaint }
    CASE(write_past_the_end, OR_SANITIZER("wrote out of bounds")),
    CASE(read_past_the_end, OR_SANITIZER("a wrong result")),
    CASE(leave_out_a_barrier, "a wrong result"),
    CASE(split_at_a_barrier, "only part of a block"),
    CASE(split_at_a_shuffle, "only part of a warp"),
    CASE(launch_a_large_block, "a block past the hardware's limits"),
    CASE(launch_a_tall_grid, "a grid past the hardware's limits"),
    CASE(read_on_the_host, "the host touched device memory"),
    CASE(forget_another_stream, "a wrong result"),
    CASE(multiply_with_a_short_pitch, "leading dimension"),
    CASE(in_capture<wait_for_stream>, "during its graph capture"),
    CASE(in_capture<read_back>, "pageable memory during a graph capture"),
    CASE(in_capture<allocate>, "only a relaxed graph capture allows"),
};

// ---- Running them

[[noreturn]] static void run_in_child(const Case &test, unsigned wrong, FILE *errors) {
    const rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(fileno(errors), STDERR_FILENO);
    void *memory = nullptr;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(&memory, COUNT * sizeof(float));
    values = static_cast<float *>(memory);
    launch(fill_below, 1, COUNT, (unsigned)COUNT);
    test.run(wrong);
    launch(fill_below, 1, 1, 0U);
    cudaFree(values);
    cudaStreamSynchronize(stream);
    _exit(EXIT_SUCCESS);
}

static bool behaves(const Case &test, unsigned wrong) {
    FILE *errors = tmpfile();
    pid_t child = errors ? fork() : -1;
    if (child == 0)
        run_in_child(test, wrong, errors);
    int status = 0;
    char text[1000] = "";
    if (child < 0 || waitpid(child, &status, 0) < 0 ||
        pread(fileno(errors), text, sizeof text - 1, 0) < 0) {
        perror("mistakes");
        exit(EXIT_FAILURE);
    }
    fclose(errors);
    bool as_expected = wrong ? status != 0 && strstr(text, test.complaint) : status == 0;
    if (!as_expected)
        printf("FAIL %s, %s the mistake: %s\n", test.name, wrong ? "with" : "without", text);
    return as_expected;
}

int main() {
    int caught = 0, count = 0;
    for (const Case &test : CASES) {
        caught += behaves(test, 0) && behaves(test, 1);
        count++;
    }
    printf("the simulation caught %d of %d planted mistakes\n", caught, count);
    return caught == count ? EXIT_SUCCESS : EXIT_FAILURE;
}
