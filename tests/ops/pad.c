#include "reference/index.h"

#include <stdlib.h>

static T4PadOptions random_padding(T4Shape shape) {
    T4PadOptions options = {.mode = test_seed() % 2, .value = 7};
    options.before.rank = options.after.rank = random_int(0, shape.rank);
    for (int i = 0; i < options.before.rank; i++) {
        int size = (int)shape.dims[shape.rank - options.before.rank + i];
        int most = options.mode == T4_PAD_REFLECT ? size - 1 : 5;
        options.before.dims[i] = random_int(-size / 2, most);
        options.after.dims[i] = random_int(-size / 2, most);
    }
    describe_case("%s by %s and %s", t4_shape_text(shape).text, t4_shape_text(options.before).text,
                  t4_shape_text(options.after).text);
    return options;
}

static Tensor4D *plain_pad(Tensor4D *input, T4PadOptions options) {
    T4Shape shape = t4_shape(input), padded = shape;
    int first = shape.rank - options.before.rank;
    for (int axis = first; axis < shape.rank; axis++)
        padded.dims[axis] += options.before.dims[axis - first] + options.after.dims[axis - first];
    double *x = values_of(input), *y = new_values(padded);
    for (int64_t i = 0; i < count_of(padded); i++) {
        Index place = index_at(padded, i);
        bool outside = false;
        for (int axis = first; axis < shape.rank; axis++) {
            int64_t at = place.dims[axis] - options.before.dims[axis - first];
            int64_t last = shape.dims[axis] - 1;
            outside |= at < 0 || at > last;
            place.dims[axis] = at > last ? 2 * last - at : llabs(at);
        }
        bool filled = outside && options.mode == T4_PAD_CONSTANT;
        y[i] = filled ? options.value : x[position_of(shape, place)];
    }
    return tensor_of(y, padded, t4_dtype(input));
}

TEST(pad_matches_plain_loops_in_every_dtype, .seeds = 32) {
    T4Shape shape = random_shape(random_int(1, 4), 6);
    Tensor4D *x = in_random_layout(random_tensor(shape, test_seed() / 2 % (T4_I64 + 1)));
    T4PadOptions options = random_padding(shape);
    assert_equal(t4_pad_with(x, options), plain_pad(x, options));
}

static Tensor4D *padded_and_squared(Tensor4D *const *inputs, const void *attributes) {
    return t4_square(t4_pad_with(inputs[0], *(const T4PadOptions *)attributes));
}

TEST(pad_has_gradients_of_any_order, .seeds = 8) {
    Tensor4D *x = in_random_layout(random_leaf(random_shape(3, 5)));
    T4PadOptions options = random_padding(t4_shape(x));
    assert_succeeds(t4_check_gradients(padded_and_squared, 1, &x, .attributes = &options));
}

// Many short rows, and rows longer than a vector.
TEST(the_gradient_of_reflection_counts_each_copy, .seeds = 4, .each_isa = true) {
    Tensor4D *x = random_leaf(T4_SHAPE(3, 20, 4 + test_seed(), test_seed() % 2 ? 3 : 37));
    Tensor4D *input = test_seed() / 2 ? t4_channels_last(x) : x;
    T4PadOptions options = {T4_SHAPE(2, 2), T4_SHAPE(2, t4_size(x, 3) - 1), .mode = T4_PAD_REFLECT};
    Tensor4D *y = t4_pad_with(input, options), *seed = random_tensor(t4_shape(y), T4_F64);
    assert_equal(y, plain_pad(x, options));
    Tensor4D *total = t4_sum(t4_mul(y, seed));
    assert_close(t4_sum(t4_mul(x, t4_grad(total, x, .differentiable = false))), total, 1e-11);
}

TEST(pad_copies_and_takes_empty_batches, .seeds = 2) {
    Tensor4D *x = VECTOR(1, 2, 3), *none = random_leaf(T4_SHAPE(0, 3));
    t4_fill(t4_pad(x, .before = T4_SHAPE(-1), .mode = test_seed()), 0);
    assert_values(x, 1, 2, 3);
    Tensor4D *padded = t4_pad(none, .after = T4_SHAPE(2), .mode = test_seed());
    assert_shape(padded, 0, 5);
    assert_shape(t4_grad(t4_sum(padded), none), 0, 3);
}

TEST(pad_names_misuse) {
    Tensor4D *x = t4_zeros(T4_SHAPE(2, 3));
    assert_fails(t4_pad(x, .after = T4_SHAPE(3), .mode = T4_PAD_REFLECT), "pad", "[2,3]",
                 "reflect");
    assert_fails(t4_pad(x, .after = T4_SHAPE(1, 1, 1)), "pad", "[1,1,1]", "[2,3]");
    assert_fails(t4_pad(x, .before = T4_SHAPE(-2), .after = T4_SHAPE(-2)), "pad", "crops more");
    assert_fails(t4_pad(x, .after = T4_SHAPE(INT64_MAX)), "pad", "overflows");
    assert_fails(t4_pad(x, .mode = (T4PadMode)5), "pad", "mode number 5");
}

static void differentiate_padding(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(2, 3));
    t4_grad(t4_sum(t4_pad(x, .before = T4_SHAPE(1, -1), .mode = test_seed())), x);
}

// The CPU takes these a few samples at a time.
TEST(a_large_reflection_equals_those_of_its_samples, .seeds = 2) {
    Tensor4D *x = t4_set_requires_grad(
        in_random_layout(random_tensor(T4_SHAPE(5, 3, 180, 181), T4_F32)), true);
    T4PadOptions options =
        T4_PAD_OPTIONS(.before = T4_SHAPE(2, 1), .after = T4_SHAPE(2, 3), .mode = T4_PAD_REFLECT);
    Tensor4D *samples[5];
    for (int i = 0; i < LENGTH(samples); i++)
        samples[i] = t4_pad_with(t4_slice(x, 0, .start = i, .stop = i + 1), options);
    Tensor4D *got = t4_pad_with(x, options), *want = t4_concat_with(0, LENGTH(samples), samples);
    Tensor4D *seed = random_tensor(t4_shape(got), T4_F32);
    assert_equal(got, want);
    assert_close(t4_grad(got, x, .seed = seed), t4_grad(want, x, .seed = seed), 1e-6);
}

TEST(pad_survives_failed_allocations, .seeds = 2) {
    assert_survives_failed_allocations(differentiate_padding);
}
