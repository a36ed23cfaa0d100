// Sums run on a stream of their own, beside the backward pass. Events order the two streams, so
// the host waits for neither.
#include "cuda/runtime.cuh"

#include "tensor4d/dist.h"
extern "C" {
#include "dist/job.h"
#include "dist/mpi/nccl_sums.h"
}

#include <nccl.h>

using t4_cuda::check;
using t4_cuda::work_stream;

static struct {
    ncclComm_t ranks;
    cudaStream_t stream;
    cudaEvent_t event;
    bool has_open_sums;
} nccl;

static bool check_nccl(ncclResult_t status) {
    return status == ncclSuccess ||
           t4_fail("NCCL: %s; NCCL_DEBUG=WARN tells more", ncclGetErrorString(status));
}

// CUDA has started since the job was joined, so at exit it would shut down before NCCL is closed.
static bool connect_ranks() {
    ncclUniqueId id = {};
    return (t4_dist_rank() > 0 || check_nccl(ncclGetUniqueId(&id))) &&
           t4_mpi_link.broadcast(&id, sizeof id, 0) &&
           check_nccl(ncclCommInitRank(&nccl.ranks, t4_dist_ranks(), id, t4_dist_rank())) &&
           t4_leave_first_at_exit() &&
           check(cudaStreamCreateWithFlags(&nccl.stream, cudaStreamNonBlocking), "make a stream") &&
           check(cudaEventCreateWithFlags(&nccl.event, cudaEventDisableTiming), "make an event");
}

static bool queue_behind(cudaStream_t later, cudaStream_t earlier) {
    return check(cudaEventRecord(nccl.event, earlier), "record an event") &&
           check(cudaStreamWaitEvent(later, nccl.event, 0), "wait for an event");
}

bool t4_nccl_start_sum(Tensor4D *total, const Tensor4D *own) {
    if (!(nccl.event || connect_ranks()) || !queue_behind(nccl.stream, work_stream()))
        return false;
    nccl.has_open_sums = true;
    return check_nccl(ncclAllReduce(own->data, total->data, t4_numel(own),
                                    own->dtype == T4_F64 ? ncclDouble : ncclFloat, ncclSum,
                                    nccl.ranks, nccl.stream));
}

bool t4_nccl_finish_sums(void) {
    bool had_open_sums = nccl.has_open_sums;
    nccl.has_open_sums = false;
    return !had_open_sums || queue_behind(work_stream(), nccl.stream);
}

void t4_nccl_close(bool after_failure) {
    if (nccl.ranks)
        (after_failure ? ncclCommAbort : ncclCommDestroy)(nccl.ranks);
    nccl.ranks = nullptr;
}
