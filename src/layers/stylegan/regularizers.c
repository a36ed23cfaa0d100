// The penalties and running means of StyleGAN's training.
#include "autograd/journal.h"
#include "layers/stylegan/parts.h"

Tensor4D *t4_r1_penalty(Tensor4D *scores, Tensor4D *images) {
    T4Scope scope = t4_scope_begin();
    Tensor4D *slopes = t4_grad(t4_sum(scores), images);
    return t4_scope_return(scope,
                           t4_div_scalar(t4_sum(t4_square(slopes)), (double)t4_size(images, 0)));
}

Tensor4D *t4_path_lengths(Tensor4D *images, Tensor4D *ws, Tensor4D *direction) {
    if (t4_rank(images) != 4 || t4_rank(ws) != 3)
        return t4_fail(
            "path_lengths: images %s and w %s are not [N, C, H, W] and [N, styles, latent]",
            t4_shape_text(t4_shape(images)).text, t4_shape_text(t4_shape(ws)).text);
    T4Scope scope = t4_scope_begin();
    Tensor4D *seed = t4_div_scalar(direction, sqrt((double)t4_count_from(images->shape, 2)));
    Tensor4D *slopes = seed ? t4_grad(images, ws, .seed = seed) : NULL;
    Tensor4D *squares = t4_sum(t4_square(slopes), .axes = T4_AXES(1, 2));
    return t4_scope_return(scope, t4_sqrt(t4_div_scalar(squares, (double)t4_size(ws, 1))));
}

bool t4_update_running_mean(Tensor4D *mean, Tensor4D *value, Tensor4D *decay) {
    T4Scope scope = t4_no_grad_begin();
    Tensor4D *updated = t4_lerp(value, mean, t4_cast(decay, t4_dtype(mean)));
    if (updated && !t4_same_shape(updated->shape, mean->shape))
        updated = t4_fail("update_running_mean: value %s and decay %s do not fit mean %s",
                          T4_DIMS(value), T4_DIMS(decay), T4_DIMS(mean));
    bool done = updated && t4_journal_begin_write(mean) && t4_copy_into(mean, updated);
    t4_scope_end(scope);
    return done;
}
