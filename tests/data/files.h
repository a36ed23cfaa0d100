// Data sets and other files for tests, in the scratch folder.
#ifndef TESTS_DATA_FILES_H
#define TESTS_DATA_FILES_H

#include "harness/harness.h"

#define ORDINARY "tests/fixtures/ordinary-images/"

typedef struct {
    uint8_t *bytes; // with a zero after them
    size_t size;
} Bytes;

Bytes read_bytes(const char *path);
const char *read_text(const char *path);
bool same_file(const char *a, const char *b);
// Creates the folders above it too.
const char *write_bytes(const char *name, Bytes contents);
const char *write_text(const char *name, const char *text);
const char *write_gzip(const char *name, Bytes contents);

// `count` square images, where image i is filled with i % 256 but for its first pixel, which is
// 255; and `count` labels i % 10.
Bytes idx_images(int count, int side);
Bytes idx_labels(int count);
// Writes them as a data set, without a test part if `test` is 0. Returns the folder.
const char *idx_folder(const char *name, int train, int test, int side);

// A PNG of one colour, given as 0xRRGGBB.
const char *write_picture(const char *name, int width, int height, uint32_t colour);

// Sends what the library prints to a new file "log". Sanitizers still report as usual.
void log_to_file(void);
const char *read_log(void);

// Lets the process map only so much more memory. Sanitizers need more than any cap, so not there.
void cap_memory(size_t bytes);

#endif
