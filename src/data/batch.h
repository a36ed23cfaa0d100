// From the samples that a loader picked to tensors.
#ifndef T4_DATA_BATCH_H
#define T4_DATA_BATCH_H

#include "data/dataset.h"
#include "tensor/philox.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    const T4Sample *sample;
    T4PhiloxBits chance; // decides its augmentation
    uint8_t *bytes;      // the sample's own, or where a streamed picture is fetched to
    const char *problem; // why fetching failed
} T4Pick;

// ---- batch.c

// Sets the batch's tensors, which the caller owns.
bool t4_make_batch(const T4Dataset *dataset, const T4LoaderOptions *options, const T4Pick *picks,
                   T4Batch *batch);

// ---- fetch.c

enum { T4_MAX_FETCH_THREADS = 64 };

// Threads that prepare streamed pictures in the background. It starts as zeros.
typedef struct {
    const T4Dataset *dataset;
    T4Pick *picks;
    int64_t count;
    atomic_llong next;
    int thread_count;
    pthread_t threads[T4_MAX_FETCH_THREADS];
} T4Fetch;

void t4_fetch_start(T4Fetch *fetch, const T4Dataset *dataset, T4Pick *picks, int64_t count);
// Helps with what is left, and fails if a picture could not be read.
bool t4_fetch_finish(T4Fetch *fetch);
void t4_fetch_cancel(T4Fetch *fetch);

#endif
