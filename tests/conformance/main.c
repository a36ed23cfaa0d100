// conformance DIR: runs reference cases through the public API.
#include "judge.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int passed, failed;
} Tally;

static bool passes_in_both_layouts(const char *folder, const char *name) {
    char path[PATH_MAX + NAME_MAX + 2];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        if (!case_passes(path, channels_last)) {
            printf("FAIL %s (channels-%s): %s\n", path, channels_last ? "last" : "first",
                   t4_error());
            t4_clear_error();
            return false;
        }
    }
    return true;
}

// Hidden files are left out, such as the "._" ones that macOS puts into archives.
static int is_case(const struct dirent *entry) {
    return fnmatch("*.safetensors", entry->d_name, FNM_PERIOD) == 0;
}

static bool run_folder(const char *folder, Tally *tally) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_case, alphasort);
    if (count <= 0)
        fprintf(stderr, "conformance: %s: %s\n", folder,
                count < 0 ? strerror(errno) : "there are no .safetensors cases");
    for (int i = 0; i < count; i++) {
        ++*(passes_in_both_layouts(folder, entries[i]->d_name) ? &tally->passed : &tally->failed);
        free(entries[i]);
    }
    free((void *)entries);
    return count > 0;
}

int main(int argc, char **argv) {
    T4CommandLine line = t4_parse_flags(
        argc, argv, (T4Flag[]){{0}}, .usage = "conformance [OPTION]... DIR...", .operands = "DIR",
        .about = "Compares outputs and first- and second-order gradients with every .safetensors\n"
                 "case in DIR, once with channels-first and once with channels-last inputs.");
    if (line.finished)
        return line.exit_status;
    t4_isa(); // a bad T4_ISA is reported here, and not blamed on the first case
    if (t4_error())
        return 1;

    t4_print_errors(false);
    t4_set_precision(T4_PRECISION_FP32);
    Tally tally = {0};
    bool all_ran = true;
    for (int i = 0; i < line.operand_count; i++)
        all_ran &= run_folder(line.operands[i], &tally);
    printf("%d passed, %d failed\n", tally.passed, tally.failed);
    return all_ran && !tally.failed ? 0 : 1;
}
