// A data set of a user's own tensors.
#include "data/dataset.h"
#include "tensor/thread.h"

#include <string.h>
#include <zlib.h>

enum { MAX_CLASSES = 1 << 20 }; // larger integers are targets of some other kind

static T4Row row_of(const Tensor4D *tensor, T4Dtype dtype) {
    T4Row row = {{.rank = tensor->shape.rank - 1}, dtype};
    memcpy(row.shape.dims, tensor->shape.dims + 1, row.shape.rank * sizeof(int64_t));
    return row;
}

static uint8_t *copy_rows(T4Dataset *dataset, const Tensor4D *tensor, T4Dtype dtype) {
    uint8_t *rows = t4_dataset_block(dataset, t4_numel(tensor), t4_dtype_size(dtype));
    Tensor4D stored = t4_in_batch_order(tensor);
    return rows && t4_to_array(&stored, rows, dtype, t4_numel(tensor)) ? rows : NULL;
}

static bool count_classes(T4Dataset *dataset, int64_t count) {
    if (!dataset->targets || dataset->target.dtype != T4_I64 || dataset->target.shape.rank != 0)
        return true;
    int64_t largest = -1;
    for (int64_t i = 0; i < count; i++)
        largest = t4_max(largest, ((const int64_t *)dataset->targets)[i]);
    return largest >= MAX_CLASSES || t4_number_classes(dataset, largest + 1);
}

static bool add_rows(T4Dataset *dataset, const Tensor4D *inputs, const Tensor4D *labels) {
    dataset->input = row_of(inputs, inputs->dtype);
    uint8_t *rows = copy_rows(dataset, inputs, inputs->dtype);
    if (labels) {
        dataset->target = row_of(labels, t4_is_float(labels->dtype) ? labels->dtype : T4_I64);
        dataset->targets = copy_rows(dataset, labels, dataset->target.dtype);
    }
    if (!rows || (labels && !dataset->targets))
        return false;
    size_t input_bytes = t4_row_bytes(dataset->input), target_bytes = t4_row_bytes(dataset->target);
    for (int64_t i = 0; i < t4_size(inputs, 0); i++) {
        T4Sample sample = {.bytes = rows + i * input_bytes};
        sample.checksum = crc32_z(0, sample.bytes, input_bytes);
        if (labels)
            sample.checksum =
                crc32_z(sample.checksum, dataset->targets + i * target_bytes, target_bytes);
        if (!t4_add_sample(dataset, T4_TRAIN_PART, sample))
            return false;
    }
    return count_classes(dataset, t4_size(inputs, 0));
}

T4Dataset *t4_tensor_dataset(const Tensor4D *inputs, const Tensor4D *labels) {
    if (!t4_given(inputs) || (!labels && t4_error())) // the error may be why there are no labels
        return NULL;
    if (t4_rank(inputs) == 0)
        return t4_fail("tensor_dataset: the inputs need a first axis for the samples");
    if (labels && (t4_rank(labels) == 0 || t4_size(labels, 0) != t4_size(inputs, 0)))
        return t4_fail("tensor_dataset: inputs %s and labels %s differ in their number of samples",
                       T4_DIMS(inputs), T4_DIMS(labels));
    T4Dataset *dataset = t4_allocate(1, sizeof *dataset);
    if (dataset && add_rows(dataset, inputs, labels))
        return dataset;
    t4_dataset_free(dataset);
    return NULL;
}
