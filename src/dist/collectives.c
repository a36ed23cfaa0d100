// Sums, means and broadcasts over the ranks.
#include "dist/job.h"
#include "tensor/backend.h"
#include "tensor/thread.h"

// ---- Buckets

Tensor4D t4_place_in_bucket(const Tensor4D *bucket, int64_t offset, const Tensor4D *tensor,
                            T4Layout layout) {
    Tensor4D place = *bucket;
    place.data = (char *)bucket->data + offset * t4_dtype_size(bucket->dtype);
    place.shape = tensor->shape;
    t4_set_dense_strides(&place, layout);
    return place;
}

bool t4_send_bucket(Tensor4D *bucket, double weight) {
    T4Map scale = {T4_MAP_COMBINE, T4_AFFINE, weight, 0};
    bool weighed =
        weight == 0 ? t4_fill_values(bucket, 0) : t4_map_into(bucket, scale, bucket, NULL, NULL);
    return weighed && t4_link()->start_sum(bucket);
}

// ---- Sums

static Tensor4D *bucket_for(int64_t count, Tensor4D *const *tensors, uint64_t *signature) {
    int64_t size = 0;
    T4Dtype dtype = T4_F32;
    for (int64_t i = 0; i < count; i++) {
        size += t4_numel(tensors[i]);
        dtype = t4_compute_dtype(tensors[i]->dtype) == T4_F64 ? T4_F64 : dtype;
        *signature = t4_sign_with(t4_sign_with(*signature, t4_numel(tensors[i])), dtype);
    }
    return size ? t4_empty(T4_SHAPE(size), dtype, tensors[0]->device) : NULL;
}

static bool copy_bucket(Tensor4D *bucket, int64_t count, Tensor4D *const *tensors, bool filling) {
    for (int64_t i = 0, offset = 0; i < count; offset += t4_numel(tensors[i++])) {
        T4Layout layout = t4_row_major_order(tensors[i]->shape.rank);
        Tensor4D place = t4_place_in_bucket(bucket, offset, tensors[i], layout);
        if (!(filling ? t4_copy_into(&place, tensors[i]) : t4_copy_into(tensors[i], &place)))
            return false;
    }
    return true;
}

static bool weighted_sum(T4Purpose purpose, double weight, int64_t count,
                         Tensor4D *const *tensors) {
    if (!t4_link())
        return true;
    uint64_t signature = 0;
    Tensor4D *bucket = t4_error() ? NULL : bucket_for(count, tensors, &signature);
    if (bucket)
        copy_bucket(bucket, count, tensors, true);
    bool done = t4_meet(purpose, signature) &&
                (!bucket || (t4_send_bucket(bucket, weight) && t4_link()->finish_sums() &&
                             copy_bucket(bucket, count, tensors, false)));
    t4_free(bucket);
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
