// Runs one of this build's programs, as a user would.
#ifndef TESTS_PROGRAM_H
#define TESTS_PROGRAM_H

#include "harness.h"

typedef struct {
    int status;                  // the exit status, or -1 if a signal ended the program
    const char *output, *errors; // standard output and standard error
} Outcome;

// run_program("conformance", "--device", "cpu", folder) waits for it to end.
#define run_program(name, ...) run_program_with((const char *[]){name, __VA_ARGS__, NULL})
Outcome run_program_with(const char **words);

// The program ended with this status, and printed the text on either stream.
void assert_says(Outcome outcome, int status, const char *text);

#endif
