// IDX files, as MNIST has them: two zero bytes, a type, a rank, big-endian sizes and the values.
#include "data/dataset.h"
#include "io/file.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { UNSIGNED_BYTES = 0x08, IMAGE_RANK = 3, LABEL_RANK = 1, BEST_DEFLATE_RATIO = 1032 };

typedef struct {
    T4Path path;
    int rank;
    uint32_t sizes[IMAGE_RANK];
    uint8_t *values;
} Array;

static const char *const PART_NAMES[T4_PARTS] = {"train", "t10k"};

static const char *kind_of(const Array *array) {
    return array->rank == IMAGE_RANK ? "images" : "labels";
}

// Sets the path to the spelling that exists, or else to the usual one.
static bool find(Array *array, const char *folder, T4Part part) {
    for (int spelling = 3; spelling >= 0; spelling--) {
        char name[64];
        snprintf(name, sizeof name, "%s-%s%cidx%d-ubyte%s", PART_NAMES[part], kind_of(array),
                 spelling & 1 ? '.' : '-', array->rank, spelling & 2 ? ".gz" : "");
        array->path = t4_path(folder, name);
        if (t4_is_file(array->path.text))
            return true;
    }
    return false;
}

static bool fail_to_read(const Array *array, gzFile file, const char *otherwise) {
    int code = Z_OK;
    gzerror(file, &code);
    if (code == Z_ERRNO)
        return t4_fail_on_file("read", array->path.text);
    return t4_fail("%s %s", array->path.text,
                   code == Z_BUF_ERROR ? "is truncated: its gzip stream ends early"
                   : code != Z_OK      ? "is damaged: its gzip stream is invalid"
                                       : otherwise);
}

static bool read_header(Array *array, gzFile file) {
    uint8_t magic[4];
    if (gzfread(magic, sizeof magic, 1, file) != 1 ||
        gzfread(array->sizes, sizeof *array->sizes, array->rank, file) != (size_t)array->rank)
        return fail_to_read(array, file, "is truncated inside its header");
    if (memcmp(magic, (uint8_t[]){0, 0, UNSIGNED_BYTES, array->rank}, sizeof magic) != 0)
        return t4_fail("%s is not an IDX file of %s in unsigned bytes", array->path.text,
                       kind_of(array));
    for (int axis = 0; axis < IMAGE_RANK; axis++)
        array->sizes[axis] = axis < array->rank ? be32toh(array->sizes[axis]) : 1;
    uint64_t pixels = (uint64_t)array->sizes[1] * array->sizes[2];
    if (pixels > T4_MAX_PICTURE_PIXELS)
        return t4_fail("%s: the header claims images of %" PRIu64 " pixels, and the limit is %d",
                       array->path.text, pixels, T4_MAX_PICTURE_PIXELS);
    return pixels * array->sizes[0] > 0 ||
           t4_fail("%s holds no %s", array->path.text, kind_of(array));
}

// What no file of this size could hold is refused before any memory is set aside for it.
static bool read_values(T4Dataset *dataset, Array *array, gzFile file, int64_t file_size) {
    size_t bytes = (size_t)array->sizes[0] * array->sizes[1] * array->sizes[2];
    bool possible = bytes / (gzdirect(file) ? 1 : BEST_DEFLATE_RATIO) <= (size_t)file_size;
    if (possible && !(array->values = t4_dataset_block(dataset, bytes, 1)))
        return false;
    if (!possible || gzfread(array->values, 1, bytes, file) != bytes) {
        char claim[128];
        snprintf(claim, sizeof claim,
                 "is truncated: its header claims %" PRIu32 " %s, more than the file holds",
                 array->sizes[0], kind_of(array));
        return fail_to_read(array, file, claim);
    }
    int code = Z_OK;
    bool at_end = gzgetc(file) < 0; // which also makes zlib verify its checksum
    gzerror(file, &code);
    return (at_end && code == Z_OK) ||
           fail_to_read(array, file, "holds more than its header claims");
}

static bool read_array(T4Dataset *dataset, Array *array) {
    int64_t size = 0;
    int descriptor = t4_open_regular(array->path.text, &size);
    if (descriptor < 0)
        return t4_fail_on_file("open", array->path.text);
    gzFile file = gzdopen(descriptor, "rb");
    if (!file) {
        close(descriptor);
        return t4_fail("out of memory for %s", array->path.text);
    }
    bool done = read_header(array, file) && read_values(dataset, array, file, size);
    gzclose(file);
    return done;
}

static bool add_samples(T4Dataset *dataset, T4Part part, const Array *images, const Array *labels) {
    T4Pixels form = {NULL, (int)images->sizes[2], (int)images->sizes[1], 1},
             known = dataset->stored;
    if (part == T4_TEST_PART && (form.width != known.width || form.height != known.height))
        return t4_fail("%s has images of %dx%d, but the training images are %dx%d",
                       images->path.text, form.width, form.height, known.width, known.height);
    if (labels->values && labels->sizes[0] != images->sizes[0])
        return t4_fail("%s has %" PRIu32 " images, but %s has %" PRIu32 " labels",
                       images->path.text, images->sizes[0], labels->path.text, labels->sizes[0]);
    dataset->stored = form;
    for (size_t i = 0; i < images->sizes[0]; i++) {
        T4Sample sample = {.bytes = images->values + i * t4_picture_bytes(form),
                           .label = labels->values ? labels->values[i] : 0};
        if (!t4_add_sample(dataset, part, sample) ||
            (labels->values && !t4_number_classes(dataset, sample.label + 1)))
            return false;
    }
    return true;
}

static bool read_part(T4Dataset *dataset, const char *folder, T4Part part, bool needs_labels) {
    Array images = {.rank = IMAGE_RANK}, labels = {.rank = LABEL_RANK};
    bool has_images = find(&images, folder, part), has_labels = find(&labels, folder, part);
    if (part == T4_TEST_PART && !has_images && !has_labels)
        return true;
    if (!has_images || (needs_labels && !has_labels))
        return t4_fail("%s is missing, plain or gzipped",
                       (has_images ? &labels : &images)->path.text);
    return read_array(dataset, &images) && (!has_labels || read_array(dataset, &labels)) &&
           add_samples(dataset, part, &images, &labels);
}

bool t4_holds_idx(const char *folder) {
    Array images = {.rank = IMAGE_RANK}, labels = {.rank = LABEL_RANK};
    return find(&images, folder, T4_TRAIN_PART) || find(&labels, folder, T4_TRAIN_PART);
}

bool t4_read_idx(T4Dataset *dataset, const char *folder, bool train_only) {
    return read_part(dataset, folder, T4_TRAIN_PART, !train_only) &&
           (train_only || read_part(dataset, folder, T4_TEST_PART, true));
}
