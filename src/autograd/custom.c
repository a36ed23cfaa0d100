// A user's own operation.
#include "autograd/tape.h"
#include "tensor/thread.h"

static Tensor4D *run_and_record(const T4CustomOp *op, const void *attributes, int count,
                                Tensor4D *const *inputs) {
    if (count < 1 || count > T4_MAX_INPUTS)
        return t4_fail("an operation takes 1 to %d inputs, not %d", T4_MAX_INPUTS, count);
    if (!t4_given(op->forward) || !t4_given(op->backward) || !t4_given(inputs) ||
        (op->attributes_size && !t4_given(attributes)))
        return NULL;
    T4Record record = {op->name, op->backward, .saves_output = true, .attributes = attributes,
                       .attributes_size = op->attributes_size};
    for (int i = 0; i < count; i++)
        if (!t4_given(record.inputs[i] = record.saved[i] = inputs[i]))
            return NULL;

    uint64_t failures = t4_failure_count();
    T4Scope no_grad = t4_no_grad_begin();
    Tensor4D *output = op->forward(inputs, attributes);
    if (!output)
        t4_fail("the forward function returned NULL");
    output = failures == t4_failure_count() ? t4_bare_alias(output) : NULL;
    return t4_record(t4_scope_return(no_grad, output), &record);
}

Tensor4D *t4_custom_with(const T4CustomOp *op, const void *attributes, int count,
                         Tensor4D *const *inputs) {
    if (!t4_given(op) || !t4_given(op->name))
        return NULL;
    T4Scope scope = t4_scope_begin();
    t4_trace_begin(op->name, false);
    Tensor4D *output = run_and_record(op, attributes, count, inputs);
    t4_trace_end(1, &output);
    return t4_scope_return(scope, output);
}
