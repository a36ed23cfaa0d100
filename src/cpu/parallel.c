#include "cpu/parallel.h"

#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Waking a thread and moving its data to another core's cache cost about this much.
static const double CYCLES_WORTH_A_THREAD = 6000;

enum { MAX_PATH = 4096 };

static int default_threads;
static _Thread_local int chosen_threads;

// ---- The cgroup's CPU quota, which OpenMP does not know of

// The first two numbers in a file; 0 for those that are missing or, like "max", no number.
static void read_numbers(const char *folder, const char *name, double numbers[2]) {
    char path[2 * MAX_PATH], line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    char *rest = NULL;
    numbers[0] = strtod(line, &rest);
    numbers[1] = strtod(rest, NULL);
}

static double quota_in(const char *folder) {
    double version_2[2], quota[2], period[2];
    read_numbers(folder, "cpu.max", version_2);
    if (version_2[0] > 0 && version_2[1] > 0)
        return version_2[0] / version_2[1];
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? quota[0] / period[0] : INFINITY;
}

// Any ancestor may set the limit.
static double tightest_quota(const char *mount, const char *group) {
    char folder[MAX_PATH];
    snprintf(folder, sizeof folder, "%s%s", mount, group);
    double cores = quota_in(folder);
    for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
        *slash = '\0';
        cores = fmin(cores, quota_in(folder));
    }
    return cores;
}

// Lines are "0::GROUP" in cgroup version 2, and "N:cpu,cpuacct:GROUP" in version 1.
static double cores_allowed(void) {
    double cores = INFINITY;
    FILE *file = fopen("/proc/self/cgroup", "re");
    for (char line[MAX_PATH / 2]; file && fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/');
        if (group && strncmp(line, "0::", 3) == 0)
            cores = fmin(cores, tightest_quota("/sys/fs/cgroup", group));
        else if (group && (strstr(line, ":cpu,") || strstr(line, ":cpu:")))
            cores = fmin(cores, tightest_quota("/sys/fs/cgroup/cpu", group));
    }
    if (file)
        fclose(file);
    return cores;
}

static void choose_default_threads(void) {
    double cores = getenv("OMP_NUM_THREADS") ? INFINITY : floor(cores_allowed());
    default_threads = (int)fmax(1, fmin(omp_get_max_threads(), cores));
}

int t4_threads(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (chosen_threads > 0)
        return chosen_threads;
    pthread_once(&once, choose_default_threads);
    return default_threads;
}

void t4_set_threads(int count) {
    chosen_threads = count;
}

// ---- Running

int t4_parts_for(int64_t units, double cycles) {
    double parts = fmin(cycles / CYCLES_WORTH_A_THREAD, (double)t4_min(units, t4_threads()));
    return parts < 1 ? 1 : (int)parts;
}

T4Range t4_range_of(int part, int parts, int64_t units) {
    int64_t share = units / parts, extra = units % parts;
    int64_t begin = part * share + t4_min(part, extra);
    return (T4Range){part, begin, begin + share + (part < extra)};
}

void t4_parallel(int parts, int64_t units, void (*task)(const void *job, T4Range range),
                 const void *job) {
    if (parts == 1) {
        task(job, (T4Range){0, 0, units});
        return;
    }
    // Always the whole team: libgomp ends and restarts threads whenever the team's size changes.
#pragma omp parallel for schedule(static, 1) num_threads(t4_threads())
    for (int part = 0; part < parts; part++)
        task(job, t4_range_of(part, parts, units));
}
