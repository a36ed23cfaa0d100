// Batch and group norm: sums for each channel, a few coefficients from those, and a pass that
// applies them. A unit of work is a chunk of one picture's pixels, for all channels or, if the
// layout is planar, for one.
#include "cpu/kernels/norm.h"

#include <string.h>

enum { CHUNK_PERIODS = 128, SHORTEST_PERIOD = 8 * LANE_COUNT, LONGEST_PERIOD = 2048 };

// What each chunk leaves for each channel. The sums of the forward pass are taken about a
// rough centre, so a large mean cancels before anything is squared.
enum { SUMS, PRODUCTS, CENTRES, RESULTS };

typedef struct Job {
    const T4Norm *norm;
    const T4RunningStatistics *running;
    const T4NormGrads *grads;
    void (*steps)(struct Job job, T4Range samples);

    // For batch norm the whole batch is one sample.
    int64_t samples, pixels, channels, group_size;
    // Memory is [pictures, planes, length, inner], and either planes or inner are the channels.
    int64_t pictures, planes, length, inner;
    int64_t chunk, chunks, period;
    int parts, part; // a thread with samples of its own has one part, and its number

    NormPass *pass;
    int64_t first_unit;
    Stretch whole;
    real *coefficients; // [samples, COEFFICIENTS, channels]
    real *results;      // [pictures, chunks, RESULTS, channels]
    real *rows;         // a stretch's, for each part
    int64_t rows_size;
    double *totals; // [4, channels] for each part
} Job;

// A run of whole pixels that is whole vectors too, and long enough for a loop; or else one pixel.
static int64_t vector_period(int64_t channels) {
    int64_t period = channels;
    while (period % LANES || period < SHORTEST_PERIOD)
        period *= 2;
    return period <= LONGEST_PERIOD ? period : channels;
}

static int64_t totals_size(const Job *job) {
    return t4_round_up(4 * job->channels, 8);
}

static bool open_job(Job *job, const T4Norm *norm) {
    bool by_sample = norm->kind == T4_NORM_GROUP;
    int64_t channels = norm->channels, all_pixels = norm->samples * norm->pixels;
    *job =
        (Job){norm,
              .samples = by_sample ? norm->samples : 1,
              .pixels = by_sample ? norm->pixels : all_pixels,
              .channels = channels,
              .group_size = by_sample ? channels / norm->groups : 1,
              .pictures = by_sample || norm->planar ? norm->samples : 1,
              .planes = norm->planar ? channels : 1,
              .inner = norm->planar ? 1 : channels,
              .parts = t4_parts_for(all_pixels, pass_cycles(all_pixels * channels)),
              .whole = {norm->x->data, values_of(norm->addend), .alpha = (real)norm->activation.p}};
    job->length = all_pixels / job->pictures;
    job->period = norm->planar ? SHORTEST_PERIOD : vector_period(channels);
    int64_t chunks = t4_ceil_div(job->length, CHUNK_PERIODS * job->period / job->inner);
    if (job->pictures * job->planes < 4 * (int64_t)job->parts)
        chunks = t4_round_up(chunks, job->parts);
    job->chunk = t4_round_up(t4_ceil_div(job->length, chunks), job->period / job->inner);
    job->chunks = t4_ceil_div(job->length, job->chunk);

    job->rows_size = (COEFFICIENTS + 2) * t4_round_up(job->period, LANES);
    job->rows = new_workspaces(job->parts, &job->rows_size);
    job->coefficients = t4_allocate(
        (job->samples * COEFFICIENTS + job->pictures * job->chunks * RESULTS) * channels,
        sizeof(real));
    job->totals = t4_allocate(job->parts * totals_size(job), sizeof(double));
    if (!job->rows || !job->coefficients || !job->totals)
        return false;
    job->results = job->coefficients + job->samples * COEFFICIENTS * channels;
    return true;
}

static void close_job(Job *job) {
    t4_deallocate(job->totals);
    t4_deallocate(job->coefficients);
    t4_deallocate(job->rows);
}

// ---- Running a pass

// Fills a stretch's row with `count` values, over and over.
static void repeat(real *row, int64_t period, const real *values, int64_t count) {
    for (int64_t at = 0; at < period; at += count)
        memcpy(row + at, values, count * sizeof(real));
}

// The reverse: adds up a row's repetitions.
static void fold(real *sums, int64_t count, const real *row, int64_t period) {
    memcpy(sums, row, count * sizeof(real));
    for (int64_t at = count; at < period; at += count)
        add_run(sums, row + at, count);
}

// The mean of the first few pixels, which no single outlier pulls far.
static void find_centres(real *centres, int64_t count, const Stretch *s) {
    if (s->planar) {
        for (int64_t c = 0; c < count; c++) {
            const real *plane = s->x + c * s->period;
            centres[c] = s->period < LANES ? *plane : sum_of_lanes(load(plane)) / (real)LANES;
        }
        return;
    }
    int64_t length = s->count < s->period ? count : s->period;
    fold(centres, count, s->x, length);
    real share = (real)count / (real)length;
#pragma omp simd
    for (int64_t c = 0; c < count; c++)
        centres[c] *= share;
}

static int64_t chunk_length(const Job *job, int64_t chunk) {
    return t4_min(job->chunk, job->length - chunk % job->chunks * job->chunk);
}

// Runs the pass through rows of a period's length, for `s` points at rows of one entry a channel.
static void run_interleaved(const Job *job, const Stretch *s, int part, bool sums) {
    int64_t stride = t4_round_up(s->period, LANES);
    Stretch wide = *s;
    wide.sums = job->rows + part * job->rows_size;
    wide.products = wide.sums + stride;
    for (int i = 0; i < COEFFICIENTS; i++) {
        wide.coefficients[i] = wide.sums + (2 + i) * stride;
        if (i == MEAN || (job->pass != sum_moments && (i <= BIAS || !sums)))
            repeat(wide.coefficients[i], s->period, s->coefficients[i], job->channels);
    }
    if (sums)
        memset(wide.sums, 0, 2 * stride * sizeof(real));
    job->pass(&wide);
    if (sums) {
        fold(s->sums, job->channels, wide.sums, s->period);
        fold(s->products, job->channels, wide.products, s->period);
    }
}

// Runs a unit and, if those are whole planes, up to `most` in its picture. Returns how many.
static int64_t run_units(const Job *job, int64_t unit, int64_t most, int part, bool sums) {
    int64_t plane = unit / job->chunks, chunk = unit % job->chunks;
    int64_t picture = plane / job->planes, channel = plane % job->planes;
    int64_t start = (plane * job->length + chunk * job->chunk) * job->inner;
    int64_t units = job->chunks == 1 ? t4_min(most, job->planes - channel) : 1;
    Stretch s = job->whole;
    s.planar = job->norm->planar;
    s.period = s.planar ? chunk_length(job, chunk) : job->period;
    s.count = units * chunk_length(job, chunk) * job->inner;
    s.x += start;
    s.addend = s.addend ? s.addend + start : NULL;
    s.grad = s.grad ? s.grad + start : NULL;
    s.out = s.out ? s.out + start : NULL;

    real *results =
        job->results + (picture * job->chunks + chunk) * RESULTS * job->channels + channel;
    real *own = job->coefficients +
                (job->samples > 1 ? picture : 0) * COEFFICIENTS * job->channels + channel;
    for (int i = 0; i < COEFFICIENTS; i++)
        s.coefficients[i] = own + i * job->channels;
    s.sums = results + SUMS * job->channels;
    s.products = results + PRODUCTS * job->channels;
    if (job->pass == sum_moments) {
        s.coefficients[MEAN] = results + CENTRES * job->channels;
        find_centres(s.coefficients[MEAN], units * job->inner, &s);
    }
    if (s.planar)
        job->pass(&s);
    else
        run_interleaved(job, &s, part, sums);
    return units;
}

static void run_forwards(const Job *job, T4Range range, bool sums) {
    for (int64_t unit = range.begin; unit < range.end;)
        unit +=
            run_units(job, job->first_unit + unit, range.end - unit, job->part + range.part, sums);
}

// Both passes go towards where the next one starts, and so leave it its data in cache. Planes are
// too short to be fetched well in reverse.
static void sum_units(const void *context, T4Range range) {
    const Job *job = context;
    if (job->norm->planar)
        run_forwards(job, range, true);
    for (int64_t unit = range.end - 1; !job->norm->planar && unit >= range.begin; unit--)
        run_units(job, job->first_unit + unit, 1, job->part + range.part, true);
}

static void apply_units(const void *job, T4Range range) {
    run_forwards(job, range, false);
}

static int64_t units_a_sample(const Job *job) {
    return job->pictures / job->samples * job->planes * job->chunks;
}

static void run_pass(Job *job, NormPass *pass, void (*task)(const void *job, T4Range range),
                     T4Range samples) {
    job->pass = pass;
    job->first_unit = samples.begin * units_a_sample(job);
    t4_parallel(job->parts, (samples.end - samples.begin) * units_a_sample(job), task, job);
}

static void run_own_samples(const void *context, T4Range range) {
    Job job = *(const Job *)context;
    job.parts = 1;
    job.part = range.part;
    job.totals += range.part * totals_size(&job);
    for (int64_t sample = range.begin; sample < range.end; sample++)
        job.steps(job, (T4Range){0, sample, sample + 1});
}

// With enough samples, each thread takes its own through all steps while they are in its cache.
static void run_steps(Job *job, void (*steps)(Job job, T4Range samples)) {
    job->steps = steps;
    if (job->samples % job->parts == 0 || job->samples >= 4 * (int64_t)job->parts)
        t4_parallel(job->parts, job->samples, run_own_samples, job);
    else
        steps(*job, (T4Range){.end = job->samples});
}

static int64_t chunks_a_sample(const Job *job) {
    return job->pictures / job->samples * job->chunks;
}

static const real *results_of(const Job *job, int64_t sample, int64_t chunk) {
    return job->results + (sample * chunks_a_sample(job) + chunk) * RESULTS * job->channels;
}

static int64_t first_statistic(const Job *job, int64_t sample) {
    return sample * job->channels / job->group_size;
}

static void set_forward_coefficients(const Job *job, int64_t sample) {
    const real *weight = values_of(job->norm->weight), *bias = values_of(job->norm->bias);
    const real *mean = values_of(job->norm->mean) + first_statistic(job, sample);
    const real *rstd = (real *)job->norm->rstd->data + first_statistic(job, sample);
    int64_t channels = job->channels;
    real *row = job->coefficients + sample * COEFFICIENTS * channels;
    for (int64_t first = 0; first < channels; first += job->group_size, mean++, rstd++) {
        for (int64_t c = first; c < first + job->group_size; c++) {
            row[MEAN * channels + c] = *mean;
            row[FACTOR * channels + c] = weight ? *rstd * weight[c] : *rstd;
            row[BIAS * channels + c] = bias ? bias[c] : 0;
        }
    }
}

// ---- Forward

// Each channel's mean and sum of squared deviations over one sample, in the first two totals.
static void merge_units(const Job *job, int64_t sample) {
    const int64_t channels = job->channels;
    double *mean = job->totals, *squares = mean + channels, seen = 0;
    memset(job->totals, 0, 2 * channels * sizeof(double));
    for (int64_t chunk = 0; chunk < chunks_a_sample(job); chunk++) {
        const real *results = results_of(job, sample, chunk);
        double count = (double)chunk_length(job, chunk), share = count / (seen + count),
               inverse = 1 / count;
#pragma omp simd
        for (int64_t c = 0; c < channels; c++) {
            double sum = results[SUMS * channels + c], offset = sum * inverse;
            double change = results[CENTRES * channels + c] + offset - mean[c];
            squares[c] +=
                results[PRODUCTS * channels + c] - sum * offset + change * change * seen * share;
            mean[c] += change * share;
        }
        seen += count;
    }
}

static void move_towards(const Tensor4D *running, int64_t index, double value, double momentum) {
    real *values = running->data;
    values[index] = (real)((1 - momentum) * values[index] + momentum * value);
}

static void find_statistics(const Job *job, int64_t sample) {
    const double *means = job->totals, *squares = means + job->channels;
    double pixels = (double)job->pixels, count = pixels * (double)job->group_size;
    int64_t index = first_statistic(job, sample);
    merge_units(job, sample);
    for (int64_t first = 0; first < job->channels; first += job->group_size, index++) {
        double mean = 0, total = 0;
        for (int64_t c = first; c < first + job->group_size; c++)
            mean += means[c];
        mean /= (double)job->group_size;
        for (int64_t c = first; c < first + job->group_size; c++)
            total += squares[c] + pixels * (means[c] - mean) * (means[c] - mean);
        total = total < 0 ? 0 : total;
        values_of(job->norm->mean)[index] = (real)mean;
        values_of(job->norm->rstd)[index] = (real)(1 / sqrt(total / count + job->norm->eps));
        if (job->running) {
            move_towards(job->running->mean, first, mean, job->running->momentum);
            move_towards(job->running->var, first, total / (count - 1), job->running->momentum);
        }
    }
}

static void forward_steps(Job job, T4Range samples) {
    if (job.norm->kind != T4_NORM_FIXED)
        run_pass(&job, sum_moments, sum_units, samples);
    for (int64_t sample = samples.begin; sample < samples.end; sample++) {
        if (job.norm->kind != T4_NORM_FIXED)
            find_statistics(&job, sample);
        set_forward_coefficients(&job, sample);
    }
    run_pass(&job, normaliser(job.norm->activation.formula), apply_units, samples);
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
        job.whole.out = y->data;
        job.running = running;
        run_steps(&job, forward_steps);
    }
    close_job(&job);
}

// ---- Backward

// Adds a sample's sums and products up in the first two totals.
static void add_units(const Job *job, int64_t sample) {
    memset(job->totals, 0, 2 * job->channels * sizeof(double));
    for (int64_t chunk = 0; chunk < chunks_a_sample(job); chunk++) {
        const real *results = results_of(job, sample, chunk);
#pragma omp simd
        for (int64_t c = 0; c < 2 * job->channels; c++)
            job->totals[c] += results[c];
    }
}

// The bias's and the weight's gradients gather in the last two totals.
static void set_backward_coefficients(const Job *job, int64_t sample) {
    const int64_t channels = job->channels;
    real *row = job->coefficients + sample * COEFFICIENTS * channels;
    const real *rstd = (real *)job->norm->rstd->data + first_statistic(job, sample);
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

static void backward_steps(Job job, T4Range samples) {
    const T4NormGrads *grads = job.grads;
    real *z_grad = values_of(grads->addend_grad);
    if (!z_grad && job.norm->activation.formula != T4_IDENTITY)
        z_grad = grads->x_grad->data;
    job.whole.grad = grads->grad->data;
    job.whole.out = z_grad;
    for (int64_t sample = samples.begin; sample < samples.end; sample++)
        set_forward_coefficients(&job, sample);
    run_pass(&job, gradient_summer(job.norm->activation.formula), sum_units, samples);
    for (int64_t sample = samples.begin; sample < samples.end; sample++) {
        add_units(&job, sample);
        set_backward_coefficients(&job, sample);
    }
    job.whole.grad = z_grad ? z_grad : job.whole.grad;
    job.whole.out = grads->x_grad->data;
    run_pass(&job, write_input_gradient, apply_units, samples);
}

static void add_totals(Tensor4D *out, const Job *job, int64_t row) {
    for (int64_t c = 0, count = t4_numel(out); c < count; c++) {
        double sum = 0;
        for (int part = 0; part < job->parts; part++)
            sum += job->totals[part * totals_size(job) + row * job->channels + c];
        values_of(out)[c] = (real)sum;
    }
}

void VARIANT(norm_backward)(const T4NormGrads *grads, const T4Norm *norm) {
    if (is_along_rows(norm)) {
        row_norm_backward(grads, norm);
        return;
    }
    Job job;
    if (open_job(&job, norm)) {
        job.grads = grads;
        run_steps(&job, backward_steps);
        add_totals(grads->bias_grad, &job, 2);
        add_totals(grads->weight_grad, &job, 3);
    }
    close_job(&job);
}
