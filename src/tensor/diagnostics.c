#include "tensor/diagnostics.h"

#include "tensor/backend.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ROWS = 256, MAX_NAME = 40 };

typedef struct {
    char name[MAX_NAME];
    int64_t calls;
    double seconds, bytes;
} Row;

static bool profiling, checking_finite;

static struct {
    pthread_mutex_t lock;
    Row rows[MAX_ROWS];
    int count;
} profile = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int slowest_first(const void *a, const void *b) {
    double first = ((const Row *)a)->seconds, second = ((const Row *)b)->seconds;
    return (first < second) - (first > second);
}

static void print_profile(void) {
    double total = 0;
    for (int i = 0; i < profile.count; i++)
        total += profile.rows[i].seconds;
    qsort(profile.rows, profile.count, sizeof(Row), slowest_first);
    fprintf(stderr, "%-30s %9s %11s %6s %10s %12s\n", "operation", "calls", "total ms", "share",
            "us a call", "MB a result");
    for (const Row *row = profile.rows; row < profile.rows + profile.count; row++) {
        double calls = (double)row->calls;
        fprintf(stderr, "%-30s %9.0f %11.2f %5.1f%% %10.1f %12.3f\n", row->name, calls,
                1e3 * row->seconds, 100 * row->seconds / total, 1e6 * row->seconds / calls,
                row->bytes / calls / 1e6);
    }
    fprintf(stderr, "total %.2f ms; peak memory in tensors and workspaces %.1f MB\n", 1e3 * total,
            (double)t4_memory(t4_current_device()).peak / 1e6);
}

bool t4_switched_on(const char *variable) {
    const char *value = getenv(variable);
    return value && *value && strcmp(value, "0") != 0;
}

static void read_environment(void) {
    checking_finite = t4_switched_on("T4_CHECK_FINITE");
    profiling = t4_switched_on("T4_PROFILE") && atexit(print_profile) == 0;
}

// Once the table is full, its last row takes all further names.
static Row *row_named(const char *name) {
    for (int i = 0; i < profile.count; i++)
        if (strcmp(profile.rows[i].name, name) == 0)
            return &profile.rows[i];
    if (profile.count == MAX_ROWS)
        return &profile.rows[MAX_ROWS - 1];
    Row *row = &profile.rows[profile.count++];
    snprintf(row->name, MAX_NAME, "%s", profile.count == MAX_ROWS ? "(others)" : name);
    return row;
}

static void add_to_profile(const T4Call *call, int count, Tensor4D *const *results) {
    t4_synchronize();
    double seconds = omp_get_wtime() - call->start_time;
    char name[MAX_NAME];
    snprintf(name, MAX_NAME, "%s%s", call->name, call->backward ? " backward" : "");

    pthread_mutex_lock(&profile.lock);
    Row *row = row_named(name);
    row->calls++;
    row->seconds += seconds;
    for (int i = 0; i < count; i++)
        if (results[i])
            row->bytes += (double)(t4_numel(results[i]) * t4_dtype_size(results[i]->dtype));
    pthread_mutex_unlock(&profile.lock);
}

// x - x is 0 for finite values and NaN for all others, so one sum tells.
static void check_finite(const Tensor4D *result) {
    if (!result || !t4_is_float(result->dtype) || t4_numel(result) == 0)
        return;
    T4Scope scope = t4_scope_begin();
    Tensor4D *values = t4_copy_as(result, t4_order_of(result), t4_compute_dtype(result->dtype));
    T4Shape ones = {result->shape.rank, {1, 1, 1, 1, 1, 1}};
    Tensor4D *sum = values ? t4_empty(ones, values->dtype, values->device) : NULL;
    T4Map subtract = {.kind = T4_MAP_COMBINE, .formula = T4_SUB};
    if (sum && t4_map_into(values, subtract, values, values, NULL)) {
        t4_kernels(values)->reduce(sum, values, T4_REDUCE_SUM);
        if (t4_item(sum) != 0)
            t4_fail("its result %s holds NaN or infinity", T4_DIMS(result));
    }
    t4_scope_end(scope);
}

void t4_diagnose_begin(T4Call *call) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    if (profiling)
        call->start_time = omp_get_wtime();
}

void t4_diagnose_end(const T4Call *call, int count, Tensor4D *const *results) {
    if (profiling)
        add_to_profile(call, count, results);
    for (int i = 0; checking_finite && i < count && !t4_error(); i++)
        check_finite(results[i]);
}
