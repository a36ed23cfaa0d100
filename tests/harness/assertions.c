// Assertions about tensors and errors. They report the line that called them.
#include "harness.h"

#include "tensor/memory.h"

#include <inttypes.h>
#include <string.h>

#define FAIL(site, format, ...) \
    _ck_assert_failed((site).file, (site).line, "", "%s " format, (site).expression, __VA_ARGS__)

static const char *error_text(void) {
    return t4_error() ? t4_error() : "no error";
}

void assert_shape_at(Site site, const Tensor4D *got, T4Shape want) {
    if (!got)
        FAIL(site, "is NULL: %s", error_text());
    if (!t4_same_shape(t4_shape(got), want))
        FAIL(site, "has shape %s, not %s", t4_shape_text(t4_shape(got)).text,
             t4_shape_text(want).text);
}

static void assert_comparable(Site site, const Tensor4D *got, const Tensor4D *want) {
    if (!want)
        FAIL(site, "is compared with NULL: %s", error_text());
    assert_shape_at(site, got, t4_shape(want));
}

void assert_close_at(Site site, const Tensor4D *got, const Tensor4D *want, double tolerance) {
    assert_comparable(site, got, want);
    const double *a = values_of(got), *b = values_of(want);
    int64_t count = t4_numel(want), worst = 0;
    double difference = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        difference += (a[i] - b[i]) * (a[i] - b[i]);
        norm += b[i] * b[i];
        if (isnan(a[i]) || fabs(a[i] - b[i]) > fabs(a[worst] - b[worst]))
            worst = i;
    }
    double scale = sqrt(norm) + 0.01 * sqrt((double)count);
    if (!isfinite(difference) || sqrt(difference) > tolerance * scale)
        FAIL(site, "%s is off by %.3g, more than %.3g; element %" PRId64 " is %.9g, not %.9g",
             t4_shape_text(t4_shape(got)).text, sqrt(difference) / scale, tolerance, worst,
             a[worst], b[worst]);
}

void assert_equal_at(Site site, const Tensor4D *got, const Tensor4D *want) {
    assert_comparable(site, got, want);
    const double *a = values_of(got), *b = values_of(want);
    for (int64_t i = 0, count = t4_numel(want); i < count; i++)
        if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i])))
            FAIL(site, "%s has %.17g as element %" PRId64 ", not %.17g",
                 t4_shape_text(t4_shape(got)).text, a[i], i, b[i]);
}

void assert_values_at(Site site, const Tensor4D *got, int count, const double *values) {
    if (!got || t4_numel(got) != count)
        FAIL(site, "has %" PRId64 " elements, not %d (%s)", t4_numel(got), count, error_text());
    Tensor4D *want = tensor_of(values, t4_shape(got), t4_dtype(got));
    assert_equal_at(site, got, want);
    t4_free(want);
}

void assert_error_at(Site site, bool failed, int count, const char *const *parts) {
    if (!failed || !t4_error())
        FAIL(site, "should fail with \"%s\", but %s", parts[0],
             failed ? "there is no error" : "succeeded");
    for (int i = 0; i < count; i++)
        if (!strstr(error_text(), parts[i]))
            FAIL(site, "gave \"%s\", which lacks \"%s\"", error_text(), parts[i]);
    t4_clear_error();
}

size_t bytes_in_use(void) {
    T4Device device = t4_current_device();
    return t4_memory(T4_CPU).in_use + (device == T4_CPU ? 0 : t4_memory(device).in_use);
}

void assert_survives_at(Site site, void (*work)(void)) {
    size_t before = bytes_in_use();
    for (int64_t successes = 0;; successes++) {
        describe_case("%s, with allocation %" PRId64 " failing", site.expression, successes);
        T4Scope scope = t4_scope_begin();
        t4_fail_allocation_after(successes);
        work();
        bool got_through = t4_fail_allocation_after(-1) >= 0;
        t4_scope_end(scope);
        if (bytes_in_use() > before)
            FAIL(site, "leaked %zu bytes (%s)", bytes_in_use() - before, error_text());
        if (got_through && successes == 0)
            FAIL(site, "allocates nothing (%s)", error_text());
        if (got_through)
            return;
        assert_error_at(site, true, T4_LIST(const char *, "out of", "memory"));
    }
}
