// Modules that arrange others: sequential and residual.
#include "layers/module.h"

// ---- Sequential

// A summary needs each layer's own output, and a tail belongs after the last layer.
static bool runs_with_pooling(const T4Module *self, int i, T4Tail tail) {
    return i + 1 + (tail.addend != NULL) < self->child_count && self->children[i]->pooled &&
           self->children[i + 1]->is_max_pool && !self->children[i]->watch.active;
}

static Tensor4D *sequential_forward(T4Module *self, Tensor4D *input, T4Tail tail) {
    if (self->child_count == 0)
        return tail.addend ? t4_activate(t4_add(input, tail.addend), tail.act, tail.alpha) : input;
    Tensor4D *x = input;
    for (int i = 0; x && i < self->child_count; i++) {
        bool is_last = i == self->child_count - 1;
        Tensor4D *y = NULL;
        if (runs_with_pooling(self, i, tail)) {
            T4Module *layer = self->children[i++];
            T4Scope scope = t4_scope_begin();
            y = t4_scope_return(scope, layer->pooled(layer, x, self->children[i]));
        } else {
            y = t4_forward_with_tail(self->children[i], x, is_last ? tail : (T4Tail){0});
        }
        if (x != input)
            t4_free(x);
        x = y;
    }
    return x;
}

bool t4_append(T4Module *sequential, T4Module *layer) {
    if (!sequential || sequential->fused != sequential_forward) {
        if (t4_given(sequential))
            t4_fail("append: a %s is not a sequential", sequential->kind);
        return t4_add_child(NULL, NULL, layer);
    }
    int *next_index = sequential->data;
    char index[16];
    snprintf(index, sizeof index, "%d", *next_index);
    *next_index += layer && layer->tail.act != T4_IDENTITY ? 2 : 1;
    return t4_add_child(sequential, layer && layer->name ? layer->name : index, layer);
}

T4Module *t4_sequential_with(int count, T4Module *const *layers) {
    if (count > 0 && !t4_given(layers))
        return NULL;
    T4Module *sequential = t4_module("sequential", .data_size = sizeof(int));
    t4_set_fused(sequential, sequential_forward, T4_IDENTITY, 0);
    for (int i = 0; i < count; i++)
        t4_append(sequential, layers[i]);
    return t4_finish_module(sequential);
}

// ---- Residual

static Tensor4D *residual_forward(T4Module *self, Tensor4D *x) {
    T4Tail tail = *(T4Tail *)self->data;
    tail.addend = self->child_count > 1 ? t4_forward(self->children[1], x) : x;
    return tail.addend ? t4_forward_with_tail(self->children[0], x, tail) : NULL;
}

T4Module *t4_residual_with(T4Module *body, T4ResidualOptions options) {
    T4Tail tail = {.act = options.act, .alpha = options.alpha};
    T4Module *residual =
        t4_module("residual", .forward = residual_forward, T4_DATA(tail), .name = options.name);
    t4_add_child(residual, body && body->name ? body->name : "", body);
    // After an error, NULL may be a shortcut that could not be made.
    T4Module *shortcut = options.shortcut;
    if (shortcut || t4_error())
        t4_add_child(residual, shortcut && shortcut->name ? shortcut->name : "shortcut", shortcut);
    return t4_finish_module(residual);
}

T4ResidualOptions t4_residual_defaults(void) {
    return T4_RESIDUAL_OPTIONS();
}
