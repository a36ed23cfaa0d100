#include "data/files.h"

#include <string.h>
#include <unistd.h>

static void write_pictures(int count, const char *const *names) {
    for (int i = 0; i < count; i++)
        write_picture(names[i], 4, 4, 0xFF0000 + i);
}
#define PICTURES(...) write_pictures(T4_LIST(const char *, __VA_ARGS__))

// Frees the data set, and gives "CLASS CLASS: TRAINING LABELS / TEST LABELS".
static const char *outline(T4Dataset *data) {
    ck_assert_msg(data, "%s", t4_error());
    T4DatasetInfo info = t4_dataset_info(data);
    const char *text = "";
    for (int i = 0; i < info.class_count; i++)
        text = test_format("%s%s%s", text, i ? " " : "", info.class_names[i]);
    for (T4Part part = T4_TRAIN_PART; part <= (info.test_count ? T4_TEST_PART : T4_TRAIN_PART);
         part++) {
        text = test_format("%s%s", text, part == T4_TRAIN_PART ? ": " : " / ");
        T4Loader *loader = t4_loader(data, 1, .part = part, .shuffle = false);
        for (T4Batch batch; t4_next(loader, &batch);)
            text = test_format("%s%c", text, batch.labels ? '0' + (int)t4_item(batch.labels) : '-');
        t4_loader_free(loader);
    }
    t4_dataset_free(data);
    return text;
}
#define OUTLINE(name, ...) outline(t4_open_dataset(scratch_path(name), __VA_ARGS__))

// Frees the data set.
static Tensor4D *all_images(T4Dataset *data, T4Part part) {
    T4Loader *loader = t4_loader(data, 1000, .part = part, .shuffle = false);
    T4Batch batch;
    ck_assert_msg(t4_next(loader, &batch), "%s", t4_error());
    Tensor4D *images = t4_clone(batch.images);
    t4_loader_free(loader);
    t4_dataset_free(data);
    return images;
}

TEST(ordinary_pictures_load_as_expected_and_other_files_are_ignored) {
    const char *kinds[] = {"colour", "gray"};
    for (int gray = 0; gray < 2; gray++) {
        Tensor4D *want = t4_load_picture(test_format(ORDINARY "expected-%s.png", kinds[gray]),
                                         .channels = gray ? 1 : 3);
        Tensor4D *got =
            all_images(t4_open_dataset(test_format(ORDINARY "%s", kinds[gray]), .train_only = true),
                       T4_TRAIN_PART);
        assert_shape(got, gray ? 4 : 19, gray ? 1 : 3, t4_size(want, 1), t4_size(want, 2));
        const double *errors =
            values_of(t4_mean(t4_abs(t4_sub(got, want)), .axes = T4_AXES(1, 2, 3)));
        for (int i = 0; i < t4_size(got, 0); i++)
            ck_assert_msg(errors[i] < 5 / 255.0, "%s picture %d is off by %g", kinds[gray], i,
                          errors[i]);
    }
}

TEST(unreadable_pictures_are_all_named_at_once_or_skipped) {
    log_to_file();
    assert_fails(t4_open_dataset(ORDINARY, .size = 8), "4 unreadable pictures",
                 "broken/cut-short.jpg: it is cut short", "broken/cut-short.png: it is cut short",
                 "broken/empty.png: it is empty", "broken/error-page.jpg: it is not a JPEG");
    assert_fails(t4_open_dataset(ORDINARY "broken", .skip_unreadable = true),
                 "no training picture");
    PICTURES("a/1.png", "b/1.png", "b/3.png");
    write_text("b/2.HEIC", "from a phone");
    ck_assert_int_eq(symlink("gone.png", scratch_path("a/0.png")), 0);
    assert_fails(t4_open_dataset(scratch_path("")), "2.HEIC", "0.png: No such file");
    ck_assert_str_eq(OUTLINE("", .hold_out = 0, .skip_unreadable = true), "a b: 011");
    ck_assert(strstr(read_log(), "skipping 2 unreadable pictures"));
}

TEST(classes_are_sorted_and_a_test_folder_keeps_their_numbers) {
    log_to_file();
    PICTURES("s/train/owl/1.png", "s/train/cat/1.png", "s/train/cat/more/2.png",
             "s/train/cat-2/no-extension", "s/val/owl/1.png", "s/val/cat/1.png");
    ck_assert_str_eq(OUTLINE("s"), "cat cat-2 owl: 0012 / 02");
    ck_assert_str_eq(OUTLINE("s//", .train_only = true, .limit = 3), "cat cat-2 owl: 001");
    PICTURES("s/Test/unlabelled.png");
    ck_assert_str_eq(OUTLINE("s"), "cat cat-2 owl: 0012 / 02");
    ck_assert(strstr(read_log(), "unlabelled.png: it is outside the training and test folders"));
    PICTURES("s/val/dog/1.png");
    assert_fails(t4_open_dataset(scratch_path("s")), "val/dog/ is a test class with no training");
}

TEST(hidden_and_other_files_are_ignored_and_links_are_followed) {
    PICTURES(".s/a/1.png", ".s/a/.2.png", ".s/.cache/1.png", ".s/a/.thumbs/1.png", "away/1.png");
    write_text(".s/__MACOSX/a/._1.png", "a resource fork");
    PICTURES(".s/run/samples.png");
    write_text(".s/run/metrics.jsonl", "");
    write_text(".s/a/notes", "BMW and other makes of car");
    ck_assert_int_eq(symlink("../away", scratch_path(".s/b")), 0);
    ck_assert_int_eq(symlink("..", scratch_path(".s/a/circle")), 0);
    ck_assert_str_eq(OUTLINE(".s"), "a b: 01");
}

TEST(a_class_may_be_called_train_or_have_a_name_that_is_not_utf8) {
    PICTURES("caf\xE9/1.png", "train/1.png", "写真/1.png");
    ck_assert_str_eq(OUTLINE(""), "caf\\xe9 train 写真: 012");
}

TEST(a_flat_folder_has_no_classes) {
    PICTURES("1.png", "2.png");
    ck_assert_str_eq(OUTLINE("", .train_only = true), ": --");
    PICTURES("more/3.png");
    ck_assert_str_eq(OUTLINE("", .train_only = true), ": ---");
}

TEST(a_seeded_share_of_each_class_is_held_out) {
    for (int i = 0; i < 13; i++)
        write_picture(test_format("%c/%d.png", i < 10 ? 'a' : i < 12 ? 'b' : 'c', i), 1, 1, 1 + i);
    ck_assert_str_eq(OUTLINE(""), "a b c: 0000000012 / 001");
    Tensor4D *held[3];
    for (int i = 0; i < 3; i++)
        held[i] = all_images(t4_open_dataset(scratch_path(""), .seed = i / 2), T4_TEST_PART);
    assert_equal(held[0], held[1]);
    ck_assert(t4_item(t4_sum(t4_abs(t4_sub(held[0], held[2])))) > 0);
    Tensor4D *rest = all_images(t4_open_dataset(scratch_path("")), T4_TRAIN_PART);
    ck_assert_double_eq_tol(255 * t4_item(t4_add(t4_sum(rest), t4_sum(held[0]))), 91, 1e-3);
}

TEST(mixed_sizes_and_colours_come_to_one_shape) {
    write_picture("1.png", 30, 9, 0x333333);
    write_picture("2.png", 3, 5, 0x666666);
    assert_fails(t4_open_dataset(scratch_path("")), "2.png", "size differs");
    assert_equal(
        all_images(t4_open_dataset(scratch_path(""), .size = 4, .hold_out = 0), T4_TRAIN_PART),
        t4_expand(TENSOR(T4_SHAPE(2, 1, 1, 1), 0.2, 0.4), T4_SHAPE(2, 1, 4, 4)));
    write_picture("3.png", 4, 4, 0xFF0000);
    assert_shape(
        all_images(t4_open_dataset(scratch_path(""), .size = 4, .hold_out = 0), T4_TRAIN_PART), 3,
        3, 4, 4);
}

TEST(a_streamed_set_gives_the_same_batches, .each_thread_count = true) {
    const char *folders[] = {ORDINARY "colour", ORDINARY "gray", idx_folder("idx", 9, 0, 6)};
    for (int i = 0; i < LENGTH(folders); i++) {
        T4Dataset *held = t4_open_dataset(folders[i], .size = 12);
        T4Dataset *streamed = t4_open_dataset(folders[i], .size = 12, .memory_budget = 0);
        ck_assert(t4_dataset_info(streamed).streams && !t4_dataset_info(held).streams);
        T4Loader *first = t4_loader(held, 4, .shift = 2),
                 *second = t4_loader(streamed, 4, .shift = 2);
        for (T4Batch a, b; t4_loader_epoch(first) < 2;) {
            ck_assert(t4_next(first, &a) == t4_next(second, &b));
            if (a.images)
                assert_equal(a.images, b.images);
            if (random_bool())
                t4_loader_seek(second, t4_loader_position(first));
        }
        t4_loader_free(first);
        t4_loader_free(second);
        t4_dataset_free(held);
        t4_dataset_free(streamed);
    }
}

TEST(ten_times_the_pictures_stay_within_the_budget) {
    enum { BUDGET = 1 << 20, BOOKKEEPING = 512 };
    Bytes picture = read_bytes(write_picture("picture", 2, 2, 0xFF0000));
    for (int count = 16; count <= 160; count *= 10) {
        for (int i = 0; i < count; i++)
            write_bytes(test_format("set/%d.png", i), picture);
        size_t before = bytes_in_use();
        T4Dataset *data =
            t4_open_dataset(scratch_path("set"), .size = 128, .memory_budget = BUDGET);
        ck_assert_uint_le(bytes_in_use() - before, BUDGET + count * BOOKKEEPING);
        ck_assert(t4_dataset_info(data).streams == (count == 160));
        t4_dataset_free(data);
    }
}

TEST(a_picture_that_changes_while_streaming_is_an_error) {
    PICTURES("1.png");
    T4Dataset *data = t4_open_dataset(scratch_path(""), .memory_budget = 0);
    T4Loader *loader = t4_loader(data, 1);
    write_picture("1.png", 9, 9, 0);
    T4Batch batch;
    assert_fails(t4_next(loader, &batch), "1.png", "has changed");
    t4_loader_free(loader);
    t4_dataset_free(data);
}

static void read_each_kind(void) {
    for (int kind = 0; kind < 3; kind++) {
        T4Dataset *data = t4_open_dataset(scratch_path(kind ? "photos" : "idx"), .size = 3,
                                          .memory_budget = kind == 2 ? 0 : 1000);
        T4Loader *loader = t4_loader(data, 2);
        for (T4Batch batch; t4_next(loader, &batch);)
            continue;
        t4_loader_free(loader);
        t4_dataset_free(data);
    }
}

TEST(loading_survives_failed_allocations) {
    idx_folder("idx", 12, 0, 2);
    PICTURES("photos/train/a/1.png", "photos/train/b/1.png", "photos/test/b/1.png");
    assert_survives_failed_allocations(read_each_kind);
}
