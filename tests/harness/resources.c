// Memory and files that last for one run of a test.
#include "run.h"

#include <errno.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Allocation {
    struct Allocation *older;
    max_align_t data[];
} Allocation;

static Allocation *newest;
static char scratch_root[PATH_MAX];
static char *scratch_folder;

void *test_allocate(size_t count, size_t size) {
    Allocation *allocation = calloc(1, sizeof *allocation + count * size);
    if (!allocation)
        ck_abort_msg("no memory for %zu elements", count);
    allocation->older = newest;
    newest = allocation;
    return allocation->data;
}

char *test_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = test_allocate(size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void release_resources(void) {
    scratch_folder = NULL;
    while (newest) {
        Allocation *older = newest->older;
        free(newest);
        newest = older;
    }
}

// ---- Files

bool open_scratch(void) {
    const char *parent = getenv("TMPDIR");
    snprintf(scratch_root, sizeof scratch_root, "%s/tensor4d-XXXXXX", parent ? parent : P_tmpdir);
    return mkdtemp(scratch_root) != NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void close_scratch(void) {
    enum { OPEN_FOLDERS = 16 };
    nftw(scratch_root, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name) {
    if (!scratch_folder) {
        scratch_folder = test_format("%s/XXXXXX", scratch_root);
        ck_assert_msg(mkdtemp(scratch_folder), "%s: %s", scratch_folder, strerror(errno));
    }
    return *name ? test_format("%s/%s", scratch_folder, name) : scratch_folder;
}

const char *scratch_file(const char *name, const void *bytes, size_t size) {
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "wbe");
    ck_assert_msg(file, "%s: %s", path, strerror(errno));
    ck_assert_uint_eq(fwrite(bytes, 1, size, file), size);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

const char *program_path(const char *name) {
    return test_format("%s/%s", dirname(test_format("%s", program_invocation_name)), name);
}
