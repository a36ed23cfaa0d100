// Trains a picture classifier on a folder of your own, and applies it.
#include "classify.h"

#include <stdio.h>
#include <string.h>

static const char USAGE[] = "Usage: classify train --data DIR --out DIR [OPTION]...\n"
                            "       classify predict --model FILE PICTURE...\n"
                            "Each command has its own --help.\n";

int main(int argc, char **argv) {
    if (!t4_dist_join())
        return 1;
    const char *command = argc > 1 ? argv[1] : "";
    if (strcmp(command, "train") == 0)
        return train_command(argc - 1, argv + 1);
    if (strcmp(command, "predict") == 0)
        return predict_command(argc - 1, argv + 1);
    bool help = strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0;
    fputs(USAGE, help ? stdout : stderr);
    return help ? 0 : 2;
}
