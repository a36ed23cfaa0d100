// Sticky errors.
#include "tensor/thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHORT_MESSAGE = 512 };

static _Thread_local struct {
    bool raised, silent, open_line;
    uint64_t failures;
    char message[SHORT_MESSAGE]; // needs no allocation, so it can report a failed one
    char *long_message;          // all of a message that did not fit there
} errors;

const char *t4_error(void) {
    if (!errors.raised)
        return NULL;
    return errors.long_message ? errors.long_message : errors.message;
}

void t4_clear_error(void) {
    free(errors.long_message);
    errors.long_message = NULL;
    errors.raised = false;
}

void t4_print_errors(bool enabled) {
    errors.silent = !enabled;
}

uint64_t t4_failure_count(void) {
    return errors.failures;
}

void t4_mark_open_line(void) {
    errors.open_line = true;
}

void t4_erase_open_line(void) {
    if (errors.open_line)
        fputs("\r\033[K", stderr);
    errors.open_line = false;
}

void *(t4_fail)(const char *format, ...) {
    errors.failures++;
    if (errors.raised)
        return NULL;
    errors.raised = true;
    t4_trace_prefix(errors.message, SHORT_MESSAGE);
    size_t prefix = strlen(errors.message);

    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    size_t length = vsnprintf(errors.message + prefix, SHORT_MESSAGE - prefix, format, arguments);
    if (prefix + length >= SHORT_MESSAGE && (errors.long_message = malloc(prefix + length + 1))) {
        memcpy(errors.long_message, errors.message, prefix);
        vsnprintf(errors.long_message + prefix, length + 1, format, again);
    }
    va_end(again);
    va_end(arguments);

    if (!errors.silent) {
        t4_erase_open_line();
        fprintf(stderr, "tensor4d: %s\n", t4_error());
    }
    return NULL;
}
