// Initializers. They draw in logical order, so the values do not depend on the layout.
#include "layers/module.h"

static bool draw_into(Tensor4D *tensor, bool uniform, double scale, double shift) {
    if (!t4_given(tensor))
        return false;
    if (!t4_is_float(tensor->dtype))
        return t4_fail("init: %s is %s, and a floating-point tensor is needed", T4_DIMS(tensor),
                       t4_dtype_name(tensor->dtype));
    T4Scope scope = t4_scope_begin();
    T4TensorOptions options = {.dtype = t4_compute_dtype(tensor->dtype)};
    Tensor4D *values = (uniform ? t4_rand_with : t4_randn_with)(tensor->shape, options);
    bool done = t4_assign(tensor, t4_affine(values, scale, shift));
    t4_scope_end(scope);
    return done;
}

bool t4_init_uniform(Tensor4D *tensor, double low, double high) {
    return draw_into(tensor, true, high - low, low);
}

bool t4_init_normal(Tensor4D *tensor, double mean, double deviation) {
    return draw_into(tensor, false, deviation, mean);
}

// The fan is the mix of fan-in and fan-out that has this share of the latter.
static bool init_by_fan(Tensor4D *weight, double out_share, T4InitOptions options) {
    if (!t4_given(weight))
        return false;
    const T4Shape shape = weight->shape;
    if (shape.rank < 2)
        return t4_fail("init: %s has no fan-in and fan-out, which take two axes", T4_DIMS(weight));
    double channels = out_share * shape.dims[0] + (1 - out_share) * shape.dims[1];
    double deviation = options.gain / sqrt(channels * t4_count_from(shape, 2));
    double bound = sqrt(3) * deviation;
    return options.uniform ? t4_init_uniform(weight, -bound, bound)
                           : t4_init_normal(weight, 0, deviation);
}

bool t4_init_kaiming_with(Tensor4D *weight, T4InitOptions options) {
    return init_by_fan(weight, options.fan_out ? 1 : 0, options);
}

bool t4_init_xavier_with(Tensor4D *weight, T4InitOptions options) {
    return init_by_fan(weight, 0.5, options);
}

T4InitOptions t4_init_kaiming_defaults(void) {
    return T4_KAIMING_OPTIONS();
}

T4InitOptions t4_init_xavier_defaults(void) {
    return T4_XAVIER_OPTIONS();
}
