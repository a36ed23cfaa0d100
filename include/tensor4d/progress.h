// Progress on standard error, with speed and time left: a bar on a terminal, and plain lines in a
// log.
//
//     T4Progress progress = t4_progress(0, total, "samples");
//     ...
//     if (t4_progress_advance(&progress, batch.size)) // reading the loss waits for the device
//         t4_progress_show(&progress, "loss %.3f", t4_item(loss));
#ifndef TENSOR4D_PROGRESS_H
#define TENSOR4D_PROGRESS_H

#include "base.h"

#include <stdio.h>

T4_API_BEGIN

typedef struct {
    int64_t done, total;
    const char *unit;
    // The rest is private.
    int64_t done_at_start;
    double started, shown;
    bool on_terminal;
} T4Progress;

// `done` is what an earlier run did, and does not count towards the speed.
T4Progress t4_progress(int64_t done, int64_t total, const char *unit);
// Counts work, and tells whether it is time to show it: five times a second on a terminal, and
// every ten seconds in a log.
bool t4_progress_advance(T4Progress *progress, int64_t count);
// Shows the progress, followed by your own words.
void t4_progress_show(T4Progress *progress, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
// Prints a line that stays, in place of the bar if there is one. It adds the newline.
void t4_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

// A steady clock, for timing.
double t4_seconds(void);

// Prints a file or class name so that it stays one field of one line: control characters become
// \t, \n, \r or \xNN, and all else is left alone.
void t4_print_name(FILE *stream, const char *name);

T4_API_END

#endif
