#include "data/files.h"

#include <string.h>

static struct {
    const char *out, *mode;
    int count;
    int64_t seed;
    double rate;
    bool quick;
} got;

static T4CommandLine parse(const char *operands, int count, const char *const *words) {
    got = (__typeof__(got)){.mode = "a", .count = 5};
    char **argv = test_allocate(count + 2, sizeof *argv);
    argv[0] = "program";
    memcpy(argv + 1, words, count * sizeof *words);
    T4Flag flags[] = {
        T4_FLAG("out", &got.out, "where to", .value_name = "DIR", .required = true),
        T4_FLAG("mode", &got.mode, "how", .choices = "a|bc"),
        T4_FLAG("count", &got.count, "how many", .min = 1),
        T4_FLAG("seed", &got.seed, "which"),
        T4_FLAG("rate", &got.rate, "how fast", .min = 1e-9, .max = 1),
        T4_FLAG("quick", &got.quick, "hurry"),
        {0},
    };
    return t4_parse_flags(count + 1, argv, flags, .usage = "program FILE...", .operands = operands);
}
#define PARSE(operands, ...) parse(operands, T4_LIST(const char *, __VA_ARGS__))

TEST(flags_and_operands_come_in_any_order) {
    T4CommandLine line = PARSE("FILE", "x", "--out=a b", "--quick", "--seed", "9007199254740993",
                               "--count", "010", "--rate", "3e-4", "--mode", "bc", "--", "--help");
    ck_assert(!line.finished && got.quick && got.count == 10 && got.rate == 3e-4);
    ck_assert_int_eq(got.seed, 9007199254740993);
    ck_assert(strcmp(got.out, "a b") == 0 && strcmp(got.mode, "bc") == 0);
    ck_assert_int_eq(line.operand_count, 2);
    ck_assert(strcmp(line.operands[0], "x") == 0 && strcmp(line.operands[1], "--help") == 0);
}

TEST(mistakes_on_a_command_line_are_named) {
    const char *cases[][2] = {
        {"--count=3x", "whole number, not \"3x\""},
        {"--count=1.5", "whole number"},
        {"--count=1,000", "whole number"},
        {"--count=0x10", "whole number"},
        {"--count=0", "at least 1"},
        {"--count=4294967297", "out of range"},
        {"--seed=99999999999999999999", "out of range"},
        {"--seed=-1", "at least 0"},
        {"--rate=0,5", "such as 0.5"},
        {"--rate=nan", "such as"},
        {"--rate=2", "at most 1"},
        {"--mode=b", "one of a|bc"},
        {"--out=", "--out needs a value"},
        {"--count", "--count needs a value"},
        {"--quick=no", "--quick takes no value"},
        {"--nope", "unknown option --nope"},
        {"-x", "unknown option -x"},
        {"--device=tpu", "cpu|cuda"},
        {"stray", "unexpected argument \"stray\""},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        T4CommandLine line = PARSE(NULL, "--out=x", cases[i][0]);
        assert_fails(!line.finished || line.exit_status != 2, cases[i][1]);
    }
    assert_fails(!PARSE(NULL, "--out", "--quick").finished, "--out needs a value");
    assert_fails(!PARSE(NULL, "--quick").finished, "--out is required");
    assert_fails(!PARSE("FILE", "--out=x").finished, "at least one FILE");
}

TEST(help_shows_the_defaults_whatever_else_is_given) {
    ck_assert(freopen(scratch_path("help"), "w", stdout));
    T4CommandLine line = PARSE(NULL, "--count=7", "--nope", "--help");
    fflush(stdout);
    ck_assert(line.finished && line.exit_status == 0);
    const char *help = read_text(scratch_path("help"));
    const char *parts[] = {"Usage: program FILE...\n", "--out DIR ", "where to (required)\n",
                           "how many (default 5)\n",   "how fast\n", "--device cpu|cuda"};
    for (int i = 0; i < LENGTH(parts); i++)
        ck_assert_msg(strstr(help, parts[i]), "no \"%s\" in %s", parts[i], help);
}
