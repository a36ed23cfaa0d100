#include "io/pixels.h"

#include "tensor/tensor.h"

#include <stb/stb_image_resize.h>
#include <stdlib.h>
#include <string.h>

static size_t pixel_count(T4Pixels pixels) {
    return (size_t)pixels.width * pixels.height;
}

static uint8_t *pixel_at(T4Pixels pixels, int x, int y) {
    return pixels.bytes + ((size_t)y * pixels.width + x) * pixels.channels;
}

bool t4_is_gray(T4Pixels pixels) {
    for (size_t i = 0; pixels.channels == 3 && i < pixel_count(pixels); i++) {
        const uint8_t *rgb = pixels.bytes + 3 * i;
        if (rgb[0] != rgb[1] || rgb[0] != rgb[2])
            return false;
    }
    return true;
}

void t4_convert_pixels(T4Pixels from, T4Pixels to) {
    size_t count = pixel_count(from);
    if (from.channels == to.channels) {
        memcpy(to.bytes, from.bytes, count * from.channels);
    } else if (to.channels == 3) {
        for (size_t i = 0; i < count; i++)
            memset(to.bytes + 3 * i, from.bytes[i], 3);
    } else {
        for (size_t i = 0; i < count; i++) { // the luma of ITU-R BT.601
            const uint8_t *rgb = from.bytes + 3 * i;
            to.bytes[i] = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
        }
    }
}

static void put_in_border(T4Pixels from, T4Pixels to) {
    memset(to.bytes, 0, pixel_count(to) * to.channels);
    int left = (to.width - from.width) / 2, top = (to.height - from.height) / 2;
    for (int y = 0; y < from.height; y++)
        t4_convert_pixels((T4Pixels){pixel_at(from, 0, y), from.width, 1, from.channels},
                          (T4Pixels){pixel_at(to, left, top + y), from.width, 1, to.channels});
}

// A square inside a picture.
typedef struct {
    const uint8_t *corner;
    int side, stride, channels;
} Square;

static int box_edge(Square from, int index, int boxes) {
    return (int)(((int64_t)index * from.side + boxes / 2) / boxes);
}

static void add_row(int32_t *sums, const uint8_t *row, int count) {
#pragma omp simd
    for (int i = 0; i < count; i++)
        sums[i] += row[i];
}

// Replaces a square by the means of `boxes` by `boxes` parts of it, whose sides differ by a pixel
// at most. Returns the new pixels, to be free()d, or NULL if memory runs out.
static uint8_t *average_boxes(Square *square, int boxes) {
    Square from = *square;
    int length = from.side * from.channels;
    int32_t *sums = malloc(length * sizeof *sums);
    uint8_t *means = sums ? malloc((size_t)boxes * boxes * from.channels) : NULL, *next = means;
    for (int y = 0; means && y < boxes; y++) {
        int top = box_edge(from, y, boxes), bottom = box_edge(from, y + 1, boxes);
        memset(sums, 0, length * sizeof *sums);
        for (int row = top; row < bottom; row++)
            add_row(sums, from.corner + (size_t)row * from.stride, length);
        for (int x = 1, left = 0, right = 0; x <= boxes; x++, left = right) {
            right = box_edge(from, x, boxes);
            double share = 1.0 / ((right - left) * (bottom - top));
            for (int c = 0; c < from.channels; c++) {
                int64_t sum = 0;
                for (int column = left; column < right; column++)
                    sum += sums[column * from.channels + c];
                *next++ = (uint8_t)((double)sum * share + 0.5);
            }
        }
    }
    free(sums);
    *square = (Square){means, boxes, boxes * from.channels, from.channels};
    return means;
}

// This filter leaves a picture as it is when the scale is 1, and stb's default would blur it.
static bool filter(Square from, T4Pixels to) {
    T4Pixels scaled = {malloc(pixel_count(to) * from.channels), to.width, to.height, from.channels};
    bool done = scaled.bytes &&
                stbir_resize_uint8_generic(from.corner, from.side, from.side, from.stride,
                                           scaled.bytes, to.width, to.height, 0, from.channels,
                                           STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                                           STBIR_FILTER_CATMULLROM, STBIR_COLORSPACE_LINEAR, NULL);
    if (done)
        t4_convert_pixels(scaled, to);
    free(scaled.bytes);
    return done;
}

// The filter's time grows with its input, so boxes do most of a large reduction. They leave it a
// factor of 1.5 or more to remove what they let through, and all of an input that is cheap anyway.
static bool scale_central_square(T4Pixels from, T4Pixels to) {
    enum { CHEAP_SIDE = 256 };
    int side = (int)t4_min(from.width, from.height);
    int box = side / (int)t4_max(to.width + to.width / 2, CHEAP_SIDE);
    Square square = {pixel_at(from, (from.width - side) / 2, (from.height - side) / 2), side,
                     from.width * from.channels, from.channels};
    uint8_t *means = box > 1 ? average_boxes(&square, side / box) : NULL;
    bool done = square.corner && filter(square, to);
    free(means);
    return done;
}

bool t4_fit_pixels(T4Pixels from, T4Pixels to, bool pad) {
    int64_t shorter = t4_min(from.width, from.height), longer = t4_max(from.width, from.height);
    if (from.width == to.width && from.height == to.height)
        t4_convert_pixels(from, to);
    else if (pad && longer <= to.width && to.width <= shorter + shorter / 4)
        put_in_border(from, to);
    else
        return scale_central_square(from, to);
    return true;
}

bool t4_orient_pixels(T4Pixels *pixels, int orientation) {
    if (orientation == 1)
        return true;
    bool transposed = orientation >= 5;
    bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    T4Pixels from = *pixels;
    T4Pixels to = {malloc(pixel_count(from) * from.channels), transposed ? from.height : from.width,
                   transposed ? from.width : from.height, from.channels};
    if (!to.bytes)
        return false;
    for (int y = 0; y < to.height; y++)
        for (int x = 0; x < to.width; x++) {
            int column = transposed ? y : x, row = transposed ? x : y;
            const uint8_t *source = pixel_at(from, from_right ? from.width - 1 - column : column,
                                             from_bottom ? from.height - 1 - row : row);
            memcpy(pixel_at(to, x, y), source, 3);
        }
    free(from.bytes);
    *pixels = to;
    return true;
}
