// The command line of `stylegan train`.
#ifndef STYLEGAN_SETTINGS_H
#define STYLEGAN_SETTINGS_H

#include "trainer.h"

typedef struct {
    const char *data, *out, *weights;
    double kimg, sample_every;
    int64_t seed, pictures;
    int channels, memory_mib;
    bool conditional, mirror, resume, skip_unreadable;
    Recipe recipe; // the data decide its channels and classes
} Settings;

T4CommandLine parse_settings(int argc, char **argv, Settings *settings);
// What the model file says of itself, and what a resumed run may not change.
void record_settings(T4Run *run, const Settings *settings);

#endif
