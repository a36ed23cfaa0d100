#include "cpu/kernels/fir_filter.h"

// ---- Gates

INLINE vec through_gate(vec value, Bits *leaks, real slope, GateKind kind) {
    if (kind == NO_GATE)
        return value;
    if (kind == REPLAYING)
        return pick_by_bits(*leaks, value * slope, value);
    *leaks = bits_unless_greater(value, splat(0));
    // Only AVX-512 picks by bits at no cost.
    return VEC_BYTES == 64 ? pick_by_bits(*leaks, value * slope, value)
                           : pick(value > 0, value, value * slope);
}

// For the filters that do not apply it in their registers.
static void gate_line(Line line, int64_t count, Gate *gate, int64_t column) {
    for (int64_t i = 0; gate && i < count; i++, line = skip(line, 1))
        *line.first = through_gate(*line.first, &gate->leaks[column][i], gate->slope, gate->kind);
}

// ---- Any filter

enum { COMB_BLOCK = 8 };

// The taps that some results share: `rows` in each of `columns`, with the steps between them.
typedef struct {
    int64_t rows, row_step, row_weight_step;
    int64_t columns, column_step, column_weight_step;
    const real *weights;
} Comb;

INLINE void comb_block(Line out, Line in, const Comb *comb, int block) {
    vec sums[COMB_BLOCK] = {0};
    for (int64_t column = 0; column < comb->columns; column++) {
        const vec *pixels = in.first + column * comb->column_step;
        const real *weights = comb->weights + column * comb->column_weight_step;
        for (int64_t row = 0; row < comb->rows; row++, pixels += comb->row_step) {
            UNROLL
            for (int i = 0; i < block; i++)
                sums[i] += weights[row * comb->row_weight_step] * pixels[i * in.step];
        }
    }
    UNROLL
    for (int i = 0; i < block; i++)
        out.first[i * out.step] = sums[i];
}

// Results that are `up` apart share their taps. `comb` brings the columns and their weights.
static void comb_line(const T4FirAxis *axis, Line out, Line in, Span results, Comb comb) {
    const real *weights = comb.weights;
    int64_t first_input = t4_fir_start(axis, results.begin).input;
    comb.row_step = in.step;
    comb.row_weight_step = axis->up;
    for (int64_t phase = 0; phase < t4_min(axis->up, length_of(results)); phase++) {
        T4FirStart start = t4_fir_start(axis, results.begin + phase);
        comb.rows = t4_ceil_div(t4_max(axis->taps - start.tap, 0), axis->up);
        comb.weights = weights + t4_min(start.tap, axis->taps);
        Line to = {skip(out, phase).first, out.step * axis->up};
        Line from = {skip(in, start.input - first_input).first, in.step * axis->down};
        int64_t i = 0, count = t4_ceil_div(length_of(results) - phase, axis->up);
        for (; i + COMB_BLOCK <= count; i += COMB_BLOCK)
            comb_block(skip(to, i), skip(from, i), &comb, COMB_BLOCK);
        for (; i + 2 <= count; i += 2)
            comb_block(skip(to, i), skip(from, i), &comb, 2);
        if (i < count)
            comb_block(skip(to, i), skip(from, i), &comb, 1);
    }
}

static void filter_any_line(const Pass *pass, Line out, Line in, Span results, Gate *gate) {
    comb_line(&pass->axis, out, in, results, (Comb){.columns = 1, .weights = pass->weights});
    gate_line(out, length_of(results), gate, 0);
}

static void filter_any_grid(const Filter *filter, const Grid *out, const Grid *in, Gate *gate) {
    const T4FirAxis *across = &filter->x.axis, *along = &filter->y.axis;
    for (int64_t x = out->x.begin; x < out->x.end; x++) {
        T4FirStart start = t4_fir_start(across, x);
        Comb comb = {.columns = t4_ceil_div(t4_max(across->taps - start.tap, 0), across->up),
                     .column_step = in->x_step,
                     .column_weight_step = across->up * along->taps,
                     .weights = filter->x.weights + t4_min(start.tap, across->taps) * along->taps};
        comb_line(along, column_of(out, x), column_of(in, start.input), out->y, comb);
        gate_line(column_of(out, x), length_of(out->y), gate, x - out->x.begin);
    }
}

// ---- Six taps for each factor of resampling, as in alias-free layers and wavelets
//
// A symmetric filter turns half of its multiplications into additions, for which some processors
// have units of their own. Downsampling adds the two pixels that share a weight. In upsampling two
// results read the same pixels, one with the other's weights in reverse: half of their sum needs
// only sums of pixels, and half of their difference only differences.

enum { TAPS = 6, HALF = TAPS / 2, WIDEST = 4 * TAPS };

typedef struct {
    int up, down;
    bool symmetric;
} Form;

// Rewrites the first half of a symmetric upsampling filter into the weights of sums and
// differences.
static void fold_phases(real *weights, int64_t step, int64_t up) {
    for (int64_t first = 0; first < HALF * up; first += up) {
        for (int64_t phase = 0; phase < up / 2; phase++) {
            real *late = weights + (first + phase) * step;
            real *early = weights + (first + up - 1 - phase) * step;
            real of_sum = (*early + *late) / 2;
            *early = (*early - *late) / 2;
            *late = of_sum;
        }
    }
}

INLINE void upsample_window(vec *out, const vec *pixels, const real *weights, Form form) {
    const int phases = form.symmetric ? form.up / 2 : form.up, terms = form.symmetric ? HALF : TAPS;
    UNROLL
    for (int early = 0; early < phases; early++) {
        int late = form.up - 1 - early;
        vec sum = splat((real)-0.0), difference = sum; // adding to -0 compiles to nothing
        UNROLL
        for (int i = 0; i < terms; i++) {
            vec left = pixels[i], right = pixels[TAPS - 1 - i];
            if (form.symmetric) {
                sum += weights[i * form.up + early] * (left + right);
                difference += weights[i * form.up + late] * (left - right);
            } else {
                sum += weights[i * form.up + late] * left;
            }
        }
        out[early] = sum + difference;
        if (form.symmetric)
            out[late] = sum - difference;
    }
}

INLINE void downsample_window(vec *out, const vec *pixels, const real *weights, Form form) {
    const int taps = TAPS * form.down, terms = form.symmetric ? taps / 2 : taps;
    vec sum = splat((real)-0.0);
    UNROLL
    for (int i = 0; i < terms; i++)
        sum += weights[i] * (form.symmetric ? pixels[i] + pixels[taps - 1 - i] : pixels[i]);
    *out = sum;
}

// The window stays in registers as it slides, so each pixel is loaded once. It is a ring, which
// comes round after TAPS steps.
INLINE void slide(const Pass *pass, Line out, Line in, int64_t steps, Form form, Gate *gate,
                  GateKind kind) {
    const real slope = kind == NO_GATE ? 1 : gate->slope;
    Bits *leaks = kind == NO_GATE ? NULL : gate->leaks[0];
    const int size = TAPS * form.down;
    vec ring[WIDEST], window[WIDEST], results[4];
    real weights[WIDEST];
    UNROLL
    for (int i = 0; i < size * form.up; i++)
        weights[i] = pass->weights[i];
    UNROLL
    for (int i = 0; i < size - form.down; i++, in = skip(in, 1))
        ring[i] = *in.first;
    for (; steps > 0; steps -= TAPS) {
        UNROLL
        for (int step = 0; step < TAPS; step++) {
            if (step == steps)
                return;
            const int oldest = step * form.down;
            UNROLL
            for (int i = size - form.down; i < size; i++, in = skip(in, 1))
                ring[(oldest + i) % size] = *in.first;
            UNROLL
            for (int i = 0; i < size; i++)
                window[i] = ring[(oldest + i) % size];
            if (form.up > 1)
                upsample_window(results, window, weights, form);
            else
                downsample_window(results, window, weights, form);
            UNROLL
            for (int i = 0; i < form.up; i++, out = skip(out, 1))
                *out.first =
                    kind == NO_GATE ? results[i] : through_gate(results[i], leaks++, slope, kind);
        }
    }
}

INLINE void slide_gated(const Pass *pass, Line out, Line in, Span results, Gate *gate, Form form) {
    int64_t steps = length_of(results) / form.up;
    if (form.up == 1 || !gate)
        slide(pass, out, in, steps, form, NULL, NO_GATE);
    else if (gate->kind == NOTING)
        slide(pass, out, in, steps, form, gate, NOTING);
    else
        slide(pass, out, in, steps, form, gate, REPLAYING);
}

#define FORMS(X) \
    X(2, 1, true) X(1, 2, true) X(4, 1, true) X(1, 4, true) X(2, 1, false) X(1, 2, false)

#define DEFINE_SLIDE(up, down, symmetric)                                              \
    static void slide_##up##_##down##_##symmetric(const Pass *pass, Line out, Line in, \
                                                  Span results, Gate *gate) {          \
        slide_gated(pass, out, in, results, gate, (Form){up, down, symmetric});        \
    }
FORMS(DEFINE_SLIDE)

// ---- The same with a factor of 2 along both axes, and symmetric along both: radial filters

enum { SIDE = 2 * TAPS, HALVED = VEC_REGISTERS / 4, DOUBLED = VEC_REGISTERS / 5 };

// Hides where a pointer came from. Otherwise GCC keeps the offset of each pixel of a block in a
// register of its own, and runs out of them.
INLINE const vec *opaque(const vec *pixels) {
    __asm__("" : "+r"(pixels));
    return pixels;
}

INLINE void halve_block(vec *out, const vec *in, int64_t x_step, const real *weights) {
    vec sums[HALVED] = {0};
    for (int64_t x = 0; x < TAPS; x++, weights += SIDE) {
        const vec *left = opaque(in + x * x_step), *right = opaque(in + (SIDE - 1 - x) * x_step);
        vec pixels[2 * HALVED + SIDE];
        UNROLL
        for (int y = 0; y < SIDE - 2; y++)
            pixels[y] = left[y] + right[y];
        UNROLL
        for (int i = 0; i < HALVED; i++) {
            int last = 2 * i + SIDE - 1;
            pixels[last - 1] = left[last - 1] + right[last - 1];
            pixels[last] = left[last] + right[last];
            UNROLL
            for (int y = 0; y < TAPS; y++)
                sums[i] += weights[y] * (pixels[2 * i + y] + pixels[last - y]);
        }
    }
    UNROLL
    for (int i = 0; i < HALVED; i++)
        out[i] = sums[i];
}

// Going sideways, a block finds all but two of its columns in the first-level cache.
static void halve_grid(const Filter *filter, const Grid *out, const Grid *in, Gate *gate) {
    (void)gate;
    for (int64_t y = 0; y < length_of(out->y); y += HALVED)
        for (int64_t x = 0; x < length_of(out->x); x++)
            halve_block(out->first + x * out->x_step + y, in->first + 2 * (x * in->x_step + y),
                        in->x_step, filter->x.weights);
}

// Half of the sum of two columns of results, or half of their difference.
INLINE void double_halfway(vec results[2 * DOUBLED], const vec *in, int64_t x_step,
                           const real *weights, bool of_differences) {
    vec sums[DOUBLED] = {0}, differences[DOUBLED] = {0};
    for (int64_t x = 0; x < HALF; x++, weights += 2 * SIDE) {
        const vec *left = opaque(in + x * x_step), *right = opaque(in + (TAPS - 1 - x) * x_step);
        vec pixels[DOUBLED + TAPS - 1];
        UNROLL
        for (int y = 0; y < DOUBLED + TAPS - 1; y++)
            pixels[y] = of_differences ? left[y] - right[y] : left[y] + right[y];
        UNROLL
        for (int i = 0; i < DOUBLED; i++) {
            UNROLL
            for (int y = 0; y < HALF; y++) {
                vec upper = pixels[i + y], lower = pixels[i + TAPS - 1 - y];
                sums[i] += weights[2 * y] * (upper + lower);
                differences[i] += weights[2 * y + 1] * (upper - lower);
            }
        }
    }
    UNROLL
    for (int i = 0; i < DOUBLED; i++) {
        results[2 * i] = sums[i] + differences[i];
        results[2 * i + 1] = sums[i] - differences[i];
    }
}

INLINE void double_block(vec *left, vec *right, const Grid *in, const vec *pixels,
                         const real *weights, Gate *gate, int64_t y, GateKind kind) {
    vec differences[2 * DOUBLED];
    double_halfway(left, pixels, in->x_step, weights, false);
    double_halfway(differences, pixels, in->x_step, weights + SIDE, true);
    const real slope = kind == NO_GATE ? 1 : gate->slope;
    UNROLL
    for (int i = 0; i < 2 * DOUBLED; i++) {
        vec first = left[i] + differences[i], second = left[i] - differences[i];
        left[i] =
            kind == NO_GATE ? first : through_gate(first, &gate->leaks[0][y + i], slope, kind);
        right[i] =
            kind == NO_GATE ? second : through_gate(second, &gate->leaks[1][y + i], slope, kind);
    }
}

// Alias-free layers upsample with such a filter only in their gradient.
static void double_grid(const Filter *filter, const Grid *out, const Grid *in, Gate *gate) {
    bool replays = gate && gate->kind == REPLAYING;
    for (int64_t x = 0; x < length_of(out->x); x += 2) {
        for (int64_t y = 0; y < length_of(out->y); y += 2 * DOUBLED) {
            const vec *pixels = in->first + x / 2 * in->x_step + y / 2;
            vec *left = out->first + x * out->x_step + y, *right = left + out->x_step;
            if (replays)
                double_block(left, right, in, pixels, filter->x.weights, gate, y, REPLAYING);
            else
                double_block(left, right, in, pixels, filter->x.weights, NULL, y, NO_GATE);
        }
    }
    for (int64_t x = 0; !replays && x < length_of(out->x); x++)
        gate_line(column_of(out, out->x.begin + x), length_of(out->y), gate, x);
}

// ---- Choosing

// Double precision is for checking, and not worth the code.
static const bool UNROLLS = BY_PRECISION(true, false);

static bool has_form(const T4FirAxis *axis, int64_t up, int64_t down) {
    return UNROLLS && axis->up == up && axis->down == down && axis->taps == TAPS * up * down;
}

static bool is_symmetric(const real *weights, int64_t count) {
    for (int64_t i = 0; i < count / 2; i++)
        if (weights[i] != weights[count - 1 - i])
            return false;
    return true;
}

static Pass new_pass(const T4FirAxis *axis, real *weights) {
#define SLIDE_ROW(up, down, symmetric) {{up, down, symmetric}, slide_##up##_##down##_##symmetric},
    static const struct {
        Form form;
        void (*run)(const Pass *pass, Line out, Line in, Span results, Gate *gate);
    } SLIDES[] = {FORMS(SLIDE_ROW)};
    for (size_t i = 0; i < sizeof SLIDES / sizeof *SLIDES; i++) {
        Form form = SLIDES[i].form;
        if (!has_form(axis, form.up, form.down) ||
            (form.symmetric && !is_symmetric(weights, axis->taps)))
            continue;
        if (form.symmetric)
            fold_phases(weights, 1, form.up);
        return (Pass){*axis, form.up, weights, SLIDES[i].run};
    }
    return (Pass){*axis, 1, weights, filter_any_line};
}

static bool is_radial(const T4Fir *fir, const real *weights, int64_t up, int64_t down) {
    bool radial = has_form(&fir->x, up, down) && has_form(&fir->y, up, down) &&
                  is_symmetric(weights, (int64_t)SIDE * SIDE);
    for (int64_t x = 0; radial && x < TAPS; x++)
        radial = is_symmetric(weights + x * SIDE, SIDE);
    return radial;
}

// The weights are [x.taps, y.taps].
static Filter new_grid_filter(const T4Fir *fir, real *weights) {
    if (is_radial(fir, weights, 1, 2))
        return (Filter){{fir->x, 1, .weights = weights}, {fir->y, .block = HALVED}, halve_grid};
    if (!is_radial(fir, weights, 2, 1))
        return (Filter){{fir->x, 1, .weights = weights}, {fir->y, .block = 1}, filter_any_grid};
    for (int64_t i = 0; i < TAPS; i++)
        fold_phases(weights + i * SIDE, 1, 2);
    for (int64_t i = 0; i < TAPS; i++)
        fold_phases(weights + i, SIDE, 2);
    return (Filter){
        {fir->x, 2, .weights = weights}, {fir->y, .block = 2 * (int64_t)DOUBLED}, double_grid};
}

Filter new_filter(const T4Fir *fir, real *weights) {
    const real *values = values_of(fir->filter);
    int64_t count = t4_numel(fir->filter), height = count / fir->x.taps;
    T4FirAxis all_taps = {.taps = count}; // reversing both axes reverses the whole array
    for (int64_t i = 0; i < count; i++) {
        int64_t tap = i % height * fir->x.taps + i / height;
        weights[count + i] = values[t4_fir_filter_index(&all_taps, fir->flip, tap)];
        weights[i] = (real)(weights[count + i] * fir->gain);
    }
    if (fir->filter->shape.rank == 2)
        return new_grid_filter(fir, weights);
    return (Filter){.x = new_pass(&fir->x, weights), .y = new_pass(&fir->y, weights + count)};
}
