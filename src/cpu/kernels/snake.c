// Snake. Rows are joined until they make a whole number of vectors, so any channel count fills
// them.
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/vector_math.h"

// A block of joined rows stays in the cache while its columns are taken one vector at a time.
enum { BLOCK_ROWS = 16, CYCLES_PER_VECTOR = 20 };

typedef struct {
    int64_t count, width; // of all values, and of a joined row
    int64_t blocks;
    int parts;
    const real *x, *grad; // `grad` is NULL in the forward pass
    real *out;            // y, or the gradient of x
    real *alpha, *gain;   // [width]: each column's alpha and 1 / divisor
    real *sums;           // [parts, 2, width]: towards the gradients of alpha and beta
} Job;

typedef struct {
    vec square, slope; // sin(angle)^2, and its derivative
} Wave;

// Both have the period pi, so one reduction serves them, and no sign needs mending.
INLINE Wave wave_at(vec angle) {
    if (__builtin_expect(any_lane(v_abs(angle) > LARGEST_REDUCED_ANGLE), 0)) {
        vec sine = v_sin(angle);
        return (Wave){sine * sine, 2 * sine * v_cos(angle)};
    }
    vec small = reduced_angle(angle, angle * (real)M_1_PI + ROUNDER - ROUNDER);
    vec sine = small_sin(small), cosine = small_sin((real)M_PI_2 - v_abs(small));
    return (Wave){sine * sine, 2 * sine * cosine};
}

INLINE void forward_column(const Job *job, int64_t column, int64_t begin, int64_t end) {
    vec alpha = load(job->alpha + column), gain = load(job->gain + column);
    for (int64_t i = begin + column; i < end; i += job->width) {
        Lanes lanes = end - i;
        vec x = load_lanes(job->x + i, lanes);
        store_lanes(job->out + i, x + wave_at(alpha * x).square * gain, lanes);
    }
}

INLINE void backward_column(const Job *job, int64_t column, int64_t begin, int64_t end,
                            real *sums) {
    vec alpha = load(job->alpha + column), steepness = alpha * load(job->gain + column);
    vec alpha_sum = splat(0), beta_sum = splat(0);
    for (int64_t i = begin + column; i < end; i += job->width) {
        Lanes lanes = end - i;
        vec x = load_lanes(job->x + i, lanes), grad = load_lanes(job->grad + i, lanes);
        Wave wave = wave_at(alpha * x);
        vec swing = grad * wave.slope;
        store_lanes(job->out + i, grad + swing * steepness, lanes);
        alpha_sum += swing * x;
        beta_sum += grad * wave.square;
    }
    store(sums + column, load(sums + column) + alpha_sum);
    store(sums + job->width + column, load(sums + job->width + column) + beta_sum);
}

static void do_blocks(const void *arguments, T4Range range) {
    const Job job = *(const Job *)arguments;
    for (int64_t block = range.begin; block < range.end; block++) {
        int64_t begin = block * BLOCK_ROWS * job.width;
        int64_t end = t4_min(begin + BLOCK_ROWS * job.width, job.count);
        for (int64_t column = 0; column < job.width; column += LANES) {
            if (job.grad)
                backward_column(&job, column, begin, end, job.sums + job.width * 2 * range.part);
            else
                forward_column(&job, column, begin, end);
        }
    }
}

// Unless that fails, `alpha` is the start of a workspace for the caller to release.
static Job run(Tensor4D *out, const Tensor4D *grad, const T4Snake *snake) {
    int64_t channels = t4_numel(snake->alpha);
    Job job = {t4_numel(out), channels, .x = snake->x->data, values_of(grad), out->data};
    while (job.width % LANES)
        job.width *= 2;
    job.blocks = t4_ceil_div(job.count, BLOCK_ROWS * job.width);
    job.parts = t4_parts_for(job.blocks, (double)job.count / (double)LANES * CYCLES_PER_VECTOR);
    job.alpha = t4_allocate(job.width * 2 * (1 + job.parts), sizeof(real));
    if (!job.alpha)
        return job;
    job.gain = job.alpha + job.width;
    job.sums = job.gain + job.width;
    for (int64_t i = 0; i < job.width; i++) {
        job.alpha[i] = values_of(snake->alpha)[i % channels];
        job.gain[i] = (real)(1 / t4_snake_divisor(values_of(snake->beta)[i % channels]));
    }
    t4_parallel(job.parts, job.blocks, do_blocks, &job);
    return job;
}

void VARIANT(snake_forward)(Tensor4D *y, const T4Snake *snake) {
    t4_deallocate(run(y, NULL, snake).alpha);
}

void VARIANT(snake_backward)(const T4SnakeGrads *grads, const T4Snake *snake) {
    Job job = run(grads->x_grad, grads->grad, snake);
    int64_t channels = t4_numel(snake->alpha);
    for (int64_t channel = 0; job.alpha && channel < channels; channel++) {
        double sums[2] = {0, 0};
        for (int row = 0; row < 2 * job.parts; row++)
            for (int64_t i = channel; i < job.width; i += channels)
                sums[row % 2] += job.sums[row * job.width + i];
        double beta_slope = t4_snake_beta_slope(values_of(snake->beta)[channel]);
        values_of(grads->alpha_grad)[channel] = (real)(sums[0] * job.gain[channel]);
        values_of(grads->beta_grad)[channel] = (real)(sums[1] * beta_slope);
    }
    t4_deallocate(job.alpha);
}
