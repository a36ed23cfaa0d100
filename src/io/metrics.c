// A run's metrics, as lines of JSON.
#include "io/run.h"
#include "tensor/memory.h"
#include "tensor/thread.h"
#include "tensor4d/dist.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

// JSON has no NaN or infinity, so those become null.
static json_t *line_of(const T4Run *run, int count, const T4Metric *metrics) {
    json_t *line = json_pack("{s:I}", "step", (json_int_t)run->steps);
    for (const T4Metric *metric = metrics; metric < metrics + count; metric++) {
        json_t *value = isfinite(metric->value) ? json_real(metric->value) : json_null();
        bool taken = json_object_get(line, metric->name) != NULL;
        if (json_object_set_new(line, metric->name, value) != 0 || taken) {
            json_decref(line);
            return t4_fail("run: a metric needs a name of its own in UTF-8, other than \"step\"");
        }
    }
    return line;
}

static bool append_line(const T4Run *run, int count, const T4Metric *metrics) {
    T4Path path = t4_path(run->folder, T4_METRICS_FILE);
    FILE *stream = fopen(path.text, "ae");
    if (!stream)
        return t4_fail_on_file("write", path.text);
    t4_write_json_line(stream, line_of(run, count, metrics));
    bool failed = ferror(stream);
    if (fclose(stream) != 0 || failed)
        t4_fail_on_file("write", path.text);
    return !t4_error();
}

bool t4_run_log_with(T4Run *run, int count, const T4Metric *metrics) {
    T4Metric *means =
        t4_run_is_going(run) && t4_given(metrics) ? t4_allocate(count, sizeof *means) : NULL;
    for (int i = 0; means && i < count; i++)
        means[i] = (T4Metric){metrics[i].name, t4_dist_mean_of(metrics[i].value)};
    bool done = !t4_error() && (!t4_run_writes(run) || append_line(run, count, means));
    t4_deallocate(means);
    return done;
}

bool t4_create_metrics(const T4Run *run) {
    T4Path path = t4_path(run->folder, T4_METRICS_FILE);
    FILE *stream = fopen(path.text, "ae");
    return (stream && fclose(stream) == 0) || t4_fail_on_file("write", path.text);
}

static bool is_longer_than(T4Path path, int64_t bytes) {
    struct stat status;
    return stat(path.text, &status) == 0 && status.st_size > bytes;
}

bool t4_has_metrics(const T4Run *run) {
    return is_longer_than(t4_path(run->folder, T4_METRICS_FILE), 0);
}

bool t4_sync_metrics(T4Run *run) {
    T4Path path = t4_path(run->folder, T4_METRICS_FILE);
    run->metrics_bytes = 0;
    int descriptor = t4_open_regular(path.text, &run->metrics_bytes);
    if (descriptor < 0)
        return errno == ENOENT || t4_fail_on_file("open", path.text);
    bool done = fsync(descriptor) == 0 || t4_fail_on_file("write", path.text);
    close(descriptor);
    return done;
}

bool t4_rewind_metrics(const T4Run *run) {
    T4Path path = t4_path(run->folder, T4_METRICS_FILE);
    if (!is_longer_than(path, run->metrics_bytes))
        return true;
    return truncate(path.text, run->metrics_bytes) == 0 || t4_fail_on_file("write", path.text);
}
