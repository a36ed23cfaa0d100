#include "data/files.h"

#include <endian.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

static Tensor4D *whole_bytes(T4Shape shape) {
    return t4_cast(t4_randint(shape, 0, 256), T4_F32);
}

static Tensor4D *load_bytes(const char *path, T4PictureOptions options) {
    return t4_mul(t4_load_picture_with(path, options), t4_scalar(255));
}
#define LOAD_BYTES(path, ...) load_bytes(path, T4_PICTURE_OPTIONS(__VA_ARGS__))

TEST(a_png_makes_the_round_trip) {
    for (int channels = 1; channels <= 3; channels += 2) {
        Tensor4D *picture = whole_bytes(T4_SHAPE(channels, 5, 7));
        ck_assert(t4_save_png(picture, scratch_path("p.png"), .white = 255));
        assert_close(LOAD_BYTES(scratch_path("p.png"), .channels = channels), picture, 1e-6);
    }
}

TEST(a_grid_has_gaps_and_clamps) {
    Tensor4D *images = TENSOR(T4_SHAPE(3, 1, 1, 2), 1, 9, -0.6, NAN, -9, 0.2);
    ck_assert(t4_save_png(images, scratch_path("grid.png"), .black = -1, .gap = 1));
    assert_values(t4_load_picture(scratch_path("grid.png"), .channels = 1), 1, 1, 0, 0.2, 0, //
                  0, 0, 0, 0, 0,                                                             //
                  0, 0.6, 0, 0, 0);
    assert_fails(t4_save_png(t4_ones(T4_SHAPE(2, 4, 4)), scratch_path("x.png")), "[2,4,4]");
}

TEST(no_picture_that_is_cut_short_is_accepted) {
    const char *names[] = {"exif-6.jpg", "progressive.jpeg", "cmyk.jpg",         "plain.png",
                           "bitmap.bmp", "lossless.webp",    "really-a-webp.jpg"};
    for (int i = 0; i < LENGTH(names); i++) {
        Bytes file = read_bytes(test_format(ORDINARY "colour/%s", names[i]));
        for (size_t lost = 16; lost < file.size; lost += 1 + file.size / 40) {
            describe_case("%s without its last %zu bytes", names[i], lost);
            assert_fails(t4_load_picture(scratch_file("cut", file.bytes, file.size - lost)),
                         "/cut: ");
        }
    }
    // As a download leaves it that set the file's length first.
    Bytes jpeg = read_bytes(ORDINARY "colour/UPPER.JPG");
    memset(jpeg.bytes + jpeg.size * 3 / 4, 0, jpeg.size - jpeg.size * 3 / 4);
    assert_fails(t4_load_picture(write_bytes("zeros.jpg", jpeg)), "cut short");
}

TEST(a_huge_picture_is_refused_without_the_memory, .cpu_only = true) {
    Bytes png = read_bytes(write_picture("p.png", 2, 2, 0)),
          bmp = read_bytes(ORDINARY "colour/bitmap.bmp");
    Bytes jpeg = read_bytes(ORDINARY "gray/plain.jpg");
    cap_memory(32 << 20);
    for (uint32_t side = 12000; side <= 60000; side *= 5) {
        memcpy(png.bytes + 16, (uint32_t[]){htobe32(side), htobe32(side)}, 8);
        memcpy(bmp.bytes + 18, (uint32_t[]){side, -side}, 8);
        memcpy((char *)memmem(jpeg.bytes, jpeg.size, "\xFF\xC0", 2) + 5,
               (uint16_t[]){htobe16(side), htobe16(side)}, 4);
        assert_fails(t4_load_picture(write_bytes("p", png)), "limit of 134217728 pixels");
        assert_fails(t4_load_picture(write_bytes("p", bmp)), "limit of 134217728 pixels");
        assert_fails(t4_load_picture(write_bytes("p", jpeg)), "limit of 134217728 pixels");
    }
    ck_assert_int_eq(truncate(scratch_path("p"), T4_MAX_PICTURE_BYTES + 1LL), 0);
    assert_fails(t4_load_picture(scratch_path("p")), "limit of 512 MiB");
}

TEST(scaling_filters_and_crops_the_centre) {
    float stripes[60][100];
    for (int i = 0; i < 6000; i++)
        stripes[i / 100][i % 100] = i % 100 < 20 || i % 100 >= 80 ? 1 : i % 2;
    t4_save_png(t4_from_array(stripes, T4_SHAPE(1, 60, 100)), scratch_path("p.png"));
    Tensor4D *small = LOAD_BYTES(scratch_path("p.png"), .size = 6);
    assert_close(t4_slice(small, 2, .start = 1, .stop = -1), t4_full(T4_SHAPE(3, 6, 4), 127.5),
                 0.02);

    Tensor4D *wide = whole_bytes(T4_SHAPE(3, 4, 8));
    t4_save_png(wide, scratch_path("p.png"), .white = 255);
    assert_close(LOAD_BYTES(scratch_path("p.png"), .size = 4),
                 t4_slice(wide, 2, .start = 2, .stop = 6), 1e-6);
}

TEST(a_large_reduction_is_close_to_the_filter_alone, .seeds = 3) {
    enum { SIZE = 32, MARGIN = 5 };
    int side = (int[]){512, 517, 770}[test_seed()], stride = 3 * (side + 2 * MARGIN);
    uint8_t *bytes = test_allocate(side, stride), want[SIZE][SIZE][3];
    for (int y = 0; y < side; y++)
        for (int i = 0; i < stride; i++) { // slow waves, and stripes that must not show
            int x = i / 3;
            bytes[y * stride + i] =
                (uint8_t)(100 + 80 * sin((5.0 * x + 3.0 * y) / side + i % 3) + (x + y) % 2 * 40);
        }
    ck_assert(stbi_write_png(scratch_path("p.png"), side + 2 * MARGIN, side, 3, bytes, 0));
    ck_assert(stbir_resize_uint8_generic(bytes + (size_t)3 * MARGIN, side, side, stride, want[0][0],
                                         SIZE, SIZE, 0, 3, STBIR_ALPHA_CHANNEL_NONE, 0,
                                         STBIR_EDGE_CLAMP, STBIR_FILTER_CATMULLROM,
                                         STBIR_COLORSPACE_LINEAR, NULL));
    const double *got = values_of(LOAD_BYTES(scratch_path("p.png"), .size = SIZE));
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < SIZE; y++)
            for (int x = 0; x < SIZE; x++)
                ck_assert_double_eq_tol(*got++, want[y][x][c], 1.5);
}

TEST(what_is_transparent_lies_over_white) {
    ck_assert(stbi_write_png(scratch_path("p.png"), 4, 1, 2,
                             (uint8_t[]){102, 255, 0, 0, 0, 51, 0, 255}, 0));
    assert_values(t4_load_picture(scratch_path("p.png"), .channels = 1), 0.4, 1, 0.8, 0);
}

static Bytes insert(Bytes file, size_t at, const void *bytes, size_t size) {
    Bytes longer = {test_allocate(file.size + size, 1), file.size + size};
    memcpy(mempcpy(mempcpy(longer.bytes, file.bytes, at), bytes, size), file.bytes + at,
           file.size - at);
    return longer;
}

#define ORIENTATION_6 "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"

TEST(a_jpeg_is_turned_upright_whatever_comes_before_its_exif) {
    static const char others[] = "\xFF\xFE\0\x0B"
                                 "a comment"
                                 "\xFF\xFF\xE1\0\x05"
                                 "XMP";
    Bytes jpeg = insert(read_bytes(ORDINARY "colour/exif-6.jpg"), 2, others, sizeof others - 1);
    assert_equal(t4_load_picture(write_bytes("p", jpeg)),
                 t4_load_picture(ORDINARY "colour/exif-6.jpg"));
}

TEST(png_and_webp_are_turned_upright_too) {
    Tensor4D *stored = t4_load_picture(ORDINARY "colour/plain.png");
    Tensor4D *upright = t4_flip(t4_transpose(stored, 1, 2), T4_AXES(2));
    char chunk[38] = "\0\0\0\x1A"
                     "eXIf" ORIENTATION_6;
    memcpy(chunk + 34, &(uint32_t){htobe32(crc32(0, (Bytef *)chunk + 4, 30))}, 4);
    Bytes png = insert(read_bytes(ORDINARY "colour/plain.png"), 33, chunk, sizeof chunk);
    assert_equal(t4_load_picture(write_bytes("p", png)), upright);

    Bytes webp = read_bytes(ORDINARY "colour/lossless.webp");
    uint8_t extended[18] = "VP8X\x0A\0\0\0\x08";
    extended[12] = t4_size(stored, 2) - 1;
    extended[15] = t4_size(stored, 1) - 1;
    webp = insert(insert(webp, webp.size, "EXIF\x1A\0\0\0" ORIENTATION_6, 34), 12, extended, 18);
    memcpy(webp.bytes + 4, &(uint32_t){webp.size - 8}, 4);
    assert_equal(t4_load_picture(write_bytes("p", webp)), upright);
}

static void load_and_save(void) {
    t4_save_png(t4_load_picture(ORDINARY "gray/plain.png", .size = 4), scratch_path("p.png"));
}

TEST(pictures_survive_failed_allocations) {
    assert_survives_failed_allocations(load_and_save);
}
