#include "cpu/kernels/fir_row.h"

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
            const vec *pixels = terms->rows[term] + input + tap;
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

typedef struct {
    int up, down, taps;
    bool mirrored;
} Form;

INLINE void add_term(vec sums[FIR_BLOCK], const vec *row, const vec *mirror, const real *weights,
                     Form form) {
    // Two loops keep each within what the compiler unrolls.
    UNROLL
    for (int group = 0; group * form.up < FIR_BLOCK + (form.taps - 1) / form.down; group++) {
        UNROLL
        for (int input = group * form.down; input < (group + 1) * form.down; input++) {
            vec pixel = form.mirrored ? row[input] + mirror[input] : row[input];
            UNROLL
            for (int i = 0; i < FIR_BLOCK; i++) {
                int tap = input * form.up - i * form.down;
                if (tap >= 0 && tap < form.taps)
                    sums[i] += splat(weights[tap]) * pixel;
            }
        }
    }
}

INLINE void filter_unrolled(vec *restrict out, const T4FirAxis *axis, const RowTerms *terms,
                            Form form) {
    // Blocks start on a result whose first tap meets a pixel, which may be just before the row.
    int64_t first = -(-axis->pad & (form.up - 1)), width = axis->out, at = first;
    int64_t count = form.mirrored ? terms->count / 2 : terms->count;
    for (; at < width; at += FIR_BLOCK) {
        int64_t input = (at * form.down - axis->pad) / form.up;
        vec sums[FIR_BLOCK] = {0};
        for (int64_t term = 0; term < count; term++)
            add_term(sums, terms->rows[term] + input, terms->rows[terms->count - 1 - term] + input,
                     terms->weights[term], form);
        UNROLL
        for (int i = 0; i < FIR_BLOCK; i++)
            out[at + i] = sums[i];
    }
    UNROLL
    for (int i = 1; i < form.up; i++)
        out[-i] = splat(0);
    UNROLL
    for (int i = 0; i < FIR_BLOCK - 1; i++)
        out[width + i] = splat(0);
}

// Blurs and wavelets, and the filters of alias-free layers. Mirrored forms come first.
#define FORMS(X)       \
    X(1, 2, 12, true)  \
    X(1, 1, 4, false)  \
    X(2, 1, 4, false)  \
    X(1, 2, 4, false)  \
    X(2, 1, 12, false) \
    X(1, 2, 12, false) \
    X(4, 1, 24, false) \
    X(1, 4, 24, false)

#define FORM_FUNCTION(up, down, taps, mirrored)                                             \
    static void filter_##up##_##down##_##taps##_##mirrored(vec *out, const T4FirAxis *axis, \
                                                           const RowTerms *terms) {         \
        filter_unrolled(out, axis, terms, (Form){up, down, taps, mirrored});                \
    }
FORMS(FORM_FUNCTION)

#define FORM_ROW(up, down, taps, mirrored) \
    {{up, down, taps, mirrored}, filter_##up##_##down##_##taps##_##mirrored},

RowFilter *VARIANT(choose_row_filter)(const T4FirAxis *axis, bool mirrored) {
    static const struct {
        Form form;
        RowFilter *filter;
    } UNROLLED[] = {FORMS(FORM_ROW)};
    // Double precision is for checking, and not worth the code.
    size_t count = BY_PRECISION(sizeof UNROLLED / sizeof *UNROLLED, 0);
    for (size_t i = 0; i < count; i++) {
        Form form = UNROLLED[i].form;
        if (form.up == axis->up && form.down == axis->down && form.taps == axis->taps &&
            (mirrored || !form.mirrored))
            return UNROLLED[i].filter;
    }
    return filter_by_phases;
}
