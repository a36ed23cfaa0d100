#include "data/dataset.h"

#include "io/file.h"
#include "tensor/philox.h"
#include "tensor/thread.h"

#include <inttypes.h>
#include <unistd.h>
#include <zlib.h>

T4DatasetOptions t4_dataset_defaults(void) {
    return T4_DATASET_OPTIONS();
}

// ---- For the readers

void *t4_dataset_block(T4Dataset *dataset, size_t count, size_t size) {
    void **block = T4_APPEND(dataset->blocks, dataset->block_count);
    return block ? *block = t4_allocate_raw(count, size) : NULL;
}

bool t4_add_sample(T4Dataset *dataset, T4Part part, T4Sample sample) {
    T4Sample *added = T4_APPEND(dataset->parts[part].samples, dataset->parts[part].count);
    if (added)
        *added = sample;
    return added != NULL;
}

bool t4_add_class(T4Dataset *dataset, const char *name) {
    char **added = T4_APPEND(dataset->class_names, dataset->class_count);
    return added && (*added = t4_as_utf8(name));
}

bool t4_number_classes(T4Dataset *dataset, int64_t count) {
    while (dataset->class_count < count) {
        char name[24];
        snprintf(name, sizeof name, "%" PRId64, dataset->class_count);
        if (!t4_add_class(dataset, name))
            return false;
    }
    return true;
}

uint32_t t4_part_checksum(const T4Dataset *dataset, T4Part part) {
    uLong checksum = 0;
    for (int64_t i = 0; i < dataset->parts[part].count; i++) {
        const T4Sample *sample = &dataset->parts[part].samples[i];
        uint32_t words[] = {sample->checksum, sample->label};
        checksum = crc32_z(checksum, (const Bytef *)words, sizeof words);
    }
    return checksum;
}

void t4_shuffled_order(int64_t *order, int64_t count, T4Random random) {
    for (int64_t i = 0; i < count; i++) {
        T4PhiloxBits bits = t4_philox(random, i);
        int64_t other = (int64_t)(((uint64_t)bits.words[0] << 32 | bits.words[1]) % (i + 1));
        order[i] = i == other ? i : order[other];
        order[other] = i;
    }
}

// ---- Holding out

// A class with two samples or more has some on each side.
static int64_t share_of(int64_t count, double share) {
    return count < 2 ? 0 : t4_min(t4_max(llround((double)count * share), 1), count - 1);
}

static bool choose_held_out(const T4Dataset *dataset, T4DatasetOptions options, bool *held) {
    T4Samples all = dataset->parts[T4_TRAIN_PART];
    int64_t classes = t4_max(dataset->class_count, 1);
    int64_t *order = t4_allocate(all.count + classes, sizeof *order);
    if (!order)
        return false;
    int64_t *wanted = order + all.count;
    for (int64_t i = 0; i < all.count; i++)
        wanted[all.samples[i].label]++;
    for (int64_t label = 0; label < classes; label++)
        wanted[label] = share_of(wanted[label], options.hold_out);
    t4_shuffled_order(order, all.count, (T4Random){.seed = options.seed});
    for (int64_t i = 0; i < all.count; i++)
        held[order[i]] = wanted[all.samples[order[i]].label]-- > 0;
    t4_deallocate(order);
    return true;
}

static bool hold_out(T4Dataset *dataset, T4DatasetOptions options) {
    if (options.train_only || options.hold_out == 0 || dataset->parts[T4_TEST_PART].count > 0)
        return true;
    T4Samples *train = &dataset->parts[T4_TRAIN_PART];
    bool *held = t4_allocate(train->count, sizeof *held);
    bool done = held && choose_held_out(dataset, options, held);
    int64_t kept = 0;
    for (int64_t i = 0; done && i < train->count; i++) {
        if (held[i])
            done = t4_add_sample(dataset, T4_TEST_PART, train->samples[i]);
        else
            train->samples[kept++] = train->samples[i];
    }
    train->count = kept;
    t4_deallocate(held);
    return done;
}

// ---- Opening

static bool check_options(T4DatasetOptions options) {
    if (!(options.hold_out >= 0 && options.hold_out < 1))
        return t4_fail("the share to hold out must be from 0 to below 1, not %g", options.hold_out);
    if (options.limit < 0)
        return t4_fail("a data set's limit cannot be %" PRId64, options.limit);
    return t4_check_picture_options(options.size, options.channels ? options.channels : 3);
}

static bool list_samples(T4Dataset *dataset, const char *folder, bool train_only) {
    if (access(folder, R_OK) != 0)
        return t4_fail_on_file("open the data folder", folder);
    if (!t4_is_folder(folder))
        return t4_fail("%s is a file; name the folder that holds the data, unpacked", folder);
    if (t4_holds_idx(folder))
        return t4_read_idx(dataset, folder, train_only);
    if (t4_holds_cifar(folder))
        return t4_read_cifar(dataset, folder, train_only);
    return t4_list_photos(dataset, folder, train_only);
}

T4Dataset *t4_open_dataset_with(const char *folder, T4DatasetOptions options) {
    if (!t4_given(folder) || !check_options(options))
        return NULL;
    T4Dataset *dataset = t4_allocate(1, sizeof *dataset);
    if (dataset && list_samples(dataset, folder, options.train_only)) {
        T4Samples *train = &dataset->parts[T4_TRAIN_PART];
        if (options.limit > 0)
            train->count = t4_min(train->count, options.limit);
        if (t4_prepare_pictures(dataset, options) && hold_out(dataset, options))
            return dataset;
    }
    t4_dataset_free(dataset);
    return NULL;
}

void t4_dataset_free(T4Dataset *dataset) {
    if (!dataset)
        return;
    for (int part = 0; part < T4_PARTS; part++)
        t4_deallocate(dataset->parts[part].samples);
    for (int64_t i = 0; i < dataset->class_count; i++)
        t4_deallocate(dataset->class_names[i]);
    for (int64_t i = 0; i < dataset->block_count; i++)
        t4_deallocate(dataset->blocks[i]);
    t4_deallocate(dataset->class_names);
    t4_deallocate(dataset->blocks);
    t4_deallocate(dataset);
}

T4DatasetInfo t4_dataset_info(const T4Dataset *dataset) {
    if (!dataset)
        return (T4DatasetInfo){0};
    T4Pixels picture = dataset->picture;
    return (T4DatasetInfo){
        .train_count = dataset->parts[T4_TRAIN_PART].count,
        .test_count = dataset->parts[T4_TEST_PART].count,
        .sample_shape = picture.channels ? T4_SHAPE(picture.channels, picture.height, picture.width)
                                         : dataset->input.shape,
        .class_count = (int)dataset->class_count,
        .class_names = (const char *const *)dataset->class_names,
        .streams = dataset->streams,
    };
}
