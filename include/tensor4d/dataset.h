// Data sets: samples with labels, in a training part and a test part. loader.h makes batches.
#ifndef TENSOR4D_DATASET_H
#define TENSOR4D_DATASET_H

#include "tensor.h"

T4_API_BEGIN

typedef struct T4Dataset T4Dataset;
typedef enum { T4_TRAIN_PART, T4_TEST_PART } T4Part;

typedef struct {
    // The side of the square pictures: each is scaled by its shorter side, and cropped about its
    // centre. 0 keeps the size, which must then be the same for all.
    int size;
    bool pad; // IDX and CIFAR pictures grow by up to a quarter (28 to 32) by a black border instead
    int channels;         // 1 or 3; 0 gives 1 if every picture is gray, and else 3
    int64_t limit;        // only the first so many training samples; 0 for all
    double hold_out;      // the share of each class to test on, if the data has no test part
    uint64_t seed;        // chooses that share
    bool train_only;      // reads no test part and holds nothing out, as for a GAN
    bool skip_unreadable; // names unreadable pictures and goes on without them
    // Bytes for the decoded and scaled pictures. If they need more, loaders prepare each batch
    // while the one before is trained on. IDX and CIFAR files are held in memory besides.
    size_t memory_budget;
} T4DatasetOptions;

#define T4_DATASET_OPTIONS(...)                                                           \
    T4_OPTIONS(T4DatasetOptions, .pad = true, .hold_out = 0.2, .memory_budget = 1U << 30, \
               __VA_ARGS__)
T4DatasetOptions t4_dataset_defaults(void);

// Opens a folder of any of these kinds:
//   IDX     train-images-idx3-ubyte, train-labels-idx1-ubyte and t10k-..., plain or gzipped
//   CIFAR   data_batch_1.bin ... and test_batch.bin, or CIFAR-100's train.bin and test.bin
//   photos  CLASS/*, alone or under train/ and test/ (or val/); or a flat folder, with no classes
// Every picture is checked now, and the error names all that are unreadable.
#define t4_open_dataset(folder, ...) t4_open_dataset_with(folder, T4_DATASET_OPTIONS(__VA_ARGS__))
T4Dataset *t4_open_dataset_with(const char *folder, T4DatasetOptions options);

// A training part that holds copies of your own [N, ...] tensors. Batches keep their dtypes, except
// that integer labels become i64. `labels` may be NULL, or float targets of any shape.
T4Dataset *t4_tensor_dataset(const Tensor4D *inputs, const Tensor4D *labels);

// Free its loaders first.
void t4_dataset_free(T4Dataset *dataset);

typedef struct {
    int64_t train_count, test_count;
    T4Shape sample_shape;           // [C, H, W] for pictures
    int class_count;                // 0 for a flat folder, and without integer labels
    const char *const *class_names; // folder names in byte order, CIFAR's names, or "0", "1", ...
    bool streams;                   // whether it exceeds the memory budget
} T4DatasetInfo;

// Lends the names. All is zero for a NULL data set.
T4DatasetInfo t4_dataset_info(const T4Dataset *dataset);

T4_API_END

#endif
