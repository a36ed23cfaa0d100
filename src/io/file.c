#include "io/file.h"

#include "tensor/thread.h"
#include "tensor4d/dist.h"
#include "tensor4d/run.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static T4Path join(const char *start, const char *middle, const char *end) {
    T4Path path;
    if (snprintf(path.text, sizeof path.text, "%s%s%s", start, middle, end) >= PATH_MAX) {
        t4_fail("the path %s%s%s is too long", start, middle, end);
        path.text[0] = '\0';
    }
    return path;
}

T4Path t4_path(const char *folder, const char *name) {
    return join(folder, *folder && folder[strlen(folder) - 1] != '/' ? "/" : "", name);
}

bool t4_is_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool t4_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool t4_fail_on_file(const char *action, const char *path) {
    return t4_fail("cannot %s %s: %s", action, path, strerror(errno));
}

bool t4_make_folder(const char *path) {
    if (!t4_given(path))
        return false;
    if (t4_dist_rank() > 0)
        return true;
    T4Path above = join(path, "", "");
    for (char *slash = above.text; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(above.text, 0777); // if this matters, the last one fails too
        *slash = '/';
    }
    if (mkdir(path, 0777) == 0 || (errno == EEXIST && t4_is_folder(path)))
        return true;
    return t4_fail_on_file("create the folder", path);
}

int t4_open_regular(const char *path, int64_t *size) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe must not block
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        close(descriptor);
        errno = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
        return -1;
    }
    *size = status.st_size;
    return descriptor;
}

bool t4_read_at(int descriptor, void *buffer, size_t size, int64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(descriptor, (char *)buffer + done, size - done, offset + (off_t)done);
        if (count == 0)
            errno = ENODATA;
        if (count <= 0)
            return false;
        done += count;
    }
    return true;
}

// The temporary name is fixed, so that killed processes leave no more than one behind.
bool t4_new_file_begin(T4NewFile *file, const char *path) {
    if (!t4_given(path) || t4_error())
        return false;
    if (t4_dist_rank() > 0)
        return (file->stream = fopen("/dev/null", "wbe")) || t4_fail_on_file("write", "/dev/null");
    if (access(path, F_OK) == 0 && !t4_is_file(path))
        return t4_fail("cannot write %s: it is not a regular file", path);
    file->path = path;
    file->temporary = join(path, ".partial", "");
    file->stream = fopen(file->temporary.text, "wbe");
    return file->stream || t4_fail_on_file("write", path);
}

// Makes a rename last. Some file systems cannot, and the file is whole either way.
static void sync_folder_of(T4Path path) {
    int folder = open(dirname(path.text), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

bool t4_new_file_end(T4NewFile *file, bool durable) {
    if (t4_dist_rank() > 0)
        return fclose(file->stream) == 0 && !t4_error();
    if (fflush(file->stream) != 0 || ferror(file->stream) ||
        (durable && !t4_error() && fsync(fileno(file->stream)) != 0))
        t4_fail_on_file("write", file->path);
    if (fclose(file->stream) != 0 || (!t4_error() && rename(file->temporary.text, file->path) != 0))
        t4_fail_on_file("write", file->path);
    if (t4_error())
        unlink(file->temporary.text);
    else if (durable)
        sync_folder_of(file->temporary);
    return !t4_error();
}
