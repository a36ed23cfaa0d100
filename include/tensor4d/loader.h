// Batches from a data set:
//
//     T4Loader *loader = t4_loader(data, 64, .flip = true);
//     while (t4_loader_epoch(loader) < epochs)
//         for (T4Batch batch; t4_next(loader, &batch);)
//             ...
//
// Order and augmentation depend only on the seed and the loader's position, so they are the same
// after a resume and on any number of ranks. They take nothing from the thread's random numbers.
#ifndef TENSOR4D_LOADER_H
#define TENSOR4D_LOADER_H

#include "dataset.h"

T4_API_BEGIN

typedef struct T4Loader T4Loader;

// Lent until the next t4_next() on the same loader.
typedef struct {
    Tensor4D *images;    // [N, ...] on the current device; pictures are f32 and channels-last
    Tensor4D *labels;    // [N] i64, or NULL if the data set has none
    int64_t size;        // N
    int64_t global_size; // the sum of N over all ranks
} T4Batch;

// Bytes are scaled to [0, 1], and then become (x - mean) / std for each channel. The default
// leaves them in [0, 1].
typedef struct {
    double mean[3], std[3];
} T4Normalization;

// clang-format off
#define T4_UNIT_RANGE ((T4Normalization){{0, 0, 0}, {1, 1, 1}})               // [0, 1]
#define T4_SIGNED_RANGE ((T4Normalization){{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}}) // [-1, 1]
// clang-format on

typedef struct {
    T4Part part;
    bool shuffle;   // anew for each epoch; the test part always comes in order
    uint64_t seed;  // by default the one given to t4_seed()
    bool drop_last; // leaves out an epoch's last batch if it is not full
    bool endless;   // batches run on into the next epoch: all are full, and t4_next() never ends
    // The batch size is global, and this loader gives one rank's share of each batch. Shares differ
    // by at most one sample, so that of a small last batch may be empty. By default these
    // are the job's: see dist.h. `.ranks = 1` gives whole batches on every rank.
    int rank, ranks;

    // The rest is for pictures from t4_open_dataset().
    T4Normalization normalization;
    bool flip;  // mirrors half of the pictures, left to right
    int crop;   // the side of a window about the centre; 0 for the whole picture
    int shift;  // moves that window at random by up to so many pixels; beyond the picture is black
    int cutout; // the side of a square at a random place that is set to 0 after normalisation
} T4LoaderOptions;

#define T4_CURRENT_SEED UINT64_MAX
#define T4_JOB_RANKS (-1)
#define T4_LOADER_OPTIONS(...)                                                                   \
    T4_OPTIONS(T4LoaderOptions, .shuffle = true, .seed = T4_CURRENT_SEED, .ranks = T4_JOB_RANKS, \
               .normalization = {{0, 0, 0}, {1, 1, 1}}, __VA_ARGS__)
T4LoaderOptions t4_loader_defaults(void);

// Fails if the part is empty, or if `drop_last` would leave no batch.
#define t4_loader(dataset, ...) T4_LOADER(dataset, __VA_ARGS__, )
#define T4_LOADER(dataset, batch_size, ...) \
    t4_loader_with(dataset, batch_size, T4_LOADER_OPTIONS(__VA_ARGS__))
T4Loader *t4_loader_with(const T4Dataset *dataset, int64_t batch_size, T4LoaderOptions options);
void t4_loader_free(T4Loader *loader);

// Gives the next batch. Returns false once at the end of each epoch, and while there is an error.
bool t4_next(T4Loader *loader, T4Batch *batch);

// The batches in an epoch.
int64_t t4_loader_batches(const T4Loader *loader);
// The epochs that have ended. While there is an error it is INT64_MAX, which ends a loop on it.
int64_t t4_loader_epoch(const T4Loader *loader);

// All of a loader's state. It does not depend on the batch size or the rank.
typedef struct {
    uint64_t seed;
    int64_t epoch;
    int64_t offset; // the samples of this epoch that all ranks together have been given
} T4LoaderPosition;

T4LoaderPosition t4_loader_position(const T4Loader *loader);
bool t4_loader_seek(T4Loader *loader, T4LoaderPosition position);

T4_API_END

#endif
