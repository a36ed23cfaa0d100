// Each column of a group's signs holds a bit for each plane and row that leaks, and then as many
// for those that were clamped. Clamping is rare, and so has loops of its own.
#include "cpu/kernels/fir_signs.h"

#include "cpu/kernels/lookahead.h"
#include "cpu/kernels/vector_math.h"

#include <string.h>

static const Bits NONE[TALLEST_COLUMN];

static Bits *leaks_at(const FineColumn *column, int64_t y) {
    const T4Fir *up = &column->chain->up;
    Bits *signs = column->chain->signs->data;
    return signs + 2 * (column->planes->group * up->x.out + column->x) * up->y.out + y;
}

static Bits *clamps_at(const FineColumn *column, int64_t y) {
    return leaks_at(column, y) + column->chain->up.y.out;
}

static int shift_of(const FineColumn *column) {
    return LANES < GROUP ? column->planes->shift : 0;
}

void recall_leaks(const FineColumn *column) {
    const Bits *leaks = leaks_at(column, column->inside.begin);
    int64_t count = length_of(column->inside);
    enum { COLUMNS_AHEAD = 4, CACHE_LINE = 64 };
    int64_t half_column = column->chain->up.y.out * (int64_t)sizeof(Bits);
    for (int64_t at = 0; at < count * (int64_t)sizeof(Bits); at += CACHE_LINE) {
        __builtin_prefetch(address_beyond(leaks, 2 * half_column * COLUMNS_AHEAD + at));
        __builtin_prefetch(
            address_beyond(leaks, 2 * half_column * COLUMNS_AHEAD + half_column + at));
    }
    if (shift_of(column) == 0)
        memcpy(column->leaks, leaks, count * sizeof *leaks);
    for (int64_t i = 0; shift_of(column) > 0 && i < count; i++)
        column->leaks[i] = leaks[i] >> shift_of(column);
}

void replay_clamp(const FineColumn *column) {
    const Bits *clamps = clamps_at(column, column->inside.begin);
    int64_t count = length_of(column->inside);
    if (memcmp(clamps, NONE, count * sizeof *clamps) == 0)
        return;
    for (int64_t i = 0; i < count; i++)
        column->pixels[i] =
            pick_by_bits(clamps[i] >> shift_of(column), splat(0), column->pixels[i]);
}

static void note(Bits *signs, const Bits *bits, int64_t count, int shift) {
    if (shift == 0)
        memcpy(signs, bits, count * sizeof *signs);
    for (int64_t i = 0; shift > 0 && i < count; i++)
        signs[i] |= bits[i] << shift;
}

void clamp_and_note(const FineColumn *column, Span owned, bool may_clamp) {
    Bits clamps[TALLEST_COLUMN];
    vec clamp = splat((real)column->chain->clamp), *pixels = column->pixels;
    for (int64_t i = 0, count = length_of(column->inside); may_clamp && i < count; i++) {
        clamps[i] = bits_unless_greater(v_abs(pixels[i]), clamp) ^ ((1U << LANE_COUNT) - 1);
        pixels[i] = at_most(at_least(pixels[i], -clamp), clamp);
    }
    if (!column->chain->signs || length_of(owned) == 0)
        return;
    int64_t first = owned.begin - column->inside.begin, count = length_of(owned);
    note(leaks_at(column, owned.begin), column->leaks + first, count, shift_of(column));
    note(clamps_at(column, owned.begin), may_clamp ? clamps + first : NONE, count,
         shift_of(column));
}
