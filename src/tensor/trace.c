// Knows which operation a thread is in.
#include "tensor/diagnostics.h"
#include "tensor/thread.h"

#include <stdio.h>

static _Thread_local struct {
    int depth;
    T4Call outermost;
} trace;

void t4_trace_begin(const char *name, bool backward) {
    if (trace.depth++ > 0)
        return;
    trace.outermost = (T4Call){.name = name, .backward = backward};
    t4_diagnose_begin(&trace.outermost);
}

void t4_trace_end(int count, Tensor4D *const *results) {
    if (trace.depth == 1)
        t4_diagnose_end(&trace.outermost, count, results);
    trace.depth--;
}

void t4_trace_prefix(char *text, size_t size) {
    const T4Call *call = &trace.outermost;
    text[0] = '\0';
    if (trace.depth > 0)
        snprintf(text, size, "%s%s: ", call->name, call->backward ? " backward" : "");
}
