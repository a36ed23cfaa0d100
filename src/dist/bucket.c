#include "dist/bucket.h"

#include "dist/job.h"
#include "tensor/backend.h"

enum { ALIGNMENT = 64 };

int64_t t4_after_spot(T4Spot spot) {
    return t4_round_up(spot.offset + t4_count_from(spot.shape, 0), ALIGNMENT);
}

bool t4_open_bucket(T4Bucket *bucket, int64_t size, T4Dtype dtype, T4Device device) {
    bucket->own = t4_empty(T4_SHAPE(size), dtype, device);
    bucket->total = t4_empty(T4_SHAPE(size), dtype, device);
    return bucket->own && bucket->total;
}

void t4_close_bucket(T4Bucket *bucket) {
    t4_free(bucket->own);
    t4_free(bucket->total);
}

static Tensor4D view_of(const Tensor4D *vector, T4Spot spot) {
    Tensor4D view = *vector;
    view.data = (char *)vector->data + spot.offset * t4_dtype_size(vector->dtype);
    view.shape = spot.shape;
    t4_set_dense_strides(&view, spot.layout);
    return view;
}

bool t4_put_in_bucket(const T4Bucket *bucket, T4Spot spot, const Tensor4D *values, double weight) {
    Tensor4D view = view_of(bucket->own, spot);
    if (!values || weight == 0)
        return t4_fill_values(&view, 0);
    bool is_alike = values->dtype == view.dtype && values->device == view.device;
    T4Map scale = {T4_MAP_COMBINE, T4_AFFINE, weight, 0};
    return (is_alike || t4_copy_into(&view, values)) &&
           t4_map_into(&view, scale, is_alike ? values : &view, NULL, NULL);
}

bool t4_send_bucket(const T4Bucket *bucket) {
    return t4_link()->start_sum(bucket->total, bucket->own);
}

Tensor4D t4_total_at(const T4Bucket *bucket, T4Spot spot) {
    return view_of(bucket->total, spot);
}
