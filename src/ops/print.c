// Printing tensors in nested rows, as NumPy does.
#include "ops/op.h"
#include "tensor/thread.h"
#include "tensor4d/inspect.h"

#include <inttypes.h>

// EDGE elements stay at each end of a shortened axis.
enum { EDGE = 3, LINE_WIDTH = 100, MOST_DIGITS = 17 };

typedef struct {
    FILE *file;
    const Tensor4D *shown; // on the host, row-major, and f64 or i64
    bool shortened[T4_MAX_RANK];
    int digits, width;
    bool scientific;
} Printer;

// Only what will be shown leaves the device.
static const Tensor4D *shown_part(Printer *printer, const Tensor4D *tensor, int64_t limit) {
    Tensor4D *part = t4_detach(tensor);
    for (int axis = 0; axis < tensor->shape.rank && t4_numel(tensor) > limit; axis++) {
        printer->shortened[axis] = tensor->shape.dims[axis] > EDGE + EDGE;
        if (printer->shortened[axis])
            part = t4_concat(axis, t4_slice(part, axis, .stop = EDGE),
                             t4_slice(part, axis, .start = -EDGE));
    }
    Tensor4D *shown =
        t4_empty(t4_shape(part), t4_is_float(tensor->dtype) ? T4_F64 : T4_I64, T4_CPU);
    return t4_copy_into(shown, part) ? shown : NULL;
}

typedef struct {
    char text[48];
} Number;

static int format_element(Number *number, const Printer *printer, int64_t at) {
    if (printer->shown->dtype == T4_I64)
        return snprintf(number->text, sizeof number->text, "%" PRId64,
                        ((const int64_t *)printer->shown->data)[at]);
    double value = ((const double *)printer->shown->data)[at];
    return snprintf(number->text, sizeof number->text, printer->scientific ? "%.*e" : "%.*f",
                    printer->digits, isnan(value) ? NAN : value); // NaN's sign means nothing
}

// One notation and one width serve all elements, so that columns line up.
static void choose_format(Printer *printer) {
    int64_t count = t4_numel(printer->shown);
    double largest = 0;
    for (int64_t i = 0; printer->shown->dtype == T4_F64 && i < count; i++) {
        double size = fabs(((const double *)printer->shown->data)[i]);
        largest = isfinite(size) ? fmax(largest, size) : largest;
    }
    printer->scientific = largest >= 1e6 || (largest > 0 && largest < 1e-2);
    for (int64_t i = 0; i < count; i++)
        printer->width = (int)t4_max(printer->width, format_element(&(Number){0}, printer, i));
}

// Before the item at `position`: a space within a row, a new line between rows, and a blank line
// between matrices.
static void separate(const Printer *printer, int axis, int64_t position) {
    int rank = printer->shown->shape.rank;
    int per_line = (LINE_WIDTH - 2 * rank) / (printer->width + 2);
    if (axis == rank - 1 && position % per_line)
        fputs(", ", printer->file);
    else
        fprintf(printer->file, ",\n%s%*s", axis < rank - 2 ? "\n" : "", axis + 1, "");
}

static void print_from(const Printer *printer, int axis, int64_t at) {
    if (axis == printer->shown->shape.rank) {
        Number number;
        format_element(&number, printer, at);
        fprintf(printer->file, "%*s", printer->width, number.text);
        return;
    }
    fputc('[', printer->file);
    for (int64_t i = 0; i < printer->shown->shape.dims[axis]; i++) {
        if (i > 0)
            separate(printer, axis, i);
        if (i == EDGE && printer->shortened[axis]) {
            fputs("...", printer->file);
            separate(printer, axis, i);
        }
        print_from(printer, axis + 1, at + i * printer->shown->strides[axis]);
    }
    fputc(']', printer->file);
}

static bool print(const Tensor4D *tensor, T4PrintOptions options) {
    if (options.digits < 0 || options.digits > MOST_DIGITS)
        return t4_fail("%d digits are not between 0 and %d", options.digits, MOST_DIGITS);
    Printer printer = {options.file ? options.file : stdout, .digits = options.digits};
    if (!t4_given(tensor) || !(printer.shown = shown_part(&printer, tensor, options.limit)))
        return false;
    choose_format(&printer);
    if (options.name)
        fprintf(printer.file, "%s: ", options.name);
    fprintf(printer.file, "%s %s %s%s\n", T4_DIMS(tensor), t4_dtype_name(tensor->dtype),
            t4_device_name(tensor->device), t4_requires_grad(tensor) ? ", requires grad" : "");
    if (t4_numel(tensor) > 0)
        print_from(&printer, 0, 0);
    else
        fputs("[]", printer.file);
    if (fputc('\n', printer.file) == EOF || ferror(printer.file))
        return t4_fail("cannot write tensor %s to its file", T4_DIMS(tensor));
    return true;
}

bool t4_print_with(const Tensor4D *tensor, T4PrintOptions options) {
    t4_trace_begin("print", false);
    T4Scope scope = t4_scope_begin();
    bool done = print(tensor, options);
    t4_scope_end(scope);
    t4_trace_end(0, NULL);
    return done;
}

T4PrintOptions t4_print_defaults(void) {
    return T4_PRINT_OPTIONS();
}
