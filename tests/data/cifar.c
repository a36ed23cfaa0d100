#include "data/files.h"

#include <string.h>

// Record i has the label i, and planes filled with 51 * i, 102 and 255.
static Bytes records(int count, int label_bytes) {
    size_t record = label_bytes + 3072;
    Bytes file = {test_allocate(count, record), count * record};
    for (int i = 0; i < count; i++) {
        uint8_t *planes = file.bytes + i * record + label_bytes;
        planes[-1] = i;
        memset(planes, 51 * i, 1024);
        memset(planes + 1024, 102, 1024);
        memset(planes + 2048, 255, 1024);
    }
    return file;
}

TEST(cifar_10_and_100_are_read) {
    write_bytes("10/data_batch_1.bin", records(2, 1));
    write_bytes("10/data_batch_2.bin", records(3, 1));
    write_bytes("10/test_batch.bin", records(2, 1));
    write_text("10/batches.meta.txt", "\xEF\xBB\xBF"
                                      "airplane \r\nb\nc\nd\ne\nf\ng\nh\ni\ntruck\n \n");
    write_bytes("100/train.bin", records(5, 2));
    write_bytes("100/test.bin", records(2, 2));
    for (int classes = 10; classes <= 100; classes *= 10) {
        T4Dataset *data = t4_open_dataset(scratch_path(test_format("%d", classes)));
        T4DatasetInfo info = t4_dataset_info(data);
        ck_assert(info.train_count == 5 && info.test_count == 2 && info.class_count == classes);
        ck_assert_str_eq(info.class_names[0], classes == 10 ? "airplane" : "0");
        T4Loader *loader = t4_loader(data, 8, .part = T4_TEST_PART);
        T4Batch batch;
        ck_assert(t4_next(loader, &batch));
        Tensor4D *colours = TENSOR(T4_SHAPE(2, 3, 1, 1), 0, 0.4, 1, 0.2, 0.4, 1);
        assert_equal(batch.images, t4_expand(colours, T4_SHAPE(2, 3, 32, 32)));
        assert_values(batch.labels, 0, 1);
        t4_loader_free(loader);
        t4_dataset_free(data);
    }
}

TEST(faults_of_cifar_files_are_named) {
    Bytes file = records(2, 1);
    write_bytes("data_batch_2.bin", file);
    assert_fails(t4_open_dataset(scratch_path("")), "data_batch_1.bin", "No such file");
    write_bytes("data_batch_1.bin", (Bytes){file.bytes, file.size - 1});
    assert_fails(t4_open_dataset(scratch_path("")), "data_batch_1.bin is truncated");
    write_bytes("data_batch_1.bin", records(11, 1));
    assert_fails(t4_open_dataset(scratch_path("")), "record 10 has the label 10");
    write_bytes("data_batch_1.bin", file);
    write_text("batches.meta.txt", "cat\ndog\n");
    assert_fails(t4_open_dataset(scratch_path("")), "batches.meta.txt", "10 class names");
}
