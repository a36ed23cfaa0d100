#include "data/files.h"

TEST(accuracy_is_counted_by_class_in_eval_mode) {
    T4Dataset *data = t4_tensor_dataset(TENSOR(T4_SHAPE(4, 3), 2, 1, 1, 1, 2, 1, 1, 1, 2, 1, 1, 2),
                                        t4_cast(VECTOR(0, 2, 2, 2), T4_I32));
    T4Loader *loader = t4_loader(data, 3);
    T4Module *net = t4_sequential(t4_dropout_layer(0.99), t4_identity_layer());
    t4_eval(t4_child(net, 1));
    T4Tally per_class[3];
    ck_assert(t4_accuracy(net, loader, per_class) == 0.75);
    ck_assert(t4_is_training(t4_child(net, 0)) && !t4_is_training(t4_child(net, 1)));
    ck_assert(t4_save_class_accuracy(data, per_class, scratch_path("classes")));
    ck_assert_str_eq(
        read_text(scratch_path("classes")),
        "{\"class\": \"0\", \"correct\": 1, \"total\": 1, \"accuracy\": 1.0}\n"
        "{\"class\": \"1\", \"correct\": 0, \"total\": 0, \"accuracy\": null}\n"
        "{\"class\": \"2\", \"correct\": 2, \"total\": 3, \"accuracy\": 0.666666667}\n");

    t4_append(net, t4_linear_layer(3, 2));
    assert_fails(!isnan(t4_accuracy(net, loader, NULL)), "[3,2]", "labels, which go up to 2");
    t4_free_module(net);
    t4_loader_free(loader);
    t4_dataset_free(data);
}
