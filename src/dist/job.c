// Joining the other ranks, keeping in step with them, and leaving.
#include "dist/job.h"

#include "tensor/graph.h"
#include "tensor/thread.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef T4_WITH_MPI
static const T4Link *const LINK = &t4_mpi_link;
#else
static const T4Link *const LINK = NULL;
#endif

static _Thread_local struct {
    const T4Link *link;
    T4Place place;
    double share;
    bool broken;
} job = {.place.ranks = 1, .share = 1};

int t4_dist_rank(void) {
    return job.place.rank;
}

int t4_dist_ranks(void) {
    return job.place.ranks;
}

const T4Link *t4_link(void) {
    return job.link;
}

double t4_share(void) {
    return job.share;
}

void t4_set_share(double share) {
    job.share = share;
    t4_draw_apart();
}

void t4_draw_apart(void) {
    if (!job.link)
        return;
    T4Random random = t4_random_state();
    random.stream = job.place.rank;
    t4_set_random_state(random);
}

// ---- Meeting

static const char *const PURPOSES[] = {
    [T4_TO_LEAVE] = "the end of the program",
    [T4_TO_SUM] = "a sum, a mean or a metric",
    [T4_TO_BROADCAST] = "a broadcast, a new optimizer or a metric",
    [T4_TO_EXCHANGE_GRADIENTS] = "a backward pass",
    [T4_TO_STEP] = "t4_step()",
    [T4_TO_COUNT_A_STEP] = "t4_run_step()",
};

// The ranks exchange the maximum of each. That of a complement gives the minimum.
enum { PURPOSE, NOT_PURPOSE, SIGNATURE, NOT_SIGNATURE, NOT_FAILED_RANK, RANDOM_COUNTER, FIELDS };

static void hear_error_of(int rank) {
    char message[1024] = "";
    if (rank == job.place.rank)
        snprintf(message, sizeof message, "%s", t4_error());
    if (job.link->broadcast(message, sizeof message, rank))
        t4_fail("rank %d: %s", rank, message);
}

bool t4_job_is_intact(void) {
    return !job.broken || t4_fail("the ranks cannot go on together after an error");
}

bool t4_meet(T4Purpose purpose, uint64_t signature) {
    if (!job.link)
        return true;
    if (!t4_job_is_intact())
        return false;
    t4_capture_give_up("the step talks to other ranks");
    T4Random random = t4_random_state();
    int failed = t4_error() ? job.place.rank : job.place.ranks;
    int64_t all[FIELDS] = {purpose, ~(int64_t)purpose,      (int64_t)signature, ~(int64_t)signature,
                           ~failed, (int64_t)random.counter};
    job.broken = true;
    if (!job.link->max(all, FIELDS))
        return false;

    if (~all[NOT_FAILED_RANK] < job.place.ranks)
        hear_error_of((int)~all[NOT_FAILED_RANK]);
    else if (all[PURPOSE] != ~all[NOT_PURPOSE])
        t4_fail("the ranks are out of step: one is at %s, and another at %s",
                PURPOSES[all[PURPOSE]], PURPOSES[~all[NOT_PURPOSE]]);
    else if (all[SIGNATURE] != ~all[NOT_SIGNATURE])
        t4_fail("the ranks have come to %s with different tensors", PURPOSES[purpose]);
    if (t4_error()) {
        job.link->max(all,
                      1); // none exits, and so has the others killed, before rank 0 has printed
        return false;
    }
    // Uneven shares draw unevenly, and a checkpoint has one counter for all.
    random.counter = all[RANDOM_COUNTER];
    t4_set_random_state(random);
    job.broken = false;
    return true;
}

// ---- Joining and leaving

// Open MPI, MPICH and Slurm each tell these in a variable of their own.
enum { LAUNCHERS = 3 };
static const char *const RANKS_STARTED[LAUNCHERS] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                                     "SLURM_STEP_NUM_TASKS"};
static const char *const RANK_ON_HOST[LAUNCHERS] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                                    "SLURM_LOCALID"};

// 0 if none is set.
static int told_by_launcher(const char *const names[LAUNCHERS]) {
    for (int i = 0; i < LAUNCHERS; i++) {
        const char *value = getenv(names[i]);
        if (value)
            return (int)strtol(value, NULL, 10);
    }
    return 0;
}

// Fewer threads than cores means a CPU quota, and that is one for the whole host.
static void divide_cores(T4Place place) {
    if (getenv("OMP_NUM_THREADS"))
        return;
    cpu_set_t cores;
    bool has_quota =
        sched_getaffinity(0, sizeof cores, &cores) == 0 && t4_threads() < CPU_COUNT(&cores);
    int sharers = has_quota ? place.host_ranks : place.core_sharers;
    t4_set_threads((int)t4_max(1, t4_threads() / sharers));
}

// The CUDA back end uses the first visible card. A list that is too short is left alone, as a
// scheduler has then given each rank a card of its own.
static void choose_card(int host_rank) {
    char card[128];
    snprintf(card, sizeof card, "%d", host_rank);
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (list) {
        for (int i = 0; i < host_rank; i++) {
            if (!(list = strchr(list, ',')))
                return;
            list++;
        }
        snprintf(card, sizeof card, "%.*s", (int)strcspn(list, ","), list);
    }
    setenv("CUDA_VISIBLE_DEVICES", card, true);
}

static void leave(void) {
    if (job.link)
        job.link->close(!t4_meet(T4_TO_LEAVE, 0));
    job.link = NULL;
}

bool t4_leave_first_at_exit(void) {
    return atexit(leave) == 0 || t4_fail("cannot arrange to leave the other ranks at exit");
}

bool t4_dist_join(void) {
    int started = told_by_launcher(RANKS_STARTED);
    if (job.link || started <= 1)
        return true;
    if (!LINK)
        return t4_fail("this is one of %d ranks, and this build has no MPI support; rebuild with "
                       "`make MPI=1`",
                       started);
    // An MPI that knows CUDA starts the driver, which reads the list of cards only then.
    choose_card(told_by_launcher(RANK_ON_HOST));
    T4Place place;
    if (!LINK->open(&place))
        return false;
    if (place.ranks != started)
        return t4_fail("%d ranks were started, and MPI finds %d; use the mpirun of the MPI that "
                       "this was built with",
                       started, place.ranks);
    job.link = LINK;
    job.place = place;
    job.share = 1.0 / place.ranks;
    divide_cores(place);
    if (place.rank > 0) {
        t4_print_errors(false); // rank 0 prints them at the next meeting
        if (!freopen("/dev/null", "w", stdout))
            t4_fail("cannot open /dev/null");
    }
    return t4_leave_first_at_exit() && !t4_error();
}
