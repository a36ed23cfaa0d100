// CIFAR's binary version. A record is a label and the red, green and blue planes of 32x32 bytes.
// CIFAR-100 has a coarse label before that.
#include "data/dataset.h"
#include "io/file.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum {
    SIDE = 32,
    AREA = SIDE * SIDE,
    PICTURE_BYTES = 3 * AREA,
    MAX_FILES = 5,
    MAX_NAMES = 1 << 16
};

typedef struct {
    int classes, label_bytes;
    const char *train[MAX_FILES], *test, *names;
} Edition;

static const Edition EDITIONS[] = {
    {10,
     1,
     {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
      "data_batch_5.bin"},
     "test_batch.bin",
     "batches.meta.txt"},
    {100, 2, {"train.bin"}, "test.bin", "fine_label_names.txt"},
};

// The number of the last training file that is there.
static int training_files(const Edition *edition, const char *folder) {
    int count = MAX_FILES;
    while (count > 0 && !(edition->train[count - 1] &&
                          t4_is_file(t4_path(folder, edition->train[count - 1]).text)))
        count--;
    return count;
}

// Gives the contents with a zero byte after them, as a block of the data set.
static uint8_t *read_file(T4Dataset *dataset, const char *path, int64_t limit, int64_t *size) {
    int descriptor = t4_open_regular(path, size);
    if (descriptor < 0) {
        t4_fail_on_file("open", path);
        return NULL;
    }
    uint8_t *bytes = *size <= limit ? t4_dataset_block(dataset, *size + 1, 1)
                                    : t4_fail("%s is larger than %" PRId64 " bytes", path, limit);
    bool done = bytes && (t4_read_at(descriptor, bytes, *size, 0) || t4_fail_on_file("read", path));
    close(descriptor);
    if (done)
        bytes[*size] = 0;
    return done ? bytes : NULL;
}

static void interleave(uint8_t *picture) {
    uint8_t planes[3][AREA];
    memcpy(planes, picture, sizeof planes);
    for (int i = 0; i < AREA; i++)
        for (int c = 0; c < 3; c++)
            picture[3 * i + c] = planes[c][i];
}

static bool read_records(T4Dataset *dataset, const Edition *edition, T4Path path, T4Part part) {
    int64_t size = 0, record = edition->label_bytes + PICTURE_BYTES;
    uint8_t *bytes = read_file(dataset, path.text, INT64_MAX - 1, &size);
    if (!bytes)
        return false;
    if (size == 0 || size % record != 0)
        return t4_fail("%s is truncated, or is not CIFAR-%d: it has %" PRId64
                       " bytes, and a record has %" PRId64,
                       path.text, edition->classes, size, record);
    for (int64_t i = 0; i < size / record; i++) {
        uint8_t *picture = bytes + i * record + edition->label_bytes;
        if (picture[-1] >= edition->classes)
            return t4_fail("%s: record %" PRId64 " has the label %d, but there are %d classes",
                           path.text, i, picture[-1], edition->classes);
        interleave(picture);
        if (!t4_add_sample(dataset, part, (T4Sample){.bytes = picture, .label = picture[-1]}))
            return false;
    }
    return true;
}

static char *trim(char *line) {
    for (size_t length = strlen(line); length > 0 && strchr(" \t", line[length - 1]);)
        line[--length] = '\0';
    return line + strspn(line, " \t");
}

static bool read_names(T4Dataset *dataset, const Edition *edition, T4Path path) {
    if (!t4_is_file(path.text))
        return t4_number_classes(dataset, edition->classes);
    int64_t size = 0;
    char *text = (char *)read_file(dataset, path.text, MAX_NAMES, &size), *rest = NULL;
    if (!text)
        return false;
    text += strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; // a byte-order mark
    for (char *line; (line = strtok_r(text, "\r\n", &rest)); text = NULL) {
        const char *name = trim(line);
        if (*name && !t4_add_class(dataset, name))
            return false;
    }
    return dataset->class_count == edition->classes ||
           t4_fail("%s must be UTF-8 text with %d class names, one a line, but has %" PRId64,
                   path.text, edition->classes, dataset->class_count);
}

bool t4_holds_cifar(const char *folder) {
    return training_files(&EDITIONS[0], folder) > 0 || training_files(&EDITIONS[1], folder) > 0;
}

bool t4_read_cifar(T4Dataset *dataset, const char *folder, bool train_only) {
    const Edition *edition = &EDITIONS[training_files(&EDITIONS[0], folder) > 0 ? 0 : 1];
    dataset->stored = (T4Pixels){NULL, SIDE, SIDE, 3};
    for (int i = 0; i < training_files(edition, folder); i++)
        if (!read_records(dataset, edition, t4_path(folder, edition->train[i]), T4_TRAIN_PART))
            return false;
    T4Path test = t4_path(folder, edition->test);
    if (!train_only && t4_is_file(test.text) && !read_records(dataset, edition, test, T4_TEST_PART))
        return false;
    return read_names(dataset, edition, t4_path(folder, edition->names));
}
