#include "tensor4d/progress.h"

#include "tensor/thread.h"
#include "tensor4d/dist.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, LINE_SIZE = 256 };
static const double TERMINAL_INTERVAL = 0.2, LOG_INTERVAL = 10;

double t4_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

T4Progress t4_progress(int64_t done, int64_t total, const char *unit) {
    double now = t4_seconds();
    bool on_terminal = isatty(STDERR_FILENO);
    // A log gets its first line early, to tell how long the whole will take.
    return (T4Progress){
        done, total, unit, done, now, on_terminal ? now : now - 0.8 * LOG_INTERVAL, on_terminal};
}

bool t4_progress_advance(T4Progress *progress, int64_t count) {
    progress->done += count;
    return t4_seconds() - progress->shown >=
           (progress->on_terminal ? TERMINAL_INTERVAL : LOG_INTERVAL);
}

// "42%  9120 samples/s  1:05 left"
static void describe(const T4Progress *progress, double share, char line[LINE_SIZE]) {
    double speed = (double)(progress->done - progress->done_at_start) /
                   fmax(progress->shown - progress->started, 1e-9);
    int length = snprintf(line, LINE_SIZE, "%3d%%  %.*f %.40s/s", (int)(100 * share),
                          speed < 100 ? 1 : 0, speed, progress->unit);
    if (speed <= 0)
        return;
    int left = (int)fmin(fmax((double)(progress->total - progress->done) / speed, 0), INT32_MAX);
    if (left >= 3600)
        snprintf(line + length, LINE_SIZE - length, "  %d:%02d:%02d left", left / 3600,
                 left / 60 % 60, left % 60);
    else
        snprintf(line + length, LINE_SIZE - length, "  %d:%02d left", left / 60, left % 60);
}

static int terminal_columns(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void t4_progress_show(T4Progress *progress, const char *format, ...) {
    progress->shown = t4_seconds();
    if (t4_dist_rank() > 0)
        return;
    char words[LINE_SIZE], pace[LINE_SIZE], line[3 * LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);

    double share = fmax(0, fmin((double)progress->done / (double)progress->total, 1));
    describe(progress, share, pace);
    if (!progress->on_terminal) {
        fprintf(stderr, "%s  %s\n", pace, words);
        return;
    }
    snprintf(line, sizeof line, "[%-*.*s] %s  %s", BAR_WIDTH, (int)(share * BAR_WIDTH),
             "====================", pace, words);
    // A line that wrapped could not be drawn over.
    fprintf(stderr, "\r%.*s\033[K", terminal_columns() - 1, line);
    t4_mark_open_line();
}

void t4_note(const char *format, ...) {
    if (t4_dist_rank() > 0)
        return;
    t4_erase_open_line();
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}
