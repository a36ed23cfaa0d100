// Which samples make up each batch.
#include "cpu/parallel.h"
#include "data/batch.h"
#include "dist/job.h"
#include "tensor/thread.h"

#include <inttypes.h>

// Philox streams, one for each epoch, far from those that ranks use.
static const uint64_t ORDER_STREAMS = 1ULL << 63, AUGMENTATION_STREAMS = 3ULL << 62;
static const int64_t MAX_EPOCH = 1LL << 60, MAX_BATCH_SIZE = INT32_MAX;
enum { MAX_WINDOW = 1 << 14 };

struct T4Loader {
    const T4Dataset *dataset;
    T4Samples part;
    T4LoaderOptions options;
    int64_t batch_size;
    T4LoaderPosition position;
    T4Batch lent;

    int64_t *order;
    int64_t order_epoch; // the epoch that `order` is for, or -1

    // The batch to come, which is picked early so that streamed pictures can be fetched meanwhile.
    bool picked;
    T4Pick *picks;
    int64_t pick_count;
    uint8_t *fetched;
    T4Fetch fetch;
};

T4LoaderOptions t4_loader_defaults(void) {
    return T4_LOADER_OPTIONS();
}

// ---- Picking

// The size over all ranks of the batch at `offset`; 0 at the end of an epoch.
static int64_t size_at(const T4Loader *loader, int64_t offset) {
    int64_t left = loader->part.count - offset;
    if (loader->options.endless || left >= loader->batch_size)
        return loader->batch_size;
    return loader->options.drop_last ? 0 : left;
}

static T4LoaderPosition after(const T4Loader *loader, T4LoaderPosition position, int64_t samples) {
    position.offset += samples;
    if (loader->options.endless) {
        position.epoch += position.offset / loader->part.count;
        position.offset %= loader->part.count;
    }
    return position;
}

static T4LoaderPosition next_epoch(T4LoaderPosition position) {
    return (T4LoaderPosition){position.seed, position.epoch + 1, 0};
}

static const T4Sample *sample_at(T4Loader *loader, T4LoaderPosition at) {
    if (!loader->order)
        return &loader->part.samples[at.offset];
    if (loader->order_epoch != at.epoch)
        t4_shuffled_order(loader->order, loader->part.count,
                          (T4Random){at.seed, ORDER_STREAMS + at.epoch, 0});
    loader->order_epoch = at.epoch;
    return &loader->part.samples[loader->order[at.offset]];
}

static void pick_next_batch(T4Loader *loader) {
    T4LoaderPosition start = loader->position;
    if (size_at(loader, start.offset) == 0)
        start = next_epoch(start);
    T4Range share =
        t4_range_of(loader->options.rank, loader->options.ranks, size_at(loader, start.offset));
    size_t picture_bytes = t4_picture_bytes(loader->dataset->picture);
    loader->pick_count = share.end - share.begin;
    for (int64_t i = 0; i < loader->pick_count; i++) {
        T4LoaderPosition at = after(loader, start, share.begin + i);
        T4Random random = {at.seed, AUGMENTATION_STREAMS + at.epoch, 0};
        const T4Sample *sample = sample_at(loader, at);
        uint8_t *bytes = loader->fetched ? loader->fetched + i * picture_bytes : sample->bytes;
        loader->picks[i] = (T4Pick){sample, t4_philox(random, at.offset), bytes, NULL};
    }
    if (loader->fetched)
        t4_fetch_start(&loader->fetch, loader->dataset, loader->picks, loader->pick_count);
    loader->picked = true;
}

static void take_back_batch(T4Loader *loader) {
    t4_free(loader->lent.images);
    t4_free(loader->lent.labels);
    loader->lent = (T4Batch){0};
}

bool t4_next(T4Loader *loader, T4Batch *batch) {
    if (!t4_given(batch))
        return false;
    *batch = (T4Batch){0};
    if (!t4_given(loader) || t4_error())
        return false;
    take_back_batch(loader);
    int64_t size = size_at(loader, loader->position.offset);
    if (size == 0) {
        loader->position = next_epoch(loader->position);
        return false;
    }
    if (!loader->picked)
        pick_next_batch(loader);
    loader->picked = false;
    loader->lent = (T4Batch){.size = loader->pick_count, .global_size = size};
    if ((loader->fetched && !t4_fetch_finish(&loader->fetch)) ||
        !t4_make_batch(loader->dataset, &loader->options, loader->picks, &loader->lent))
        return false;
    loader->position = after(loader, loader->position, size);
    if (loader->options.part == T4_TRAIN_PART && t4_loader_is_divided(loader))
        t4_set_share((double)loader->lent.size / (double)size);
    pick_next_batch(loader);
    *batch = loader->lent;
    return true;
}

// ---- Making one

static bool check_picture_options(const T4Dataset *dataset, const T4LoaderOptions *options) {
    int sizes[] = {options->crop, options->shift, options->cutout};
    bool augments = options->flip;
    for (int i = 0; i < 3; i++) {
        if (sizes[i] < 0 || sizes[i] > MAX_WINDOW)
            return t4_fail("loader: crop, shift and cutout must be from 0 to %d", MAX_WINDOW);
        augments = augments || sizes[i] || options->normalization.mean[i] != 0 ||
                   options->normalization.std[i] != 1;
    }
    if (augments && dataset->picture.channels == 0)
        return t4_fail("loader: augmentation and normalisation are for pictures, not for tensors");
    for (int c = 0; c < dataset->picture.channels; c++)
        if (!(options->normalization.std[c] > 0) || !isfinite(options->normalization.mean[c]))
            return t4_fail("loader: channel %d needs a finite mean and a positive std", c);
    return true;
}

static bool check_options(const T4Dataset *dataset, int64_t batch_size, T4LoaderOptions options) {
    if (options.part != T4_TRAIN_PART && options.part != T4_TEST_PART)
        return t4_fail("loader: there is no part number %d", (int)options.part);
    int64_t count = dataset->parts[options.part].count;
    if (count == 0)
        return t4_fail("loader: the data set has no %s samples",
                       options.part == T4_TEST_PART ? "test" : "training");
    if (batch_size < 1 || batch_size > MAX_BATCH_SIZE)
        return t4_fail("loader: the batch size cannot be %" PRId64, batch_size);
    if (options.drop_last && !options.endless && count < batch_size)
        return t4_fail("loader: %" PRId64 " samples make no full batch of %" PRId64, count,
                       batch_size);
    if (options.rank < 0 || options.rank >= options.ranks)
        return t4_fail("loader: there is no rank %d among %d", options.rank, options.ranks);
    return check_picture_options(dataset, &options);
}

T4Loader *t4_loader_with(const T4Dataset *dataset, int64_t batch_size, T4LoaderOptions options) {
    if (options.ranks == T4_JOB_RANKS) {
        options.rank = options.rank ? options.rank : t4_dist_rank();
        options.ranks = t4_dist_ranks();
    }
    if (!t4_given(dataset) || !check_options(dataset, batch_size, options))
        return NULL;
    T4Loader *loader = t4_allocate(1, sizeof *loader);
    if (!loader)
        return NULL;
    loader->dataset = dataset;
    loader->part = dataset->parts[options.part];
    loader->options = options;
    loader->batch_size = batch_size;
    loader->position.seed = options.seed == T4_CURRENT_SEED ? t4_random_state().seed : options.seed;
    loader->order_epoch = -1;

    int64_t most = t4_ceil_div(size_at(loader, 0), options.ranks);
    bool shuffles = options.shuffle && options.part == T4_TRAIN_PART;
    if ((loader->picks = t4_allocate(most, sizeof(T4Pick))) &&
        (!shuffles || (loader->order = t4_allocate(loader->part.count, sizeof(int64_t)))) &&
        (!dataset->streams ||
         (loader->fetched = t4_allocate_raw(most, t4_picture_bytes(dataset->picture)))))
        return loader;
    t4_loader_free(loader);
    return NULL;
}

void t4_loader_free(T4Loader *loader) {
    if (!loader)
        return;
    t4_fetch_cancel(&loader->fetch);
    take_back_batch(loader);
    t4_deallocate(loader->order);
    t4_deallocate(loader->picks);
    t4_deallocate(loader->fetched);
    t4_deallocate(loader);
}

// ---- Asking and seeking

int64_t t4_loader_batches(const T4Loader *loader) {
    if (!loader)
        return 0;
    return loader->options.drop_last ? loader->part.count / loader->batch_size
                                     : t4_ceil_div(loader->part.count, loader->batch_size);
}

int64_t t4_loader_epoch(const T4Loader *loader) {
    return t4_given(loader) && !t4_error() ? loader->position.epoch : INT64_MAX;
}

T4LoaderPosition t4_loader_position(const T4Loader *loader) {
    return loader ? loader->position : (T4LoaderPosition){0};
}

bool t4_check_loader_position(const T4Loader *loader, T4LoaderPosition position) {
    if (position.epoch < 0 || position.epoch > MAX_EPOCH || position.offset < 0 ||
        position.offset > loader->part.count)
        return t4_fail("loader: there is no sample %" PRId64 " of epoch %" PRId64
                       " in a data set of %" PRId64,
                       position.offset, position.epoch, loader->part.count);
    return true;
}

bool t4_loader_seek(T4Loader *loader, T4LoaderPosition position) {
    if (!t4_given(loader) || !t4_check_loader_position(loader, position))
        return false;
    t4_fetch_cancel(&loader->fetch);
    loader->picked = false;
    loader->order_epoch = -1;
    loader->position = after(loader, position, 0);
    return true;
}

bool t4_loader_is_divided(const T4Loader *loader) {
    return t4_link() && loader->options.ranks == t4_dist_ranks();
}

int64_t t4_loader_batch_size(const T4Loader *loader) {
    return loader->batch_size;
}

const T4Dataset *t4_loader_dataset(const T4Loader *loader) {
    return loader->dataset;
}

T4LoaderOptions t4_loader_options(const T4Loader *loader) {
    return loader->options;
}
