// Between picture files and tensors.
#include "io/file.h"
#include "io/pixels.h"
#include "tensor/memory.h"
#include "tensor/thread.h"

#include <stb/stb_image_write.h>
#include <stdlib.h>

T4PictureOptions t4_picture_defaults(void) {
    return T4_PICTURE_OPTIONS();
}

T4PngOptions t4_png_defaults(void) {
    return T4_PNG_OPTIONS();
}

// ---- Loading

bool t4_check_picture_options(int size, int channels) {
    if (size < 0 || (int64_t)size * size > T4_MAX_PICTURE_PIXELS)
        return t4_fail("a picture's size cannot be %d", size);
    return channels == 1 || channels == 3 ||
           t4_fail("a picture has 1 or 3 channels, not %d", channels);
}

static Tensor4D *tensor_of(T4Pixels pixels) {
    int64_t area = (int64_t)pixels.width * pixels.height;
    float *planes = t4_allocate_raw(area * pixels.channels, sizeof *planes);
    if (!planes)
        return NULL;
    for (int c = 0; c < pixels.channels; c++)
        for (int64_t i = 0; i < area; i++)
            planes[c * area + i] = (float)(pixels.bytes[i * pixels.channels + c] / 255.0);
    Tensor4D *tensor =
        t4_from_array(planes, T4_SHAPE(pixels.channels, pixels.height, pixels.width));
    t4_deallocate(planes);
    return tensor;
}

Tensor4D *t4_load_picture_with(const char *path, T4PictureOptions options) {
    if (!t4_given(path) || !t4_check_picture_options(options.size, options.channels))
        return NULL;
    T4Pixels decoded;
    uint32_t checksum = 0;
    const char *problem = t4_decode_picture(path, &decoded, &checksum);
    if (problem)
        return t4_fail("cannot read the picture %s: %s", path, problem);
    T4Pixels fitted = {NULL, options.size ? options.size : decoded.width,
                       options.size ? options.size : decoded.height, options.channels};
    fitted.bytes = t4_allocate_raw((size_t)fitted.width * fitted.height, fitted.channels);
    Tensor4D *picture = fitted.bytes && t4_fit_pixels(decoded, fitted, false)
                            ? tensor_of(fitted)
                            : t4_fail("out of memory for the picture %s", path);
    t4_deallocate(fitted.bytes);
    free(decoded.bytes);
    return picture;
}

// ---- Saving

typedef struct {
    int64_t count, channels, height, width; // of the pictures
    int64_t columns;
    T4Pixels sheet;
} Grid;

static bool plan_grid(const Tensor4D *images, T4PngOptions options, Grid *grid) {
    int rank = t4_rank(images);
    if ((rank != 3 && rank != 4) || t4_numel(images) == 0 ||
        (t4_size(images, -3) != 1 && t4_size(images, -3) != 3))
        return t4_fail("save_png: %s is not [C,H,W] or [N,C,H,W] with 1 or 3 channels",
                       T4_DIMS(images));
    if (options.columns < 0 || options.gap < 0 || options.black == options.white)
        return t4_fail("save_png: columns and gap must not be negative, nor black equal white");
    *grid = (Grid){rank == 4 ? t4_size(images, 0) : 1, t4_size(images, -3), t4_size(images, -2),
                   t4_size(images, -1), .columns = options.columns};
    if (grid->columns == 0)
        grid->columns = (int64_t)ceil(sqrt((double)grid->count));
    grid->columns = t4_min(grid->columns, grid->count);
    double rows = (double)t4_ceil_div(grid->count, grid->columns);
    double width = (double)grid->columns * (double)(grid->width + options.gap) - options.gap;
    double height = rows * (double)(grid->height + options.gap) - options.gap;
    if (width * height > T4_MAX_PICTURE_PIXELS)
        return t4_fail("save_png: %s makes more than the limit of %d pixels", T4_DIMS(images),
                       T4_MAX_PICTURE_PIXELS);
    grid->sheet = (T4Pixels){NULL, (int)width, (int)height, (int)grid->channels};
    return true;
}

static void draw_grid(const Grid *grid, const float *values, T4PngOptions options) {
    double scale = 255 / (options.white - options.black);
    for (int64_t plane = 0; plane < grid->count * grid->channels; plane++) {
        int64_t picture = plane / grid->channels, channel = plane % grid->channels;
        int64_t left = picture % grid->columns * (grid->width + options.gap);
        int64_t top = picture / grid->columns * (grid->height + options.gap);
        for (int64_t y = top; y < top + grid->height; y++)
            for (int64_t x = left; x < left + grid->width; x++)
                grid->sheet.bytes[(y * grid->sheet.width + x) * grid->channels + channel] =
                    (uint8_t)(fmin(fmax((*values++ - options.black) * scale, 0), 255) + 0.5);
    }
}

static void write_to_stream(void *stream, void *bytes, int size) {
    fwrite(bytes, 1, size, stream);
}

static bool write_png(T4Pixels pixels, const char *path) {
    T4NewFile file;
    if (!t4_new_file_begin(&file, path))
        return false;
    if (!stbi_write_png_to_func(write_to_stream, file.stream, pixels.width, pixels.height,
                                pixels.channels, pixels.bytes, 0))
        t4_fail("out of memory for the picture %s", path);
    return t4_new_file_end(&file, false);
}

bool t4_save_png_with(const Tensor4D *images, const char *path, T4PngOptions options) {
    Grid grid = {0};
    if (!t4_given(images) || !plan_grid(images, options, &grid))
        return false;
    float *values = t4_allocate_raw(t4_numel(images), sizeof *values);
    grid.sheet.bytes = t4_allocate((size_t)grid.sheet.width * grid.sheet.height, grid.channels);
    bool done = values && grid.sheet.bytes && t4_to_array(images, values, T4_F32, t4_numel(images));
    if (done)
        draw_grid(&grid, values, options);
    done = done && write_png(grid.sheet, path);
    t4_deallocate(values);
    t4_deallocate(grid.sheet.bytes);
    return done;
}
