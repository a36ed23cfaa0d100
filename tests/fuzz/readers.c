// libFuzzer's entry points. FUZZ_TARGET names the reader, and FUZZ_FOLDER a folder to work in.
#include "io/file.h"
#include "io/fuzz_targets.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

static const FuzzTarget *target;
static T4Path files;

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *name = getenv("FUZZ_TARGET"), *folder = getenv("FUZZ_FOLDER");
    for (int i = 0; name && i < FUZZ_TARGET_COUNT; i++)
        if (strcmp(name, FUZZ_TARGETS[i].name) == 0)
            target = &FUZZ_TARGETS[i];
    FILE *example = target && folder ? fopen(t4_path(folder, "corpus/example").text, "wbe") : NULL;
    if (!example) {
        fputs("run this through `make fuzz`, with a known FUZZ_TARGETS\n", stderr);
        exit(EXIT_FAILURE);
    }
    target->write_example(example);
    fclose(example);
    files = t4_path(folder, "files");
    t4_make_folder(files.text);
    t4_print_errors(false);
    t4_set_threads(1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    fuzz(target, files.text, input, size);
    if (t4_memory(T4_CPU).in_use > 0) // a leak
        abort();
    return 0;
}
