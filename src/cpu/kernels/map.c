// Elementwise maps: one small loop for each formula, made from the tables in tensor/functions.h.
#include "cpu/kernels/map.h"

#include "cpu/kernels/vector_math.h"
#include "cpu/loops.h"

// An input's values along a row. One that is broadcast stays on a vector of copies.
typedef struct {
    const real *values;
    int64_t step;
} Source;

typedef struct {
    real *out;
    Source a, b, c;
    int64_t count;
    real p, q;
} Run;

typedef void RunFunction(const Run *run);

#define DEFINE_RUN(function, formula)                    \
    static void function(const Run *arguments) {         \
        const Run run = *arguments;                      \
        const real p = run.p, q = run.q;                 \
        for (int64_t i = 0; i < run.count; i += LANES) { \
            Lanes lanes = first_lanes(run.count - i);    \
            store_lanes(run.out + i, formula, lanes);    \
        }                                                \
    }
#define INPUT(source) load_lanes(run.source.values + i * run.source.step, lanes)
#define INPUTS_1 INPUT(a), splat(0), splat(0)
#define INPUTS_2 INPUT(a), INPUT(b), splat(0)
#define INPUTS_3 INPUT(a), INPUT(b), INPUT(c)

#define DEFINE_FUNCTION(id, name, saves, bend)           \
    DEFINE_RUN(run_##name, name##_value(INPUT(a), p, q)) \
    DEFINE_RUN(run_##name##_slope, through_slope(INPUT(b), name##_slope(INPUT(a), p, q)))
#define DEFINE_COMBINATION(id, name, operands) \
    DEFINE_RUN(run_##name, name##_of(INPUTS_##operands, p, q))
T4_FUNCTIONS(DEFINE_FUNCTION)
T4_COMBINATIONS(DEFINE_COMBINATION)

static RunFunction *function_for(T4Map map) {
#define VALUE_ENTRY(id, name, ...) [id] = run_##name,
#define SLOPE_ENTRY(id, name, ...) [id] = run_##name##_slope,
    static RunFunction *const functions[][T4_FUNCTION_COUNT] = {
        [T4_MAP_FUNCTION] = {T4_FUNCTIONS(VALUE_ENTRY)},
        [T4_MAP_SLOPE] = {T4_FUNCTIONS(SLOPE_ENTRY)},
    };
    static RunFunction *const combinations[] = {T4_COMBINATIONS(VALUE_ENTRY)};
    return map.kind == T4_MAP_COMBINE ? combinations[map.formula]
                                      : functions[map.kind][map.formula];
}

void map_run(T4Map map, real *out, const real *a, const real *b, int64_t count) {
    function_for(map)(&(Run){out, {a, 1}, {b, 1}, .count = count, (real)map.p, (real)map.q});
}

typedef struct {
    T4Map map;
    int inputs;
} Job;

static void map_patch(const T4Patch *patch, const void *arguments) {
    const Job *job = arguments;
    RunFunction *function = function_for(job->map);
    Run run = {.count = patch->columns, .p = (real)job->map.p, .q = (real)job->map.q};
    Source *sources[] = {&run.a, &run.b, &run.c};
    vec copies[3];
    for (int64_t row = 0; row < patch->rows; row++) {
        run.out = (real *)patch->data[0] + row * patch->row_stride[0];
        for (int i = 0; i < job->inputs && i < 3; i++) {
            const real *values = (real *)patch->data[i + 1] + row * patch->row_stride[i + 1];
            if (patch->column_stride[i + 1] == 0) {
                copies[i] = splat(*values);
                values = (const real *)&copies[i];
            }
            *sources[i] = (Source){values, patch->column_stride[i + 1]};
        }
        function(&run);
    }
}

// A copy in the given order that is broadcast along the same axes as `input`.
static Tensor4D *gathered(const Tensor4D *input, T4Layout order) {
    Tensor4D distinct = *input;
    for (int axis = 0; axis < input->shape.rank; axis++)
        if (input->strides[axis] == 0)
            distinct.shape.dims[axis] = 1;
    Tensor4D *copy = t4_copy_as(&distinct, order, input->dtype);
    if (copy)
        *copy = t4_broadcast_view(copy, input->shape);
    return copy;
}

static bool is_vector_friendly(const T4Loops *loops, int operand) {
    return loops->stride[0][operand] == 1 || loops->stride[0][operand] == 0;
}

// The loops need neighbouring or broadcast values, so other operands go through the copy kernel.
static void map_through_copies(const T4Loops *loops, T4Map map) {
    T4Scope scope = t4_scope_begin();
    Tensor4D *out = (Tensor4D *)loops->tensors[0];
    Tensor4D *result = is_vector_friendly(loops, 0) ? out : t4_empty_like(out);
    const Tensor4D *inputs[3] = {0};
    bool ready = result != NULL;
    for (int i = 1; ready && i < loops->operands; i++) {
        const Tensor4D *input = loops->tensors[i];
        inputs[i - 1] = is_vector_friendly(loops, i) ? input : gathered(input, t4_order_of(out));
        ready = inputs[i - 1] != NULL;
    }
    if (ready)
        VARIANT(map)(result, map, inputs);
    if (ready && result != out)
        VARIANT(copy)(out, result);
    t4_scope_end(scope);
}

void VARIANT(map)(Tensor4D *out, T4Map map, const Tensor4D *const *inputs) {
    Job job = {map, inputs[2] ? 3 : 1 + (inputs[1] != NULL)};
    const Tensor4D *operands[] = {out, inputs[0], inputs[1], inputs[2]};
    T4Loops loops = t4_plan_loops(1 + job.inputs, operands);
    for (int i = 0; i < loops.operands; i++) {
        if (!is_vector_friendly(&loops, i)) {
            map_through_copies(&loops, map);
            return;
        }
    }
    t4_sweep(&loops, pass_cycles(map.kind == T4_MAP_COMBINE ? 1 : 2), map_patch, &job);
}
