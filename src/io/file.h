// Paths, and files that are replaced whole or not at all.
#ifndef T4_IO_FILE_H
#define T4_IO_FILE_H

#include "tensor4d/runtime.h"

#include <limits.h>
#include <stdio.h>

typedef struct {
    char text[PATH_MAX];
} T4Path;

// "folder/name". One that is too long is an error, and gives the empty path, which names no file.
T4Path t4_path(const char *folder, const char *name);

bool t4_is_file(const char *path);
bool t4_is_folder(const char *path);

// Fails with "cannot ACTION PATH: " and what errno says. Returns false.
bool t4_fail_on_file(const char *action, const char *path);

// Opens a regular file for reading and gives its size, or returns -1 and sets errno. Any thread
// may call these two, as they raise no error.
int t4_open_regular(const char *path, int64_t *size);
// Whether all `size` bytes were there.
bool t4_read_at(int descriptor, void *buffer, size_t size, int64_t offset);

typedef struct {
    FILE *stream;
    const char *path;
    T4Path temporary;
} T4NewFile;

// Opens a temporary file beside `path`. Refuses while there is an error. What ranks other than 0
// write to it is discarded.
bool t4_new_file_begin(T4NewFile *file, const char *path);
// Renames it to `path`, or removes it if a write failed or there is an error by now. A durable file
// is on the disk when this returns.
bool t4_new_file_end(T4NewFile *file, bool durable);

#endif
