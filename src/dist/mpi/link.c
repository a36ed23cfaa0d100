// The link over MPI. Tensors on a GPU go through NCCL instead.
#include "dist/link.h"

#include "dist/mpi/nccl_sums.h"

#include <limits.h>
#include <mpi.h>
#include <sched.h>
#include <stdlib.h>

static const double USUAL_TIMEOUT = 1800;

static struct {
    // A rank that has failed starts no more sums, and must still get through to the others.
    MPI_Comm control, sums;
    MPI_Request open_sums[T4_MAX_OPEN_SUMS];
    int open_count;
    double timeout;
    bool started_mpi, lost;
} mpi;

static bool check(int status) {
    if (status == MPI_SUCCESS)
        return true;
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(status, text, &length);
    mpi.lost = true;
    t4_print_errors(true); // rank 0 will not hear of it
    return t4_fail("MPI: %s", text);
}

// MPI_Wait() would wait for ever for a host that has gone silent.
static bool wait_for(int count, MPI_Request *requests) {
    double deadline = MPI_Wtime() + mpi.timeout;
    for (int done = 0; !mpi.lost; sched_yield()) {
        if (check(MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE)) && done)
            return true;
        if (MPI_Wtime() > deadline) {
            mpi.lost = true;
            t4_print_errors(true);
            t4_fail("the other ranks have not answered for %g s; T4_DIST_TIMEOUT sets that limit",
                    mpi.timeout);
        }
    }
    return false;
}

static bool is_usable(void) {
    return !mpi.lost || t4_fail("the link to the other ranks is lost");
}

// ---- Opening and closing

// How many of the host's ranks may run on this one's first core.
static bool count_core_sharers(MPI_Comm host, int *sharers) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    sched_getaffinity(0, sizeof cores, &cores);
    int users[CPU_SETSIZE], first = 0;
    for (int core = CPU_SETSIZE - 1; core >= 0; core--)
        if ((users[core] = CPU_ISSET(core, &cores) != 0))
            first = core;
    if (!check(MPI_Allreduce(MPI_IN_PLACE, users, CPU_SETSIZE, MPI_INT, MPI_SUM, host)))
        return false;
    *sharers = (int)t4_max(users[first], 1);
    return true;
}

static bool find_place(T4Place *place) {
    MPI_Comm host = MPI_COMM_NULL;
    return check(MPI_Comm_rank(mpi.control, &place->rank)) &&
           check(MPI_Comm_size(mpi.control, &place->ranks)) &&
           check(MPI_Comm_split_type(mpi.control, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host)) &&
           check(MPI_Comm_size(host, &place->host_ranks)) &&
           count_core_sharers(host, &place->core_sharers) && check(MPI_Comm_free(&host));
}

static bool open_link(T4Place *place) {
    const char *timeout = getenv("T4_DIST_TIMEOUT");
    char *rest = NULL;
    mpi.timeout = timeout ? strtod(timeout, &rest) : USUAL_TIMEOUT;
    if (timeout && (*rest || !(mpi.timeout > 0)))
        return t4_fail("T4_DIST_TIMEOUT is \"%s\", and must be a number of seconds", timeout);

    int running = 0, provided = 0;
    MPI_Initialized(&running);
    mpi.started_mpi = !running;
    return (running || check(MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided))) &&
           check(MPI_Comm_dup(MPI_COMM_WORLD, &mpi.control)) &&
           check(MPI_Comm_set_errhandler(mpi.control, MPI_ERRORS_RETURN)) &&
           check(MPI_Comm_dup(mpi.control, &mpi.sums)) && find_place(place);
}

// A rank that exits without MPI_Finalize() makes mpirun end the whole job.
static void close_link(bool after_failure) {
#ifdef T4_WITH_NCCL
    t4_nccl_close(after_failure);
#endif
    if (mpi.started_mpi && !after_failure)
        MPI_Finalize();
}

// ---- On the host

static bool max_of(int64_t *values, int count) {
    MPI_Request request = MPI_REQUEST_NULL;
    return is_usable() &&
           check(MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, mpi.control,
                                &request)) &&
           wait_for(1, &request);
}

static bool broadcast(void *bytes, size_t size, int root) {
    for (size_t done = 0; done < size; done += INT_MAX) {
        MPI_Request request = MPI_REQUEST_NULL;
        int count = (int)t4_min((int64_t)(size - done), INT_MAX);
        if (!is_usable() ||
            !check(
                MPI_Ibcast((char *)bytes + done, count, MPI_BYTE, root, mpi.control, &request)) ||
            !wait_for(1, &request))
            return false;
    }
    return true;
}

// ---- Sums

static bool start_sum(Tensor4D *total, const Tensor4D *own) {
#ifdef T4_WITH_NCCL
    if (own->device == T4_CUDA)
        return t4_nccl_start_sum(total, own);
#endif
    if (t4_numel(own) > INT_MAX)
        return t4_fail("%s values are too many for one MPI message", T4_DIMS(own));
    return is_usable() &&
           check(MPI_Iallreduce(own->data, total->data, (int)t4_numel(own),
                                own->dtype == T4_F64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, mpi.sums,
                                &mpi.open_sums[mpi.open_count++]));
}

static void advance_sums(void) {
    int done = 0;
    if (!mpi.lost)
        check(MPI_Testall(mpi.open_count, mpi.open_sums, &done, MPI_STATUSES_IGNORE));
}

static bool finish_sums(void) {
    int count = mpi.open_count;
    mpi.open_count = 0;
#ifdef T4_WITH_NCCL
    if (!t4_nccl_finish_sums())
        return false;
#endif
    return is_usable() && wait_for(count, mpi.open_sums);
}

const T4Link t4_mpi_link = {open_link, close_link,   max_of,     broadcast,
                            start_sum, advance_sums, finish_sums};
