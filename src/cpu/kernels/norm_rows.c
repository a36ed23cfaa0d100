// Layer and RMS norm: each row is finished while it is in cache.
#include "cpu/kernels/map.h"
#include "cpu/kernels/norm.h"

typedef struct {
    const T4Norm *norm;
    const T4NormGrads *grads;
    real *y;
    real *scratch; // for each part: the weight's gradient, the bias's, and a row
    int64_t stride;
} Job;

static bool activates(const T4Norm *norm) {
    return norm->activation.formula != T4_IDENTITY;
}

// z_grad = grad times the activation's slope at `z`, which is spoiled.
static void through_activation(T4Map activation, real *z_grad, real *z, const real *grad,
                               int64_t count) {
#define SAVES_OUTPUT(id, name, saves, bend) [id] = T4_SAVES_##saves,
    static const bool saves_output[T4_FUNCTION_COUNT] = {T4_FUNCTIONS(SAVES_OUTPUT)};
    if (saves_output[activation.formula])
        map_run(activation, z, z, NULL, count);
    activation.kind = T4_MAP_SLOPE;
    map_run(activation, z_grad, z, grad, count);
}

// The mean of x - centre, or of its square. Stretches are summed apart to keep long rows accurate.
INLINE double row_mean(const real *x, real centre, int64_t count, bool squared) {
    enum { STRETCH = 64 * LANE_COUNT };
    double total = 0;
    for (int64_t start = 0; start < count; start += STRETCH) {
        vec sum = splat(0);
        for (int64_t i = start; i < t4_min(start + STRETCH, count); i += LANES) {
            vec centred = load_lanes(x + i, count - i) - centre;
            centred = keep_first(count - i, centred, splat(0));
            sum += squared ? centred * centred : centred;
        }
        total += sum_of_lanes(sum);
    }
    return total / (double)count;
}

static void normalise_row(const T4Norm *norm, int64_t row, real *z) {
    const int64_t count = norm->channels;
    const real *x = values_of(norm->x) + row * count;
    const real *addend = norm->addend ? values_of(norm->addend) + row * count : NULL;
    const real *weight = values_of(norm->weight), *bias = values_of(norm->bias);
    real mean = values_of(norm->mean)[row], rstd = values_of(norm->rstd)[row];
    for (int64_t i = 0; i < count; i += LANES) {
        Lanes lanes = count - i;
        vec value = (load_lanes(x + i, lanes) - mean) * rstd;
        value = weight ? value * load_lanes(weight + i, lanes) : value;
        value = bias ? value + load_lanes(bias + i, lanes) : value;
        store_lanes(z + i, addend ? value + load_lanes(addend + i, lanes) : value, lanes);
    }
}

static void forward_rows(const void *context, T4Range range) {
    const Job *job = context;
    const T4Norm *norm = job->norm;
    const int64_t count = norm->channels;
    for (int64_t row = range.begin; row < range.end; row++) {
        const real *x = values_of(norm->x) + row * count;
        real mean = norm->kind == T4_NORM_RMS ? 0 : (real)(*x + row_mean(x, *x, count, false));
        values_of(norm->mean)[row] = mean;
        values_of(norm->rstd)[row] = (real)(1 / sqrt(row_mean(x, mean, count, true) + norm->eps));
        real *y = job->y + row * count;
        normalise_row(norm, row, y);
        if (activates(norm))
            map_run(norm->activation, y, y, NULL, count);
    }
}

static int parts_for(const T4Norm *norm) {
    return t4_parts_for(norm->samples, 2 * pass_cycles(t4_numel(norm->x)));
}

void row_norm_forward(real *y, const T4Norm *norm) {
    t4_parallel(parts_for(norm), norm->samples, forward_rows, &(Job){norm, .y = y});
}

static void backward_row(const T4Norm *norm, int64_t row, const real *z_grad, real *x_grad,
                         real *weight_grad, real *bias_grad) {
    const int64_t count = norm->channels;
    const real *x = values_of(norm->x) + row * count, *weight = values_of(norm->weight);
    real mean = values_of(norm->mean)[row], rstd = values_of(norm->rstd)[row];
    vec plain = splat(0), products = splat(0);
    for (int64_t i = 0; i < count; i += LANES) {
        Lanes lanes = count - i;
        vec grad = load_lanes(z_grad + i, lanes);
        vec product = grad * (load_lanes(x + i, lanes) - mean) * rstd;
        store(bias_grad + i, load(bias_grad + i) + grad);
        store(weight_grad + i, load(weight_grad + i) + product);
        vec factor = weight ? load_lanes(weight + i, lanes) : splat(1);
        plain += grad * factor;
        products += product * factor;
    }
    real shift = norm->kind == T4_NORM_RMS ? 0 : sum_of_lanes(plain) / (real)count;
    real tilt = sum_of_lanes(products) / (real)count * rstd;
    for (int64_t i = 0; i < count; i += LANES) {
        Lanes lanes = count - i;
        vec grad = load_lanes(z_grad + i, lanes);
        grad = weight ? grad * load_lanes(weight + i, lanes) : grad;
        store_lanes(x_grad + i, (grad - shift - (load_lanes(x + i, lanes) - mean) * tilt) * rstd,
                    lanes);
    }
}

static void backward_rows(const void *context, T4Range range) {
    const Job *job = context;
    const T4Norm *norm = job->norm;
    real *sums = job->scratch + 3 * job->stride * range.part, *z = sums + 2 * job->stride;
    for (int64_t row = range.begin; row < range.end; row++) {
        int64_t at = row * norm->channels;
        const real *grad = values_of(job->grads->grad) + at;
        if (job->grads->addend_grad || activates(norm)) {
            real *z_grad = job->grads->addend_grad ? values_of(job->grads->addend_grad) + at : z;
            normalise_row(norm, row, z);
            through_activation(norm->activation, z_grad, z, grad, norm->channels);
            grad = z_grad;
        }
        backward_row(norm, row, grad, values_of(job->grads->x_grad) + at, sums, sums + job->stride);
    }
}

static void add_parts(Tensor4D *out, const real *sums, int64_t part_stride, int parts) {
    for (int64_t i = 0, count = t4_numel(out); i < count; i += LANES) {
        vec sum = splat(0);
        for (int part = 0; part < parts; part++)
            sum += load(sums + part * part_stride + i);
        store_lanes(values_of(out) + i, sum, count - i);
    }
}

void row_norm_backward(const T4NormGrads *grads, const T4Norm *norm) {
    int parts = parts_for(norm);
    Job job = {norm, grads, .stride = t4_round_up(norm->channels, 16)};
    if (!(job.scratch = t4_allocate(3 * job.stride * parts, sizeof(real))))
        return;
    t4_parallel(parts, norm->samples, backward_rows, &job);
    add_parts(grads->weight_grad, job.scratch, 3 * job.stride, parts);
    add_parts(grads->bias_grad, job.scratch + job.stride, 3 * job.stride, parts);
    t4_deallocate(job.scratch);
}
