#include "harness/harness.h"

#include <string.h>

enum { ROOM = 4096 };

static const char *printed(const Tensor4D *tensor, T4PrintOptions options) {
    char *text = test_allocate(ROOM, 1);
    options.file = fmemopen(text, ROOM, "w");
    assert_succeeds(t4_print_with(tensor, options));
    fclose(options.file);
    return text;
}

static const char *body(const Tensor4D *tensor) {
    return strchr(printed(tensor, t4_print_defaults()), '\n') + 1;
}

TEST(print_gives_a_heading_and_aligned_rows, .cpu_only = true) {
    Tensor4D *x = t4_set_requires_grad(TENSOR(T4_SHAPE(2, 2), 1, -2.5, 30, 0), true);
    ck_assert_str_eq(printed(t4_transpose(x, 0, 1), T4_PRINT_OPTIONS(.name = "x", .digits = 1)),
                     "x: [2,2] f32 cpu, requires grad\n"
                     "[[ 1.0, 30.0],\n"
                     " [-2.5,  0.0]]\n");
}

TEST(print_chooses_a_notation) {
    ck_assert_str_eq(body(t4_scalar(0.5, .dtype = T4_BF16)), "0.5000\n");
    ck_assert_str_eq(body(VECTOR(1e-5, -NAN)), "[1.0000e-05,        nan]\n");
    ck_assert_str_eq(body(VECTOR(1e30, 1)), "[1.0000e+30, 1.0000e+00]\n");
    ck_assert_str_eq(body(VECTOR(-INFINITY, 0)), "[  -inf, 0.0000]\n");
    ck_assert_str_eq(body(t4_from_array(&(int64_t){INT64_MAX}, T4_SCALAR, .dtype = T4_I64)),
                     "9223372036854775807\n");
    ck_assert_str_eq(body(t4_zeros(T4_SHAPE(INT32_MAX, 0))), "[]\n");
}

TEST(print_shortens_a_large_tensor) {
    Tensor4D *x = t4_reshape(t4_arange(0, 2000, 1, .dtype = T4_I32), T4_SHAPE(2, 1, 1000));
    ck_assert_str_eq(body(x), "[[[   0,    1,    2, ...,  997,  998,  999]],\n\n"
                              " [[1000, 1001, 1002, ..., 1997, 1998, 1999]]]\n");
    Tensor4D *huge = t4_expand(t4_scalar(7, .dtype = T4_U8), T4_SHAPE(INT64_C(1) << 50, 1));
    ck_assert_str_eq(body(huge), "[[7],\n [7],\n [7],\n ...,\n [7],\n [7],\n [7]]\n");
}

TEST(print_wraps_long_rows) {
    for (const char *line = body(t4_randn(T4_SHAPE(2, 50))); *line; line = strchr(line, '\n') + 1)
        ck_assert_int_le(strcspn(line, "\n"), 100);
}

TEST(print_names_misuse) {
    assert_fails(t4_print(NULL), "print", "NULL");
    assert_fails(t4_print(VECTOR(1), .digits = 99), "print", "99 digits");
    FILE *read_only = fopen(scratch_file("text", "", 0), "re");
    assert_fails(t4_print(VECTOR(1), .file = read_only), "print", "cannot write");
    fclose(read_only);
}
