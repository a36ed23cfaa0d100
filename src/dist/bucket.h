// Several tensors that are summed over the ranks as one message.
#ifndef T4_DIST_BUCKET_H
#define T4_DIST_BUCKET_H

#include "tensor/tensor.h"

// Two vectors, as Open MPI sums in place only along a tree, which suits large messages badly.
typedef struct {
    Tensor4D *own, *total;
} T4Bucket;

// Where a tensor lies in them.
typedef struct {
    int64_t offset;
    T4Shape shape;
    T4Layout layout;
} T4Spot;

// The offset of the spot that follows, aligned like a tensor of its own.
int64_t t4_after_spot(T4Spot spot);

// Close it even if this fails.
bool t4_open_bucket(T4Bucket *bucket, int64_t size, T4Dtype dtype, T4Device device);
void t4_close_bucket(T4Bucket *bucket);

// Puts in `weight` times `values`. NULL or a weight of 0 gives zeros, whatever the values are.
bool t4_put_in_bucket(const T4Bucket *bucket, T4Spot spot, const Tensor4D *values, double weight);
bool t4_send_bucket(const T4Bucket *bucket);
// A borrowed view, which holds the sum once the link has finished it.
Tensor4D t4_total_at(const T4Bucket *bucket, T4Spot spot);

#endif
