#include "data/files.h"
#include "io/small_run.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECKPOINT "run/checkpoint.safetensors"

static bool start(SmallRun *small, const char *folder, T4RunOptions options) {
    log_to_file();
    small_run_open(small, t4_run_with(scratch_path(folder), options), 3, 10);
    return t4_run_start(small->run);
}
#define START(small, folder, ...) start(small, folder, T4_RUN_OPTIONS(__VA_ARGS__))

// Resumes, trains and saves.
static bool train(const char *folder, int steps) {
    SmallRun small;
    START(&small, folder, .resume = true);
    small_run_train(&small, steps);
    bool saved = t4_run_save(small.run);
    small_run_close(&small);
    return saved;
}

static void assert_same_runs(const char *a, const char *b) {
    const char *names[] = {"checkpoint.safetensors", "model.safetensors", "metrics.jsonl",
                           "curves.svg"};
    for (int i = 0; i < LENGTH(names); i++)
        ck_assert_msg(same_file(scratch_path(test_format("%s/%s", a, names[i])),
                                scratch_path(test_format("%s/%s", b, names[i]))),
                      "%s differs", names[i]);
}

TEST(a_run_resumed_at_any_step_ends_with_the_same_bits) {
    ck_assert(train("whole", 8));
    for (int steps = 0; steps <= 8; steps++) {
        ck_assert(train("deep/pieces", steps));
        if (steps > 0)
            ck_assert_str_eq(read_log(), test_format("resuming at step %d\n", steps - 1));
    }
    assert_same_runs("whole", "deep/pieces");
}

TEST(what_came_after_the_checkpoint_is_done_again) {
    ck_assert(train("whole", 8));
    for (int lost_at = 2; lost_at <= 5; lost_at += 3) { // before the first checkpoint, and after
        SmallRun small;
        START(&small, "run", .resume = true);
        small_run_train(&small, lost_at);
        small_run_close(&small);
    }
    ck_assert(train("run", 8));
    assert_same_runs("whole", "run");
    ck_assert_int_eq(unlink(scratch_path("run/model.safetensors")), 0);
    SmallRun small;
    START(&small, "run", .resume = true);
    small_run_close(&small);
    assert_same_runs("whole", "run");
}

// Only the children compute, as OpenMP does not survive a fork. A step saves every time, so most
// kills land inside a save.
static bool finishes_within(const char *folder, int microseconds) {
    const char *path = scratch_path(folder);
    pid_t child = fork();
    if (child == 0) {
        SmallRun small;
        small_run_open(&small, t4_run(path, .resume = true, .save_seconds = 0), 3, 10);
        t4_run_start(small.run);
        small_run_train(&small, 30);
        _exit(t4_error() != NULL);
    }
    if (microseconds > 0) {
        usleep(microseconds);
        kill(child, SIGKILL);
    }
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    return status == 0;
}

TEST(a_run_killed_at_random_moments_ends_with_the_same_bits, .cpu_only = true) {
    log_to_file();
    ck_assert(finishes_within("whole", 0));
    for (int kills = 0; !finishes_within("run", kills < 30 ? random_int(1, 8000) : 0);)
        kills++;
    assert_same_runs("whole", "run");
}

TEST(a_signal_saves_and_stops) {
    ck_assert(train("whole", 8));
    for (int steps = 2; steps <= 5; steps += 3) {
        SmallRun small;
        START(&small, "run", .resume = true);
        small_run_train(&small, steps - 1);
        raise(steps == 2 ? SIGINT : SIGTERM);
        raise(SIGTERM);
        small_run_train(&small, 8);
        assert_error(steps == 2 ? "SIGINT" : "SIGTERM", test_format("saved at step %d", steps));
        small_run_close(&small);
    }
    ck_assert(train("run", 8));
    ck_assert_str_eq(read_log(), "resuming at step 5\n");
    assert_same_runs("whole", "run");
}

TEST(a_step_saves_when_the_checkpoint_is_old) {
    SmallRun small;
    START(&small, "run", .save_seconds = 0);
    small_run_train(&small, 2);
    small_run_close(&small);
    ck_assert(START(&small, "run", .resume = true) && t4_run_steps(small.run) == 2);
    small_run_close(&small);
    ck_assert(t4_run_defaults().save_seconds < 300);
}

TEST(a_folder_with_a_run_or_a_model_is_not_overwritten) {
    T4Run *first = t4_run(scratch_path("run"));
    assert_fails(t4_run(scratch_path("run"), .resume = true), "another run is using");
    t4_run_free(first);
    ck_assert(train("run", 1));
    assert_fails(t4_run(scratch_path("run")), "already holds a run", "--resume");
    ck_assert_int_eq(unlink(scratch_path(CHECKPOINT)), 0);
    assert_fails(t4_run(scratch_path("run"), .resume = true), "already holds a model");
    assert_fails(t4_run(scratch_path("log")), "cannot create the folder");
    assert_fails(t4_run(NULL, .resume = true), "--out");
}

TEST(a_run_that_died_in_its_first_step_leaves_no_data_and_may_start_again) {
    write_picture("set/1.png", 2, 2, 0);
    for (int attempt = 0; attempt < 2; attempt++) {
        T4Run *run = t4_run(scratch_path("set/run"));
        ck_assert(t4_run_start(run));
        ck_assert(t4_save_png(t4_ones(T4_SHAPE(1, 2, 2)), t4_run_path(run, "real.png")));
        t4_run_free(run);
        T4Dataset *data = t4_open_dataset(scratch_path("set"), .train_only = true);
        ck_assert_int_eq(t4_dataset_info(data).train_count, 1);
        t4_dataset_free(data);
    }
}

static bool resume_as(int width, int samples, const char *kind) {
    SmallRun small;
    small_run_open(&small, t4_run(scratch_path("run"), .resume = true), width, samples);
    t4_run_setting(small.run, "kind", "%s", kind);
    bool resumed = t4_run_start(small.run);
    ck_assert(resumed || (small.samples_seen == 0 && t4_item(small.loss_sum) == 0));
    small_run_close(&small);
    return resumed;
}

TEST(resuming_something_else_is_refused_with_the_difference) {
    ck_assert(train("run", 2) && train("twin", 2));
    assert_fails(resume_as(5, 10, "small"),
                 "net.0.weight: shape [3,2] in the file, but [5,2] here");
    assert_fails(resume_as(3, 11, "small"), "data set of loader: was 10 samples", "now 11 samples");
    assert_fails(resume_as(3, 10, "large"), "kind: was small, and is now large");
    assert_same_runs("run", "twin");

    Bytes file = read_bytes(scratch_path(CHECKPOINT));
    strstr((char *)file.bytes + 8, "\"checkpoint_version\":\"1\"")[22] = '2';
    write_bytes(CHECKPOINT, file);
    assert_fails(resume_as(3, 10, "small"), "format version 2");
    write_bytes(CHECKPOINT, read_bytes(scratch_path("run/model.safetensors")));
    assert_fails(resume_as(3, 10, "small"), "not a checkpoint");
}

TEST(a_full_disk_leaves_the_previous_checkpoint_whole) {
    ck_assert(train("run", 2) && train("twin", 2));
    SmallRun small;
    START(&small, "run", .resume = true);
    small.samples_seen++;
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    bool saved = t4_run_save(small.run);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_fails(saved, "cannot write", CHECKPOINT, "File too large");
    small_run_close(&small);
    assert_same_runs("run", "twin");
    ck_assert_int_ne(access(scratch_path(CHECKPOINT ".partial"), F_OK), 0);
}

static void step_on_nan(SmallRun *small) {
    T4Scope scope = t4_scope_begin();
    t4_backward(t4_sum(t4_forward(small->net, t4_full(T4_SHAPE(2, 2), NAN))), small->adam);
    t4_step(small->adam);
    t4_scope_end(scope);
    t4_synchronize();
    t4_run_step(small->run);
}

TEST(twenty_skipped_steps_stop_the_run_and_the_good_checkpoint_stays) {
    ck_assert(train("run", 2) && train("twin", 2));
    SmallRun small;
    START(&small, "run", .resume = true, .save_seconds = 0);
    for (int i = 0; i < 19; i++)
        step_on_nan(&small);
    ck_assert_int_eq(t4_skipped_count(small.adam), 19);
    ck_assert_ptr_null(t4_error());
    step_on_nan(&small);
    assert_fails(t4_run_save(small.run), "20", "finite");
    t4_fill(t4_tensor_at(small.net, "0.bias"), INFINITY);
    assert_fails(t4_run_save(small.run), "net.0.bias is not finite");
    ck_assert_ptr_nonnull(strstr(read_log(), "steps skipped so far"));
    small_run_close(&small);
    assert_same_runs("run", "twin");
}

TEST(a_checkpoint_of_version_1_still_resumes) {
    write_bytes(CHECKPOINT, read_bytes(VERSION_1_CHECKPOINT));
    SmallRun small;
    ck_assert_msg(START(&small, "run", .resume = true), "%s", t4_error());
    T4LoaderPosition position = t4_loader_position(small.loader);
    ck_assert(t4_run_steps(small.run) == 5 && t4_step_count(small.adam) == 5);
    ck_assert(position.seed == 1 && position.epoch == 1 && position.offset == 8);
    ck_assert_int_eq(small.samples_seen, 18);
    ck_assert_double_eq(small.last_loss, 0.93439280986785889);
    small_run_train(&small, 8);
    ck_assert_double_eq_tol(small.last_loss, 0.719062, 1e-4);
    small_run_close(&small);
}

TEST(metrics_and_curves_keep_names_as_text) {
    T4Run *run = t4_run(scratch_path(""));
    assert_fails(t4_run_step(run), "t4_run_start");
    t4_run_start(run);
    t4_run_log(run, {"<b>\"R&D\"\x01", 1}, {"loss", NAN});
    t4_run_step(run);
    t4_run_log(run, {"<b>\"R&D\"\x01", 0.25});
    assert_fails(t4_run_log(run, {"step", 1}), "name of its own");
    ck_assert(t4_run_save(run));
    ck_assert_str_eq(read_text(t4_run_path(run, "metrics.%s", "jsonl")),
                     "{\"step\": 0, \"<b>\\\"R&D\\\"\\u0001\": 1.0, \"loss\": null}\n"
                     "{\"step\": 1, \"<b>\\\"R&D\\\"\\u0001\": 0.25}\n");
    const char *svg = read_text(scratch_path("curves.svg"));
    ck_assert(strstr(svg, ">&#60;b&#62;\"R&#38;D\"\\x01</text>") && strstr(svg, "M0 0h0L616 140'"));
    t4_run_free(run);
}

static void resume_and_save(void) {
    train("run", 1);
}

TEST(a_run_survives_failed_allocations) {
    ck_assert(train("run", 1) && train("twin", 1));
    assert_survives_failed_allocations(resume_and_save);
    assert_same_runs("run", "twin");
}
