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

static bool scale_central_square(T4Pixels from, T4Pixels to) {
    int side = (int)t4_min(from.width, from.height);
    T4Pixels scaled = {malloc(pixel_count(to) * from.channels), to.width, to.height, from.channels};
    // This filter leaves a picture as it is when the scale is 1, and stb's default would blur it.
    bool done =
        scaled.bytes && stbir_resize_uint8_generic(
                            pixel_at(from, (from.width - side) / 2, (from.height - side) / 2), side,
                            side, from.width * from.channels, scaled.bytes, to.width, to.height, 0,
                            from.channels, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                            STBIR_FILTER_CATMULLROM, STBIR_COLORSPACE_LINEAR, NULL);
    if (done)
        t4_convert_pixels(scaled, to);
    free(scaled.bytes);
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
            memcpy(pixel_at(to, x, y), source, from.channels);
        }
    free(from.bytes);
    *pixels = to;
    return true;
}
