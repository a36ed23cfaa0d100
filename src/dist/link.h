// What carries data between the ranks. mpi/ has the one implementation, in builds with MPI=1.
//
// All ranks call the same functions in the same order. Each fails with a message.
#ifndef T4_DIST_LINK_H
#define T4_DIST_LINK_H

#include "tensor/tensor.h"

enum { T4_MAX_OPEN_SUMS = 64 };

typedef struct {
    int rank, ranks;
    int host_ranks;   // those on this host
    int core_sharers; // the ranks, this one included, that may run on its cores
} T4Place;

typedef struct {
    bool (*open)(T4Place *place);
    // After a failure some sums may never finish, so the link is only abandoned.
    void (*close)(bool after_failure);

    // On host memory. They wait for their result, and do not queue behind open sums.
    bool (*max)(int64_t *values, int count);
    bool (*broadcast)(void *bytes, size_t size, int root);

    // Starts to sum the ranks' `own`, a dense f32 or f64 tensor, with the same bits on every rank.
    bool (*start_sum)(Tensor4D *total, const Tensor4D *own);
    // Lets the open sums move on, without waiting.
    void (*advance_sums)(void);
    // From here on the device's work sees their results, and their tensors may be freed.
    bool (*finish_sums)(void);
} T4Link;

extern const T4Link t4_mpi_link;

#endif
