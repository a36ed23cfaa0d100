#include "autograd/journal.h"

#include "tensor/backend.h"

typedef struct Entry {
    Tensor4D *buffer, *old_values;
    uint64_t version; // after the last journalled write
    struct Entry *next;
} Entry;

static _Thread_local Entry *entries;

static void remove_entry(Entry **link) {
    Entry *entry = *link;
    *link = entry->next;
    t4_free(entry->buffer);
    t4_free(entry->old_values);
    t4_deallocate(entry);
}

static bool is_current(const Entry *entry) {
    const T4Storage *storage = entry->buffer->storage;
    return storage->references > 1 && storage->version == entry->version;
}

void t4_journal_prune(void) {
    for (Entry **link = &entries; *link;) {
        if (is_current(*link))
            link = &(*link)->next;
        else
            remove_entry(link);
    }
}

static Entry *entry_for(Tensor4D *buffer) {
    for (Entry *entry = entries; entry; entry = entry->next)
        if (entry->buffer->data == buffer->data)
            return entry;
    Entry *entry = t4_allocate(1, sizeof *entry);
    if (!entry)
        return NULL;
    entry->buffer = t4_own(t4_bare_alias(buffer));
    entry->old_values = t4_own(t4_copy_as(buffer, t4_order_of(buffer), buffer->dtype));
    entry->next = entries;
    entries = entry;
    if (entry->buffer && entry->old_values)
        return entry;
    remove_entry(&entries);
    return NULL;
}

bool t4_journal_begin_write(Tensor4D *buffer) {
    t4_journal_prune();
    Entry *entry = entry_for(buffer);
    if (!entry || !t4_begin_write(buffer))
        return false;
    entry->version = buffer->storage->version;
    return true;
}

Tensor4D **t4_journal_statistics(int64_t *count) {
    t4_journal_prune();
    int64_t most = 0;
    for (const Entry *entry = entries; entry; entry = entry->next)
        most++;
    Tensor4D **buffers = t4_allocate(most, sizeof(Tensor4D *));
    *count = 0;
    for (const Entry *entry = entries; buffers && entry; entry = entry->next)
        if (t4_is_float(entry->buffer->dtype))
            buffers[(*count)++] = entry->buffer;
    return buffers;
}

// A borrowed view of a dense tensor's bytes as f32. Choosing between two of them keeps every bit.
static Tensor4D as_words(const Tensor4D *tensor) {
    Tensor4D words = *tensor;
    words.shape = T4_SHAPE(t4_numel(tensor) * t4_dtype_size(tensor->dtype) / sizeof(float));
    words.strides[0] = 1;
    words.dtype = T4_F32;
    return words;
}

static void restore_if(const Tensor4D *skipped, const Entry *entry) {
    Tensor4D buffer = *entry->buffer, old_values = *entry->old_values, *converted = NULL;
    // As words, a counter needs no conversions, whose memory might run out after the step.
    if (t4_dtype_size(buffer.dtype) >= sizeof(float) && t4_is_dense(&buffer)) {
        buffer = as_words(&buffer);
        old_values = as_words(&old_values);
    }
    if (skipped->dtype != buffer.dtype || skipped->device != buffer.device) {
        converted = t4_empty(T4_SCALAR, buffer.dtype, buffer.device);
        skipped = t4_copy_into(converted, skipped) ? converted : NULL;
    }
    t4_map_into(&buffer, (T4Map){.kind = T4_MAP_COMBINE, .formula = T4_WHERE}, skipped, &old_values,
                &buffer);
    t4_free(converted);
}

void t4_journal_settle(const Tensor4D *skipped) {
    while (entries) {
        if (is_current(entries))
            restore_if(skipped, entries);
        remove_entry(&entries);
    }
}
