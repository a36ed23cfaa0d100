// The nodes that one backward pass must visit, and their order.
#ifndef T4_AUTOGRAD_PLAN_H
#define T4_AUTOGRAD_PLAN_H

#include "autograd/node.h"

typedef struct {
    T4Node *node;
    int inputs[T4_MAX_INPUTS]; // the visits of the inputs that need a gradient, or -1
    int last_user;             // the last visit that has this one among its inputs; 0 for the root
    bool is_target;
    bool needed;    // it is a target, or leads to one
    Tensor4D *grad; // the sum of what has arrived so far; the plan owns it
} T4Visit;

// The root comes first, and every node before its inputs.
typedef struct {
    T4Visit *visits;
    int count, capacity;
} T4Plan;

// Without `targets`, every leaf is one. Free the plan whatever this returns.
bool t4_make_plan(T4Plan *plan, T4Node *root, int target_count, Tensor4D *const *targets);
void t4_free_plan(T4Plan *plan);
// The visit of a node, or -1. Valid only until the plan runs, as a nested pass makes its own.
int t4_find_visit(const T4Plan *plan, const T4Node *node);

#endif
