#include "data/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A quarter of the rest was done in 100 seconds.
static void show_progress(void) {
    T4Progress progress = t4_progress(2000, 10000, "steps");
    ck_assert(!t4_progress_advance(&progress, 0) || t4_seconds() - progress.started >= 0.2);
    progress.started -= 100.1;
    progress.shown -= 100;
    ck_assert(t4_progress_advance(&progress, 2000));
    t4_progress_show(&progress, "loss %d", 3);
    t4_note("done");
}

TEST(a_log_gets_plain_lines) {
    log_to_file();
    show_progress();
    const char *log = read_log();
    ck_assert_msg(strncmp(log, " 40%  ", 6) == 0 && strstr(log, " steps/s  5:") &&
                      strstr(log, " left  loss 3\ndone\n") && !strpbrk(log, "\r\033"),
                  "%s", log);
}

TEST(a_terminal_gets_a_bar_that_the_next_line_erases) {
    if (access("/dev/pts/ptmx", F_OK) != 0) { // as in a bare chroot
        fputs("the progress bar is not tested, as /dev/pts is not mounted\n", stderr);
        return;
    }
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(terminal >= 0 && unlockpt(terminal) == 0);
    ck_assert_int_ge(dup2(open(ptsname(terminal), O_WRONLY | O_NOCTTY), STDERR_FILENO), 0);
    show_progress();
    char shown[256] = "";
    while (!strchr(shown, '\n'))
        ck_assert(read(terminal, shown + strlen(shown), sizeof shown - strlen(shown) - 1) > 0);
    ck_assert(strstr(shown, "\r[========            ]  40%") == shown);
    ck_assert(strstr(shown, "loss 3\033[K\r\033[Kdone"));
}

TEST(only_control_characters_of_a_name_are_escaped) {
    char text[64] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    t4_print_name(stream, "a\tb\n\033[0m \\ \"%s\" Größe");
    fclose(stream);
    ck_assert_str_eq(text, "a\\tb\\n\\x1b[0m \\ \"%s\" Größe");
}
