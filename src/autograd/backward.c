// The backward pass: runs a plan, summing the gradients that meet at each node.
#include "autograd/leaves.h"
#include "autograd/plan.h"
#include "tensor/backend.h"
#include "tensor/graph.h"
#include "tensor/thread.h"

typedef struct {
    Tensor4D *seed;
    bool differentiable, keep_graph;
    bool fills_leaves; // targets' gradients go to their leaves, and do not stay in the plan
    const T4Watcher *watcher;
} Mode;

static _Thread_local uint64_t unwatched_passes;

// ---- Summing gradients

static const T4Map ADD = {.kind = T4_MAP_COMBINE, .formula = T4_ADD};

static void pass_to_both(T4Backward *pass) {
    pass->input_grads[0] = pass->input_grads[1] = pass->grad;
}

// Takes over both handles. Where it can, it adds in place.
static Tensor4D *sum_of(Tensor4D *a, Tensor4D *b) {
    Tensor4D *sum = NULL;
    if (t4_is_expendable(a) || t4_is_expendable(b))
        sum = t4_bare_alias(t4_is_expendable(a) ? a : b);
    else
        sum = t4_empty_like(t4_overlaps_itself(a) ? b : a);
    if (!t4_map_into(sum, ADD, a, b, NULL) ||
        !t4_record(sum, &(T4Record){"add", pass_to_both, .inputs = {a, b}})) {
        t4_free(sum);
        sum = NULL;
    }
    t4_free(a);
    t4_free(b);
    return t4_own(sum);
}

// Takes over the handle `grad`.
static bool accumulate(Tensor4D **total, Tensor4D *grad) {
    if (!grad)
        return false;
    *total = *total ? sum_of(*total, grad) : grad;
    return *total != NULL;
}

// A leaf's gradient has the leaf's layout, and data of its own for an optimizer to work on.
static bool start_grad(T4Node *leaf, const Tensor4D *grad, bool may_share) {
    bool usable = may_share && grad->dtype == leaf->dtype && t4_has_layout(grad, leaf->layout);
    leaf->grad = t4_own(usable ? t4_bare_alias(grad) : t4_copy_as(grad, leaf->layout, leaf->dtype));
    if (leaf->grad)
        t4_set_dense_strides(leaf->grad, leaf->layout);
    return leaf->grad != NULL;
}

static bool give_to_leaf(T4Node *leaf, Tensor4D *grad) {
    if (leaf->grad) {
        leaf->grad->storage->version++;
        return t4_map_into(leaf->grad, ADD, leaf->grad, grad, NULL);
    }
    t4_capture_no_grad_yet(leaf, &leaf->grad);
    return start_grad(leaf, grad, t4_is_expendable(grad));
}

bool t4_set_grad(Tensor4D *leaf, const Tensor4D *values) {
    t4_clear_grad(leaf);
    return start_grad(leaf->node, values, true);
}

// ---- One node

static bool fits(const Tensor4D *grad, const T4Node *node) {
    if (t4_same_shape(grad->shape, node->shape) && grad->dtype == node->dtype &&
        grad->device == node->device)
        return true;
    return t4_fail("gradient %s (%s, %s) does not fit its tensor %s (%s, %s)", T4_DIMS(grad),
                   t4_dtype_name(grad->dtype), t4_device_name(grad->device),
                   t4_shape_text(node->shape).text, t4_dtype_name(node->dtype),
                   t4_device_name(node->device));
}

// Runs the node's backward function in a scope of its own, and gives owned handles in `results`.
static void call_backward(const T4Visit *visit, Tensor4D *grad, Tensor4D **results) {
    T4Node *node = visit->node;
    T4Backward pass = {.grad = grad, .attributes = node->attributes};
    for (int i = 0; i < T4_MAX_INPUTS; i++)
        if ((pass.needed[i] = visit->inputs[i] >= 0))
            pass.shapes[i] = node->inputs[i]->shape;

    T4Scope scope = t4_scope_begin();
    if (t4_unpack_saved(node, &pass))
        node->backward(&pass);
    for (int i = 0; i < T4_MAX_INPUTS; i++) {
        Tensor4D *result = pass.input_grads[i];
        if (pass.needed[i] && result && fits(result, node->inputs[i]))
            results[i] = t4_own(t4_alias(result));
    }
    t4_scope_end(scope);
}

static bool leads_on(const T4Visit *visit) {
    for (int i = 0; i < T4_MAX_INPUTS; i++)
        if (visit->inputs[i] >= 0)
            return true;
    return false;
}

static void run_node(T4Plan *plan, T4Visit *visit, const Mode *mode) {
    // A target's gradient stays in the plan. The second handle keeps it from being overwritten.
    Tensor4D *grad = visit->is_target ? t4_own(t4_alias(visit->grad)) : visit->grad;
    if (!visit->is_target)
        visit->grad = NULL;
    if (!grad)
        return;

    Tensor4D *results[T4_MAX_INPUTS] = {0};
    t4_trace_begin(visit->node->name, true);
    call_backward(visit, grad, results);
    t4_trace_end(T4_MAX_INPUTS, results);
    t4_free(grad);
    if (!mode->keep_graph)
        t4_release_saved(visit->node);

    t4_trace_begin("sum of gradients", false);
    for (int i = 0; i < T4_MAX_INPUTS; i++)
        if (results[i])
            accumulate(&plan->visits[visit->inputs[i]].grad, results[i]);
    t4_trace_end(0, NULL);
}

// ---- The whole pass

static Tensor4D *first_gradient(const Tensor4D *output, const Tensor4D *seed) {
    if (seed)
        return fits(seed, output->node) ? t4_own(t4_alias(seed)) : NULL;
    if (t4_numel(output) != 1)
        return t4_fail("backward: output %s has more or less than one element, so it needs a seed",
                       T4_DIMS(output));
    Tensor4D *one = t4_own(t4_empty_like(output));
    t4_fill_values(one, 1);
    return one;
}

static void fill_leaf(T4Visit *visit, const Mode *mode) {
    if (!visit->grad || !visit->is_target || !give_to_leaf(visit->node, visit->grad))
        return;
    t4_free(visit->grad);
    visit->grad = NULL;
    if (mode->watcher)
        mode->watcher->on_gradient(mode->watcher->context, visit->node);
}

static void fill_leaves_completed_by(T4Plan *plan, int index, const Mode *mode) {
    for (int i = 0; i < T4_MAX_INPUTS; i++) {
        int input = plan->visits[index].inputs[i];
        if (input >= 0 && plan->visits[input].last_user == index)
            fill_leaf(&plan->visits[input], mode);
    }
}

static bool run_plan(T4Plan *plan, const Tensor4D *output, const Mode *mode) {
    uint64_t failures = t4_failure_count();
    T4Scope scope = t4_scope_begin();
    t4_set_recording(mode->differentiable);
    plan->visits[0].grad = first_gradient(output, mode->seed);
    for (int i = 0; i < plan->count && failures == t4_failure_count(); i++) {
        T4Visit *visit = &plan->visits[i];
        if (visit->grad && leads_on(visit))
            run_node(plan, visit, mode);
        if (mode->watcher)
            fill_leaves_completed_by(plan, i, mode);
    }
    for (int i = 0; mode->fills_leaves && i < plan->count && failures == t4_failure_count(); i++)
        fill_leaf(&plan->visits[i], mode);
    t4_scope_end(scope);
    return failures == t4_failure_count();
}

static bool all_given(int count, Tensor4D *const *tensors) {
    for (int i = 0; i < count; i++)
        if (!t4_given(tensors) || !t4_given(tensors[i]))
            return false;
    return true;
}

static bool fill_leaves(Tensor4D *output, int count, Tensor4D *const *leaves, Mode mode) {
    if (!t4_given(output) || (leaves && !all_given(count, leaves)))
        return false;
    if (!t4_requires_grad(output))
        return t4_fail("backward: %s has no history: it was computed in a no-grad scope, or from "
                       "nothing that requires gradients",
                       T4_DIMS(output));
    for (int i = 0; leaves && i < count; i++)
        if (leaves[i]->node && !leaves[i]->node->header.is_leaf)
            return t4_fail("backward: %s is not a leaf; use t4_grad()", T4_DIMS(leaves[i]));

    T4Plan plan = {0};
    mode.fills_leaves = true;
    bool done = t4_check_history(output) && t4_make_plan(&plan, output->node, count, leaves) &&
                run_plan(&plan, output, &mode);
    t4_free_plan(&plan);
    return done;
}

bool t4_backward_to(Tensor4D *output, int count, Tensor4D *const *leaves,
                    T4BackwardOptions options) {
    unwatched_passes++;
    return fill_leaves(output, count, leaves,
                       (Mode){options.seed, .keep_graph = options.keep_graph});
}

bool t4_backward_watched(Tensor4D *output, int count, Tensor4D *const *leaves,
                         const T4Watcher *watcher) {
    return fill_leaves(output, count, leaves, (Mode){.watcher = watcher});
}

uint64_t t4_unwatched_passes(void) {
    return unwatched_passes;
}

static bool hand_out(Tensor4D **grad, const Tensor4D *found, const Tensor4D *input) {
    *grad = found ? t4_alias(found) : t4_empty_like(input);
    return found ? *grad != NULL : t4_fill_values(*grad, 0);
}

static bool gradients_of(Tensor4D *output, int count, Tensor4D *const *inputs, Tensor4D **grads,
                         const Mode *mode) {
    T4Plan plan = {0};
    int *places = t4_allocate(count, sizeof *places);
    bool has_history = t4_requires_grad(output);
    bool done = places && (!has_history || (t4_check_history(output) &&
                                            t4_make_plan(&plan, output->node, count, inputs)));
    for (int i = 0; done && i < count; i++)
        places[i] = t4_find_visit(&plan, inputs[i]->node);
    done = done && (!plan.count || run_plan(&plan, output, mode));
    for (int i = 0; done && i < count; i++)
        done = hand_out(&grads[i], places[i] < 0 ? NULL : plan.visits[places[i]].grad, inputs[i]);
    t4_free_plan(&plan);
    t4_deallocate(places);
    return done;
}

bool t4_grads_with(Tensor4D *output, int count, Tensor4D *const *inputs, Tensor4D **grads,
                   T4GradOptions options) {
    if (!t4_given(grads))
        return false;
    for (int i = 0; i < count; i++)
        grads[i] = NULL;
    if (!t4_given(output) || !t4_given(inputs) || !all_given(count, inputs))
        return false;
    for (int i = 0; i < count; i++)
        if (!t4_requires_grad(inputs[i]))
            return t4_fail("grad: input %s does not require gradients", T4_DIMS(inputs[i]));
    if (!t4_requires_grad(output) && !t4_recording_enabled())
        return t4_fail("grad: output %s has no history in this no-grad scope", T4_DIMS(output));

    Mode mode = {options.seed, options.differentiable,
                 .keep_graph = options.keep_graph || options.differentiable};
    if (gradients_of(output, count, inputs, grads, &mode))
        return true;
    for (int i = 0; i < count; i++) {
        t4_free(grads[i]);
        grads[i] = NULL;
    }
    return false;
}

Tensor4D *t4_grad_with(Tensor4D *output, Tensor4D *input, T4GradOptions options) {
    Tensor4D *grad = NULL;
    t4_grads_with(output, 1, &input, &grad, options);
    return grad;
}

void t4_backward_through(T4Backward *pass,
                         Tensor4D *(*chain)(Tensor4D *const *inputs, const void *attributes)) {
    // Marks keep the gradients partial where one input is computed from another.
    Tensor4D *inputs[T4_MAX_INPUTS], *wanted[T4_MAX_INPUTS], *grads[T4_MAX_INPUTS];
    int count = 0;
    for (int i = 0; i < T4_MAX_INPUTS; i++) {
        inputs[i] = pass->needed[i] ? t4_mark(pass->saved[i]) : pass->saved[i];
        if (pass->needed[i])
            wanted[count++] = inputs[i];
    }
    t4_grads(chain(inputs, pass->attributes), count, wanted, grads, .seed = pass->grad);
    for (int i = T4_MAX_INPUTS - 1; i >= 0; i--)
        if (pass->needed[i])
            pass->input_grads[i] = grads[--count];
}

T4BackwardOptions t4_backward_defaults(void) {
    return (T4BackwardOptions){0};
}

T4GradOptions t4_grad_defaults(void) {
    return T4_GRAD_OPTIONS();
}
