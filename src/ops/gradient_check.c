// The gradient check. Each order is the gradient of a scalar objective: for the first a random
// weighting of the function's output, and for each later one a random weighting of the gradients
// of the objective before.
#include "ops/op.h"
#include "tensor/thread.h"
#include "tensor4d/inspect.h"

#include <float.h>

enum { DIRECTIONS = 2, NOISE_SEED = 0x6AD };

typedef struct {
    T4CheckedFunction *function;
    T4GradientCheckOptions options;
    T4Random random; // what the function starts from
    int count;
    Tensor4D **variables; // the inputs, and after them the output's weights
} Check;

// The same values for the same `use` and `variable`.
static Tensor4D *noise_like(const Tensor4D *like, int use, int variable) {
    t4_set_random_state((T4Random){NOISE_SEED + (uint64_t)use, .stream = variable});
    return t4_to_device(t4_randn(t4_shape(like), .dtype = T4_F64), t4_device(like));
}

static Tensor4D *dot(Tensor4D *a, Tensor4D *b) {
    return t4_sum(t4_mul(a, b));
}

static Tensor4D *call(const Check *check) {
    t4_set_random_state(check->random);
    Tensor4D *output = check->function(check->variables, check->options.attributes);
    if (!output)
        return t4_fail("check_gradients: the function returned NULL");
    if (output->dtype != T4_F64)
        return t4_fail("check_gradients: the function gives %s in %s for f64 inputs, and finite "
                       "differences need f64",
                       T4_DIMS(output), t4_dtype_name(output->dtype));
    return output;
}

static Tensor4D *objective(const Check *check, int order) {
    Tensor4D *total = dot(call(check), check->variables[check->count]);
    for (int level = 1; level < order; level++) {
        Tensor4D *before = total;
        total = t4_zeros_like(before);
        for (int i = 0; i < check->count; i++) {
            Tensor4D *x = check->variables[i];
            if (t4_requires_grad(x))
                total = t4_add(total, dot(t4_grad(before, x), noise_like(x, -level, i)));
        }
    }
    return total;
}

static double objective_moved(const Check *check, int order, int variable, Tensor4D *direction,
                              double step) {
    T4Scope scope = t4_scope_begin();
    Tensor4D *x = check->variables[variable];
    Tensor4D *moved =
        t4_set_requires_grad(t4_add(t4_detach(x), t4_mul_scalar(direction, step)), true);
    check->variables[variable] = moved;
    double value = moved ? t4_item(objective(check, order)) : NAN;
    check->variables[variable] = x;
    t4_scope_end(scope);
    return value;
}

static bool report(const Check *check, int order, int variable, double claimed, double measured) {
    char name[32] = "the output's gradient";
    if (variable < check->count)
        snprintf(name, sizeof name, "input %d", variable);
    return t4_fail("check_gradients: the gradient of order %d for %s %s is wrong: along a random "
                   "direction backward gives %.9g, and finite differences give %.9g",
                   order, name, T4_DIMS(check->variables[variable]), claimed, measured);
}

// An operation may take another way to a gradient that is to have a history, so both are compared.
static bool check_variable(const Check *check, Tensor4D *total, int order, int variable) {
    Tensor4D *x = check->variables[variable];
    Tensor4D *plain = t4_grad(total, x, .differentiable = false, .keep_graph = true);
    Tensor4D *grads[] = {plain, order < check->options.order ? t4_grad(total, x) : plain};
    double step = check->options.step;
    for (int i = 0; i < DIRECTIONS; i++) {
        Tensor4D *direction = noise_like(x, 1 + i, variable);
        double ahead = objective_moved(check, order, variable, direction, step);
        double behind = objective_moved(check, order, variable, direction, -step);
        double measured = (ahead - behind) / (2 * step);
        double rounding = 100 * DBL_EPSILON * (1 + fabs(ahead)) / step;
        for (int way = 0; way < 2; way++) {
            double claimed = t4_item(dot(grads[way], direction));
            double norm = sqrt(t4_item(dot(grads[way], grads[way])));
            double allowed = check->options.tolerance * norm + rounding;
            if (!(fabs(claimed - measured) <= allowed && isfinite(allowed)))
                return report(check, order, variable, claimed, measured);
        }
    }
    return true;
}

static bool check_order(const Check *check, int order) {
    T4Scope scope = t4_scope_begin();
    Tensor4D *total = objective(check, order);
    bool right = total != NULL;
    for (int i = 0; right && i < check->count + (order > 1); i++)
        if (t4_requires_grad(check->variables[i]))
            right = check_variable(check, total, order, i);
    t4_scope_end(scope);
    return right;
}

// Makes leaves of the check's own, so that the caller's tensors and histories stay as they are.
static bool make_variables(const Check *check, Tensor4D *const *inputs) {
    bool any = false;
    for (int i = 0; i < check->count; i++) {
        Tensor4D *x = inputs[i];
        any |= t4_requires_grad(x);
        if (x && t4_is_float(x->dtype) &&
            !(x = t4_set_requires_grad(t4_cast(t4_detach(x), T4_F64), t4_requires_grad(x))))
            return false;
        check->variables[i] = x;
    }
    if (!any)
        return t4_fail("check_gradients: no input requires gradients");
    Tensor4D *output = call(check);
    check->variables[check->count] = t4_set_requires_grad(noise_like(output, 0, 0), true);
    return output && check->variables[check->count];
}

bool t4_check_gradients_with(T4CheckedFunction *function, int count, Tensor4D *const *inputs,
                             T4GradientCheckOptions options) {
    if (!function || !inputs || count < 1)
        return t4_fail("check_gradients: a function and at least one input are needed");
    if (options.order < 1 || !(options.step > 0) || !(options.tolerance >= 0))
        return t4_fail("check_gradients: order %d, step %g and tolerance %g must be positive",
                       options.order, options.step, options.tolerance);
    Check check = {function, options, t4_random_state(), count,
                   (Tensor4D **)t4_allocate((size_t)count + 1, sizeof(Tensor4D *))};
    T4Scope scope = t4_scope_begin();
    t4_set_recording(true);
    bool right = check.variables && make_variables(&check, inputs);
    for (int order = 1; right && order <= options.order; order++)
        right = check_order(&check, order);
    t4_scope_end(scope);
    t4_set_random_state(check.random);
    t4_deallocate((void *)check.variables);
    return right;
}

T4GradientCheckOptions t4_gradient_check_defaults(void) {
    return T4_GRADIENT_CHECK_OPTIONS();
}
