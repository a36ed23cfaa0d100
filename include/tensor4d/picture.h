// Picture files: JPEG, PNG, BMP and WebP in, recognised by content, and PNG out.
#ifndef TENSOR4D_PICTURE_H
#define TENSOR4D_PICTURE_H

#include "tensor.h"

T4_API_BEGIN

// A larger picture or file is refused before it is decoded.
enum { T4_MAX_PICTURE_PIXELS = 1 << 27, T4_MAX_PICTURE_BYTES = 1 << 29 };

typedef struct {
    int size;     // scales the shorter side to this, and crops to a square; 0 keeps the picture's
    int channels; // 1 or 3
} T4PictureOptions;

#define T4_PICTURE_OPTIONS(...) T4_OPTIONS(T4PictureOptions, .channels = 3, __VA_ARGS__)
T4PictureOptions t4_picture_defaults(void);

// [C, H, W] in [0, 1] on the current device, exactly as a data set would hold it: upright by its
// EXIF orientation, and with what is transparent laid over white. A file cut short is an error.
#define t4_load_picture(path, ...) t4_load_picture_with(path, T4_PICTURE_OPTIONS(__VA_ARGS__))
Tensor4D *t4_load_picture_with(const char *path, T4PictureOptions options);

typedef struct {
    double black, white; // the values that become 0 and 255; those beyond are clamped
    int columns;         // of a grid; 0 makes it about square
    int gap;             // black pixels between a grid's pictures
} T4PngOptions;

#define T4_PNG_OPTIONS(...) T4_OPTIONS(T4PngOptions, .white = 1, .gap = 2, __VA_ARGS__)
T4PngOptions t4_png_defaults(void);

// Saves [C, H, W] as a picture, or [N, C, H, W] as a grid. C is 1 or 3.
// t4_save_png(images, "samples.png", .black = -1) suits a generator's output.
#define t4_save_png(images, path, ...) t4_save_png_with(images, path, T4_PNG_OPTIONS(__VA_ARGS__))
bool t4_save_png_with(const Tensor4D *images, const char *path, T4PngOptions options);

T4_API_END

#endif
