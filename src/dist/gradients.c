// Averages gradients over the ranks, a bucket at a time, while the backward pass goes on.
//
// Every rank sends the same buckets in the same order, whatever its own pass did: the last
// parameters first, as their gradients tend to be ready first, and zeros where there is none.
#include "autograd/leaves.h"
#include "dist/bucket.h"
#include "dist/job.h"
#include "tensor/graph.h"
#include "tensor/memory.h"
#include "tensor/thread.h"

// Smaller messages would mostly pay for latency. Each bucket but the last is a share of the whole
// too, which keeps their number below T4_MAX_OPEN_SUMS.
enum { LEAST_BUCKET_VALUES = 1 << 18, MOST_FULL_BUCKETS = 32 };

typedef struct {
    Tensor4D *parameter;
    T4Bucket *bucket;
    T4Spot spot;
    bool ready;
} Member;

typedef struct {
    Member *members; // in the order of sending
    int count;
    T4Bucket buckets[MOST_FULL_BUCKETS + 1];
    int packed;        // so many members are in their buckets
    int64_t *has_grad; // for each member: on this rank at first, and then on any
} Exchange;

static bool ends_its_bucket(const Exchange *exchange, int index) {
    const Member *member = &exchange->members[index];
    return index + 1 == exchange->count || member[1].bucket != member->bucket;
}

// ---- Planning

static void choose_members(Exchange *exchange, int count, Tensor4D *const *parameters) {
    int64_t total = 0;
    for (int i = count - 1; i >= 0; i--) {
        if (t4_requires_grad(parameters[i]) && t4_numel(parameters[i]) > 0) {
            exchange->members[exchange->count++].parameter = parameters[i];
            total = t4_after_spot((T4Spot){total, .shape = parameters[i]->shape});
        }
    }
    int64_t full = t4_max(LEAST_BUCKET_VALUES, t4_ceil_div(total, MOST_FULL_BUCKETS)), filled = 0;
    for (int i = 0, bucket = 0; i < exchange->count; i++) {
        if (filled >= full) {
            bucket++;
            filled = 0;
        }
        Member *member = &exchange->members[i];
        member->bucket = &exchange->buckets[bucket];
        member->spot = (T4Spot){filled, member->parameter->shape, t4_order_of(member->parameter)};
        filled = t4_after_spot(member->spot);
    }
}

static bool plan(Exchange *exchange, int count, Tensor4D *const *parameters) {
    if (!(exchange->members = t4_allocate(count, sizeof(Member))) ||
        !(exchange->has_grad = t4_allocate(count, sizeof(int64_t))))
        return false;
    choose_members(exchange, count, parameters);
    for (int i = 0; i < exchange->count; i++) {
        Member member = exchange->members[i];
        if (ends_its_bucket(exchange, i) &&
            !t4_open_bucket(member.bucket, t4_after_spot(member.spot),
                            t4_compute_dtype(member.parameter->dtype), member.parameter->device))
            return false;
    }
    return true;
}

static uint64_t signature_of(const Exchange *exchange) {
    uint64_t signature = 0;
    for (int i = 0; i < exchange->count; i++)
        signature = t4_sign_with(signature, t4_numel(exchange->members[i].parameter));
    return signature;
}

// ---- Sending and receiving

static void send_what_is_ready(Exchange *exchange) {
    while (exchange->packed < exchange->count && exchange->members[exchange->packed].ready &&
           !t4_error()) {
        int index = exchange->packed++;
        const Member *member = &exchange->members[index];
        const Tensor4D *grad = t4_grad_of(member->parameter);
        exchange->has_grad[index] = grad != NULL;
        if (t4_put_in_bucket(member->bucket, member->spot, grad, t4_share()) &&
            ends_its_bucket(exchange, index))
            t4_send_bucket(member->bucket);
        t4_clear_grad(member->parameter);
    }
}

static void on_gradient(void *context, const T4Node *leaf) {
    Exchange *exchange = context;
    for (int i = exchange->packed; i < exchange->count; i++)
        exchange->members[i].ready |= exchange->members[i].parameter->node == leaf;
    send_what_is_ready(exchange);
    t4_link()->advance_sums();
}

// A parameter that no rank has a gradient for stays without one.
static bool receive(const Exchange *exchange) {
    if (!t4_link()->max(exchange->has_grad, exchange->count) || !t4_link()->finish_sums())
        return false;
    for (int i = 0; i < exchange->count; i++) {
        const Member *member = &exchange->members[i];
        Tensor4D total = t4_total_at(member->bucket, member->spot);
        if (exchange->has_grad[i] && !t4_set_grad(member->parameter, &total))
            return false;
    }
    return true;
}

bool t4_exchange_gradients(Tensor4D *loss, int count, Tensor4D *const *parameters) {
    t4_capture_give_up("the step talks to other ranks");
    t4_draw_apart();
    Exchange exchange = {0};
    if (t4_job_is_intact() && !t4_error() && plan(&exchange, count, parameters)) {
        if (loss)
            t4_backward_watched(loss, count, parameters, &(T4Watcher){on_gradient, &exchange});
        for (int i = 0; i < exchange.count; i++)
            exchange.members[i].ready = true;
        send_what_is_ready(&exchange);
    }
    bool done = t4_meet(T4_TO_EXCHANGE_GRADIENTS, signature_of(&exchange)) && receive(&exchange);
    for (int i = 0; i <= MOST_FULL_BUCKETS; i++)
        t4_close_bucket(&exchange.buckets[i]);
    t4_deallocate(exchange.members);
    t4_deallocate(exchange.has_grad);
    return done;
}
