// Pictures as bytes, row by row with the channels together. Nothing here raises an error or touches
// the library's pools, so any thread may call it.
#ifndef T4_IO_PIXELS_H
#define T4_IO_PIXELS_H

#include "tensor4d/picture.h"

typedef struct {
    uint8_t *bytes;
    int width, height, channels; // 1 or 3 channels
} T4Pixels;

// ---- pixels.c

bool t4_is_gray(T4Pixels pixels);
// Copies pixels of the same size, and converts the channels. Gray may overwrite its own source.
void t4_convert_pixels(T4Pixels from, T4Pixels to);
// Fills `to`, which has the size of `from` or is square, as T4DatasetOptions describes `size` and
// `pad`. False if memory runs out.
bool t4_fit_pixels(T4Pixels from, T4Pixels to, bool pad);
// Replaces malloc()ed RGB pixels by upright ones, given their EXIF orientation of 1 to 8.
bool t4_orient_pixels(T4Pixels *pixels, int orientation);

// ---- decode.c

// Whether a file has a picture's extension or signature.
bool t4_looks_like_picture(const char *path);
// Gives upright RGB, to be free()d, and the file's CRC-32; or else returns what is wrong with it.
const char *t4_decode_picture(const char *path, T4Pixels *pixels, uint32_t *checksum);

// ---- exif.c

// The orientation in a JPEG, PNG or WebP file, or 1 for upright if there is none.
int t4_exif_orientation(const uint8_t *file, size_t size);

// ---- picture.c; this one raises an error

bool t4_check_picture_options(int size, int channels);

#endif
