#include "io/file.h"
#include "io/safetensors.h"
#include "io/text.h"
#include "tensor/thread.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char *name;
    Tensor4D *tensor;
} Entry;

struct T4TensorWriter {
    Entry *entries;
    int64_t count;
    json_t *metadata;
};

T4TensorWriter *t4_tensor_writer(void) {
    T4TensorWriter *writer = t4_allocate(1, sizeof *writer);
    if (writer)
        writer->metadata = json_pack("{s:s}", "format", "pt"); // Hugging Face's loaders ask for it
    return writer;
}

void t4_tensor_writer_add(T4TensorWriter *writer, const char *name, const Tensor4D *tensor) {
    if (!t4_given(writer) || !t4_given(name) || !t4_given(tensor))
        return;
    Entry *entry = T4_APPEND(writer->entries, writer->count);
    if (entry)
        *entry = (Entry){t4_format("%s", name), t4_own(t4_bare_alias(tensor))};
}

void t4_tensor_writer_metadata(T4TensorWriter *writer, const char *key, const char *value) {
    if (t4_given(writer) && t4_given(key) && t4_given(value) &&
        json_object_set_new(writer->metadata, key, json_string(value)) != 0)
        t4_fail("the metadata %s is not valid UTF-8", key);
}

static int64_t bytes_of(const Tensor4D *tensor) {
    return t4_numel(tensor) * (int64_t)t4_dtype_size(tensor->dtype);
}

// Wider dtypes go first, so that every tensor is aligned for readers that map the file.
static int by_width_and_name(const void *first, const void *second) {
    const Entry *a = first, *b = second;
    int wider = (int)t4_dtype_size(b->tensor->dtype) - (int)t4_dtype_size(a->tensor->dtype);
    return wider ? wider : strcmp(a->name, b->name);
}

static json_t *describe(const Tensor4D *tensor, json_int_t offset) {
    json_t *sizes = json_array();
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        json_array_append_new(sizes, json_integer(tensor->shape.dims[axis]));
    return json_pack("{s:s, s:o, s:[II]}", "dtype", t4_stored_dtype_name(tensor->dtype), "shape",
                     sizes, "data_offsets", offset, offset + bytes_of(tensor));
}

static char *header_text(const T4TensorWriter *writer) {
    json_t *header = json_pack("{s:O}", T4_METADATA_KEY, writer->metadata);
    int64_t offset = 0;
    for (int64_t i = 0; i < writer->count; i++) {
        const Entry *entry = &writer->entries[i];
        if (json_object_get(header, entry->name))
            t4_fail("the tensor name %s is used twice", entry->name);
        else if (json_object_set_new(header, entry->name, describe(entry->tensor, offset)) != 0)
            t4_fail("the tensor name %s is not valid UTF-8", entry->name);
        offset += bytes_of(entry->tensor);
    }
    char *text = json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text ? text : t4_fail("out of memory for a safetensors header");
}

static void write_header(FILE *stream, const T4TensorWriter *writer) {
    char *text = header_text(writer);
    int64_t length = text ? t4_round_up((int64_t)strlen(text), 8) : 0;
    if (length > T4_MAX_HEADER_BYTES)
        t4_fail("names and metadata exceed a header's limit of %d bytes", T4_MAX_HEADER_BYTES);
    else if (text && fwrite(&length, sizeof length, 1, stream) == 1)
        fprintf(stream, "%-*s", (int)length, text);
    free(text);
}

static void write_values(const T4NewFile *file, const Tensor4D *tensor) {
    size_t bytes = bytes_of(tensor);
    void *values = t4_allocate_raw(bytes, 1);
    if (values && t4_to_array(tensor, values, tensor->dtype, t4_numel(tensor)) &&
        fwrite(values, 1, bytes, file->stream) != bytes)
        t4_fail_on_file("write", file->path);
    t4_deallocate(values);
}

static bool write_file(T4TensorWriter *writer, const char *path) {
    T4NewFile file;
    if (!t4_new_file_begin(&file, path))
        return false;
    if (writer->count > 0)
        qsort(writer->entries, writer->count, sizeof(Entry), by_width_and_name);
    write_header(file.stream, writer);
    for (int64_t i = 0; i < writer->count && !t4_error(); i++)
        write_values(&file, writer->entries[i].tensor);
    return t4_new_file_end(&file, true);
}

bool t4_tensor_writer_save(T4TensorWriter *writer, const char *path) {
    if (!t4_given(writer))
        return false;
    bool saved = write_file(writer, path);
    for (int64_t i = 0; i < writer->count; i++) {
        t4_deallocate(writer->entries[i].name);
        t4_free(writer->entries[i].tensor);
    }
    t4_deallocate(writer->entries);
    json_decref(writer->metadata);
    t4_deallocate(writer);
    return saved;
}
