#include "data/files.h"

#include <string.h>

static T4Dataset *numbers(int count) {
    return t4_tensor_dataset(t4_arange(0, count, 1), t4_arange(0, count, 1, .dtype = T4_U8));
}

// The next batches' labels, as "01 23 4 | 01".
static const char *draw(T4Loader *loader, int calls) {
    const char *text = "";
    for (int call = 0; call < calls; call++) {
        T4Batch batch;
        text = test_format("%s%s", text, call ? " " : "");
        if (!t4_next(loader, &batch)) {
            text = test_format("%s|", text);
            continue;
        }
        assert_equal(batch.images, t4_cast(batch.labels, T4_F32));
        for (int i = 0; i < batch.size; i++)
            text = test_format("%s%g", text, values_of(batch.labels)[i]);
    }
    return text;
}

static const char *draw_and_free(T4Loader *loader, int calls) {
    const char *text = draw(loader, calls);
    t4_loader_free(loader);
    return text;
}

TEST(the_last_batch_is_kept_dropped_or_filled) {
    T4Dataset *data = numbers(5);
    ck_assert_str_eq(draw_and_free(t4_loader(data, 2, .shuffle = false), 5), "01 23 4 | 01");
    ck_assert_str_eq(draw_and_free(t4_loader(data, 2, .shuffle = false, .drop_last = true), 4),
                     "01 23 | 01");
    ck_assert_str_eq(draw_and_free(t4_loader(data, 8, .shuffle = false), 3), "01234 | 01234");
    ck_assert_str_eq(draw_and_free(t4_loader(data, 8, .shuffle = false, .endless = true), 2),
                     "01234012 34012340");
    t4_dataset_free(data);
}

TEST(each_epoch_is_another_order_that_the_seed_decides) {
    T4Dataset *data = numbers(10);
    t4_seed(7);
    const char *text = draw_and_free(t4_loader(data, 10), 3);
    ck_assert_uint_eq(t4_random_state().counter, 0);
    for (int digit = '0'; digit <= '9'; digit++)
        ck_assert(memchr(text, digit, 10) && strchr(text + 13, digit));
    ck_assert(memcmp(text, text + 13, 10) != 0);
    ck_assert_str_eq(draw_and_free(t4_loader(data, 10, .seed = 7), 3), text);
    ck_assert_str_ne(draw_and_free(t4_loader(data, 10, .seed = 0), 3), text);
    t4_dataset_free(data);
}

TEST(all_orders_are_about_equally_likely) {
    T4Dataset *data = numbers(3);
    T4Loader *loader = t4_loader(data, 3, .endless = true);
    int counts[9] = {0};
    for (T4Batch batch; t4_loader_epoch(loader) < 1200 && t4_next(loader, &batch);) {
        int64_t order[3];
        t4_to_array(batch.labels, order, T4_I64, 3);
        counts[3 * order[0] + order[1]]++;
    }
    for (int i = 0; i < 9; i++)
        ck_assert(i % 4 == 0 ? counts[i] == 0 : counts[i] > 150 && counts[i] < 250);
    t4_loader_free(loader);
    t4_dataset_free(data);
}

TEST(another_loader_goes_on_from_a_position, .seeds = 20) {
    T4Dataset *data = numbers(random_int(1, 9));
    int size = random_int(1, 5);
    bool endless = random_bool();
    T4Loader *first = t4_loader(data, size, .endless = endless);
    T4Loader *second = t4_loader(data, size, .endless = endless, .seed = 99);
    draw(first, random_int(0, 9));
    draw(second, random_int(0, 9));
    ck_assert(t4_loader_seek(second, t4_loader_position(first)));
    ck_assert_str_eq(draw_and_free(first, 9), draw_and_free(second, 9));
    t4_dataset_free(data);
}

TEST(the_ranks_shares_make_up_the_global_batch) {
    T4Dataset *data = t4_open_dataset(idx_folder("set", 9, 1, 4));
    T4Loader *whole = t4_loader(data, 4, .flip = true, .shift = 1, .cutout = 2), *shares[3];
    for (int rank = 0; rank < 3; rank++)
        shares[rank] =
            t4_loader(data, 4, .flip = true, .shift = 1, .cutout = 2, .rank = rank, .ranks = 3);
    for (T4Batch batch, parts[3]; t4_next(whole, &batch);) {
        for (int rank = 0; rank < 3; rank++)
            ck_assert(t4_next(shares[rank], &parts[rank]) && parts[rank].global_size == batch.size);
        assert_equal(t4_concat(0, parts[0].images, parts[1].images, parts[2].images), batch.images);
    }
    for (int rank = 0; rank < 3; rank++)
        t4_loader_free(shares[rank]);
    t4_loader_free(whole);
    t4_dataset_free(data);
}

TEST(own_tensors_of_any_rank_and_layout_come_back, .seeds = 10) {
    T4Shape shape = random_shape(random_int(1, 5), 4);
    Tensor4D *inputs =
        in_random_layout(random_tensor(shape, RANDOM_CHOICE(T4_F32, T4_F16, T4_I32)));
    Tensor4D *targets = random_tensor(T4_SHAPE(shape.dims[0], 2, 3, 2), T4_F64);
    T4Dataset *data = t4_tensor_dataset(inputs, targets);
    T4Loader *loader = t4_loader(data, 9, .shuffle = false);
    T4Scope scope = t4_scope_begin();
    T4Batch batch;
    ck_assert(t4_next(loader, &batch));
    t4_scope_end(scope); // the batch is the loader's, not the scope's
    assert_equal(batch.images, inputs);
    assert_equal(batch.labels, targets);
    ck_assert(t4_dtype(batch.images) == t4_dtype(inputs) && t4_stride(batch.labels, 1) == 1);
    t4_loader_free(loader);
    t4_dataset_free(data);
}

// 400 versions of a white 4x4 picture whose first pixel is black, as [400, 4 * 4].
static Tensor4D *augmented(T4LoaderOptions options) {
    Bytes image = idx_images(1, 4);
    *(uint8_t *)memset(image.bytes + 16, 255, 16) = 0;
    write_bytes("train-images-idx3-ubyte", image);
    T4Dataset *data = t4_open_dataset(scratch_path(""), .train_only = true);
    options.endless = true;
    T4Loader *loader = t4_loader_with(data, 400, options);
    T4Batch batch;
    ck_assert(t4_next(loader, &batch));
    Tensor4D *versions = t4_clone(t4_flatten(batch.images));
    t4_loader_free(loader);
    t4_dataset_free(data);
    return versions;
}

static const double *mean_of(Tensor4D *versions) {
    return values_of(t4_mean(versions, .axes = T4_AXES(0)));
}

TEST(augmentations_do_what_they_say) {
    const double *flipped = mean_of(augmented(T4_LOADER_OPTIONS(.flip = true)));
    ck_assert(fabs(flipped[0] - 0.5) < 0.1 && fabs(flipped[3] - 0.5) < 0.1 && flipped[12] == 1);

    const double *shifted = mean_of(augmented(T4_LOADER_OPTIONS(.shift = 1)));
    ck_assert(fabs(shifted[15] - 4 / 9.0) < 0.1 && fabs(shifted[5] - 8 / 9.0) < 0.1 &&
              shifted[10] == 1);

    Tensor4D *cropped = augmented(T4_LOADER_OPTIONS(.crop = 2, .shift = 1));
    assert_shape(cropped, 400, 4);
    ck_assert(fabs(mean_of(cropped)[0] - 8 / 9.0) < 0.1 && mean_of(cropped)[1] == 1);

    Tensor4D *cut =
        t4_abs(augmented(T4_LOADER_OPTIONS(.cutout = 2, .normalization = T4_SIGNED_RANGE)));
    Tensor4D *left = t4_sum(cut, .axes = T4_AXES(1));
    ck_assert(t4_item(t4_amax(left)) == 15 && t4_item(t4_amax(t4_neg(left))) == -12);
}

TEST(misuse_of_a_loader_is_named) {
    T4Dataset *data = numbers(3);
    assert_fails(t4_tensor_dataset(VECTOR(1, 2), VECTOR(1)), "[2]", "[1]");
    assert_fails(t4_loader(data, 0), "batch size");
    assert_fails(t4_loader(data, 4, .drop_last = true), "3 samples make no full batch of 4");
    assert_fails(t4_loader(data, 2, .part = T4_TEST_PART), "no test samples");
    assert_fails(t4_loader(data, 2, .rank = 1), "rank 1");
    assert_fails(t4_loader(data, 2, .flip = true), "for pictures");
    T4Loader *loader = t4_loader(data, 2);
    assert_fails(t4_loader_seek(loader, (T4LoaderPosition){.offset = 4}), "no sample 4");
    t4_fail("earlier");
    T4Batch batch;
    ck_assert_int_eq(t4_loader_epoch(loader), INT64_MAX);
    assert_fails(t4_next(loader, &batch), "earlier");
    t4_loader_free(loader);
    t4_dataset_free(data);
}
