// Each column of a group's signs holds a bit for each plane and row that is positive, and then as
// many for those that were clamped. Clamping is rare, and so has loops of its own.
#include "cpu/kernels/fir_signs.h"

#include "cpu/kernels/vector_math.h"

#include <string.h>

typedef uint16_t Bits;

// Returns whether any value is beyond the clamp.
static bool leak(vec *pixels, Bits *positive, int64_t count, real slope, real clamp) {
    vec largest[2] = {0};
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        vec value = pixels[i];
        positive[i] = bits_where_greater(value, splat(0));
        pixels[i] = value = pick(value > 0, value, value * slope);
        vec larger = at_least(largest[0], v_abs(value));
        largest[0] = largest[1];
        largest[1] = larger;
    }
    return any_lane(~((largest[0] <= clamp) & (largest[1] <= clamp)));
}

static void clamp_all(vec *pixels, Bits *clamped, int64_t count, vec clamp) {
    for (int64_t i = 0; i < count; i++) {
        clamped[i] = bits_where_greater(v_abs(pixels[i]), clamp);
        pixels[i] = at_most(at_least(pixels[i], -clamp), clamp);
    }
}

static void note(Bits *signs, const Bits *bits, int64_t count, int shift) {
    if (shift == 0)
        memcpy(signs, bits, count * sizeof *signs);
    for (int64_t i = 0; shift > 0 && i < count; i++)
        signs[i] |= bits[i] << shift;
}

static void apply_signs(vec *pixels, const Bits *positive, const Bits *clamped, int64_t count,
                        real slope, int shift) {
    static const Bits NONE[TALLEST_COLUMN];
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        pixels[i] = pick_by_bits(positive[i] >> shift, pixels[i], pixels[i] * slope);
    if (memcmp(clamped, NONE, count * sizeof *clamped) == 0)
        return;
    for (int64_t i = 0; i < count; i++)
        pixels[i] = pick_by_bits(clamped[i] >> shift, splat(0), pixels[i]);
}

void activate_column(vec *pixels, const T4FilteredLrelu *chain, const Planes *planes, int64_t x,
                     Span y, Span owned) {
    int64_t height = chain->up.y.out, count = length_of(y);
    int shift = LANES < GROUP ? planes->shift : 0;
    Bits *signs = chain->signs ? chain->signs->data : NULL;
    signs = signs ? signs + 2 * (planes->group * chain->up.x.out + x) * height : NULL;
    if (signs && chain->reads_signs) {
        apply_signs(pixels, signs + y.begin, signs + height + y.begin, count, (real)chain->slope,
                    shift);
        return;
    }
    Bits positive[TALLEST_COLUMN], clamped[TALLEST_COLUMN];
    if (leak(pixels, positive, count, (real)chain->slope, (real)chain->clamp))
        clamp_all(pixels, clamped, count, splat((real)chain->clamp));
    else
        memset(clamped, 0, count * sizeof *clamped);
    if (signs) {
        note(signs + owned.begin, positive + owned.begin - y.begin, length_of(owned), shift);
        note(signs + height + owned.begin, clamped + owned.begin - y.begin, length_of(owned),
             shift);
    }
}
