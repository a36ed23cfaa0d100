#include "tensor4d/flags.h"

#include "tensor/memory.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CODE = 256, HELP_COLUMN = 26, USAGE_ERROR = 2 };

// The program's flags, and those that every program has.
typedef struct {
    int count;
    T4Flag *flags;
    struct option *options;
    bool *given;
    const char *device;
    bool help;
} Table;

T4Flag t4_flag_defaults(void) {
    return (T4Flag){.max = INFINITY};
}

T4ParseOptions t4_parse_defaults(void) {
    return T4_PARSE_OPTIONS();
}

// ---- Values

static bool is_choice(const char *choices, const char *text) {
    for (size_t length = 0; *choices; choices += length + (choices[length] == '|')) {
        length = strcspn(choices, "|");
        if (length == strlen(text) && strncmp(choices, text, length) == 0)
            return true;
    }
    return false;
}

static bool set_text(const T4Flag *flag, const char *text) {
    if (flag->choices && !is_choice(flag->choices, text))
        return t4_fail("--%s must be one of %s, not \"%s\"", flag->name, flag->choices, text);
    *(const char **)flag->value = text;
    return true;
}

static bool set_number(const T4Flag *flag, const char *text) {
    bool real = flag->type == T4_FLAG_REAL;
    char *end = NULL;
    errno = 0;
    int64_t whole = real ? 0 : strtoll(text, &end, 10);
    double number = real ? strtod(text, &end) : (double)whole;
    if (*end || text[strspn(text, "0123456789+-.eE")])
        return t4_fail("--%s takes %s, not \"%s\"", flag->name,
                       real ? "a number such as 0.5 or 3e-4" : "a whole number", text);
    if (errno == ERANGE || (flag->type == T4_FLAG_INT && (whole < INT_MIN || whole > INT_MAX)))
        return t4_fail("--%s %s is out of range", flag->name, text);
    if (number < flag->min)
        return t4_fail("--%s must be at least %g, not %s", flag->name, flag->min, text);
    if (number > flag->max)
        return t4_fail("--%s must be at most %g, not %s", flag->name, flag->max, text);

    if (real)
        *(double *)flag->value = number;
    else if (flag->type == T4_FLAG_INT)
        *(int *)flag->value = (int)whole;
    else
        *(int64_t *)flag->value = whole;
    return true;
}

static bool set_value(const T4Flag *flag, const char *text) {
    if (flag->type == T4_FLAG_SWITCH) {
        *(bool *)flag->value = true;
        return true;
    }
    if (!*text || strncmp(text, "--", 2) == 0) // `--out --resume` names no folder
        return t4_fail("--%s needs a value", flag->name);
    return flag->type == T4_FLAG_TEXT ? set_text(flag, text) : set_number(flag, text);
}

// ---- Help

static void print_default(const T4Flag *flag) {
    if (flag->required) {
        printf(" (required)");
    } else if (flag->type == T4_FLAG_TEXT) {
        if (*(const char **)flag->value)
            printf(" (default %s)", *(const char **)flag->value);
    } else if (flag->type != T4_FLAG_SWITCH) {
        double number = flag->type == T4_FLAG_REAL  ? *(double *)flag->value
                        : flag->type == T4_FLAG_INT ? *(int *)flag->value
                                                    : (double)*(int64_t *)flag->value;
        if (number >= flag->min && number <= flag->max)
            printf(" (default %.12g)", number);
    }
}

static const char *value_name(const T4Flag *flag) {
    static const char *const by_type[] = {[T4_FLAG_SWITCH] = "",
                                          [T4_FLAG_INT] = "N",
                                          [T4_FLAG_INT64] = "N",
                                          [T4_FLAG_REAL] = "X",
                                          [T4_FLAG_TEXT] = "TEXT"};
    return flag->value_name ? flag->value_name
           : flag->choices  ? flag->choices
                            : by_type[flag->type];
}

static void print_help(const Table *table, T4ParseOptions options) {
    printf("Usage: %s\n", options.usage);
    if (options.about)
        printf("%s\n", options.about);
    printf("\n");
    for (const T4Flag *flag = table->flags; flag < table->flags + table->count; flag++) {
        int width = printf("  --%s %s", flag->name, value_name(flag));
        if (width >= HELP_COLUMN)
            printf("\n%*s", HELP_COLUMN, "");
        else
            printf("%*s", HELP_COLUMN - width, "");
        printf("%s", flag->help ? flag->help : "");
        print_default(flag);
        printf("\n");
    }
}

// ---- Parsing

static bool build_table(Table *table, const T4Flag *flags) {
    int own = 0;
    while (flags && flags[own].name)
        own++;
    T4Flag common[] = {T4_FLAG("device", &table->device, "where to compute", .choices = "cpu|cuda"),
                       T4_FLAG("help", &table->help, "show this help")};
    table->count = own + 2;
    table->device = t4_device_name(t4_current_device());
    table->flags = t4_allocate(table->count, sizeof *table->flags);
    table->options = t4_allocate(table->count + 1, sizeof *table->options);
    table->given = t4_allocate(table->count, sizeof *table->given);
    if (!table->flags || !table->options || !table->given)
        return false;
    for (int i = 0; i < table->count; i++) {
        T4Flag flag = table->flags[i] = i < own ? flags[i] : common[i - own];
        int takes = flag.type == T4_FLAG_SWITCH ? no_argument : required_argument;
        table->options[i] = (struct option){flag.name, takes, NULL, FIRST_CODE + i};
    }
    return true;
}

// A pass of its own, so that the help shows the defaults and wins over any mistake.
static bool asks_for_help(int argc, char **argv, const Table *table) {
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, "-:h", table->options, NULL)) != -1;)
        if (code == 'h' || code == FIRST_CODE + table->count - 1)
            return true;
    return false;
}

static bool refuse(int code, const Table *table, const char *word) {
    if (optopt >= FIRST_CODE)
        return t4_fail(code == ':' ? "--%s needs a value" : "--%s takes no value",
                       table->flags[optopt - FIRST_CODE].name);
    if (optopt)
        return t4_fail("unknown option -%c; try --help", optopt);
    return t4_fail("unknown option %s; try --help", word);
}

static bool read_flags(int argc, char **argv, const Table *table) {
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, ":", table->options, NULL)) != -1;) {
        if (code < FIRST_CODE)
            return refuse(code, table, argv[optind - 1]);
        if (!set_value(&table->flags[code - FIRST_CODE], optarg))
            return false;
        table->given[code - FIRST_CODE] = true;
    }
    for (int i = 0; i < table->count; i++)
        if (table->flags[i].required && !table->given[i])
            return t4_fail("--%s is required; try --help", table->flags[i].name);
    return true;
}

static bool check_operands(T4CommandLine line, const char *wanted) {
    if (wanted && line.operand_count == 0)
        return t4_fail("give at least one %s; try --help", wanted);
    if (!wanted && line.operand_count > 0)
        return t4_fail("unexpected argument \"%s\"; try --help", line.operands[0]);
    return true;
}

static T4CommandLine parse(int argc, char **argv, const Table *table, T4ParseOptions options) {
    if (asks_for_help(argc, argv, table)) {
        print_help(table, options);
        return (T4CommandLine){.finished = true};
    }
    if (read_flags(argc, argv, table)) {
        T4CommandLine line = {.operand_count = argc - optind, .operands = argv + optind};
        if (check_operands(line, options.operands) && t4_set_device_named(table->device))
            return line;
    }
    return (T4CommandLine){.finished = true, .exit_status = USAGE_ERROR};
}

T4CommandLine t4_parse_flags_with(int argc, char **argv, const T4Flag *flags,
                                  T4ParseOptions options) {
    Table table = {0};
    T4CommandLine line = {.finished = true, .exit_status = USAGE_ERROR};
    if (build_table(&table, flags))
        line = parse(argc, argv, &table, options);
    t4_deallocate(table.flags);
    t4_deallocate(table.options);
    t4_deallocate(table.given);
    return line;
}
