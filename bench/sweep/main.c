// Our side of sweep.py. It prints the machine's peaks, then reads one case a line as JSON and
// prints the median seconds of its forward and backward pass.
#include "../../tests/conformance/case.h"
#include "../median.h"
#include "peaks.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_RUNS = 5, MOST_RUNS = 2000 };

typedef struct {
    const Operator *operator;
    Case arguments;
    Input inputs[T4_MAX_INPUTS];
    Tensor4D *leaves[T4_MAX_INPUTS], *seed;
    int leaf_count;
} Trial;

// Operations that have no reference cases, and so no adapter yet.
OPERATOR(dropout) {
    return t4_dropout(input(c, "x"), number(c, "p"));
}

OPERATOR(argmax) {
    return t4_argmax(input(c, "x"), integer(c, "dim"));
}

OPERATOR(maximum) {
    return t4_maximum(input(c, "a"), input(c, "b"));
}

OPERATOR(lerp) {
    return t4_lerp(input(c, "a"), input(c, "b"), input(c, "weight"));
}

OPERATOR(gather) {
    return t4_gather(input(c, "x"), integer(c, "dim"), input(c, "index"));
}

OPERATOR(lt) {
    return t4_lt(input(c, "a"), input(c, "b"));
}

// With the comparison, as PyTorch takes only its result for a condition.
OPERATOR(where) {
    return t4_where(t4_lt(input(c, "mask"), input(c, "a")), input(c, "a"), input(c, "b"));
}

OPERATOR(cast) {
    return t4_cast(input(c, "x"), (T4Dtype)choice(c, "dtype", "f32", "f64", "f16", "bf16"));
}

OPERATOR(one_hot) {
    return t4_one_hot(input(c, "labels"), integer(c, "classes"));
}

OPERATOR(rand) {
    return t4_rand(t4_shape(input(c, "like")));
}

OPERATOR(randn) {
    return t4_randn(t4_shape(input(c, "like")));
}

static Tensor4D *make_input(json_t *description) {
    Case fields = {.attributes = description};
    T4Shape shape = list(&fields, "shape");
    double low = number(&fields, "low"), high = number(&fields, "high");
    Tensor4D *values = truth(&fields, "whole") ? t4_randint(shape, (int64_t)low, (int64_t)high)
                                               : t4_affine(t4_rand(shape), high - low, low);
    Tensor4D *(*const layouts[])(Tensor4D *) = {t4_contiguous, t4_channels_last, t4_weight_layout};
    values = layouts[choice(&fields, "layout", "plain", "channels_last", "weight")](values);
    return t4_set_requires_grad(values, truth(&fields, "grad"));
}

static void prepare(Trial *trial, json_t *description) {
    const char *name = json_string_value(json_object_get(description, "op"));
    trial->operator= find_operator(name ? name : "");
    trial->arguments = (Case){json_object_get(description, "attrs"), .inputs = trial->inputs};
    json_t *value = NULL;
    json_object_foreach (json_object_get(description, "inputs"), name, value) {
        if (trial->arguments.input_count == T4_MAX_INPUTS)
            break;
        Tensor4D *tensor = make_input(value);
        trial->inputs[trial->arguments.input_count++] = (Input){name, tensor};
        if (t4_requires_grad(tensor))
            trial->leaves[trial->leaf_count++] = tensor;
    }
    if (trial->operator&& trial->leaf_count)
        trial->seed = t4_full_like(trial->operator->run(&trial->arguments), 0.5);
}

static double run_once(const Trial *trial) {
    double start = omp_get_wtime();
    T4Scope scope = t4_scope_begin();
    Tensor4D *out = trial->operator->run(&trial->arguments), *grads[T4_MAX_INPUTS];
    if (trial->seed)
        t4_grads(out, trial->leaf_count, trial->leaves, grads, .seed = trial->seed,
                 .differentiable = false);
    t4_scope_end(scope);
    return omp_get_wtime() - start;
}

static double median_seconds(json_t *description) {
    static double times[MOST_RUNS];
    T4Scope scope = t4_scope_begin();
    Trial trial = {0};
    prepare(&trial, description);
    double left = json_number_value(json_object_get(description, "seconds"));
    int runs = 0;
    for (; !t4_error() && runs < MOST_RUNS && (runs < FEWEST_RUNS || left > 0); runs++)
        left -= times[runs] = run_once(&trial);
    t4_scope_end(scope);
    return median_of(times, runs);
}

int main(void) {
    printf("%g %g\n", peak_flops(), peak_bytes_a_second());
    json_t *description = NULL;
    while (!t4_error() && (description = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL))) {
        printf("%g\n", median_seconds(description));
        json_decref(description);
    }
    return t4_error() ? EXIT_FAILURE : EXIT_SUCCESS;
}
