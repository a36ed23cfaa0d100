// The inside of a data set. A reader lists the samples, prepare.c checks them and brings them to
// one shape, and dataset.c holds a share out.
#ifndef T4_DATA_DATASET_H
#define T4_DATA_DATASET_H

#include "io/pixels.h"
#include "io/text.h"
#include "tensor4d/loader.h"

enum { T4_PARTS = 2 };

typedef struct {
    char *path;     // of a photo
    uint8_t *bytes; // channels-last, in one of the data set's blocks; NULL for a streamed photo
    int32_t label;
    uint32_t checksum;
} T4Sample;

typedef struct {
    T4Sample *samples;
    int64_t count;
} T4Samples;

// What one sample of a tensor is like.
typedef struct {
    T4Shape shape;
    T4Dtype dtype;
} T4Row;

struct T4Dataset {
    T4Samples parts[T4_PARTS];
    char **class_names;
    int64_t class_count;
    void **blocks; // the memory that the samples point into
    int64_t block_count;

    // Pictures. `stored` is the form of a streamed sample's bytes; neither has bytes of its own.
    T4Pixels picture, stored;
    bool pad, streams;

    // A user's tensors, if there are no pictures.
    T4Row input, target;
    uint8_t *targets; // in the samples' order, or NULL
};

// ---- dataset.c

// Memory with undefined contents that the data set frees.
void *t4_dataset_block(T4Dataset *dataset, size_t count, size_t size);
bool t4_add_sample(T4Dataset *dataset, T4Part part, T4Sample sample);
bool t4_add_class(T4Dataset *dataset, const char *name);
// Adds classes named by their numbers, until there are `count`.
bool t4_number_classes(T4Dataset *dataset, int64_t count);
// Of one part's samples and labels, in order.
uint32_t t4_part_checksum(const T4Dataset *dataset, T4Part part);
// Puts 0 .. count - 1 in an order that depends only on `random`.
void t4_shuffled_order(int64_t *order, int64_t count, T4Random random);

static inline size_t t4_picture_bytes(T4Pixels pixels) {
    return (size_t)pixels.width * pixels.height * pixels.channels;
}

static inline size_t t4_row_bytes(T4Row row) {
    return t4_count_from(row.shape, 0) * t4_dtype_size(row.dtype);
}

// ---- The readers. Those of IDX and CIFAR also set `stored`.

bool t4_holds_idx(const char *folder);
bool t4_read_idx(T4Dataset *dataset, const char *folder, bool train_only);
bool t4_holds_cifar(const char *folder);
bool t4_read_cifar(T4Dataset *dataset, const char *folder, bool train_only);
bool t4_list_photos(T4Dataset *dataset, const char *folder, bool train_only);

// ---- prepare.c

bool t4_prepare_pictures(T4Dataset *dataset, T4DatasetOptions options);
// Writes a streamed sample in the form of `picture`, or returns what is wrong with it. Any thread
// may call it.
const char *t4_fetch_picture(const T4Dataset *dataset, const T4Sample *sample, uint8_t *bytes);

// ---- batch.c

// A borrowed view whose row-major order is the one that batches have in memory: channels-last for
// pictures and volumes.
Tensor4D t4_in_batch_order(const Tensor4D *tensor);

// ---- loader.c

// Whether the job has several ranks, and each gets a share of this loader's batches.
bool t4_loader_is_divided(const T4Loader *loader);
int64_t t4_loader_batch_size(const T4Loader *loader);
const T4Dataset *t4_loader_dataset(const T4Loader *loader);
T4LoaderOptions t4_loader_options(const T4Loader *loader);
bool t4_check_loader_position(const T4Loader *loader, T4LoaderPosition position);

#endif
