// Scopes. All of a thread's scoped tensors are in one list, oldest first, so a scope ends by
// walking back to the tensors that were there when it began.
#include "tensor/thread.h"

enum { WATCHED_DEPTHS = 64 };

static _Thread_local struct {
    int depth;
    bool not_recording;
    uint64_t next_serial;
    Tensor4D *newest;
    uint64_t first_serials[WATCHED_DEPTHS]; // tell an open scope from an ended one of its depth
} scopes;

void t4_scope_adopt(Tensor4D *tensor) {
    tensor->scope_depth = scopes.depth;
    tensor->older = tensor->newer = NULL;
    if (scopes.depth == 0)
        return;
    tensor->serial = scopes.next_serial++;
    tensor->older = scopes.newest;
    if (scopes.newest)
        scopes.newest->newer = tensor;
    scopes.newest = tensor;
}

void t4_scope_forget(Tensor4D *tensor) {
    if (tensor->scope_depth == 0)
        return;
    if (tensor->older)
        tensor->older->newer = tensor->newer;
    if (tensor->newer)
        tensor->newer->older = tensor->older;
    else
        scopes.newest = tensor->older;
    tensor->scope_depth = 0;
}

T4Scope t4_scope_begin(void) {
    T4Scope scope = {++scopes.depth, !scopes.not_recording, scopes.next_serial++};
    if (scope.depth < WATCHED_DEPTHS)
        scopes.first_serials[scope.depth] = scope.first_serial;
    return scope;
}

static bool is_open(T4Scope scope) {
    if (scope.depth < 1 || scope.depth > scopes.depth)
        return false;
    return scope.depth >= WATCHED_DEPTHS || scopes.first_serials[scope.depth] == scope.first_serial;
}

T4Scope t4_no_grad_begin(void) {
    T4Scope scope = t4_scope_begin();
    t4_set_recording(false);
    return scope;
}

void t4_scope_end(T4Scope scope) {
    if (!is_open(scope)) {
        t4_fail("scope_end: the scope has already ended");
        return;
    }
    Tensor4D *tensor = scopes.newest;
    while (tensor && tensor->serial >= scope.first_serial) {
        Tensor4D *older = tensor->older;
        if (tensor->scope_depth >= scope.depth)
            t4_free(tensor);
        tensor = older;
    }
    scopes.depth = scope.depth - 1;
    t4_set_recording(scope.was_recording);
}

static Tensor4D *move_to_depth(Tensor4D *tensor, int depth) {
    if (depth <= 0)
        t4_scope_forget(tensor);
    else
        tensor->scope_depth = depth;
    return tensor;
}

Tensor4D *t4_scope_return(T4Scope scope, Tensor4D *result) {
    // A handle from further out has an owner already, so the caller gets one of its own.
    if (result && result->scope_depth < scope.depth)
        result = t4_alias(result);
    if (result)
        move_to_depth(result, scope.depth - 1);
    t4_scope_end(scope);
    return result;
}

Tensor4D *t4_keep(Tensor4D *tensor) {
    return tensor ? move_to_depth(tensor, tensor->scope_depth - 1) : NULL;
}

Tensor4D *t4_own(Tensor4D *tensor) {
    return tensor ? move_to_depth(tensor, 0) : NULL;
}

void t4_set_recording(bool enabled) {
    scopes.not_recording = !enabled;
}

bool t4_recording_enabled(void) {
    return !scopes.not_recording;
}
