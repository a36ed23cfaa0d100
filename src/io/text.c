#include "io/text.h"

#include "tensor4d/progress.h"

#include <stdlib.h>
#include <string.h>

char *t4_as_utf8(const char *name) {
    json_t *valid = json_string(name);
    char *copy = t4_allocate(strlen(name) + 1, valid ? 1 : 4), *end = copy;
    for (const unsigned char *c = (const unsigned char *)name; copy && *c; c++)
        end += sprintf(end, valid || *c < 0x80 ? "%c" : "\\x%02x", *c);
    json_decref(valid);
    return copy;
}

void t4_print_name(FILE *stream, const char *name) {
    for (const unsigned char *c = (const unsigned char *)name; c && *c; c++) {
        if (*c == '\t' || *c == '\n' || *c == '\r')
            fputs(*c == '\t' ? "\\t" : *c == '\n' ? "\\n" : "\\r", stream);
        else if (*c < 0x20 || *c == 0x7F)
            fprintf(stream, "\\x%02x", *c);
        else
            fputc(*c, stream);
    }
}

void t4_write_json_line(FILE *stream, json_t *value) {
    if (!value)
        t4_fail("out of memory for a line of JSON");
    else if (json_dumpf(value, stream, JSON_REAL_PRECISION(9)) == 0)
        fputc('\n', stream);
    json_decref(value);
}

void t4_findings_add(T4Findings *findings, const char *name, const char *format, ...) {
    if (findings->count++ == 0)
        findings->stream = open_memstream(&findings->text, &findings->length);
    if (!findings->stream)
        return;
    fputs("\n  ", findings->stream);
    t4_print_name(findings->stream, name);
    fputs(": ", findings->stream);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(findings->stream, format, arguments);
    va_end(arguments);
}

const char *t4_findings_text(T4Findings *findings) {
    return findings->stream && fflush(findings->stream) == 0 ? findings->text : "";
}

void t4_findings_free(T4Findings *findings) {
    if (findings->stream)
        fclose(findings->stream);
    free(findings->text);
    *findings = (T4Findings){0};
}
