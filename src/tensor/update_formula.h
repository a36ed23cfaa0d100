// What an optimizer does to one value, shared by all back ends. It is included as formulas.h is,
// and after tensor/kernels/optim.h.

// A moment that gets no more gradients decays into subnormal numbers, which are slow, and would
// stay there.
FORMULA vec flushed(vec moment) {
    return pick(v_abs(moment) < (real)(sizeof(real) == 4 ? 0x1p-126 : 0x1p-1022), splat(0), moment);
}

// Gives the new value, and updates the moments. A moment that the tensor lacks comes in as 0.
FORMULA vec updated_value(T4UpdateRule rule, bool nesterov, const T4UpdateFactors *factors,
                          vec value, vec grad, vec *first, vec *second) {
    const real limit = (real)factors->grad_limit, first_decay = (real)factors->first_decay;
    grad = grad * (real)factors->grad_scale;
    grad = pick(grad > limit, splat(limit), pick(grad < -limit, splat(-limit), grad));
    if (factors->l2 != 0)
        grad = grad + value * (real)factors->l2;

    vec direction;
    if (rule == T4_SGD) {
        *first = flushed(*first * first_decay + grad);
        direction = nesterov ? grad + *first * first_decay : *first;
    } else {
        *second = flushed(*second * (real)factors->second_decay +
                          grad * (real)(1 - factors->second_decay) * grad);
        vec divisor = v_sqrt(*second) * (real)factors->root_scale + (real)factors->eps;
        vec share = rule == T4_RMSPROP ? grad / divisor : grad * (real)(1 - factors->first_decay);
        *first = flushed(*first * first_decay + share);
        direction = rule == T4_RMSPROP ? *first : *first / divisor;
    }
    return value * (real)factors->shrink - direction * (real)factors->rate;
}
