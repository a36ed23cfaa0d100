#include "data/files.h"

#include <string.h>

#define IMAGES "set/train-images-idx3-ubyte"
#define LABELS "set/train-labels-idx1-ubyte"

static T4Dataset *open_set(void) {
    return t4_open_dataset(scratch_path("set"));
}

TEST(idx_is_read_under_both_spellings_plain_or_gzipped) {
    write_bytes("set/train-images.idx3-ubyte", idx_images(12, 2));
    write_gzip("set/train-labels.idx1-ubyte.gz", idx_labels(12));
    write_gzip("set/t10k-images-idx3-ubyte.gz", idx_images(3, 2));
    write_bytes("set/t10k-labels-idx1-ubyte.gz", idx_labels(3)); // as some browsers save it
    T4Dataset *data = open_set();
    T4DatasetInfo info = t4_dataset_info(data);
    ck_assert(info.train_count == 12 && info.test_count == 3 && info.class_count == 10);
    ck_assert_str_eq(info.class_names[7], "7");

    T4Loader *loader = t4_loader(data, 2, .part = T4_TEST_PART);
    T4Batch batch;
    ck_assert(t4_next(loader, &batch));
    assert_shape(batch.images, 2, 1, 2, 2);
    assert_values(batch.images, 1, 0, 0, 0, 1, 1 / 255.0, 1 / 255.0, 1 / 255.0);
    assert_values(batch.labels, 0, 1);
    ck_assert_int_eq(t4_dtype(batch.labels), T4_I64);
    t4_loader_free(loader);
    t4_dataset_free(data);
}

TEST(a_missing_folder_or_file_is_named) {
    assert_fails(open_set(), "/set", "No such file");
    t4_make_folder(scratch_path("set"));
    assert_fails(open_set(), "/set holds no data", "train-images-idx3-ubyte");
    assert_fails(t4_open_dataset(write_bytes(IMAGES, idx_images(4, 2))), "is a file");
    assert_fails(open_set(), LABELS, "missing");
    write_bytes(LABELS, idx_labels(4));
    write_bytes("set/t10k-labels-idx1-ubyte", idx_labels(4));
    assert_fails(open_set(), "t10k-images-idx3-ubyte", "missing");
}

TEST(an_idx_file_cut_anywhere_is_refused) {
    idx_folder("set", 4, 0, 2);
    Bytes forms[] = {idx_images(4, 2), read_bytes(write_gzip(IMAGES, idx_images(4, 2)))};
    for (int form = 0; form < 2; form++)
        for (size_t size = 0; size < forms[form].size; size++) {
            describe_case("form %d, %zu bytes", form, size);
            write_bytes(IMAGES, (Bytes){forms[form].bytes, size});
            assert_fails(open_set(), IMAGES, "truncated");
        }
}

TEST(image_and_label_counts_must_agree) {
    idx_folder("set", 4, 0, 2);
    write_bytes(LABELS, idx_labels(5));
    assert_fails(open_set(), IMAGES " has 4 images", LABELS " has 5 labels");
}

TEST(a_header_that_claims_too_much_is_refused_without_the_memory, .cpu_only = true) {
    idx_folder("set", 4, 0, 28);
    cap_memory(32 << 20);
    Bytes images = idx_images(4, 28);
    memset(images.bytes + 4, 0xFF, 4);
    write_bytes(IMAGES, images);
    assert_fails(open_set(), IMAGES, "claims 4294967295 images, more than the file holds");
    write_gzip(IMAGES, images);
    assert_fails(open_set(), IMAGES, "claims 4294967295 images, more than the file holds");
    memset(images.bytes + 8, 0xFF, 8);
    write_bytes(IMAGES, images);
    assert_fails(open_set(), IMAGES, "the limit is");
}

TEST(other_faults_of_an_idx_file_are_named) {
    idx_folder("set", 4, 2, 2);
    Bytes images = idx_images(4, 2);
    write_bytes(IMAGES, (Bytes){images.bytes, images.size + 1});
    assert_fails(open_set(), "holds more than its header claims");
    write_bytes(IMAGES, idx_labels(20));
    assert_fails(open_set(), "not an IDX file of images");
    write_bytes(IMAGES, idx_images(0, 2));
    assert_fails(open_set(), "holds no images");
    write_bytes(IMAGES, idx_images(4, 3));
    assert_fails(open_set(), "2x2", "3x3");
    Bytes zipped = read_bytes(write_gzip(IMAGES, images));
    zipped.bytes[zipped.size - 8] ^= 1; // its CRC
    write_bytes(IMAGES, zipped);
    assert_fails(open_set(), "damaged");
}

TEST(small_pictures_get_a_black_border_for_a_gan) {
    write_bytes(IMAGES, idx_images(200, 28));
    T4Dataset *data =
        t4_open_dataset(scratch_path("set"), .size = 32, .limit = 3, .train_only = true);
    T4Loader *loader =
        t4_loader(data, 4, .shuffle = false, .endless = true, .normalization = T4_SIGNED_RANGE);
    T4Batch batch;
    ck_assert(t4_next(loader, &batch) && !batch.labels);
    assert_shape(batch.images, 4, 1, 32, 32);
    const double *values = values_of(batch.images);
    for (int i = 0; i < 4; i++, values += 32 * 32) {
        ck_assert(values[0] == -1 && values[2 * 32 + 1] == -1 && values[2 * 32 + 2] == 1);
        ck_assert_double_eq_tol(values[29 * 32 + 29], i % 3 / 127.5 - 1, 1e-6);
        ck_assert(values[29 * 32 + 30] == -1 && values[30 * 32 + 29] == -1);
    }
    t4_loader_free(loader);
    t4_dataset_free(data);
}
