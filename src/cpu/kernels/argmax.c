// The position of each row's maximum. Vectors run along a long row, or else across rows: short rows
// that lie one after another are transposed for that.
#include "cpu/kernels/copy.h"

#include <string.h>

enum { STRIP_VECTORS = 4, STRIP = STRIP_VECTORS * LANE_COUNT, FEW_CLASSES = 48 };

typedef struct {
    T4Rows rows;
    const real *in;
    int64_t *out;
} Job;

INLINE ivec is_nan(vec x) {
    return x != x; // NOLINT(misc-redundant-expression)
}

// For up to STRIP rows side by side, whose values are `stride` apart.
static void search_strip(int64_t *out, const real *in, int64_t stride, int64_t length,
                         int64_t rows) {
    vec tops[STRIP_VECTORS];
    ivec positions[STRIP_VECTORS] = {0};
    UNROLL
    for (int k = 0; k < STRIP_VECTORS; k++)
        tops[k] = splat(-INFINITY);
    for (lane_int i = 0; i < length; i++, in += stride) {
        UNROLL
        for (int k = 0; k < STRIP_VECTORS; k++) {
            if (k * LANES >= rows)
                continue;
            __builtin_prefetch(in + k * LANES + STRIP);
            vec values = load_lanes(in + k * LANES, rows - k * LANES);
            ivec stays = (values <= tops[k]) | is_nan(tops[k]);
            tops[k] = pick(stays, tops[k], values);
            positions[k] = (stays & positions[k]) | (~stays & i);
        }
    }
    lane_int found[STRIP];
    memcpy(found, positions, sizeof found);
#pragma omp simd
    for (int64_t row = 0; row < rows; row++)
        out[row] = found[row];
}

static void search_across(const void *arguments, T4Range range) {
    const Job job = *(const Job *)arguments;
    const int64_t length = job.rows.classes, inner = job.rows.inner;
    for (int64_t first = range.begin, rows = 0; first < range.end; first += rows) {
        rows = t4_min(t4_min(range.end - first, inner - first % inner), STRIP);
        search_strip(job.out + first, job.in + t4_row_start(job.rows, first), inner, length, rows);
    }
}

static void search_transposed(const void *arguments, T4Range range) {
    const Job job = *(const Job *)arguments;
    const int64_t length = job.rows.classes;
    vec tile[FEW_CLASSES * STRIP_VECTORS];
    for (int64_t first = range.begin; first < range.end; first += STRIP) {
        int64_t rows = t4_min(range.end - first, STRIP);
        transpose((real *)tile, STRIP, job.in + first * length, length, length, rows);
        search_strip(job.out + first, (real *)tile, STRIP, length, rows);
    }
}

// In every lane, and NaN if any value is. The row holds at least one vector.
INLINE vec top_of(const real *in, int64_t length) {
    vec top = load(in + length - LANES);
    ivec nans = is_nan(top);
    for (int64_t i = 0; i < length - LANES; i += LANES) {
        top = at_least(load(in + i), top);
        nans |= is_nan(load(in + i));
    }
    UNROLL
    for (int round = 0; round < LANE_HALVINGS; round++)
        top = at_least(zip_low(top, top), zip_high(top, top));
    return any_lane(nans) ? splat(NAN) : top;
}

// Finds each row's maximum, and then looks for it while the row is in the cache.
static void search_along(const void *arguments, T4Range range) {
    const Job job = *(const Job *)arguments;
    const int64_t length = job.rows.classes;
    for (int64_t row = range.begin; row < range.end; row++) {
        const real *in = job.in + row * length;
        vec top = top_of(in, length);
        for (int64_t next = 0;; next += LANES) {
            int64_t i = t4_min(next, length - LANES);
            ivec winners = (load(in + i) == top) | is_nan(load(in + i));
            if (any_lane(winners)) {
                job.out[row] =
                    i +
                    __builtin_ctz(bits_unless_greater(pick(winners, splat(0), splat(1)), splat(0)));
                break;
            }
        }
    }
}

void VARIANT(argmax)(Tensor4D *out, const Tensor4D *in, T4Rows rows) {
    void (*search)(const void *, T4Range) = search_across;
    if (rows.inner == 1)
        search = rows.classes <= FEW_CLASSES ? search_transposed : search_along;
    t4_parallel(t4_parts_for(rows.count, pass_cycles(t4_numel(in))), rows.count, search,
                &(Job){rows, in->data, out->data});
}
