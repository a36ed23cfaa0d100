// A program's command line, from a table:
//
//     const char *data = "mnist";
//     int epochs = 5;
//     bool resume = false;
//     T4Flag flags[] = {
//         T4_FLAG("data", &data, "the data set", .value_name = "DIR"),
//         T4_FLAG("epochs", &epochs, "passes over the data", .min = 1),
//         T4_FLAG("resume", &resume, "continue the run"),
//         {0},
//     };
//     T4CommandLine line = t4_parse_flags(argc, argv, flags, .usage = "train [OPTION]...");
//     if (line.finished)
//         return line.exit_status;
//
// Every program also gets --help, and --device, which sets the current device.
#ifndef TENSOR4D_FLAGS_H
#define TENSOR4D_FLAGS_H

#include "base.h"

T4_API_BEGIN

typedef enum {
    T4_FLAG_SWITCH, // bool: the flag takes no value, and sets it to true
    T4_FLAG_INT,    // int
    T4_FLAG_INT64,  // int64_t
    T4_FLAG_REAL,   // double
    T4_FLAG_TEXT,   // const char *
} T4FlagType;

typedef struct {
    const char *name; // without the dashes; NULL ends the table
    void *value;      // holds the default, which --help shows unless it is NULL or not allowed
    const char *help; //
    const char *value_name; // for --help: "DIR"
    const char *choices;    // all that a text may be: "resnet9|resnet18"
    double min, max;        // the range of a number; T4_FLAG starts with 0 and infinity
    T4FlagType type;
    bool required;
} T4Flag;

// clang-format off
#define T4_FLAG(flag_name, variable, ...)                                         \
    T4_OPTIONS(T4Flag, .name = (flag_name), .value = (variable), .max = INFINITY, \
               .type = _Generic((variable), bool *: T4_FLAG_SWITCH,               \
                                            int *: T4_FLAG_INT,                   \
                                            int64_t *: T4_FLAG_INT64,             \
                                            double *: T4_FLAG_REAL,               \
                                            const char **: T4_FLAG_TEXT),         \
               .help = __VA_ARGS__)
// clang-format on
T4Flag t4_flag_defaults(void);

typedef struct {
    const char *usage;    // "classify predict --model FILE PICTURE..."
    const char *about;    // a few lines for --help
    const char *operands; // "PICTURE" asks for one or more words besides the flags; NULL for none
} T4ParseOptions;

typedef struct {
    bool finished;   // the help or an error has been printed, and the program should end
    int exit_status; // 0 after --help, and 2 after an error
    int operand_count;
    char **operands; // in argv, which is reordered
} T4CommandLine;

#define T4_PARSE_OPTIONS(...) T4_OPTIONS(T4ParseOptions, .usage = "[OPTION]...", __VA_ARGS__)
T4ParseOptions t4_parse_defaults(void);

// Skips argv[0], so a subcommand passes `argc - 1, argv + 1`. A number must be decimal, finite and
// in range, with nothing after it, and a text must not be empty. One thread at a time may call it.
#define t4_parse_flags(argc, argv, flags, ...) \
    t4_parse_flags_with(argc, argv, flags, T4_PARSE_OPTIONS(__VA_ARGS__))
T4CommandLine t4_parse_flags_with(int argc, char **argv, const T4Flag *flags,
                                  T4ParseOptions options);

T4_API_END

#endif
