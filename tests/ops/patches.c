#include "reference/index.h"

typedef struct {
    T4Shape picture, size, kernel, positions, columns;
    T4ConvOptions options;
} Patches;

static Patches random_patches(void) {
    int axes = 1 + test_seed() % 3;
    Patches patches = {random_shape(2, 3),
                       {axes, {0}},
                       random_shape(axes, 3),
                       {axes, {0}},
                       .options = t4_conv_defaults()};
    T4ConvOptions *options = &patches.options;
    for (int i = 0; i < axes; i++) {
        options->strides[i] = random_int(1, 3);
        options->dilations[i] = random_int(1, 2);
        options->pad_before[i] = random_int(0, 3);
        options->pad_after[i] = random_int(0, 3);
        int reach = ((int)patches.kernel.dims[i] - 1) * options->dilations[i] + 1;
        int padding = options->pad_before[i] + options->pad_after[i];
        int size = (reach > padding ? reach - padding : 1) + random_int(0, 18 / (axes * axes));
        patches.picture.dims[patches.picture.rank++] = patches.size.dims[i] = size;
        patches.positions.dims[i] = (size + padding - reach) / options->strides[i] + 1;
    }
    patches.columns =
        T4_SHAPE(patches.picture.dims[0], patches.picture.dims[1] * count_of(patches.kernel),
                 count_of(patches.positions));
    describe_case("%s under %s", t4_shape_text(patches.picture).text,
                  t4_shape_text(patches.kernel).text);
    return patches;
}

static Tensor4D *plain_im2col(Tensor4D *input, const Patches *patches) {
    double *x = values_of(input), *y = new_values(patches->columns);
    int64_t taps = count_of(patches->kernel);
    for (int64_t i = 0; i < count_of(patches->columns); i++) {
        Index at = index_at(patches->columns, i);
        Index tap = index_at(patches->kernel, at.dims[1] % taps);
        Index position = index_at(patches->positions, at.dims[2]);
        Index source = {patches->picture.rank, {at.dims[0], at.dims[1] / taps}};
        bool inside = true;
        for (int axis = 0; axis < tap.rank; axis++) {
            int64_t place = position.dims[axis] * patches->options.strides[axis] +
                            tap.dims[axis] * patches->options.dilations[axis] -
                            patches->options.pad_before[axis];
            inside &= place >= 0 && place < patches->size.dims[axis];
            source.dims[2 + axis] = place;
        }
        y[i] = inside ? x[position_of(patches->picture, source)] : 0;
    }
    return tensor_of(y, patches->columns, t4_dtype(input));
}

static Tensor4D *im2col(Tensor4D *x, const Patches *patches) {
    return t4_im2col_with(x, patches->kernel, patches->options);
}

static Tensor4D *col2im(Tensor4D *columns, const Patches *patches) {
    return t4_col2im_with(columns, patches->size, patches->kernel, patches->options);
}

TEST(im2col_matches_plain_loops_in_every_dtype, .seeds = 24) {
    Patches patches = random_patches();
    Tensor4D *x = in_random_layout(random_tensor(patches.picture, test_seed() % (T4_I64 + 1)));
    assert_equal(im2col(x, &patches), plain_im2col(x, &patches));
}

// Small whole numbers make both sides exact.
TEST(col2im_is_the_adjoint_of_im2col, .seeds = 18, .each_isa = true) {
    Patches patches = random_patches();
    T4Dtype dtype = RANDOM_CHOICE(T4_F32, T4_F64, T4_I32);
    Tensor4D *x = in_random_layout(t4_randint(patches.picture, -20, 20, .dtype = dtype));
    Tensor4D *y = in_random_layout(t4_randint(patches.columns, -20, 20, .dtype = dtype));
    assert_equal(t4_sum(t4_mul(x, col2im(y, &patches))), t4_sum(t4_mul(im2col(x, &patches), y)));
}

static Tensor4D *there_and_back(Tensor4D *const *inputs, const void *patches) {
    return col2im(t4_sin(im2col(inputs[0], patches)), patches);
}

TEST(patches_have_gradients_of_any_order, .seeds = 3) {
    Patches patches = random_patches();
    Tensor4D *x = random_leaf(patches.picture);
    assert_succeeds(t4_check_gradients(there_and_back, 1, &x, .attributes = &patches));
}

TEST(patches_take_empty_batches_and_halves) {
    Tensor4D *none = random_leaf(T4_SHAPE(0, 2, 4, 4)), *columns = t4_im2col(none, T4_SHAPE(3, 3));
    assert_shape(columns, 0, 18, 4);
    assert_shape(t4_grad(t4_sum(columns), none), 0, 2, 4, 4);
    // Sums in bf16 itself would stop at 256.
    Tensor4D *x = t4_ones(T4_SHAPE(1, 1, 1), .dtype = T4_BF16, .requires_grad = true);
    assert_values(t4_grad(t4_sum(t4_im2col(x, T4_SHAPE(300), .padding = 299)), x), 300);
}

TEST(patches_name_misuse) {
    Tensor4D *x = t4_zeros(T4_SHAPE(1, 2, 4, 4)), *columns = t4_zeros(T4_SHAPE(1, 18, 4));
    T4Shape kernel = T4_SHAPE(3, 3);
    assert_fails(t4_im2col(x, T4_SHAPE(3)), "im2col", "[3]", "[1,2,4,4]");
    assert_fails(t4_im2col(x, T4_SHAPE(5, 5)), "im2col", "larger than the padded input");
    assert_fails(t4_im2col(x, kernel, .stride = 0), "im2col", "stride");
    assert_fails(t4_im2col(x, kernel, .act = T4_RELU), "im2col", "only strides");
    assert_fails(t4_im2col(x, kernel, .padding = INT32_MAX), "im2col", "overflows");
    assert_fails(t4_col2im(columns, T4_SHAPE(5, 4), kernel), "col2im", "[1,18,4]", "[1,18,6]");
    assert_fails(t4_col2im(columns, T4_SHAPE(4, 4), T4_SHAPE(2, 2)), "col2im", "[1,18,4]", "[2,2]");
    assert_fails(t4_col2im(columns, T4_SHAPE(4, 4), T4_SHAPE(0, 2)), "col2im", "[0,2]");
}

static void differentiate_patches(void) {
    Tensor4D *x = random_leaf(T4_SHAPE(1, 1, 5));
    t4_grad(t4_sum(t4_im2col(x, T4_SHAPE(2), .stride = 2)), x);
}

TEST(patches_survive_failed_allocations) {
    assert_survives_failed_allocations(differentiate_patches);
}
