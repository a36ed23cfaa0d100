#include "autograd/plan.h"

#include "tensor/memory.h"

#include <stdlib.h>
#include <string.h>

int t4_find_visit(const T4Plan *plan, const T4Node *node) {
    bool found = node && node->visit < plan->count && plan->visits[node->visit].node == node;
    return found ? node->visit : -1;
}

static bool add_visit(T4Plan *plan, T4Node *node) {
    if (plan->count == plan->capacity) {
        int capacity = plan->capacity ? 2 * plan->capacity : 64;
        T4Visit *visits = t4_allocate_raw(capacity, sizeof *visits);
        if (!visits)
            return false;
        if (plan->visits)
            memcpy(visits, plan->visits, plan->count * sizeof *visits);
        t4_deallocate(plan->visits);
        plan->visits = visits;
        plan->capacity = capacity;
    }
    node->visit = plan->count;
    plan->visits[plan->count++] = (T4Visit){.node = node};
    return true;
}

// Nodes older than every target cannot lead to one, so the search stops at them.
static bool collect(T4Plan *plan, T4Node *root, uint64_t oldest) {
    if (!add_visit(plan, root))
        return false;
    for (int next = 0; next < plan->count; next++) {
        for (int i = 0; i < T4_MAX_INPUTS; i++) {
            T4Node *input = plan->visits[next].node->inputs[i];
            bool is_new = input && input->sequence >= oldest && t4_find_visit(plan, input) < 0;
            if (is_new && !add_visit(plan, input))
                return false;
        }
    }
    return true;
}

static int newest_first(const void *a, const void *b) {
    uint64_t first = ((const T4Visit *)a)->node->sequence;
    uint64_t second = ((const T4Visit *)b)->node->sequence;
    return (first < second) - (first > second);
}

static void link_needed_inputs(T4Plan *plan) {
    for (int index = plan->count - 1; index >= 0; index--) {
        T4Visit *visit = &plan->visits[index];
        visit->needed = visit->is_target;
        for (int i = 0; i < T4_MAX_INPUTS; i++) {
            int input = t4_find_visit(plan, visit->node->inputs[i]);
            visit->inputs[i] = input >= 0 && plan->visits[input].needed ? input : -1;
            visit->needed |= visit->inputs[i] >= 0;
            if (input >= 0 && index > plan->visits[input].last_user)
                plan->visits[input].last_user = index;
        }
    }
}

bool t4_make_plan(T4Plan *plan, T4Node *root, int target_count, Tensor4D *const *targets) {
    uint64_t oldest = targets ? UINT64_MAX : 0;
    for (int i = 0; targets && i < target_count; i++)
        if (t4_requires_grad(targets[i]) && targets[i]->node->sequence < oldest)
            oldest = targets[i]->node->sequence;
    *plan = (T4Plan){0};
    if (!collect(plan, root, oldest))
        return false;

    qsort(plan->visits, plan->count, sizeof(T4Visit), newest_first);
    for (int i = 0; i < plan->count; i++) {
        T4Node *node = plan->visits[i].node;
        node->visit = i;
        plan->visits[i].is_target = !targets && node->header.is_leaf && !node->frozen;
    }
    for (int i = 0; targets && i < target_count; i++) {
        int visit = t4_requires_grad(targets[i]) ? t4_find_visit(plan, targets[i]->node) : -1;
        if (visit >= 0)
            plan->visits[visit].is_target = true;
    }
    link_needed_inputs(plan);
    return true;
}

void t4_free_plan(T4Plan *plan) {
    for (int i = 0; i < plan->count; i++)
        t4_free(plan->visits[i].grad);
    t4_deallocate(plan->visits);
}
