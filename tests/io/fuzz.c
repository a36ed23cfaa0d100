#include "data/files.h"
#include "io/fuzz_targets.h"

#include <stdlib.h>
#include <string.h>

enum { MUTANTS = 150 };

// Favours the start, where headers are, and digits, which keep JSON valid.
static size_t mutate(uint8_t *input, size_t size) {
    for (int changes = random_int(1, 2); changes > 0; changes--) {
        int at = random_int(0, random_bool() ? 31 : (int)size - 1);
        input[at] = RANDOM_CHOICE(0, 0xFF, input[at] + 1, random_int('0', '9'), random_int(0, 255));
    }
    return random_int(0, 7) ? size : (size_t)random_int(0, (int)size);
}

TEST(the_readers_survive_damaged_files, .seeds = FUZZ_TARGET_COUNT) {
    const FuzzTarget *target = &FUZZ_TARGETS[test_seed()];
    const char *folder = scratch_path("");
    log_to_file();
    char *example = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&example, &size);
    target->write_example(out);
    fclose(out);
    ck_assert_msg(fuzz(target, folder, (uint8_t *)example, size), "%s", target->name);

    int refused = 0;
    uint8_t *input = test_allocate(size, 1);
    for (int i = 0; i < MUTANTS; i++) {
        describe_case("%s, mutant %d", target->name, i);
        memcpy(input, example, size);
        refused += !fuzz(target, folder, input, mutate(input, size));
    }
    ck_assert(refused > 0 && refused < MUTANTS);
    free(example);
}
