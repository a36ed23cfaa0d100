#include "data/files.h"

#include <endian.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

Bytes read_bytes(const char *path) {
    struct stat status;
    FILE *file = fopen(path, "rbe");
    ck_assert_msg(file && fstat(fileno(file), &status) == 0, "cannot open %s", path);
    Bytes contents = {test_allocate(status.st_size + 1, 1), status.st_size};
    ck_assert_uint_eq(fread(contents.bytes, 1, contents.size, file), contents.size);
    fclose(file);
    return contents;
}

const char *read_text(const char *path) {
    return (const char *)read_bytes(path).bytes;
}

bool same_file(const char *a, const char *b) {
    Bytes first = read_bytes(a), second = read_bytes(b);
    return first.size == second.size && memcmp(first.bytes, second.bytes, first.size) == 0;
}

static const char *path_with_folders(const char *name) {
    ck_assert(t4_make_folder(dirname(test_format("%s", scratch_path(name)))));
    return scratch_path(name);
}

const char *write_bytes(const char *name, Bytes contents) {
    path_with_folders(name);
    return scratch_file(name, contents.bytes, contents.size);
}

const char *write_text(const char *name, const char *text) {
    return write_bytes(name, (Bytes){(uint8_t *)text, strlen(text)});
}

const char *write_gzip(const char *name, Bytes contents) {
    gzFile file = gzopen(path_with_folders(name), "wb");
    ck_assert_uint_eq(gzfwrite(contents.bytes, 1, contents.size, file), contents.size);
    ck_assert_int_eq(gzclose(file), Z_OK);
    return scratch_path(name);
}

Bytes idx_images(int count, int side) {
    uint32_t header[] = {htobe32(0x803), htobe32(count), htobe32(side), htobe32(side)};
    size_t area = (size_t)side * side, size = sizeof header + count * area;
    uint8_t *bytes = memcpy(test_allocate(size + 1, 1), header, sizeof header);
    for (int i = 0; i < count; i++)
        *(uint8_t *)memset(bytes + sizeof header + i * area, i % 256, area) = 255;
    return (Bytes){bytes, size};
}

Bytes idx_labels(int count) {
    uint32_t header[] = {htobe32(0x801), htobe32(count)};
    uint8_t *bytes = memcpy(test_allocate(sizeof header + count + 1, 1), header, sizeof header);
    for (int i = 0; i < count; i++)
        bytes[sizeof header + i] = i % 10;
    return (Bytes){bytes, sizeof header + count};
}

const char *idx_folder(const char *name, int train, int test, int side) {
    write_bytes(test_format("%s/train-images-idx3-ubyte", name), idx_images(train, side));
    write_bytes(test_format("%s/train-labels-idx1-ubyte", name), idx_labels(train));
    if (test > 0) {
        write_bytes(test_format("%s/t10k-images-idx3-ubyte", name), idx_images(test, side));
        write_bytes(test_format("%s/t10k-labels-idx1-ubyte", name), idx_labels(test));
    }
    return scratch_path(name);
}

const char *write_picture(const char *name, int width, int height, uint32_t colour) {
    Tensor4D *rgb = TENSOR(T4_SHAPE(3, 1, 1), colour >> 16, colour >> 8 & 255, colour & 255);
    ck_assert(t4_save_png(t4_expand(rgb, T4_SHAPE(3, height, width)), path_with_folders(name),
                          .white = 255));
    return scratch_path(name);
}

void log_to_file(void) {
    if (fileno(stderr) != STDERR_FILENO)
        fclose(stderr);
    stderr = fopen(scratch_path("log"), "we");
    ck_assert_ptr_nonnull(stderr);
    setbuf(stderr, NULL);
}

const char *read_log(void) {
    return read_text(scratch_path("log"));
}

void cap_memory(size_t bytes) {
#ifdef T4_UNCACHED
    (void)bytes;
#else
    char pages[64] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    ck_assert(file && fgets(pages, sizeof pages, file));
    fclose(file);
    rlim_t cap = strtoull(pages, NULL, 10) * getpagesize() + bytes;
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &(struct rlimit){cap, cap}), 0);
#endif
}
