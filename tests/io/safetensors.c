#include "data/files.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// JSON may be written with ' for ".
static T4TensorFile *open_crafted(const char *header, const void *data, size_t data_size) {
    uint64_t length = strlen(header);
    uint8_t *bytes = memcpy(test_allocate(8 + length + data_size, 1), &length, 8);
    for (size_t i = 0; i < length; i++)
        bytes[8 + i] = header[i] == '\'' ? '"' : header[i];
    memcpy(bytes + 8 + length, data, data_size);
    return t4_tensor_file_open(scratch_file("crafted", bytes, 8 + length + data_size));
}

TEST(a_file_laid_out_by_the_specification_is_read) {
    T4TensorFile *file = open_crafted("{'h':{'dtype':'F16','shape':[2],'data_offsets':[0,4]},"
                                      "'b':{'dtype':'BF16','shape':[],'data_offsets':[4,6]},"
                                      "'e':{'dtype':'F32','shape':[0,3],'data_offsets':[4,4]},"
                                      "'m':{'dtype':'BOOL','shape':[1],'data_offsets':[6,7]},"
                                      "'__metadata__':{'k':'v'}}  ",
                                      "\x00\x3C\x00\xC1\x40\x40\x01", 7);
    ck_assert_int_eq(t4_tensor_file_count(file), 4);
    ck_assert_str_eq(t4_tensor_file_at(file, 0)->name, "b");
    assert_values(t4_tensor_file_read(file, "h"), 1, -2.5);
    assert_values(t4_tensor_file_read(file, "b"), 3);
    assert_values(t4_tensor_file_read(file, "m"), 1);
    assert_shape(t4_tensor_file_read(file, "e"), 0, 3);
    ck_assert_str_eq(t4_tensor_file_metadata(file, "k"), "v");
    ck_assert(!t4_tensor_file_metadata(file, "x") && !t4_tensor_file_find(file, "x"));
    assert_fails(t4_tensor_file_read(file, "x"), "no tensor named x");
    t4_tensor_file_close(file);
}

TEST(every_dtype_and_layout_makes_the_round_trip, .seeds = 4) {
    T4TensorWriter *writer = t4_tensor_writer();
    Tensor4D *tensors[T4_I64 + 1];
    for (T4Dtype dtype = 0; dtype <= T4_I64; dtype++) {
        tensors[dtype] = in_random_layout(random_tensor(random_shape(random_int(0, 5), 3), dtype));
        t4_tensor_writer_add(writer, t4_dtype_name(dtype), tensors[dtype]);
    }
    t4_tensor_writer_metadata(writer, "text", "\"写真\"\n\\");
    ck_assert(t4_tensor_writer_save(writer, scratch_path("file")));
    T4TensorFile *file = t4_tensor_file_open(scratch_path("file"));
    for (T4Dtype dtype = 0; dtype <= T4_I64; dtype++) {
        Tensor4D *read = t4_tensor_file_read(file, t4_dtype_name(dtype));
        ck_assert_int_eq(t4_dtype(read), dtype);
        assert_equal(read, tensors[dtype]);
    }
    ck_assert_str_eq(t4_tensor_file_metadata(file, "text"), "\"写真\"\n\\");
    t4_tensor_file_close(file);
}

TEST(faults_of_a_safetensors_file_are_named) {
#define U8(name, shape, span) "'" name "':{'dtype':'U8','shape':" shape ",'data_offsets':" span "}"
    const char *cases[][2] = {
        {"{'a':", "not valid JSON"},
        {"[]", "not a safetensors file"},
        {"{'a':1}", "lacks a dtype"},
        {"{'a':{'dtype':'F8_E4M3','shape':[4],'data_offsets':[0,4]}}", "dtype F8_E4M3"},
        {"{" U8("a", "[-4]", "[0,4]") "}", "invalid shape"},
        {"{" U8("a", "[4611686018427387905,4]", "[0,4]") "}", "invalid shape"},
        {"{" U8("a", "[1,1,1,1,1,1,4]", "[0,4]") "}", "more than 6 axes"},
        {"{" U8("a", "[3]", "[0,4]") "}", "do not span"},
        {"{" U8("a", "[5]", "[0,5]") "}", "cut short"},
        {"{" U8("a", "[3]", "[0,3]") "}", "1 bytes after"},
        {"{" U8("a", "[4]", "[0,4]") "," U8("b", "[4]", "[0,4]") "}", "overlaps"},
        {"{" U8("a", "[2]", "[0,2]") "," U8("a", "[2]", "[2,4]") "}", "duplicate"},
    };
    for (int i = 0; i < LENGTH(cases); i++)
        assert_fails(open_crafted(cases[i][0], "1234", 4), "crafted", cases[i][1]);
    assert_fails(t4_tensor_file_open(scratch_path("none")), "none", "No such file");
    assert_fails(t4_tensor_file_open(scratch_path("")), "directory");
}

TEST(a_huge_header_is_refused_without_the_memory, .cpu_only = true) {
    const char *path = scratch_file("huge", "\0\0\0\x40\0\0\0\0{", 9);
    ck_assert_int_eq(truncate(path, 1LL << 31), 0);
    cap_memory(16 << 20);
    assert_fails(t4_tensor_file_open(path), "1073741824 bytes", "limit");
}

static bool save_named(const char *first, const char *second, const char *path) {
    T4TensorWriter *writer = t4_tensor_writer();
    t4_tensor_writer_add(writer, first, t4_ones(T4_SHAPE(2)));
    t4_tensor_writer_add(writer, second, t4_ones(T4_SHAPE(3)));
    return t4_tensor_writer_save(writer, path);
}

TEST(a_refused_save_leaves_the_old_file) {
    const char *path = write_text("file", "old");
    assert_fails(save_named("a", "a", path), "a is used twice");
    assert_fails(save_named("a", "\xE9", path), "UTF-8");
    t4_fail("earlier");
    assert_fails(save_named("a", "b", path), "earlier");
    ck_assert_str_eq(read_text(path), "old");
    ck_assert_int_ne(access(scratch_path("file.partial"), F_OK), 0);
    ck_assert_int_eq(mkfifo(scratch_path("pipe"), 0600), 0);
    assert_fails(save_named("a", "b", scratch_path("pipe")), "not a regular file");
    assert_fails(save_named("a", "b", scratch_path("no/file")), "no/file", "No such file");
}
