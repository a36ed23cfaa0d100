#include "cpu/kernels/fir_row.h"

// Hides where the pointer came from. Otherwise GCC keeps the offset of each pixel of a block in a
// register of its own, and runs out of them.
INLINE const vec *pixels_of(const RowTerms *terms, int64_t term, int64_t first) {
    const vec *pixels = terms->rows[term] + first;
    __asm__("" : "+r"(pixels));
    return pixels;
}

// ---- Any filter

// Every `out_step`th result from every `in_step`th pixel, with every `weight_step`th weight.
typedef struct {
    int64_t out_step, in_step, weight_step;
    int64_t first_weight, taps;
} Comb;

INLINE void comb_block(vec *out, int64_t input, const RowTerms *terms, Comb comb, int block) {
    vec sums[FIR_BLOCK] = {0};
    for (int64_t term = 0; term < terms->count; term++) {
        for (int64_t tap = 0; tap < comb.taps; tap++) {
            const vec *pixels = pixels_of(terms, term, input + tap);
            vec weight = splat(terms->weights[term][comb.first_weight + tap * comb.weight_step]);
            UNROLL
            for (int i = 0; i < block; i++)
                sums[i] += weight * pixels[i * comb.in_step];
        }
    }
    UNROLL
    for (int i = 0; i < block; i++)
        out[i * comb.out_step] = sums[i];
}

INLINE void comb_row(vec *out, int64_t count, int64_t input, const RowTerms *terms, Comb comb) {
    int64_t i = 0;
    for (; i + FIR_BLOCK <= count; i += FIR_BLOCK)
        comb_block(out + i * comb.out_step, input + i * comb.in_step, terms, comb, FIR_BLOCK);
    for (; i + 2 <= count; i += 2)
        comb_block(out + i * comb.out_step, input + i * comb.in_step, terms, comb, 2);
    if (i < count)
        comb_block(out + i * comb.out_step, input + i * comb.in_step, terms, comb, 1);
}

void VARIANT(blend_rows)(vec *out, int64_t width, const RowTerms *terms) {
    comb_row(out, width, 0, terms, (Comb){.out_step = 1, .in_step = 1, .taps = 1});
}

// Results that are `up` apart share their taps.
static void filter_by_phases(vec *out, const T4FirAxis *axis, const RowTerms *terms) {
    for (int64_t phase = 0; phase < t4_min(axis->up, axis->out); phase++) {
        T4FirStart start = t4_fir_start(axis, phase);
        Comb comb = {axis->up, axis->down, axis->up, start.tap,
                     t4_ceil_div(axis->taps - start.tap, axis->up)};
        comb_row(out + phase, t4_ceil_div(axis->out - phase, axis->up), start.input, terms, comb);
    }
}

// ---- Common filters, unrolled so that a block of results loads each pixel once

// Symmetries of filters with several sets of weights. Each turns half of the multiplications into
// additions.
typedef enum {
    ANY,
    MIRRORED,  // as choose_row_filter() is told
    SYMMETRIC, // each set reads the same in reverse; only for upsampling by 2
} Symmetry;

typedef struct {
    int up, down, taps;
    Symmetry symmetry;
} Form;

enum { SYMMETRIC_TAPS = 12, HALF = SYMMETRIC_TAPS / 2 };

INLINE void add_term(vec sums[FIR_BLOCK], const vec *row, const vec *mirror, const real *weights,
                     Form form) {
    // Two loops keep each within what the compiler unrolls.
    UNROLL
    for (int group = 0; group * form.up < FIR_BLOCK + (form.taps - 1) / form.down; group++) {
        UNROLL
        for (int input = group * form.down; input < (group + 1) * form.down; input++) {
            vec pixel = form.symmetry == MIRRORED ? row[input] + mirror[input] : row[input];
            UNROLL
            for (int i = 0; i < FIR_BLOCK; i++) {
                int tap = input * form.up - i * form.down;
                if (tap >= 0 && tap < form.taps)
                    sums[i] += splat(weights[tap]) * pixel;
            }
        }
    }
}

// Two neighbouring results read the same pixels, one with the other's weights in reverse. So half
// of their sum needs only sums of pixels, and half of their difference only differences.
INLINE void add_doubling_term(vec sums[FIR_BLOCK], const vec *row, const real *weights) {
    UNROLL
    for (int i = 0; i < FIR_BLOCK; i += 2) {
        UNROLL
        for (int tap = 0; tap < HALF / 2; tap++) {
            vec left = row[i / 2 + tap], right = row[i / 2 + HALF - 1 - tap];
            sums[i] += splat(weights[2 * tap]) * (left + right);
            sums[i + 1] += splat(weights[2 * tap + 1]) * (left - right);
        }
    }
}

static void to_sums_and_differences(real *weights, int64_t sets) {
    for (int64_t set = 0; set < sets; set++, weights += SYMMETRIC_TAPS) {
        for (int tap = 0; tap < HALF; tap += 2) {
            real even = weights[tap], odd = weights[tap + 1];
            weights[tap] = (odd + even) / 2;
            weights[tap + 1] = (odd - even) / 2;
        }
    }
}

INLINE void filter_block(vec *out, int64_t input, const RowTerms *terms, Form form) {
    bool doubles = form.symmetry == SYMMETRIC, mirrored = form.symmetry == MIRRORED;
    vec sums[FIR_BLOCK] = {0};
    for (int64_t term = 0; term < (mirrored ? terms->count / 2 : terms->count); term++) {
        const vec *row = pixels_of(terms, term, input);
        const vec *mirror = mirrored ? pixels_of(terms, terms->count - 1 - term, input) : row;
        if (doubles)
            add_doubling_term(sums, row, terms->weights[term]);
        else
            add_term(sums, row, mirror, terms->weights[term], form);
    }
    UNROLL
    for (int i = 0; i < FIR_BLOCK; i += 2) {
        out[i] = doubles ? sums[i] + sums[i + 1] : sums[i];
        out[i + 1] = doubles ? sums[i] - sums[i + 1] : sums[i + 1];
    }
}

INLINE void filter_unrolled(vec *restrict out, const T4FirAxis *axis, const RowTerms *terms,
                            Form form) {
    // Blocks start on a result with this first tap, which may lie just before the row.
    int tap = form.symmetry == SYMMETRIC;
    int64_t width = axis->out;
    for (int64_t at = -((tap - axis->pad) & (form.up - 1)); at < width; at += FIR_BLOCK)
        filter_block(out + at, (at * form.down + tap - axis->pad) / form.up, terms, form);
    UNROLL
    for (int i = 1; i < form.up; i++)
        out[-i] = splat(0);
    UNROLL
    for (int i = 0; i < FIR_BLOCK - 1; i++)
        out[width + i] = splat(0);
}

// Blurs, wavelets and the filters of alias-free layers, the most particular first.
#define FORMS(X)           \
    X(1, 2, 12, MIRRORED)  \
    X(2, 1, 12, SYMMETRIC) \
    X(1, 1, 4, ANY)        \
    X(2, 1, 4, ANY)        \
    X(1, 2, 4, ANY)        \
    X(2, 1, 12, ANY)       \
    X(1, 2, 12, ANY)       \
    X(4, 1, 24, ANY)       \
    X(1, 4, 24, ANY)

#define FORM_FUNCTION(up, down, taps, symmetry)                                             \
    static void filter_##up##_##down##_##taps##_##symmetry(vec *out, const T4FirAxis *axis, \
                                                           const RowTerms *terms) {         \
        filter_unrolled(out, axis, terms, (Form){up, down, taps, symmetry});                \
    }
FORMS(FORM_FUNCTION)

#define FORM_ROW(up, down, taps, symmetry) \
    {{up, down, taps, symmetry}, filter_##up##_##down##_##taps##_##symmetry},

static bool are_symmetric(const real *weights, int64_t sets, int64_t taps) {
    for (int64_t set = 0; set < sets; set++, weights += taps)
        for (int64_t tap = 0; tap < taps / 2; tap++)
            if (weights[tap] != weights[taps - 1 - tap])
                return false;
    return true;
}

RowFilter *VARIANT(choose_row_filter)(const T4FirAxis *axis, real *weights, int64_t sets,
                                      bool mirrored) {
    static const struct {
        Form form;
        RowFilter *filter;
    } UNROLLED[] = {FORMS(FORM_ROW)};
    // Double precision is for checking, and not worth the code.
    size_t count = BY_PRECISION(sizeof UNROLLED / sizeof *UNROLLED, 0);
    const bool holds[] = {[ANY] = true,
                          [MIRRORED] = mirrored,
                          [SYMMETRIC] = sets > 1 && are_symmetric(weights, sets, axis->taps)};
    for (size_t i = 0; i < count; i++) {
        Form form = UNROLLED[i].form;
        if (form.up != axis->up || form.down != axis->down || form.taps != axis->taps ||
            !holds[form.symmetry])
            continue;
        if (form.symmetry == SYMMETRIC)
            to_sums_and_differences(weights, sets);
        return UNROLLED[i].filter;
    }
    return filter_by_phases;
}
