// Between a channels-last tensor and lines of pixels with one plane, that is one channel of one
// sample, in each lane.
#ifndef T4_CPU_FIR_PLANES_H
#define T4_CPU_FIR_PLANES_H

#include "cpu/kernels/fir_filter.h"
#include "cpu/kernels/lookahead.h"
#include "cpu/kernels/vector_math.h"

// Planes are dealt out in groups of this many, whatever the vector length, so that every
// instruction set lays out the signs alike.
enum { GROUP = 16 };
// With no more channels than this a group takes its planes from several samples.
enum { FEW_CHANNELS = 4 };

// Up to LANES planes in a row, numbered sample * channels + channel.
typedef struct {
    int64_t group, first, count;
    int shift; // the first one's place in the group
    vec bias;  // added to what is read
} Planes;

INLINE int64_t group_count(T4Shape shape) {
    int64_t batch = shape.dims[0], channels = shape.dims[1];
    return channels <= FEW_CHANNELS ? t4_ceil_div(batch * channels, GROUP)
                                    : batch * t4_ceil_div(channels, GROUP);
}

INLINE Span planes_of_group(T4Shape shape, int64_t group) {
    int64_t channels = shape.dims[1], each_sample = t4_ceil_div(channels, GROUP);
    if (channels <= FEW_CHANNELS)
        return (Span){group * GROUP, t4_min((group + 1) * GROUP, shape.dims[0] * channels)};
    int64_t sample = group / each_sample, first = sample * channels + group % each_sample * GROUP;
    return (Span){first, t4_min(first + GROUP, (sample + 1) * channels)};
}

INLINE real *pixel_of(const Tensor4D *image, int64_t plane, int64_t y, int64_t x) {
    const int64_t *dims = image->shape.dims;
    int64_t pixel = (plane / dims[1] * dims[2] + y) * dims[3] + x;
    return values_of(image) + pixel * dims[1] + plane % dims[1];
}

// From a pixel's first plane to the last one a few rows down, which is prefetched: a group's cache
// lines lie too far apart for the processor to see them coming.
INLINE int64_t rows_ahead(const Tensor4D *image, const Planes *planes) {
    return 4 * image->shape.dims[3] * image->shape.dims[1] + planes->count - 1;
}

INLINE void read_lanes(Line row, const Tensor4D *image, const Planes *planes, int64_t y, Span x) {
    if (planes->count < LANES)
        clear_line(row, length_of(x));
    for (int lane = 0; lane < planes->count; lane++) {
        const real *pixels = pixel_of(image, planes->first + lane, y, x.begin);
        real *to = (real *)row.first + lane, bias = planes->bias[lane];
        for (int64_t i = 0, step = image->shape.dims[1]; i < length_of(x); i++)
            to[i * row.step * LANES] = pixels[i * step] + bias;
    }
}

// What lies outside the image reads as 0. Returns the largest magnitudes that are not NaN.
INLINE vec read_row(Line row, const Tensor4D *image, const Planes *planes, int64_t y, Span x) {
    const int64_t *dims = image->shape.dims, step = dims[1];
    Span inside = overlap(x, (Span){0, y >= 0 && y < dims[2] ? dims[3] : 0});
    vec bias = planes->bias, largest = splat(0);
    clear_around(row, x, inside);
    if (length_of(inside) == 0)
        return largest;
    row = skip(row, inside.begin - x.begin);
    const real *pixels = pixel_of(image, planes->first, y, inside.begin);
    const int64_t ahead = rows_ahead(image, planes);
    if (step <= FEW_CHANNELS)
        read_lanes(row, image, planes, y, inside);
    for (int64_t i = 0, lanes = planes->count; i < length_of(inside); i++, row = skip(row, 1)) {
        prefetch_far(pixels + i * step, ahead);
        vec value = step <= FEW_CHANNELS ? *row.first : load_lanes(pixels + i * step, lanes) + bias;
        largest = at_least(largest, v_abs(value));
        *row.first = value;
    }
    return largest;
}

INLINE void write_row(const Tensor4D *image, Line row, const Planes *planes, int64_t y, Span x) {
    const int64_t step = image->shape.dims[1], count = length_of(x);
    if (step > FEW_CHANNELS) {
        real *pixels = pixel_of(image, planes->first, y, x.begin);
        Lanes lanes = planes->count;
        int64_t ahead = rows_ahead(image, planes);
        for (int64_t i = 0; i < count; i++) {
            prefetch_far(pixels + i * step, ahead);
            store_lanes(pixels + i * step, row.first[i * row.step], lanes);
        }
        return;
    }
    for (int lane = 0; lane < planes->count; lane++) {
        real *pixels = pixel_of(image, planes->first + lane, y, x.begin);
        for (int64_t i = 0; i < count; i++)
            pixels[i * step] = ((const real *)row.first)[i * row.step * LANES + lane];
    }
}

#endif
