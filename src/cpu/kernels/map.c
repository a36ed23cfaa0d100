// Elementwise maps: one small loop for each formula, made from the tables in tensor/functions.h.
#include "cpu/kernels/map.h"

#include "cpu/kernels/vector_math.h"
#include "cpu/loops.h"

// An input's values. Its step along a row is 1, or 0 if it is broadcast.
typedef struct {
    const real *values;
    int64_t step, row_stride;
} Source;

typedef struct {
    real *out;
    Source in[3];
    int64_t count, rows, row_stride;
    real p, q;
} Run;

typedef void RunFunction(const Run *run);

// A broadcast input stays on a vector of copies.
INLINE const real *row_of(Source source, int64_t row, vec *copies) {
    const real *values = source.values + row * source.row_stride;
    if (source.step)
        return values;
    *copies = splat(*values);
    return (const real *)copies;
}

#define DEFINE_RUN(function, inputs, formula)                     \
    static void function(const Run *arguments) {                  \
        const Run run = *arguments;                               \
        const real p = run.p, q = run.q;                          \
        vec copies[inputs] = {0};                                 \
        for (int64_t row = 0; row < run.rows; row++) {            \
            real *out = run.out + row * run.row_stride;           \
            const real *in[inputs];                               \
            UNROLL                                                \
            for (int k = 0; k < (inputs); k++)                    \
                in[k] = row_of(run.in[k], row, &copies[k]);       \
            STORE_EACH_VECTOR(out, i, lanes, run.count, formula); \
        }                                                         \
    }
#define INPUT(k) load_lanes(in[k] + i * run.in[k].step, lanes)
#define INPUTS_1 INPUT(0), splat(0), splat(0)
#define INPUTS_2 INPUT(0), INPUT(1), splat(0)
#define INPUTS_3 INPUT(0), INPUT(1), INPUT(2)

#define DEFINE_FUNCTION(id, name, saves, bend)              \
    DEFINE_RUN(run_##name, 1, name##_value(INPUT(0), p, q)) \
    DEFINE_RUN(run_##name##_slope, 2, through_slope(INPUT(1), name##_slope(INPUT(0), p, q)))
#define DEFINE_COMBINATION(id, name, operands) \
    DEFINE_RUN(run_##name, operands, name##_of(INPUTS_##operands, p, q))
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
    function_for(map)(&(Run){out, {{a, 1, 0}, {b, 1, 0}}, count, 1, 0, (real)map.p, (real)map.q});
}

typedef struct {
    T4Map map;
    int inputs;
} Job;

// Takes every `step`th row, from `first` on.
static void map_rows(const T4Patch *patch, const Job *job, int64_t first, int64_t step) {
    const int64_t *down = patch->row_stride;
    Run run = {(real *)patch->data[0] + first * down[0],
               .count = patch->columns,
               t4_ceil_div(patch->rows - first, step),
               down[0] * step,
               (real)job->map.p,
               (real)job->map.q};
    for (int i = 1; i <= job->inputs && i < T4_MAX_OPERANDS; i++)
        run.in[i - 1] = (Source){(real *)patch->data[i] + first * down[i], patch->column_stride[i],
                                 down[i] * step};
    function_for(job->map)(&run);
}

// A masked load waits for an earlier store anywhere within its vector, so short rows that are
// mapped in place go in an order that keeps them a vector apart.
static void map_patch(const T4Patch *patch, const void *job) {
    int64_t apart = patch->row_stride[0];
    if (patch->rows < 4 * LANES || apart >= LANES || patch->data[0] != patch->data[1]) {
        map_rows(patch, job, 0, 1);
        return;
    }
    for (int64_t first = 0, step = t4_ceil_div(LANES, apart); first < step; first++)
        map_rows(patch, job, first, step);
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
