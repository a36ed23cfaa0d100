// A module as a table.
#include "layers/module.h"

#include <inttypes.h>
#include <string.h>

static int64_t count_parameters(const T4Module *module, bool only_trainable) {
    int64_t count = 0;
    for (int i = 0; i < module->parameters.count; i++)
        if (!only_trainable || t4_requires_grad(module->parameters.tensors[i]))
            count += t4_numel(module->parameters.tensors[i]);
    for (int i = 0; i < module->child_count; i++)
        count += count_parameters(module->children[i], only_trainable);
    return count;
}

int64_t t4_parameter_count(const T4Module *module) {
    return t4_given(module) ? count_parameters(module, false) : 0;
}

// ---- Running the example

// Eval mode leaves the running statistics and the random numbers alone.
static void start_watching(T4Module *module) {
    module->watch = (T4Watch){.active = true, .was_training = module->training};
    module->training = false;
    for (int i = 0; i < module->child_count; i++)
        start_watching(module->children[i]);
}

static void stop_watching(T4Module *module) {
    module->training = module->watch.was_training;
    module->watch.active = false;
    for (int i = 0; i < module->child_count; i++)
        stop_watching(module->children[i]);
}

static bool record_outputs(T4Module *module, Tensor4D *example) {
    start_watching(module);
    T4Scope scope = t4_no_grad_begin();
    bool done = !example || t4_forward(module, example);
    t4_scope_end(scope);
    stop_watching(module);
    return done;
}

// ---- The table

enum { INDENT = 2 };

typedef struct {
    int name, kind, output;
} Widths;

static T4ShapeText output_of(const T4Module *module) {
    return module->watch.has_run ? t4_shape_text(module->watch.output) : (T4ShapeText){""};
}

// A child without a name has no line, as its members count as its parent's.
static bool is_inlined(const T4Module *child) {
    return child->name[0] == '\0' && child->child_count > 0;
}

static void widen_for_children(Widths *widths, const T4Module *module, int indent) {
    for (int i = 0; i < module->child_count; i++) {
        const T4Module *child = module->children[i];
        widths->name = t4_max(widths->name, indent + strlen(child->name));
        widths->kind = t4_max(widths->kind, strlen(child->kind));
        widths->output = t4_max(widths->output, strlen(output_of(child).text));
        widen_for_children(widths, child, is_inlined(child) ? indent : indent + INDENT);
    }
}

static void print_line(FILE *stream, Widths widths, const T4Module *module, const char *name,
                       int indent) {
    fprintf(stream, "%*s%-*s  %-*s  %-*s  %10" PRId64 "\n", indent, "", widths.name - indent, name,
            widths.kind, module->kind, widths.output, output_of(module).text,
            count_parameters(module, false));
}

static void print_children(FILE *stream, Widths widths, const T4Module *module, int indent) {
    for (int i = 0; i < module->child_count; i++) {
        const T4Module *child = module->children[i];
        if (!is_inlined(child))
            print_line(stream, widths, child, child->name, indent);
        print_children(stream, widths, child, is_inlined(child) ? indent : indent + INDENT);
    }
}

bool t4_print_summary(T4Module *module, Tensor4D *example, FILE *stream) {
    if (!t4_given(module) || !record_outputs(module, example))
        return false;
    stream = stream ? stream : stdout;
    Widths widths = {strlen("name"), t4_max(strlen("kind"), strlen(module->kind)),
                     t4_max(strlen("output"), strlen(output_of(module).text))};
    widen_for_children(&widths, module, 0);

    fprintf(stream, "%-*s  %-*s  %-*s  parameters\n", widths.name, "name", widths.kind, "kind",
            widths.output, "output");
    print_line(stream, widths, module, "", 0);
    print_children(stream, widths, module, 0);
    fprintf(stream, "%" PRId64 " parameters, %" PRId64 " of them trainable\n",
            count_parameters(module, false), count_parameters(module, true));
    return fflush(stream) == 0 || t4_fail("print_summary: cannot write to the stream");
}
