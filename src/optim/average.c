// The exponential average of a model's weights.
#include "layers/module.h"
#include "optim/optimizer.h"

// The tensor in the dtype and on the device of `like`; the same handle if it is so already.
static Tensor4D *converted_for(Tensor4D *tensor, const Tensor4D *like) {
    if (!tensor || (tensor->dtype == like->dtype && tensor->device == like->device))
        return tensor;
    return t4_cast(t4_to_device(tensor, like->device), like->dtype);
}

// f64 scalars on the device: the share of the way to the model that parameters and buffers go.
typedef struct {
    Tensor4D *parameters, *buffers;
} Shares;

static Tensor4D *f64_scalar(double value, T4Device device) {
    Tensor4D *scalar = t4_empty(T4_SCALAR, T4_F64, device);
    return t4_fill_values(scalar, value) ? scalar : NULL;
}

static Shares shares_for(T4Device device, const T4Optimizer *optimizer, T4AverageOptions options) {
    Tensor4D *decay = f64_scalar(options.decay, device), *skipped = f64_scalar(0, device);
    if (options.decay_tensor && !t4_copy_into(decay, t4_reshape(options.decay_tensor, T4_SCALAR)))
        decay = NULL;
    if (optimizer && !t4_copy_into(skipped, optimizer->was_skipped))
        skipped = NULL;
    Tensor4D *applied = t4_affine(skipped, -1, 1);
    return (Shares){t4_mul(t4_affine(decay, -1, 1), applied), applied};
}

// `formula` is T4_LERP, or T4_WHERE for a share that is 0 or 1.
static bool move_towards(T4Tensors targets, T4Tensors sources, int formula, Tensor4D *share) {
    T4Map map = {.kind = T4_MAP_COMBINE, .formula = formula};
    Tensor4D *converted = NULL;
    for (int i = 0; i < targets.count; i++) {
        Tensor4D *target = targets.tensors[i];
        if (!converted || converted->dtype != target->dtype)
            converted = converted_for(share, target);
        T4Scope scope = t4_scope_begin();
        Tensor4D *source = converted_for(sources.tensors[i], target);
        bool done = source && converted && t4_begin_write(target) &&
                    (formula == T4_LERP ? t4_map_into(target, map, target, source, converted)
                                        : t4_map_into(target, map, converted, source, target));
        t4_scope_end(scope);
        if (!done)
            return false;
    }
    return true;
}

bool t4_update_average_with(T4Module *average, T4Module *model, const T4Optimizer *optimizer,
                            T4AverageOptions options) {
    T4Tensors parameters = t4_parameters(average), buffers = t4_buffers(average);
    if (!t4_check_same_tensors("update_average", parameters, t4_parameters(model)) ||
        !t4_check_same_tensors("update_average", buffers, t4_buffers(model)) || t4_error())
        return false;
    if (!(options.decay >= 0 && options.decay <= 1))
        return t4_fail("update_average: decay %g is not between 0 and 1", options.decay);

    t4_trace_begin("update_average", false);
    T4Scope scope = t4_no_grad_begin();
    T4Device device = parameters.count ? parameters.tensors[0]->device : t4_current_device();
    Shares shares = shares_for(device, optimizer, options);
    bool done = !t4_error() &&
                move_towards(parameters, t4_parameters(model), T4_LERP, shares.parameters) &&
                move_towards(buffers, t4_buffers(model), T4_WHERE, shares.buffers);
    t4_scope_end(scope);
    t4_trace_end(0, NULL);
    return done;
}

T4AverageOptions t4_average_defaults(void) {
    return T4_AVERAGE_OPTIONS();
}
