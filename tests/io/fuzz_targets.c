#include "io/fuzz_targets.h"

#include "io/file.h"
#include "io/small_run.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT_FILE "\n--\n"
#define PUT(out, literal) fwrite(literal, 1, sizeof(literal) - 1, out)

// ---- Examples

static void write_idx(FILE *out) {
    PUT(out, "\0\0\x08\x03\0\0\0\x02\0\0\0\x02\0\0\0\x03"
             "abcdefghijkl" NEXT_FILE);
    PUT(out, "\0\0\x08\x01\0\0\0\x02\x01\x02" NEXT_FILE);
    PUT(out, "\0\0\x08\x03\0\0\0\x01\0\0\0\x02\0\0\0\x03"
             "abcdef" NEXT_FILE);
    PUT(out, "\x1F\x8B\x08\0\0\0\0\0\x02\x03\x63\x60\xE0\x60\x64\x60\x60\x60\x64\x04\0\xBB\x88\xA6"
             "\x70\x09\0\0\0"); // one label, gzipped
}

static void write_cifar(FILE *out) {
    fprintf(out, "\x01%3072s" NEXT_FILE "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n" NEXT_FILE "\x02%3072s", "",
            "x");
}

static void write_safetensors(FILE *out) {
    static const char header[] =
        "{\"__metadata__\":{\"k\":\"v\"},"
        "\"a\":{\"dtype\":\"F16\",\"shape\":[2,1,2],\"data_offsets\":[0,8]},"
        "\"b\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[8,16]},"
        "\"c\":{\"dtype\":\"U8\",\"shape\":[0,9],\"data_offsets\":[16,16]}}";
    fwrite(&(uint64_t){sizeof header - 1}, sizeof(uint64_t), 1, out);
    fprintf(out, "%s%16s", header, "");
}

static void write_checkpoint(FILE *out) {
    FILE *fixture = fopen(VERSION_1_CHECKPOINT, "rbe");
    if (!fixture)
        abort();
    for (int byte; (byte = getc(fixture)) != EOF;)
        putc(byte, out);
    fclose(fixture);
    PUT(out, NEXT_FILE "{\"step\": 0, \"loss\": 0.5}\n{\"step\": 1, \"loss\": 0.25}\n");
}

// ---- Reading, and using what was read

static void read_dataset(const char *folder) {
    for (int size = 0; size <= 4; size += 4) {
        T4Dataset *data = t4_open_dataset(folder, .size = size);
        for (T4Part part = T4_TRAIN_PART; part <= T4_TEST_PART; part++) {
            T4Loader *loader = t4_loader(data, 3, .part = part, .shift = 1, .cutout = 2);
            for (T4Batch batch; t4_next(loader, &batch);)
                t4_item(t4_sum(batch.images));
            t4_loader_free(loader);
        }
        t4_dataset_free(data);
    }
}

static void read_safetensors(const char *folder) {
    T4TensorFile *file = t4_tensor_file_open(t4_path(folder, "tensors").text);
    t4_tensor_file_metadata(file, "k");
    for (int i = 0; i < t4_tensor_file_count(file); i++)
        t4_cast(t4_tensor_file_read(file, t4_tensor_file_at(file, i)->name), T4_F32);
    t4_tensor_file_close(file);
}

static void read_checkpoint(const char *folder) {
    SmallRun small;
    small_run_open(&small, t4_run(folder, .resume = true, .catch_signals = false), 3, 10);
    if (t4_run_start(small.run))
        small_run_train(&small, t4_run_steps(small.run) + 1);
    small_run_close(&small);
}

const FuzzTarget FUZZ_TARGETS[FUZZ_TARGET_COUNT] = {
    {"idx",
     {"train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte",
      "t10k-labels-idx1-ubyte"},
     write_idx,
     read_dataset},
    {"cifar",
     {"data_batch_1.bin", "batches.meta.txt", "test_batch.bin", "train.bin"},
     write_cifar,
     read_dataset},
    {"safetensors", {"tensors"}, write_safetensors, read_safetensors},
    {"checkpoint",
     {"checkpoint.safetensors", "metrics.jsonl", "model.safetensors"},
     write_checkpoint,
     read_checkpoint},
};

// An empty piece makes no file.
static void write_files(const FuzzTarget *target, const char *folder, const uint8_t *input,
                        size_t size) {
    for (const char *const *name = target->files; *name; name++) {
        const uint8_t *end = size ? memmem(input, size, NEXT_FILE, strlen(NEXT_FILE)) : NULL;
        size_t length = end ? (size_t)(end - input) : size;
        T4Path path = t4_path(folder, *name);
        unlink(path.text);
        if (length == 0 && !end)
            continue;
        FILE *file = length ? fopen(path.text, "wbe") : NULL;
        if (length && (!file || fwrite(input, 1, length, file) != length || fclose(file) != 0))
            abort();
        length += end ? strlen(NEXT_FILE) : 0;
        input += length;
        size -= length;
    }
}

bool fuzz(const FuzzTarget *target, const char *folder, const uint8_t *input, size_t size) {
    write_files(target, folder, input, size);
    T4Scope scope = t4_scope_begin();
    target->read(folder);
    t4_scope_end(scope);
    bool accepted = t4_synchronize();
    t4_clear_error();
    return accepted;
}
