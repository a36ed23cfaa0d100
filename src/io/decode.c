// From a picture file to pixels.
#include "io/file.h"
#include "io/pixels.h"
#include "tensor/tensor.h"

#include <errno.h>
#include <stb/stb_image.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <webp/decode.h>
#include <zlib.h>

static const char CUT_SHORT[] = "it is cut short", DAMAGED[] = "it is damaged";
static const char NO_MEMORY[] = "out of memory";
static const char TOO_MANY_PIXELS[] = "it has more than the limit of 134217728 pixels";
_Static_assert(T4_MAX_PICTURE_PIXELS == 134217728 && T4_MAX_PICTURE_BYTES == 512 << 20, "messages");

// ---- Recognising

typedef enum { NO_PICTURE, JPEG, PNG, BMP, WEBP } Format;
enum { SIGNATURE_BYTES = 18 };

static Format format_of(int descriptor) {
    uint8_t start[SIGNATURE_BYTES] = {0};
    if (pread(descriptor, start, sizeof start, 0) <= 0)
        return NO_PICTURE;
    if (memcmp(start, "\xFF\xD8\xFF", 3) == 0)
        return JPEG;
    if (memcmp(start, "\x89PNG", 4) == 0)
        return PNG;
    if (memcmp(start, "RIFF", 4) == 0 && memcmp(start + 8, "WEBP", 4) == 0)
        return WEBP;
    // Text may start with "BM" too, but not go on with the size of a header.
    bool has_header = start[14] >= 12 && start[14] <= 124 && memcmp(start + 15, "\0\0\0", 3) == 0;
    return memcmp(start, "BM", 2) == 0 && has_header ? BMP : NO_PICTURE;
}

bool t4_looks_like_picture(const char *path) {
    // With formats that we cannot read, so that they are reported and do not go missing.
    static const char *const extensions[] = {".jpg", ".jpeg", ".jpe",  ".jfif", ".png",
                                             ".bmp", ".webp", ".gif",  ".tif",  ".tiff",
                                             ".jxl", ".heic", ".heif", ".avif"};
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < sizeof extensions / sizeof *extensions; i++)
        if (strcasecmp(dot, extensions[i]) == 0)
            return true;
    int64_t size = 0;
    int descriptor = t4_open_regular(path, &size);
    if (descriptor < 0)
        return false;
    Format format = format_of(descriptor);
    close(descriptor);
    return format != NO_PICTURE;
}

// ---- Decoding to RGBA

// Past the end of a file stb_image reads zeros, and may accept what they make. So it reads through
// us, and we see it ask for more than there is.
typedef struct {
    const uint8_t *bytes;
    int64_t size, position;
    bool ran_out;
} Source;

static int source_read(void *context, char *buffer, int wanted) {
    Source *source = context;
    int count = (int)t4_min(wanted, source->size - source->position);
    memcpy(buffer, source->bytes + source->position, count);
    source->position += count;
    source->ran_out = source->ran_out || count == 0;
    return count;
}

static void source_skip(void *context, int count) {
    Source *source = context;
    source->position = t4_max(0, t4_min(source->position + count, source->size));
}

static int source_at_end(void *context) {
    const Source *source = context;
    return source->position == source->size;
}

static bool too_many_pixels(int64_t width, int64_t height) {
    return width * llabs(height) > T4_MAX_PICTURE_PIXELS; // a top-down BMP's height is negative
}

static const char *decode_with_stb(Source *file, T4Pixels *rgba) {
    if (stbi_info_from_memory(file->bytes, (int)file->size, &rgba->width, &rgba->height, NULL) &&
        too_many_pixels(rgba->width, rgba->height))
        return TOO_MANY_PIXELS;
    stbi_io_callbacks reader = {source_read, source_skip, source_at_end};
    int stored_channels = 0;
    rgba->bytes =
        stbi_load_from_callbacks(&reader, file, &rgba->width, &rgba->height, &stored_channels, 4);
    const char *reason = rgba->bytes || !stbi_failure_reason() ? "" : stbi_failure_reason();
    if (file->ran_out || strcmp(reason, "outofdata") == 0)
        return CUT_SHORT;
    if (rgba->bytes && rgba->width > 0 && rgba->height > 0)
        return NULL;
    if (strcmp(reason, "too large") == 0)
        return TOO_MANY_PIXELS;
    return strcmp(reason, "outofmem") == 0 ? NO_MEMORY : "it is damaged, or of an unsupported kind";
}

static const char *decode_webp(const Source *file, T4Pixels *rgba) {
    WebPBitstreamFeatures features;
    VP8StatusCode status = WebPGetFeatures(file->bytes, file->size, &features);
    if (status != VP8_STATUS_OK)
        return status == VP8_STATUS_NOT_ENOUGH_DATA ? CUT_SHORT : DAMAGED;
    if (features.has_animation)
        return "it is an animation";
    if (too_many_pixels(features.width, features.height))
        return TOO_MANY_PIXELS;
    size_t size = (size_t)4 * features.width * features.height;
    *rgba = (T4Pixels){malloc(size), features.width, features.height, 4};
    if (!rgba->bytes)
        return NO_MEMORY;
    if (!WebPDecodeRGBAInto(file->bytes, file->size, rgba->bytes, size, 4 * features.width))
        return "it is damaged or cut short";
    return NULL;
}

// Even a JPEG comes as RGBA, since only then does stb_image convert its colours with vectors.
static void lay_over_white(T4Pixels *pixels) {
    uint8_t *rgb = pixels->bytes;
    const uint8_t *end = rgb + (size_t)4 * pixels->width * pixels->height;
    for (const uint8_t *rgba = rgb; rgba < end; rgba += 4, rgb += 3) {
        int alpha = rgba[3];
        if (alpha == 255)
            memmove(rgb, rgba, 4); // one move; the next pixel overwrites the fourth byte
        else
            for (int c = 0; c < 3; c++)
                rgb[c] = (rgba[c] * alpha + 255 * (255 - alpha) + 127) / 255;
    }
    pixels->channels = 3;
}

static const char *decode(Format format, Source *file, T4Pixels *pixels) {
    const char *problem =
        format == WEBP ? decode_webp(file, pixels) : decode_with_stb(file, pixels);
    if (problem)
        return problem;
    lay_over_white(pixels);
    return t4_orient_pixels(pixels, t4_exif_orientation(file->bytes, file->size)) ? NULL
                                                                                  : NO_MEMORY;
}

static const char *read_and_decode(int descriptor, int64_t size, T4Pixels *pixels,
                                   uint32_t *checksum) {
    Format format = format_of(descriptor);
    if (format == NO_PICTURE)
        return size == 0 ? "it is empty" : "it is not a JPEG, PNG, BMP or WebP picture";
    if (size > T4_MAX_PICTURE_BYTES)
        return "it is larger than the limit of 512 MiB";
    uint8_t *bytes = malloc(size);
    const char *problem = NO_MEMORY;
    if (bytes && !t4_read_at(descriptor, bytes, size, 0)) {
        problem = strerror(errno);
    } else if (bytes) {
        *checksum = crc32_z(0, bytes, size);
        problem = decode(format, &(Source){.bytes = bytes, .size = size}, pixels);
    }
    free(bytes);
    return problem;
}

const char *t4_decode_picture(const char *path, T4Pixels *pixels, uint32_t *checksum) {
    *pixels = (T4Pixels){0};
    int64_t size = 0;
    int descriptor = t4_open_regular(path, &size);
    if (descriptor < 0)
        return strerror(errno);
    const char *problem = read_and_decode(descriptor, size, pixels, checksum);
    close(descriptor);
    if (problem) {
        free(pixels->bytes);
        pixels->bytes = NULL;
    }
    return problem;
}
