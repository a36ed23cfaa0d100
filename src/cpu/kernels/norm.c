// Batch and group norm: sums for each channel, a few coefficients from those, and a pass that
// applies them. A unit of work is a chunk of one sample's pixels, and for batch norm the whole
// batch is one sample.
#include "cpu/kernels/norm.h"

enum { CHUNK = 256, BLOCK_VALUES = 2048 };

// Each sample has a row of these for its channels.
enum { MEAN, FACTOR, BIAS, CENTRED_FACTOR, SHIFT, COEFFICIENTS };

typedef struct {
    const T4Norm *norm;
    int64_t samples, pixels, channels, group_size;
    int64_t chunk, chunks, block; // in pixels; a block stays in the first-level cache
    int parts;
    const real *x, *addend, *grad;
    real *y, *z_grad;   // y is x's gradient in the backward pass
    real *coefficients; // [samples, COEFFICIENTS, channels]
    real *sums;         // [units, 2, channels]
    real *blocks;       // one for each part
    double *totals;     // [4, channels]
} Job;

typedef struct {
    int64_t start, pixels; // an offset, and a count
    const real *coefficients;
    real *sums;
} Unit;

static Unit unit_of(const Job *job, int64_t index) {
    int64_t sample = index / job->chunks, first = index % job->chunks * job->chunk;
    return (Unit){(sample * job->pixels + first) * job->channels,
                  t4_min(job->chunk, job->pixels - first),
                  job->coefficients + sample * COEFFICIENTS * job->channels,
                  job->sums + index * 2 * job->channels};
}

static bool open_job(Job *job, const T4Norm *norm) {
    bool by_sample = norm->kind == T4_NORM_GROUP;
    int64_t channels = norm->channels;
    *job = (Job){norm,
                 .samples = by_sample ? norm->samples : 1,
                 .pixels = by_sample ? norm->pixels : norm->samples * norm->pixels,
                 .channels = channels,
                 .group_size = by_sample ? channels / norm->groups : 1,
                 .block = t4_max(4, BLOCK_VALUES / channels),
                 .x = norm->x->data,
                 .addend = values_of(norm->addend)};
    job->parts = t4_parts_for(job->samples * job->pixels, pass_cycles(t4_numel(norm->x)));
    int64_t chunks = t4_max(t4_ceil_div(job->pixels, CHUNK), t4_ceil_div(job->parts, job->samples));
    job->chunk =
        t4_ceil_div(job->pixels, job->samples == 1 ? t4_round_up(chunks, job->parts) : chunks);
    job->chunks = t4_ceil_div(job->pixels, job->chunk);

    int64_t rows = job->samples * (COEFFICIENTS + 2 * job->chunks) + job->parts * job->block;
    job->blocks = new_workspace(rows * channels);
    job->totals = t4_allocate(4 * channels, sizeof(double));
    if (!job->blocks || !job->totals)
        return false;
    job->coefficients = job->blocks + job->parts * job->block * channels;
    job->sums = job->coefficients + job->samples * COEFFICIENTS * channels;
    return true;
}

static void close_job(Job *job) {
    t4_deallocate(job->totals);
    t4_deallocate(job->blocks);
}

static void for_all_units(const Job *job, void (*task)(const void *job, T4Range range)) {
    t4_parallel(job->parts, job->samples * job->chunks, task, job);
}

static void set_forward_coefficients(const Job *job) {
    const real *weight = values_of(job->norm->weight), *bias = values_of(job->norm->bias);
    const real *mean = job->norm->mean->data, *rstd = job->norm->rstd->data;
    int64_t channels = job->channels;
    for (int64_t sample = 0; sample < job->samples; sample++) {
        real *row = job->coefficients + sample * COEFFICIENTS * channels;
        for (int64_t first = 0; first < channels; first += job->group_size, mean++, rstd++) {
            for (int64_t c = first; c < first + job->group_size; c++) {
                row[MEAN * channels + c] = *mean;
                row[FACTOR * channels + c] = weight ? *rstd * weight[c] : *rstd;
                row[BIAS * channels + c] = bias ? bias[c] : 0;
            }
        }
    }
}

// The activation's input for `count` values from offset `at`.
static void normalise_block(const Job *job, const real *coefficients, real *z, int64_t at,
                            int64_t count) {
    const int64_t channels = job->channels;
    const real *x = job->x + at, *addend = job->addend ? job->addend + at : NULL;
    for (int64_t c = 0; c < channels; c += LANES) {
        Lanes lanes = first_lanes(channels - c);
        vec mean = load_lanes(coefficients + MEAN * channels + c, lanes);
        vec factor = load_lanes(coefficients + FACTOR * channels + c, lanes);
        vec bias = load_lanes(coefficients + BIAS * channels + c, lanes);
        for (int64_t i = c; i < count; i += channels) {
            vec value = (load_lanes(x + i, lanes) - mean) * factor + bias;
            store_lanes(z + i, addend ? value + load_lanes(addend + i, lanes) : value, lanes);
        }
    }
}

// Adds the sums of a, and of a * (b - centre), over `count` values to a unit's two rows. Without
// `a`, it stands for b - centre.
INLINE void add_block_sums(real *sums, const real *a, const real *b, const real *centres,
                           int64_t count, int64_t channels, bool first) {
    for (int64_t c = 0; c < channels; c += LANES) {
        Lanes lanes = first_lanes(channels - c);
        vec centre = load_lanes(centres + c, lanes), plain = splat(0), products = splat(0);
        for (int64_t i = c; i < count; i += channels) {
            vec centred = load_lanes(b + i, lanes) - centre;
            vec factor = a ? load_lanes(a + i, lanes) : centred;
            plain += factor;
            products += factor * centred;
        }
        real *second = sums + channels;
        store_lanes(sums + c, first ? plain : plain + load_lanes(sums + c, lanes), lanes);
        store_lanes(second + c, first ? products : products + load_lanes(second + c, lanes), lanes);
    }
}

// ---- Forward

// Sums are taken about the unit's first pixel, so a large mean cancels before anything is squared.
static void sum_units(const void *context, T4Range range) {
    const Job *job = context;
    int64_t step = job->block * job->channels;
    for (int64_t index = range.begin; index < range.end; index++) {
        Unit unit = unit_of(job, index);
        const real *x = job->x + unit.start;
        for (int64_t at = 0, end = unit.pixels * job->channels; at < end; at += step)
            add_block_sums(unit.sums, NULL, x + at, x, t4_min(step, end - at), job->channels, !at);
    }
}

// Each channel's mean and sum of squared deviations over one sample, in the first two totals.
static void merge_units(const Job *job, int64_t sample) {
    const int64_t channels = job->channels;
    double *mean = job->totals, *squares = mean + channels, seen = 0;
    for (int64_t chunk = 0; chunk < job->chunks; chunk++) {
        Unit unit = unit_of(job, sample * job->chunks + chunk);
        double count = (double)unit.pixels, share = count / (seen + count), inverse = 1 / count;
#pragma omp simd
        for (int64_t c = 0; c < channels; c++) {
            double offset = unit.sums[c] * inverse, earlier = chunk ? mean[c] : 0;
            double change = job->x[unit.start + c] + offset - earlier;
            double within = unit.sums[channels + c] - unit.sums[c] * offset;
            squares[c] = (chunk ? squares[c] : 0) + within + change * change * seen * share;
            mean[c] = earlier + change * share;
        }
        seen += count;
    }
}

static void move_towards(const Tensor4D *running, int64_t index, double value, double momentum) {
    real *values = running->data;
    values[index] = (real)((1 - momentum) * values[index] + momentum * value);
}

static void find_statistics(const Job *job, const T4RunningStatistics *running) {
    const double *means = job->totals, *squares = means + job->channels;
    double pixels = (double)job->pixels, count = pixels * (double)job->group_size;
    real *all_means = job->norm->mean->data, *all_rstds = job->norm->rstd->data;
    for (int64_t sample = 0; sample < job->samples; sample++) {
        merge_units(job, sample);
        for (int64_t first = 0; first < job->channels; first += job->group_size) {
            double mean = 0, total = 0;
            for (int64_t c = first; c < first + job->group_size; c++)
                mean += means[c] / (double)job->group_size;
            for (int64_t c = first; c < first + job->group_size; c++)
                total += squares[c] + pixels * (means[c] - mean) * (means[c] - mean);
            total = total < 0 ? 0 : total;
            *all_means++ = (real)mean;
            *all_rstds++ = (real)(1 / sqrt(total / count + job->norm->eps));
            if (running) {
                move_towards(running->mean, first, mean, running->momentum);
                move_towards(running->var, first, total / (count - 1), running->momentum);
            }
        }
    }
}

// From the back, where the pass before ended and the cache still holds the data.
static void normalise_units(const void *context, T4Range range) {
    const Job *job = context;
    int64_t step = job->block * job->channels;
    for (int64_t index = range.end - 1; index >= range.begin; index--) {
        Unit unit = unit_of(job, index);
        for (int64_t at = unit.start, end = at + unit.pixels * job->channels; at < end;
             at += step) {
            int64_t count = t4_min(step, end - at);
            normalise_block(job, unit.coefficients, job->y + at, at, count);
            if (activates(job->norm))
                map_run(job->norm->activation, job->y + at, job->y + at, NULL, count);
        }
    }
}

static bool is_along_rows(const T4Norm *norm) {
    return norm->kind == T4_NORM_LAYER || norm->kind == T4_NORM_RMS;
}

void VARIANT(norm_forward)(Tensor4D *y, const T4Norm *norm, const T4RunningStatistics *running) {
    if (is_along_rows(norm)) {
        row_norm_forward(y->data, norm);
        return;
    }
    Job job;
    if (open_job(&job, norm)) {
        job.y = y->data;
        if (norm->kind != T4_NORM_FIXED) {
            for_all_units(&job, sum_units);
            find_statistics(&job, running);
        }
        set_forward_coefficients(&job);
        for_all_units(&job, normalise_units);
    }
    close_job(&job);
}

// ---- Backward

static void sum_gradients(const void *context, T4Range range) {
    const Job *job = context;
    int64_t step = job->block * job->channels;
    real *z = job->blocks + range.part * step;
    for (int64_t index = range.begin; index < range.end; index++) {
        Unit unit = unit_of(job, index);
        for (int64_t at = unit.start, end = at + unit.pixels * job->channels; at < end;
             at += step) {
            int64_t count = t4_min(step, end - at);
            if (job->z_grad) {
                normalise_block(job, unit.coefficients, z, at, count);
                through_activation(job->norm->activation, job->z_grad + at, z, job->grad + at,
                                   count);
            }
            add_block_sums(unit.sums, (job->z_grad ? job->z_grad : job->grad) + at, job->x + at,
                           unit.coefficients + MEAN * job->channels, count, job->channels,
                           at == unit.start);
        }
    }
}

// Adds a sample's sums up in the first two totals.
static void add_units(const Job *job, int64_t sample) {
    for (int64_t chunk = 0; chunk < job->chunks; chunk++) {
        const real *sums = unit_of(job, sample * job->chunks + chunk).sums;
#pragma omp simd
        for (int64_t c = 0; c < 2 * job->channels; c++)
            job->totals[c] = (chunk ? job->totals[c] : 0) + sums[c];
    }
}

// x_grad = z_grad * FACTOR + (x - MEAN) * CENTRED_FACTOR + SHIFT. The bias's and the weight's
// gradients gather in the last two totals.
static void set_backward_coefficients(const Job *job, int64_t sample) {
    const int64_t channels = job->channels;
    real *row = job->coefficients + sample * COEFFICIENTS * channels;
    const real *rstd = values_of(job->norm->rstd) + sample * channels / job->group_size;
    double *plain = job->totals, *products = plain + channels;
    double share =
        job->norm->kind == T4_NORM_FIXED ? 0 : 1 / (double)(job->pixels * job->group_size);
    for (int64_t first = 0; first < channels; first += job->group_size, rstd++) {
        double mean_grad = 0, spread_grad = 0;
        for (int64_t c = first; c < first + job->group_size; c++) {
            mean_grad += row[FACTOR * channels + c] * plain[c];
            spread_grad += row[FACTOR * channels + c] * products[c];
            job->totals[2 * channels + c] += plain[c];
            job->totals[3 * channels + c] += products[c] * *rstd;
        }
        for (int64_t c = first; c < first + job->group_size; c++) {
            row[CENTRED_FACTOR * channels + c] = (real)(-spread_grad * share * *rstd * *rstd);
            row[SHIFT * channels + c] = (real)(-mean_grad * share);
        }
    }
}

static void input_gradient_block(const Job *job, const real *coefficients, int64_t at,
                                 int64_t end) {
    const int64_t channels = job->channels;
    const real *x = job->x, *z_grad = job->z_grad ? job->z_grad : job->grad;
    real *x_grad = job->y;
    for (int64_t c = 0; c < channels; c += LANES) {
        Lanes lanes = first_lanes(channels - c);
        vec k[COEFFICIENTS];
        UNROLL
        for (int i = 0; i < COEFFICIENTS; i++)
            k[i] = load_lanes(coefficients + i * channels + c, lanes);
        for (int64_t i = at + c; i < end; i += channels) {
            vec indirect = (load_lanes(x + i, lanes) - k[MEAN]) * k[CENTRED_FACTOR] + k[SHIFT];
            store_lanes(x_grad + i, load_lanes(z_grad + i, lanes) * k[FACTOR] + indirect, lanes);
        }
    }
}

static void input_gradient_units(const void *context, T4Range range) {
    const Job *job = context;
    int64_t step = job->block * job->channels;
    for (int64_t index = range.end - 1; index >= range.begin; index--) {
        Unit unit = unit_of(job, index);
        for (int64_t at = unit.start, end = at + unit.pixels * job->channels; at < end; at += step)
            input_gradient_block(job, unit.coefficients, at, t4_min(at + step, end));
    }
}

static void copy_totals(Tensor4D *out, const double *totals) {
    for (int64_t c = 0; c < t4_numel(out); c++)
        values_of(out)[c] = (real)totals[c];
}

void VARIANT(norm_backward)(const T4NormGrads *grads, const T4Norm *norm) {
    if (is_along_rows(norm)) {
        row_norm_backward(grads, norm);
        return;
    }
    Job job;
    if (open_job(&job, norm)) {
        job.grad = grads->grad->data;
        job.y = grads->x_grad->data;
        if (grads->addend_grad || activates(norm))
            job.z_grad = grads->addend_grad ? grads->addend_grad->data : job.y;
        set_forward_coefficients(&job);
        for_all_units(&job, sum_gradients);
        for (int64_t sample = 0; sample < job.samples; sample++) {
            add_units(&job, sample);
            set_backward_coefficients(&job, sample);
        }
        for_all_units(&job, input_gradient_units);
        copy_totals(grads->bias_grad, job.totals + 2 * job.channels);
        copy_totals(grads->weight_grad, job.totals + 3 * job.channels);
    }
    close_job(&job);
}
