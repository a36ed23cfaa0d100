// Low-pass filters by Kaiser's window method, designed on the host in double precision.
#include "ops/op.h"
#include "tensor4d/stylegan_ops.h"

enum { MOST_TAPS = 256 };

// The modified Bessel function of the first kind and order 0, by its power series.
static double bessel_i0(double x) {
    double sum = 1, term = 1;
    for (int k = 1; term > 1e-17 * sum; k++) {
        term *= x * x / (4.0 * k * k);
        sum += term;
    }
    return sum;
}

// Kaiser's formulas: the attenuation in dB that so many taps reach, and the window that gives it.
static double window_shape(int taps, double relative_width) {
    double attenuation = 2.285 * (taps - 1) * 2 * M_PI * relative_width + 7.95;
    if (attenuation > 50)
        return 0.1102 * (attenuation - 8.7);
    if (attenuation > 21)
        return 0.5842 * pow(attenuation - 21, 0.4) + 0.07886 * (attenuation - 21);
    return 0;
}

static void fill_window(double *window, int taps, double relative_width) {
    double beta = window_shape(taps, relative_width);
    for (int i = 0; i < taps; i++) {
        double place = taps > 1 ? (2.0 * i - (taps - 1)) / (taps - 1) : 0;
        window[i] = bessel_i0(beta * sqrt(1 - place * place)) / bessel_i0(beta);
    }
}

// The ideal filter, up to a factor, at a distance in samples.
static double ideal_response(double distance, const T4KaiserOptions *options) {
    double angle = 2 * M_PI * options->cutoff / options->rate * distance;
    if (angle == 0)
        return 1;
    return (options->radial ? 2 * j1(angle) : sin(angle)) / angle;
}

static void design(double *values, int taps, const T4KaiserOptions *options) {
    double window[MOST_TAPS], centre = (taps - 1) / 2.0, sum = 0;
    fill_window(window, taps, options->width / options->rate);
    int count = options->radial ? taps * taps : taps;
    for (int i = 0; i < count; i++) {
        int x = i % taps, y = i / taps;
        values[i] = options->radial ? ideal_response(hypot(x - centre, y - centre), options) *
                                          (window[x] * window[y])
                                    : ideal_response(x - centre, options) * window[x];
        sum += values[i];
    }
    for (int i = 0; i < count; i++)
        values[i] /= sum;
}

Tensor4D *t4_kaiser_filter_with(int taps, T4KaiserOptions options) {
    if (taps < 1 || taps > MOST_TAPS)
        return t4_fail("kaiser_filter: %d taps are not within 1 to %d", taps, MOST_TAPS);
    if (!(options.cutoff > 0 && options.cutoff <= options.rate / 2 && options.width >= 0 &&
          options.width <= options.rate && isfinite(options.rate)))
        return t4_fail("kaiser_filter: cutoff %g must be above 0 and at most half of rate %g, and "
                       "width %g from 0 to the rate",
                       options.cutoff, options.rate, options.width);
    if (!t4_is_float(options.dtype))
        return t4_fail("kaiser_filter: %s is not a floating-point dtype",
                       t4_dtype_name(options.dtype));
    T4Shape shape = options.radial ? T4_SHAPE(taps, taps) : T4_SHAPE(taps);
    double *values = t4_allocate(t4_count_from(shape, 0), sizeof *values);
    if (!values)
        return NULL;
    design(values, taps, &options);
    Tensor4D *filter = t4_constant(values, shape, options.dtype, t4_current_device());
    t4_deallocate(values);
    return filter;
}

T4KaiserOptions t4_kaiser_defaults(void) {
    return T4_KAISER_OPTIONS();
}
