#include "tensor/host_data.h"

#include <stdio.h>
#include <string.h>

char *t4_format_list(const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = t4_allocate(size + 1, 1);
    if (text)
        vsnprintf(text, size, format, arguments);
    return text;
}

char *t4_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = t4_format_list(format, arguments);
    va_end(arguments);
    return text;
}

// The capacity is the count rounded up to a power of two.
void *t4_append_element(void *array_variable, int64_t *count, size_t size) {
    char *array = NULL;
    memcpy(&array, array_variable, sizeof array);
    if ((*count & (*count - 1)) == 0) {
        char *larger = t4_allocate_raw(t4_max(2 * *count, 1), size);
        if (!larger)
            return NULL;
        if (*count > 0)
            memcpy(larger, array, *count * size);
        t4_deallocate(array);
        array = larger;
        memcpy(array_variable, &array, sizeof array);
    }
    return memset(array + (*count)++ * size, 0, size);
}
