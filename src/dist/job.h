// The ranks of a job, for the rest of the library. Unless it says otherwise, all here does nothing
// and succeeds in a process on its own.
#ifndef T4_DIST_JOB_H
#define T4_DIST_JOB_H

#include "dist/link.h"
#include "tensor4d/dist.h"

// ---- job.c

// NULL in a process on its own.
const T4Link *t4_link(void);

// Gives this rank random numbers of its own.
void t4_draw_apart(void);
// This rank's weight in means. Setting it also draws apart.
double t4_share(void);
void t4_set_share(double share);

// What the ranks meet for.
typedef enum {
    T4_TO_LEAVE,
    T4_TO_SUM,
    T4_TO_BROADCAST,
    T4_TO_EXCHANGE_GRADIENTS,
    T4_TO_STEP,
    T4_TO_COUNT_A_STEP,
} T4Purpose;

// Waits for all ranks, and is called before any other wait, also while there is an error. It fails
// on all if one has an error, or has come for another purpose or with another signature.
bool t4_meet(T4Purpose purpose, uint64_t signature);
// Whether the job can go on. If not, that is an error.
bool t4_job_is_intact(void);
// Exit handlers run latest first. This puts leaving the job ahead of all that there are so far.
bool t4_leave_first_at_exit(void);

// Adds a size to a signature, which starts as 0.
static inline uint64_t t4_sign_with(uint64_t signature, int64_t size) {
    return signature * 1000003 + (uint64_t)size + 1;
}

// ---- collectives.c

// The largest of the ranks' values.
int64_t t4_max_over_ranks(T4Purpose purpose, int64_t value);
bool t4_sum_over_ranks(int64_t *values, int64_t count);
// t4_dist_mean() of several tensors in one message. It does not count as a write to them.
bool t4_mean_over_ranks(T4Purpose purpose, int64_t count, Tensor4D *const *tensors);

// ---- gradients.c. Only for several ranks.

// Runs the backward pass of `loss`, unless that is NULL, and makes the gradient of each parameter
// its mean over the ranks. Doing that twice changes nothing, so gradients may add up in between.
bool t4_exchange_gradients(Tensor4D *loss, int count, Tensor4D *const *parameters);

#endif
