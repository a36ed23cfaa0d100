#ifndef CLASSIFY_H
#define CLASSIFY_H

#include <tensor4d.h>

// ---- models.c

typedef struct {
    const char *name;
    T4Module *(*make)(int classes, double norm_momentum);
    const char *fresh; // the tensors that fine-tuning does not take from a weights file
    int size;          // defaults for the pictures' side and for the peak learning rate
    double lr;
} Architecture;

#define ARCHITECTURES "resnet9|resnet18"
enum { MIN_SIZE = 8, MAX_SIZE = 2048 };

// NULL if there is none of that name.
const Architecture *find_architecture(const char *name);

// ---- The commands. Each returns the exit status.

int train_command(int argc, char **argv);
int predict_command(int argc, char **argv);

#endif
