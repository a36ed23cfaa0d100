// Moving values between tensors, devices and C arrays.
#include "tensor/backend.h"
#include "tensor/graph.h"
#include "tensor/thread.h"

#include <inttypes.h>

// One end is the host. The transfer itself is dense, in the target's order and dtype.
static bool copy_between_devices(Tensor4D *target, const Tensor4D *source) {
    T4Scope scope = t4_scope_begin();
    T4Layout layout = t4_order_of(target);
    bool ready = source->dtype == target->dtype && t4_has_layout(source, layout);
    const Tensor4D *sent = ready ? source : t4_copy_as(source, layout, target->dtype);
    Tensor4D *received = t4_is_dense(target) ? target : t4_empty_like(target);
    size_t bytes = t4_numel(target) * t4_dtype_size(target->dtype);

    bool done = sent && received;
    if (source->device == T4_CPU && source->storage)
        t4_capture_give_up("the step copies a tensor from the CPU");
    if (done && source->device == T4_CPU)
        done = t4_upload(received, sent->data, bytes);
    else if (done)
        done = t4_backend(source->device)->download(received->data, sent->data, bytes);
    done = done && (received == target || t4_copy_into(target, received));
    t4_scope_end(scope);
    return done;
}

bool t4_copy_into(Tensor4D *target, const Tensor4D *source) {
    if (!t4_given(target) || !t4_given(source))
        return false;
    if (t4_numel(target) == 0)
        return true;
    Tensor4D spread = t4_broadcast_view(source, target->shape);
    if (target->device != source->device)
        return copy_between_devices(target, &spread);
    uint64_t failures = t4_failure_count();
    t4_kernels(target)->copy(target, &spread);
    return failures == t4_failure_count();
}

Tensor4D *t4_copy_as(const Tensor4D *source, T4Layout layout, T4Dtype dtype) {
    if (!t4_given(source))
        return NULL;
    Tensor4D *copy = t4_empty_in(source->shape, layout, dtype, source->device);
    if (t4_copy_into(copy, source))
        return copy;
    t4_free(copy);
    return NULL;
}

bool t4_fill_values(Tensor4D *target, double value) {
    if (!t4_given(target))
        return false;
    uint64_t failures = t4_failure_count();
    if (t4_numel(target) > 0)
        t4_kernels(target)->fill(target, value);
    return failures == t4_failure_count();
}

static bool map_through_compute_dtype(Tensor4D *out, T4Map map, const Tensor4D **inputs) {
    T4Scope scope = t4_scope_begin();
    T4Dtype dtype = t4_compute_dtype(out->dtype);
    Tensor4D *result = t4_empty_in(out->shape, t4_order_of(out), dtype, out->device);
    bool done = result != NULL;
    for (int i = 0; i < 3; i++)
        if (inputs[i] && !(inputs[i] = t4_copy_as(inputs[i], t4_order_of(inputs[i]), dtype)))
            done = false;
    done = done && t4_map_into(result, map, inputs[0], inputs[1], inputs[2]) &&
           t4_copy_into(out, result);
    t4_scope_end(scope);
    return done;
}

bool t4_map_into(Tensor4D *out, T4Map map, const Tensor4D *a, const Tensor4D *b,
                 const Tensor4D *c) {
    if (!t4_given(out) || !t4_given(a))
        return false;
    if (t4_numel(out) == 0)
        return true;
    const Tensor4D *inputs[3] = {a, b, c};
    if (out->dtype != t4_compute_dtype(out->dtype))
        return map_through_compute_dtype(out, map, inputs);
    Tensor4D views[3];
    for (int i = 0; i < 3 && inputs[i]; i++) {
        views[i] = t4_broadcast_view(inputs[i], out->shape);
        inputs[i] = &views[i];
    }
    uint64_t failures = t4_failure_count();
    t4_kernels(out)->map(out, map, inputs);
    return failures == t4_failure_count();
}

// ---- C arrays

// A borrowed, row-major host tensor of the same shape over the caller's array.
static bool wrap_array(Tensor4D *wrapper, const Tensor4D *like, const void *array, T4Dtype dtype,
                       int64_t count) {
    if (!t4_given(like))
        return false;
    if (count != t4_numel(like))
        return t4_fail("tensor %s has %" PRId64 " elements, and the array %" PRId64, T4_DIMS(like),
                       t4_numel(like), count);
    if (!t4_dtype_size(dtype))
        return t4_fail("there is no dtype number %d", (int)dtype);
    *wrapper = (Tensor4D){.data = (void *)array, .shape = like->shape, .dtype = dtype};
    t4_set_dense_strides(wrapper, t4_row_major_order(like->shape.rank));
    return count == 0 || t4_given(array);
}

bool t4_to_array(const Tensor4D *tensor, void *array, T4Dtype dtype, int64_t count) {
    Tensor4D wrapper;
    t4_trace_begin("to_array", false);
    bool done = wrap_array(&wrapper, tensor, array, dtype, count) && t4_copy_into(&wrapper, tensor);
    t4_trace_end(0, NULL);
    return done;
}

bool t4_set_array(Tensor4D *tensor, const void *array, T4Dtype dtype, int64_t count) {
    Tensor4D wrapper;
    t4_trace_begin("set_array", false);
    bool done = wrap_array(&wrapper, tensor, array, dtype, count) && t4_begin_write(tensor) &&
                t4_copy_into(tensor, &wrapper);
    t4_trace_end(0, NULL);
    return done;
}

double t4_item(const Tensor4D *tensor) {
    double value = NAN;
    if (tensor && t4_numel(tensor) != 1)
        t4_fail("item: tensor %s does not have exactly one element", T4_DIMS(tensor));
    else if (!t4_to_array(tensor, &value, T4_F64, 1))
        value = NAN;
    return value;
}

// ---- Writing in place

bool t4_begin_write(Tensor4D *target) {
    if (!t4_given(target))
        return false;
    if (t4_overlaps_itself(target))
        return t4_fail("cannot write to %s, an expanded view whose elements share memory",
                       T4_DIMS(target));
    const T4NodeHeader *history = (const T4NodeHeader *)target->node;
    if (history && !history->is_leaf && t4_recording_enabled())
        return t4_fail("cannot overwrite %s, which has a history, outside a no-grad scope",
                       T4_DIMS(target));
    target->storage->version++;
    return true;
}

static bool assign(Tensor4D *target, const Tensor4D *source) {
    if (!t4_given(target) || !t4_given(source))
        return false;
    if (!t4_broadcasts_to(source->shape, target->shape))
        return t4_fail("source %s does not broadcast to target %s", T4_DIMS(source),
                       T4_DIMS(target));
    if (!t4_begin_write(target))
        return false;
    if (source->storage != target->storage)
        return t4_copy_into(target, source);
    Tensor4D *apart = t4_copy_as(source, t4_order_of(source), source->dtype); // they may overlap
    bool done = t4_copy_into(target, apart);
    t4_free(apart);
    return done;
}

bool t4_assign(Tensor4D *target, const Tensor4D *source) {
    t4_trace_begin("assign", false);
    bool done = assign(target, source);
    t4_trace_end(0, NULL);
    return done;
}

bool t4_fill(Tensor4D *target, double value) {
    t4_trace_begin("fill", false);
    bool done = t4_begin_write(target) && t4_fill_values(target, value);
    t4_trace_end(0, NULL);
    return done;
}
