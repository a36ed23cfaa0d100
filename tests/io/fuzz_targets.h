// What libFuzzer (tests/fuzz) and the quick, seeded test both do to the readers.
#ifndef TESTS_IO_FUZZ_TARGETS_H
#define TESTS_IO_FUZZ_TARGETS_H

#include "tensor4d.h"

#include <stdio.h>

enum { FUZZ_TARGET_COUNT = 4 };

typedef struct {
    const char *name;
    const char *files[5];             // an input is their contents, with "\n--\n" between them
    void (*write_example)(FILE *out); // an input that is accepted
    void (*read)(const char *folder);
} FuzzTarget;

extern const FuzzTarget FUZZ_TARGETS[FUZZ_TARGET_COUNT];

// Puts the input into a folder of the target's own, and reads it. Returns whether it was accepted,
// and leaves no error.
bool fuzz(const FuzzTarget *target, const char *folder, const uint8_t *input, size_t size);

#endif
