// Sums, means and broadcasts over the ranks.
#include "dist/bucket.h"
#include "dist/job.h"
#include "tensor/thread.h"

// ---- Sums

static T4Spot spot_for(const Tensor4D *tensor, int64_t offset) {
    return (T4Spot){offset, tensor->shape, t4_row_major_order(tensor->shape.rank)};
}

// Returns the signature of the tensors. If they have no elements, the bucket stays unopened.
static uint64_t pack(T4Bucket *bucket, double weight, int64_t count, Tensor4D *const *tensors) {
    uint64_t signature = 0;
    int64_t size = 0;
    T4Dtype dtype = T4_F32;
    for (int64_t i = 0; i < count; i++) {
        size = t4_after_spot(spot_for(tensors[i], size));
        dtype = t4_compute_dtype(tensors[i]->dtype) == T4_F64 ? T4_F64 : dtype;
        signature = t4_sign_with(t4_sign_with(signature, t4_numel(tensors[i])), dtype);
    }
    bool packed = size > 0 && t4_open_bucket(bucket, size, dtype, tensors[0]->device);
    for (int64_t i = 0, offset = 0; packed && i < count; i++) {
        T4Spot spot = spot_for(tensors[i], offset);
        packed = t4_put_in_bucket(bucket, spot, tensors[i], weight);
        offset = t4_after_spot(spot);
    }
    return signature;
}

static bool unpack(const T4Bucket *bucket, int64_t count, Tensor4D *const *tensors) {
    for (int64_t i = 0, offset = 0; i < count; i++) {
        T4Spot spot = spot_for(tensors[i], offset);
        Tensor4D total = t4_total_at(bucket, spot);
        if (!t4_copy_into(tensors[i], &total))
            return false;
        offset = t4_after_spot(spot);
    }
    return true;
}

static bool weighted_sum(T4Purpose purpose, double weight, int64_t count,
                         Tensor4D *const *tensors) {
    if (!t4_link())
        return true;
    T4Bucket bucket = {0};
    bool done = t4_meet(purpose, t4_error() ? 0 : pack(&bucket, weight, count, tensors));
    if (done && bucket.own)
        done =
            t4_send_bucket(&bucket) && t4_link()->finish_sums() && unpack(&bucket, count, tensors);
    t4_close_bucket(&bucket);
    return done;
}

bool t4_mean_over_ranks(T4Purpose purpose, int64_t count, Tensor4D *const *tensors) {
    return weighted_sum(purpose, t4_share(), count, tensors);
}

bool t4_dist_sum(Tensor4D *tensor) {
    bool writable = t4_begin_write(tensor);
    return weighted_sum(T4_TO_SUM, 1, 1, &tensor) && writable;
}

bool t4_dist_mean(Tensor4D *tensor) {
    bool writable = t4_begin_write(tensor);
    return t4_mean_over_ranks(T4_TO_SUM, 1, &tensor) && writable;
}

// ---- Broadcasts, which are rare enough to go through the host

bool t4_dist_broadcast(Tensor4D *tensor) {
    if (!t4_link())
        return t4_given(tensor);
    bool sends = t4_dist_rank() == 0;
    Tensor4D *copy = t4_begin_write(tensor) ? t4_empty(tensor->shape, tensor->dtype, T4_CPU) : NULL;
    if (copy && sends)
        t4_copy_into(copy, tensor);
    size_t size = t4_numel(copy) * t4_dtype_size(t4_dtype(copy));
    bool done = t4_meet(T4_TO_BROADCAST, size) && copy &&
                t4_link()->broadcast(copy->data, size, 0) && (sends || t4_copy_into(tensor, copy));
    t4_free(copy);
    return done;
}

// ---- Numbers on the host

static bool sum_numbers(void *values, T4Dtype dtype, int64_t count, double weight) {
    Tensor4D *tensor = t4_empty(T4_SHAPE(count), dtype, T4_CPU);
    t4_set_array(tensor, values, dtype, count);
    bool done =
        weighted_sum(T4_TO_SUM, weight, 1, &tensor) && t4_to_array(tensor, values, dtype, count);
    t4_free(tensor);
    return done;
}

bool t4_sum_over_ranks(int64_t *values, int64_t count) {
    return !t4_link() || sum_numbers(values, T4_I64, count, 1);
}

// Only the differences from rank 0's value are rounded.
double t4_dist_mean_of(double value) {
    if (!t4_link())
        return value;
    double first = value;
    if (!t4_meet(T4_TO_BROADCAST, 0) || !t4_link()->broadcast(&first, sizeof first, 0))
        return NAN;
    first = isfinite(first) ? first : 0;
    double difference = value - first;
    return sum_numbers(&difference, T4_F64, 1, t4_share()) ? first + difference : NAN;
}

int64_t t4_max_over_ranks(T4Purpose purpose, int64_t value) {
    if (t4_link() && t4_meet(purpose, 0))
        t4_link()->max(&value, 1);
    return value;
}
