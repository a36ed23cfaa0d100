// Finds a picture's EXIF block for libexif, which knows neither PNG nor WebP, and in a JPEG gives
// up at a comment or a table.
#include "io/pixels.h"

#include <endian.h>
#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

static const char EXIF_HEADER[6] = "Exif\0";

static bool has_header(const uint8_t *bytes, size_t size) {
    return size >= sizeof EXIF_HEADER && memcmp(bytes, EXIF_HEADER, sizeof EXIF_HEADER) == 0;
}

static int orientation_in(const uint8_t *bytes, size_t size) {
    ExifData *exif = exif_data_new_from_data(bytes, size);
    if (!exif)
        return 1;
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    int orientation = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                          ? exif_get_short(entry->data, exif_data_get_byte_order(exif))
                          : 1;
    exif_data_unref(exif);
    return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

// libexif wants the header that JPEG has, and most writers of chunks leave it out.
static int orientation_in_chunk(const uint8_t *chunk, size_t size) {
    if (has_header(chunk, size))
        return orientation_in(chunk, size);
    uint8_t *block = malloc(sizeof EXIF_HEADER + size);
    if (!block)
        return 1;
    memcpy(mempcpy(block, EXIF_HEADER, sizeof EXIF_HEADER), chunk, size);
    int orientation = orientation_in(block, sizeof EXIF_HEADER + size);
    free(block);
    return orientation;
}

// A PNG chunk is a big-endian length, a name, the data and a CRC. A WebP chunk is a name, a
// little-endian length and the data, padded to an even length.
static int orientation_in_chunks(const uint8_t *file, size_t size, bool png) {
    for (size_t at = png ? 8 : 12; at + 8 <= size;) {
        uint32_t length = 0;
        memcpy(&length, file + at + (png ? 0 : 4), sizeof length);
        length = png ? be32toh(length) : le32toh(length);
        if (length > size - at - 8)
            break;
        if (memcmp(file + at + (png ? 4 : 0), png ? "eXIf" : "EXIF", 4) == 0)
            return orientation_in_chunk(file + at + 8, length);
        at += 8 + (size_t)length + (png ? 4 : length % 2);
    }
    return 1;
}

// A JPEG segment is one 0xFF or more, a marker, and a big-endian length that counts itself too.
static int orientation_in_segments(const uint8_t *file, size_t size) {
    enum { APP1 = 0xE1, START_OF_SCAN = 0xDA };
    for (size_t at = 2; at + 4 <= size && file[at] == 0xFF && file[at + 1] != START_OF_SCAN;) {
        size_t length = file[at + 1] == 0xFF ? 0 : file[at + 2] << 8 | file[at + 3];
        if (length > size - at - 2)
            break;
        if (file[at + 1] == APP1 && length > 2 && has_header(file + at + 4, length - 2))
            return orientation_in(file + at + 4, length - 2);
        at += length ? 2 + length : 1;
    }
    return 1;
}

int t4_exif_orientation(const uint8_t *file, size_t size) {
    if (file[0] == 0xFF)
        return orientation_in_segments(file, size);
    return file[0] == 'B' ? 1 : orientation_in_chunks(file, size, file[0] == 0x89);
}
