// The controller of adaptive augmentation. Its state is three scalars on the device.
#include "tensor4d/augment.h"
#include "tensor4d/dist.h"
#include "tensor4d/elementwise.h"
#include "tensor4d/reduce.h"
#include "tensor4d/shape.h"

static Tensor4D *ada_forward(T4Module *self, Tensor4D *images) {
    return t4_augment(images, t4_tensor_at(self, "p"), T4_AUGMENT_ALL);
}

T4Module *t4_ada_layer(void) {
    T4Module *module = t4_module("ada", .forward = ada_forward);
    Tensor4D *zero = t4_scalar(0);
    t4_add_buffer(module, "p", zero);
    t4_add_buffer(module, "sign_sum", zero);
    t4_add_buffer(module, "score_count", zero);
    t4_free(zero);
    return t4_finish_module(module);
}

bool t4_ada_observe(T4Module *ada, Tensor4D *real_scores) {
    Tensor4D *sum = t4_tensor_at(ada, "sign_sum"), *count = t4_tensor_at(ada, "score_count");
    T4Scope scope = t4_no_grad_begin();
    Tensor4D *signs = t4_cast(t4_sign(real_scores), t4_dtype(sum));
    Tensor4D *new_sum = t4_sum(signs), *new_count = t4_full_like(count, (double)t4_numel(signs));
    bool done = t4_dist_sum(new_sum) && t4_dist_sum(new_count) &&
                t4_assign(sum, t4_add(sum, new_sum)) && t4_assign(count, t4_add(count, new_count));
    t4_scope_end(scope);
    return done;
}

bool t4_ada_adapt_with(T4Module *ada, T4AdaOptions options) {
    if (!(options.images > 0))
        return t4_fail("ada_adapt: the number of images, %g, is not positive", options.images);
    Tensor4D *sum = t4_tensor_at(ada, "sign_sum"), *count = t4_tensor_at(ada, "score_count");
    Tensor4D *p = t4_tensor_at(ada, "p");
    T4Scope scope = t4_no_grad_begin();
    Tensor4D *overfits = t4_gt(sum, t4_mul_scalar(count, options.target));
    Tensor4D *change = t4_mul(t4_affine(overfits, 2, -1), t4_div_scalar(count, options.images));
    bool done =
        t4_assign(p, t4_clamp(t4_add(p, change), 0, 1)) && t4_fill(sum, 0) && t4_fill(count, 0);
    t4_scope_end(scope);
    return done;
}

T4AdaOptions t4_ada_defaults(void) {
    return T4_ADA_OPTIONS();
}
