// Strings and growing arrays. Free what they return with t4_deallocate().
#ifndef T4_TENSOR_HOST_DATA_H
#define T4_TENSOR_HOST_DATA_H

#include "tensor/memory.h"

#include <stdarg.h>

char *t4_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *t4_format_list(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

// Adds a zeroed element to an array that starts as NULL and grows only this way. Gives the element,
// or NULL and an error.
#define T4_APPEND(array, count) \
    ((__typeof__(array))t4_append_element((void *)&(array), &(count), sizeof(__typeof__(*(array)))))
void *t4_append_element(void *array_variable, int64_t *count, size_t size);

#endif
