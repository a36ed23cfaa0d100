// Sums and maxima. The input is taken as [outer, length, inner] and its length shortened in passes
// of fixed chunks, so rounding errors grow slowly and do not depend on the number of threads.
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/vector_math.h"

enum { ACCUMULATORS = 4, CHUNK_VECTORS = 512, CHUNK_ROWS = 128, STRIP_VECTORS = 8 };

typedef struct {
    T4Reduction reduction;
    const real *in;
    real *out; // [outer, chunks, inner]
    int64_t outer, length, inner;
    int64_t chunk, chunks, strips;
} Pass;

INLINE vec combine(T4Reduction reduction, vec a, vec b) {
    return reduction == T4_REDUCE_MAX ? maximum_of(a, b, a, 0, 0) : a + b;
}

INLINE vec take(T4Reduction reduction, vec so_far, vec value) {
    return combine(reduction, so_far,
                   reduction == T4_REDUCE_SUM_OF_SQUARES ? value * value : value);
}

INLINE vec neutral(T4Reduction reduction) {
    return splat(reduction == T4_REDUCE_MAX ? -INFINITY : 0);
}

INLINE real reduce_run(T4Reduction reduction, const real *in, int64_t count) {
    vec partial[ACCUMULATORS];
    UNROLL
    for (int k = 0; k < ACCUMULATORS; k++)
        partial[k] = neutral(reduction);
    int64_t i = 0;
    for (; i + ACCUMULATORS * LANES <= count; i += ACCUMULATORS * LANES) {
        UNROLL
        for (int k = 0; k < ACCUMULATORS; k++)
            partial[k] = take(reduction, partial[k], load(in + i + k * LANES));
    }
    vec all = combine(reduction, combine(reduction, partial[0], partial[1]),
                      combine(reduction, partial[2], partial[3]));
    for (; i < count; i += LANES) {
        vec values = load_lanes(in + i, count - i);
        all = take(reduction, all, keep_first(count - i, values, neutral(reduction)));
    }
    UNROLL
    for (int round = 0; round < LANE_HALVINGS; round++)
        all = combine(reduction, zip_low(all, all), zip_high(all, all));
    return all[0];
}

// Reduces `rows` rows to one, for up to STRIP_VECTORS vectors of columns.
INLINE void reduce_strip(T4Reduction reduction, real *out, const real *in, int64_t rows,
                         int64_t stride, int64_t columns) {
    vec partial[STRIP_VECTORS];
    UNROLL
    for (int k = 0; k < STRIP_VECTORS; k++)
        partial[k] = neutral(reduction);
    for (int64_t row = 0; row < rows; row++, in += stride) {
        UNROLL
        for (int k = 0; k < STRIP_VECTORS; k++)
            if (k * LANES < columns)
                partial[k] =
                    take(reduction, partial[k], load_lanes(in + k * LANES, columns - k * LANES));
    }
    UNROLL
    for (int k = 0; k < STRIP_VECTORS; k++)
        if (k * LANES < columns)
            store_lanes(out + k * LANES, partial[k], columns - k * LANES);
}

INLINE void reduce_units(T4Reduction reduction, const Pass *pass, T4Range range) {
    if (pass->inner == 1 && pass->chunks == 1) { // rows may be too short to pay for the divisions
        for (int64_t row = range.begin; row < range.end; row++)
            pass->out[row] = reduce_run(reduction, pass->in + row * pass->length, pass->length);
        return;
    }
    for (int64_t unit = range.begin; unit < range.end; unit++) {
        int64_t result = unit / pass->strips, column = unit % pass->strips * STRIP_VECTORS * LANES;
        int64_t first = result % pass->chunks * pass->chunk;
        int64_t count = t4_min(pass->chunk, pass->length - first);
        const real *in = pass->in + (result / pass->chunks * pass->length + first) * pass->inner;
        if (pass->inner == 1)
            pass->out[result] = reduce_run(reduction, in, count);
        else
            reduce_strip(reduction, pass->out + result * pass->inner + column, in + column, count,
                         pass->inner, pass->inner - column);
    }
}

static void reduce_range(const void *job, T4Range range) {
    const Pass *pass = job;
    if (pass->reduction == T4_REDUCE_SUM)
        reduce_units(T4_REDUCE_SUM, pass, range);
    else if (pass->reduction == T4_REDUCE_SUM_OF_SQUARES)
        reduce_units(T4_REDUCE_SUM_OF_SQUARES, pass, range);
    else
        reduce_units(T4_REDUCE_MAX, pass, range);
}

// The input's axes in memory order, with neighbours of one kind merged. Even groups are kept and
// odd ones reduced.
typedef struct {
    int count;
    int64_t size[T4_MAX_RANK + 2];
} Groups;

static Groups group_axes(const Tensor4D *out, const Tensor4D *in) {
    Groups groups = {1, {1, 1}};
    T4Layout order = t4_order_of(in);
    for (int place = 0; place < in->shape.rank; place++) {
        int64_t size = in->shape.dims[order.axes[place]];
        bool reduced = out->shape.dims[order.axes[place]] == 1;
        if (size > 1 && reduced != (groups.count % 2 == 0))
            groups.size[groups.count++] = 1;
        groups.size[groups.count - 1] *= size;
    }
    groups.count = (int)t4_max(groups.count, 2);
    return groups;
}

// Plans a pass over the longest reduced group, and shortens that group.
static Pass next_pass(Groups *groups) {
    int longest = 1;
    for (int i = 3; i < groups->count; i += 2)
        if (groups->size[i] > groups->size[longest])
            longest = i;
    Pass pass = {.outer = 1, .length = groups->size[longest], .inner = 1};
    for (int i = 0; i < groups->count; i++)
        if (i != longest)
            *(i < longest ? &pass.outer : &pass.inner) *= groups->size[i];
    pass.chunk = pass.inner == 1 ? CHUNK_VECTORS * LANES : CHUNK_ROWS;
    pass.chunks = groups->size[longest] = t4_ceil_div(pass.length, pass.chunk);
    pass.strips = t4_ceil_div(pass.inner, STRIP_VECTORS * LANES);
    return pass;
}

void VARIANT(reduce)(Tensor4D *out, const Tensor4D *in, T4Reduction reduction) {
    Groups groups = group_axes(out, in);
    real *partial = NULL;
    do {
        Pass pass = next_pass(&groups);
        int64_t results = pass.outer * pass.chunks * pass.inner;
        pass.reduction = partial && reduction != T4_REDUCE_MAX ? T4_REDUCE_SUM : reduction;
        pass.in = partial ? partial : in->data;
        pass.out = results == t4_numel(out) ? out->data : new_workspace(results);
        int64_t units = pass.outer * pass.chunks * pass.strips;
        int parts = t4_parts_for(units, pass_cycles(pass.outer * pass.length * pass.inner));
        if (pass.out)
            t4_parallel(parts, units, reduce_range, &pass);
        t4_deallocate(partial);
        partial = pass.out;
    } while (partial && partial != out->data);
}
