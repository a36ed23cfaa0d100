// Recording operations, and the leaves that collect gradients.
#include "autograd/node.h"
#include "tensor/graph.h"
#include "tensor/memory.h"
#include "tensor/thread.h"

#include <string.h>

// ---- Nodes

void t4_release_saved(T4Node *node) {
    for (int i = 0; i < T4_SAVED_SLOTS; i++) {
        t4_free(node->saved[i].tensor);
        node->saved[i].tensor = NULL;
    }
    node->released = !node->is_view;
}

// Destroying a node destroys its inputs. They queue up instead of recursing, so that a history of
// any length fits the stack.
static void destroy_node(T4Node *node) {
    static _Thread_local T4Node *doomed;
    static _Thread_local bool destroying;
    node->next_doomed = doomed;
    doomed = node;
    if (destroying)
        return;
    destroying = true;
    while ((node = doomed)) {
        doomed = node->next_doomed;
        t4_release_saved(node);
        t4_free(node->grad);
        for (int i = 0; i < T4_MAX_INPUTS; i++)
            t4_node_release(node->inputs[i]);
        t4_deallocate(node);
    }
    destroying = false;
}

static T4Node *new_node(const Tensor4D *tensor, size_t attributes_size) {
    static uint64_t last_sequence;
    T4Node *node = t4_allocate(1, sizeof *node + attributes_size);
    if (!node)
        return NULL;
    node->header = (T4NodeHeader){.references = 1, .destroy = destroy_node};
    node->sequence = __atomic_add_fetch(&last_sequence, 1, __ATOMIC_RELAXED);
    node->shape = tensor->shape;
    node->dtype = tensor->dtype;
    node->device = tensor->device;
    return node;
}

static void attach(Tensor4D *tensor, T4Node *node) {
    t4_node_release(tensor->node);
    tensor->node = node;
    tensor->rewrites = tensor->storage->rewrites;
}

// ---- Recording

bool t4_is_recording(void) {
    return t4_recording_enabled();
}

bool t4_requires_grad(const Tensor4D *tensor) {
    return tensor && tensor->node && !tensor->node->frozen;
}

bool t4_tracked(const Tensor4D *tensor) {
    return t4_requires_grad(tensor) && t4_recording_enabled();
}

bool t4_views_a_leaf(const Tensor4D *tensor) {
    const T4Node *node = tensor->node;
    while (node->is_view)
        node = node->inputs[0];
    return node->header.is_leaf;
}

bool t4_check_history(const Tensor4D *tensor) {
    if (tensor->rewrites == tensor->storage->rewrites)
        return true;
    return t4_fail("tensor %s was changed in place through another view, so its history is wrong",
                   T4_DIMS(tensor));
}

static bool save(T4Saved *slot, Tensor4D *alias) {
    if (alias)
        *slot = (T4Saved){t4_own(alias), alias->storage->version};
    return alias != NULL;
}

static bool fill_node(T4Node *node, Tensor4D *output, const T4Record *record) {
    node->name = record->name;
    node->backward = record->backward;
    node->is_view = record->is_view;
    if (record->attributes_size)
        memcpy(node->attributes, record->attributes, record->attributes_size);
    for (int i = 0; i < T4_MAX_INPUTS; i++) {
        if (t4_requires_grad(record->inputs[i])) {
            if (!t4_check_history(record->inputs[i]))
                return false;
            node->inputs[i] = record->inputs[i]->node;
            t4_node_retain(node->inputs[i]);
        }
        if (record->saved[i] && !save(&node->saved[i], t4_alias(record->saved[i])))
            return false;
    }
    // Without its history, which would keep this node alive for ever.
    return !record->saves_output || save(&node->saved[T4_SAVED_OUTPUT], t4_bare_alias(output));
}

Tensor4D *t4_record(Tensor4D *output, const T4Record *record) {
    if (!output || !t4_recording_enabled() || !t4_is_float(output->dtype))
        return output;
    bool any_tracked = false;
    for (int i = 0; i < T4_MAX_INPUTS; i++)
        any_tracked |= t4_requires_grad(record->inputs[i]);
    if (!any_tracked)
        return output;
    T4Node *node = new_node(output, record->attributes_size);
    if (!node || !fill_node(node, output, record)) {
        t4_node_release(node);
        return NULL;
    }
    attach(output, node);
    return output;
}

bool t4_unpack_saved(T4Node *node, T4Backward *pass) {
    if (node->released)
        return t4_fail("the history of %s was released by an earlier backward pass; give that one "
                       "keep_graph to go through it twice",
                       t4_shape_text(node->shape).text);
    for (int i = 0; i < T4_SAVED_SLOTS; i++) {
        const T4Saved *slot = &node->saved[i];
        if (!slot->tensor)
            continue;
        if (slot->version != slot->tensor->storage->version)
            return t4_fail("saved tensor %s was changed in place after the forward pass",
                           T4_DIMS(slot->tensor));
        Tensor4D *alias = t4_alias(slot->tensor);
        if (!alias)
            return false;
        if (i == T4_SAVED_OUTPUT) {
            t4_node_retain(node);
            attach(alias, node);
            pass->output = alias;
        } else {
            pass->saved[i] = alias;
        }
    }
    return true;
}

static void pass_on(T4Backward *pass) {
    pass->input_grads[0] = pass->grad;
}

Tensor4D *t4_record_identity(Tensor4D *output, Tensor4D *input) {
    return t4_record(output, &(T4Record){"view", pass_on, .inputs = {input}, .is_view = true});
}

Tensor4D *t4_mark(Tensor4D *tensor) {
    return t4_record_identity(t4_bare_alias(tensor), tensor);
}

Tensor4D *t4_detach(const Tensor4D *tensor) {
    return t4_bare_alias(tensor);
}

bool t4_is_expendable(const Tensor4D *tensor) {
    return !t4_recording_enabled() && tensor->storage->references == 1 &&
           !t4_overlaps_itself(tensor);
}

// ---- Leaves

Tensor4D *t4_set_requires_grad(Tensor4D *tensor, bool required) {
    if (!t4_given(tensor))
        return NULL;
    if (tensor->node && !tensor->node->header.is_leaf)
        return required ? tensor
                        : t4_fail("set_requires_grad: %s is not a leaf; use t4_detach()",
                                  T4_DIMS(tensor));
    if (required && !t4_is_float(tensor->dtype))
        return t4_fail(
            "set_requires_grad: %s is %s, and only floating-point tensors have gradients",
            T4_DIMS(tensor), t4_dtype_name(tensor->dtype));
    if (required && !tensor->node) {
        T4Node *leaf = new_node(tensor, 0);
        if (!leaf)
            return NULL;
        leaf->header.is_leaf = true;
        leaf->layout = t4_order_of(tensor);
        attach(tensor, leaf);
    }
    if (tensor->node)
        tensor->node->frozen = !required;
    return tensor;
}

Tensor4D *t4_grad_of(const Tensor4D *leaf) {
    if (!leaf || !leaf->node)
        return NULL;
    if (!leaf->node->grad && leaf->node->header.is_leaf)
        t4_capture_no_grad_yet(leaf->node, &leaf->node->grad);
    return leaf->node->grad;
}

void t4_clear_grad(Tensor4D *leaf) {
    if (t4_grad_of(leaf)) {
        t4_free(leaf->node->grad);
        leaf->node->grad = NULL;
    }
}
