#include "program.h"

#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *read_and_close(FILE *file) {
    fseek(file, 0, SEEK_END);
    size_t size = (size_t)ftell(file);
    char *text = test_allocate(size + 1, 1);
    fseek(file, 0, SEEK_SET);
    ck_assert_uint_eq(fread(text, 1, size, file), size);
    fclose(file);
    return text;
}

Outcome run_program_with(const char **words) {
    FILE *output = tmpfile(), *errors = tmpfile();
    ck_assert(output && errors);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(errors), STDERR_FILENO);
    pid_t child = 0;
    int status =
        posix_spawn(&child, program_path(words[0]), &actions, NULL, (char **)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    ck_assert_msg(status == 0, "cannot start %s: %s", words[0], strerror(status));
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return (Outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_and_close(output),
                     read_and_close(errors)};
}

void assert_says(Outcome outcome, int status, const char *text) {
    ck_assert_msg(outcome.status == status &&
                      (strstr(outcome.errors, text) || strstr(outcome.output, text)),
                  "status %d: %s%s", outcome.status, outcome.errors, outcome.output);
}
