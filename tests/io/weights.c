#include "data/files.h"

#include <string.h>

static T4Module *small_net(int outputs) {
    return t4_sequential(t4_conv2d_layer(2, 3, 2), t4_batch_norm_layer(3),
                         t4_linear_layer(3, outputs, .name = "fc"));
}

static void assert_same_state(T4Module *got, T4Module *want) {
    for (int i = 0; i < t4_state(want).count; i++)
        assert_equal(t4_state(got).tensors[i], t4_state(want).tensors[i]);
}

TEST(weights_are_stored_in_logical_order) {
    T4Module *net = t4_conv2d_layer(2, 2, 2, .bias = false);
    Tensor4D *values = t4_arange(0, 16, 1);
    t4_assign(t4_tensor_at(net, "weight"), t4_reshape(values, T4_SHAPE(2, 2, 2, 2)));
    ck_assert(t4_save_weights(net, scratch_path("net")));
    Bytes file = read_bytes(scratch_path("net"));
    ck_assert_ptr_nonnull(
        strstr((char *)file.bytes + 8,
               "\"weight\":{\"dtype\":\"F32\",\"shape\":[2,2,2,2],\"data_offsets\":[0,64]}"));
    assert_equal(t4_from_array(file.bytes + file.size - 64, T4_SHAPE(16)), values);
    t4_free_module(net);
}

TEST(halves_are_converted_and_a_prefix_picks_one_module) {
    for (T4Dtype dtype = T4_F16; dtype <= T4_BF16; dtype++) {
        T4Module *saved = small_net(4), *other = small_net(5), *loaded = small_net(4);
        t4_cast_module(saved, dtype);
        T4TensorWriter *writer = t4_tensor_writer();
        t4_tensor_writer_add_module(writer, "G.", saved);
        t4_tensor_writer_add_module(writer, "D.", other);
        ck_assert(t4_tensor_writer_save(writer, scratch_path("both")));
        ck_assert(t4_load_weights(loaded, scratch_path("both"), .prefix = "G."));
        assert_same_state(loaded, saved);
        ck_assert_int_eq(t4_dtype(t4_tensor_at(loaded, "fc.weight")), T4_F32);
        t4_free_module(saved);
        t4_free_module(other);
        t4_free_module(loaded);
    }
}

TEST(all_misfits_are_named_and_nothing_is_changed) {
    T4Module *saved = small_net(4), *net = small_net(5), *before = small_net(5);
    t4_add_buffer(saved, "extra", VECTOR(1));
    t4_add_buffer(net, "wanted", VECTOR(1));
    t4_add_buffer(before, "wanted", VECTOR(1));
    t4_copy_state(before, net);
    t4_save_weights(saved, scratch_path("net"));
    assert_fails(t4_load_weights(net, scratch_path("net")), "extra: unexpected", "wanted: missing",
                 "fc.weight: shape [4,3] in the file, but [5,3] here", "fc.bias: shape [4]");
    assert_same_state(net, before);

    ck_assert(t4_load_weights(net, scratch_path("net"), .ignore = "fc.*|extra|wanted"));
    assert_same_state(t4_child(net, 0), t4_child(saved, 0));
    assert_same_state(t4_child(net, 2), t4_child(before, 2));
    t4_free_module(saved);
    t4_free_module(net);
    t4_free_module(before);
}

static void save_and_load(void) {
    T4Module *net = t4_linear_layer(2, 2);
    if (t4_save_weights(net, scratch_path("net")))
        t4_load_weights(net, scratch_path("net"), .ignore = "bias");
    t4_free_module(net);
}

TEST(weights_survive_failed_allocations) {
    assert_survives_failed_allocations(save_and_load);
}
