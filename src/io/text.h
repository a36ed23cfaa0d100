// Text for files and messages. Free what is returned with t4_deallocate().
#ifndef T4_IO_TEXT_H
#define T4_IO_TEXT_H

#include "tensor/host_data.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

// A copy of a name that is valid UTF-8: bytes that are not become \xNN.
char *t4_as_utf8(const char *name);

// Writes a value and a newline, and releases the value.
void t4_write_json_line(FILE *stream, json_t *value);

// Findings that go into one message, a line each. It starts as zeros.
typedef struct {
    int64_t count;
    FILE *stream;
    char *text;
    size_t length;
} T4Findings;

// Adds "NAME: DETAIL".
void t4_findings_add(T4Findings *findings, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// The lines so far, each after a newline.
const char *t4_findings_text(T4Findings *findings);
void t4_findings_free(T4Findings *findings);

#endif
