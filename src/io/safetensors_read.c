#include "io/file.h"
#include "io/safetensors.h"
#include "io/text.h"
#include "tensor/thread.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    T4TensorInfo info;  // first, so that a pointer to it is one to the entry
    int64_t begin, end; // in the data, which follows the header
} Entry;

struct T4TensorFile {
    char *path;
    int descriptor;
    int64_t data_start, data_size;
    json_t *header; // owns the names and the metadata
    Entry *entries;
    int count;
};

const char *t4_stored_dtype_name(T4Dtype dtype) {
    static const char *const names[] = {
        [T4_F32] = "F32", [T4_F64] = "F64", [T4_F16] = "F16", [T4_BF16] = "BF16",
        [T4_I8] = "I8",   [T4_U8] = "U8",   [T4_I32] = "I32", [T4_I64] = "I64"};
    return (size_t)dtype < sizeof names / sizeof *names ? names[dtype] : NULL;
}

static bool parse_dtype(const char *name, T4Dtype *dtype) {
    if (strcmp(name, "BOOL") == 0)
        name = "U8";
    for (*dtype = 0; t4_stored_dtype_name(*dtype); ++*dtype)
        if (strcmp(name, t4_stored_dtype_name(*dtype)) == 0)
            return true;
    return false;
}

// Gives the tensor's bytes, or -1 if the sizes are no shape.
static int64_t parse_shape(const json_t *sizes, T4TensorInfo *info) {
    if (!json_is_array(sizes) || json_array_size(sizes) > T4_MAX_RANK)
        return -1;
    int64_t bytes = (int64_t)t4_dtype_size(info->dtype);
    bool empty = false;
    for (info->shape.rank = 0; info->shape.rank < (int)json_array_size(sizes); info->shape.rank++) {
        const json_t *item = json_array_get(sizes, info->shape.rank);
        int64_t size = json_is_integer(item) ? json_integer_value(item) : -1;
        if (size < 0 || __builtin_mul_overflow(bytes, t4_max(size, 1), &bytes))
            return -1;
        info->shape.dims[info->shape.rank] = size;
        empty = empty || size == 0;
    }
    return empty ? 0 : bytes;
}

static bool parse_entry(const T4TensorFile *file, const char *name, json_t *fields, Entry *entry) {
    const char *dtype = NULL;
    json_t *sizes = NULL;
    json_int_t begin = 0, end = 0;
    if (json_unpack(fields, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &sizes, "data_offsets",
                    &begin, &end) != 0)
        return t4_fail("%s: tensor %s lacks a dtype, a shape or two data_offsets", file->path,
                       name);
    *entry = (Entry){.info.name = name, .begin = begin, .end = end};
    if (!parse_dtype(dtype, &entry->info.dtype))
        return t4_fail("%s: tensor %s has the unsupported dtype %s", file->path, name, dtype);
    int64_t bytes = parse_shape(sizes, &entry->info);
    if (bytes < 0)
        return t4_fail("%s: tensor %s has an invalid shape, or more than %d axes", file->path, name,
                       T4_MAX_RANK);
    if (begin < 0 || end < begin || end - begin != bytes)
        return t4_fail("%s: the data_offsets of tensor %s do not span its %" PRId64 " bytes",
                       file->path, name, bytes);
    if (end > file->data_size)
        return t4_fail("%s is cut short: tensor %s lies past its end", file->path, name);
    return true;
}

static int by_offset(const void *first, const void *second) {
    const Entry *a = first, *b = second;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static int by_name(const void *first, const void *second) {
    return strcmp(((const Entry *)first)->info.name, ((const Entry *)second)->info.name);
}

static bool check_tensors_fill_data(T4TensorFile *file) {
    qsort(file->entries, file->count, sizeof(Entry), by_offset);
    int64_t covered = 0;
    for (int i = 0; i < file->count; covered = file->entries[i++].end)
        if (file->entries[i].begin != covered)
            return t4_fail("%s: tensor %s overlaps another, or leaves a gap", file->path,
                           file->entries[i].info.name);
    return covered == file->data_size || t4_fail("%s has %" PRId64 " bytes after its last tensor",
                                                 file->path, file->data_size - covered);
}

static bool parse_entries(T4TensorFile *file) {
    if (!(file->entries = t4_allocate(json_object_size(file->header), sizeof(Entry))))
        return false;
    const char *name = NULL;
    json_t *fields = NULL;
    json_object_foreach (file->header, name, fields)
        if (strcmp(name, T4_METADATA_KEY) != 0 &&
            !parse_entry(file, name, fields, &file->entries[file->count++]))
            return false;
    if (!check_tensors_fill_data(file))
        return false;
    qsort(file->entries, file->count, sizeof(Entry), by_name);
    return true;
}

static bool parse_header(T4TensorFile *file, size_t length) {
    char *text = t4_allocate_raw(length, 1);
    json_error_t error;
    if (!text || !t4_read_at(file->descriptor, text, length, sizeof(uint64_t)))
        t4_fail_on_file("read", file->path);
    else if (!(file->header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error)))
        t4_fail("%s: the header is not valid JSON: %s", file->path, error.text);
    t4_deallocate(text);
    return file->header != NULL;
}

static bool read_header(T4TensorFile *file) {
    int64_t size = 0;
    if ((file->descriptor = t4_open_regular(file->path, &size)) < 0)
        return t4_fail_on_file("open", file->path);
    uint64_t length = 0;
    char first = 0;
    if (!t4_read_at(file->descriptor, &length, sizeof length, 0) ||
        !t4_read_at(file->descriptor, &first, 1, sizeof length) || first != '{')
        return t4_fail("%s is not a safetensors file", file->path);
    if (length > T4_MAX_HEADER_BYTES)
        return t4_fail("%s: the header has %" PRIu64 " bytes, and the limit is %d", file->path,
                       length, T4_MAX_HEADER_BYTES);
    file->data_start = (int64_t)(sizeof length + length);
    file->data_size = size - file->data_start;
    if (file->data_size < 0)
        return t4_fail("%s is cut short, inside its header", file->path);
    return parse_header(file, length);
}

T4TensorFile *t4_tensor_file_open(const char *path) {
    T4TensorFile *file = t4_given(path) ? t4_allocate(1, sizeof *file) : NULL;
    if (!file)
        return NULL;
    file->descriptor = -1;
    if ((file->path = t4_format("%s", path)) && read_header(file) && parse_entries(file))
        return file;
    t4_tensor_file_close(file);
    return NULL;
}

void t4_tensor_file_close(T4TensorFile *file) {
    if (!file)
        return;
    if (file->descriptor >= 0)
        close(file->descriptor);
    json_decref(file->header);
    t4_deallocate(file->entries);
    t4_deallocate(file->path);
    t4_deallocate(file);
}

int t4_tensor_file_count(const T4TensorFile *file) {
    return file ? file->count : 0;
}

const T4TensorInfo *t4_tensor_file_at(const T4TensorFile *file, int index) {
    if (!t4_given(file))
        return NULL;
    if (index < 0 || index >= file->count)
        return t4_fail("%s has %d tensors, and none at index %d", file->path, file->count, index);
    return &file->entries[index].info;
}

const T4TensorInfo *t4_tensor_file_find(const T4TensorFile *file, const char *name) {
    Entry key = {.info.name = name};
    return file && name ? bsearch(&key, file->entries, file->count, sizeof key, by_name) : NULL;
}

const char *t4_tensor_file_metadata(const T4TensorFile *file, const char *key) {
    json_t *metadata = file ? json_object_get(file->header, T4_METADATA_KEY) : NULL;
    return json_string_value(json_object_get(metadata, key));
}

static const Entry *required_entry(const T4TensorFile *file, const char *name) {
    if (!t4_given(file) || !t4_given(name))
        return NULL;
    const Entry *entry = (const Entry *)t4_tensor_file_find(file, name);
    return entry ? entry : t4_fail("%s has no tensor named %s", file->path, name);
}

bool t4_tensor_file_read_into(const T4TensorFile *file, const char *name, Tensor4D *target) {
    const Entry *entry = required_entry(file, name);
    if (!entry || !t4_given(target))
        return false;
    size_t bytes = entry->end - entry->begin;
    void *values = t4_allocate_raw(bytes, 1);
    bool done =
        values &&
        (t4_read_at(file->descriptor, values, bytes, file->data_start + entry->begin) ||
         t4_fail_on_file("read", file->path)) &&
        t4_set_array(target, values, entry->info.dtype, t4_count_from(entry->info.shape, 0));
    t4_deallocate(values);
    return done;
}

Tensor4D *t4_tensor_file_read(const T4TensorFile *file, const char *name) {
    const Entry *entry = required_entry(file, name);
    if (!entry)
        return NULL;
    Tensor4D *tensor = t4_empty(entry->info.shape, entry->info.dtype, t4_current_device());
    if (t4_tensor_file_read_into(file, name, tensor))
        return tensor;
    t4_free(tensor);
    return NULL;
}
