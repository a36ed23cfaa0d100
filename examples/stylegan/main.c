// Trains StyleGAN2 or StyleGAN3, and makes pictures with the result.
#include "stylegan.h"

#include <stdio.h>
#include <string.h>

static const char USAGE[] = "Usage: stylegan train --data DIR --out DIR [OPTION]...\n"
                            "       stylegan generate --model FILE --out DIR [OPTION]...\n"
                            "       stylegan interpolate --model FILE --out DIR [OPTION]...\n"
                            "       stylegan project --model FILE --out DIR [OPTION]... PICTURE\n"
                            "Each command has its own --help.\n";

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} COMMANDS[] = {{"train", train_command},
                {"generate", generate_command},
                {"interpolate", interpolate_command},
                {"project", project_command}};

int main(int argc, char **argv) {
    if (!t4_dist_join())
        return 1;
    const char *command = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < sizeof COMMANDS / sizeof *COMMANDS; i++)
        if (strcmp(command, COMMANDS[i].name) == 0)
            return COMMANDS[i].run(argc - 1, argv + 1);
    bool help = strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0;
    fputs(USAGE, help ? stdout : stderr);
    return help ? 0 : 2;
}
