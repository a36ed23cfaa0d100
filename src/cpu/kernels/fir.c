// upfirdn2d and filtered_lrelu. Each lane of a vector holds one plane, that is one channel of one
// sample, and the rows of those planes stream through one stage or two.
#include "cpu/kernels/fir_stage.h"
#include "cpu/kernels/vector_math.h"

// Planes are dealt out in groups of this many, whatever the vector length, so that every
// instruction set lays out the signs alike.
enum { GROUP = 16 };
// With no more channels than this a group takes its planes from several samples.
enum { FEW_CHANNELS = 4 };
// A band of rows computes the rows around it again, so it is never thinner than this.
enum { THINNEST_BAND = 8 };

// One bit for each plane of a group.
typedef struct {
    uint16_t positive, clamped;
} Signs;

typedef struct {
    Tensor4D *out;
    const Tensor4D *in;
    const T4Fir *last;
    const T4FilteredLrelu *chain; // what comes before `last`, or NULL
    int64_t channels, bands;
    vec *workspace;
    int64_t workspace_size; // of each part
} Job;

// Up to LANES planes in a row, numbered sample * channels + channel.
typedef struct {
    int64_t group, first, count;
    int shift; // of their bits within the group's
    vec bias;
} Planes;

// ---- Between tensors and rows

static int64_t group_count(const Job *job) {
    int64_t batch = job->in->shape.dims[0];
    return job->channels <= FEW_CHANNELS ? t4_ceil_div(batch * job->channels, GROUP)
                                         : batch * t4_ceil_div(job->channels, GROUP);
}

static Span planes_of_group(const Job *job, int64_t group) {
    int64_t channels = job->channels, each_sample = t4_ceil_div(channels, GROUP);
    if (channels <= FEW_CHANNELS)
        return (Span){group * GROUP,
                      t4_min((group + 1) * GROUP, job->in->shape.dims[0] * channels)};
    int64_t sample = group / each_sample, first = sample * channels + group % each_sample * GROUP;
    return (Span){first, t4_min(first + GROUP, (sample + 1) * channels)};
}

INLINE real *row_of(const Tensor4D *image, int64_t plane, int64_t y) {
    const int64_t *dims = image->shape.dims;
    return values_of(image) + (plane / dims[1] * dims[2] + y) * dims[3] * dims[1] + plane % dims[1];
}

static void read_row(vec *row, const Job *job, const Planes *planes, int64_t y) {
    int64_t width = job->in->shape.dims[3], step = job->channels;
    vec bias = planes->bias;
    if (step > FEW_CHANNELS) {
        const real *pixels = row_of(job->in, planes->first, y);
        int64_t ahead = y + 2 < job->in->shape.dims[2] ? 2 * width * step + planes->count - 1 : 0;
        Lanes lanes = planes->count;
        for (int64_t x = 0; x < width; x++) {
            __builtin_prefetch(pixels + x * step + ahead, 0, 2);
            row[x] = load_lanes(pixels + x * step, lanes) + bias;
        }
        return;
    }
    for (int lane = 0; lane < planes->count; lane++) {
        const real *pixels = row_of(job->in, planes->first + lane, y);
        real lane_bias = bias[lane];
        for (int64_t x = 0; x < width; x++)
            ((real *)&row[x])[lane] = pixels[x * step] + lane_bias;
    }
}

static void write_row(const vec *row, const Job *job, const Planes *planes, int64_t y) {
    int64_t width = job->out->shape.dims[3], step = job->channels;
    if (step > FEW_CHANNELS) {
        real *pixels = row_of(job->out, planes->first, y);
        int64_t ahead = y + 2 < job->out->shape.dims[2] ? 2 * width * step + planes->count - 1 : 0;
        Lanes lanes = planes->count;
        for (int64_t x = 0; x < width; x++) {
            __builtin_prefetch(pixels + x * step + ahead, 1, 2);
            store_lanes(pixels + x * step, row[x], lanes);
        }
        return;
    }
    for (int lane = 0; lane < planes->count; lane++) {
        real *pixels = row_of(job->out, planes->first + lane, y);
        for (int64_t x = 0; x < width; x++)
            pixels[x * step] = ((const real *)&row[x])[lane];
    }
}

// ---- The activation

INLINE void activate_row(vec *row, const T4FilteredLrelu *chain, bool notes_signs, Signs *signs,
                         int shift) {
    vec slope = splat((real)chain->slope), clamp = splat((real)chain->clamp);
    int64_t width = chain->up.x.out;
#pragma GCC unroll 4
    for (int64_t x = 0; x < width; x++) {
        unsigned positive = bits_where_greater(row[x], splat(0));
        vec value = pick_by_bits(positive, row[x], row[x] * slope);
        if (notes_signs) {
            Signs others = LANES < GROUP && shift > 0 ? signs[x] : (Signs){0};
            signs[x].positive = others.positive | positive << shift;
            signs[x].clamped = others.clamped | bits_where_greater(v_abs(value), clamp) << shift;
        }
        row[x] = at_most(at_least(value, -clamp), clamp);
    }
}

INLINE void apply_signs(vec *row, const T4FilteredLrelu *chain, const Signs *signs, int shift) {
    vec slope = splat((real)chain->slope);
    int64_t width = chain->up.x.out;
#pragma GCC unroll 4
    for (int64_t x = 0; x < width; x++) {
        vec value = pick_by_bits(signs[x].positive >> shift, row[x], row[x] * slope);
        row[x] = pick_by_bits(signs[x].clamped >> shift, splat(0), value);
    }
}

static void finish_fine_row(vec *row, const T4FilteredLrelu *chain, const Planes *planes, int64_t y,
                            bool owned) {
    if (!chain->signs || !(owned || chain->reads_signs)) {
        activate_row(row, chain, false, NULL, 0);
        return;
    }
    Signs *signs = chain->signs->data;
    signs += (planes->group * chain->up.y.out + y) * chain->up.x.out;
    int shift = LANES < GROUP ? planes->shift : 0;
    if (chain->reads_signs)
        apply_signs(row, chain, signs, shift);
    else
        activate_row(row, chain, true, signs, shift);
}

// ---- A band of rows

typedef struct {
    FirStage first, last;
    vec *result;
} Pipeline;

static void feed(FirStage *stage, const Job *job, const Planes *planes) {
    while (stage_wants_input(stage)) {
        read_row(stage_input(stage), job, planes, stage->next);
        VARIANT(stage_accept)(stage);
    }
}

// Neighbouring bands share fine rows. Those from `owned_end` on get their signs from the next band.
static void feed_fine_rows(Pipeline *line, const Job *job, const Planes *planes,
                           int64_t owned_end) {
    while (stage_wants_input(&line->last)) {
        int64_t y = line->last.next;
        feed(&line->first, job, planes);
        VARIANT(stage_emit)(&line->first, stage_input(&line->last));
        finish_fine_row(stage_input(&line->last), job->chain, planes, y, y < owned_end);
        VARIANT(stage_accept)(&line->last);
    }
}

static void run_band(Pipeline *line, const Job *job, const Planes *planes, T4Range rows) {
    const T4FirAxis *axis = &job->last->y;
    int64_t owned_end = rows.end < axis->out ? t4_fir_start(axis, rows.end).input : axis->in;
    VARIANT(stage_restart)(&line->last, rows.begin);
    if (job->chain)
        VARIANT(stage_restart)(&line->first, line->last.next);
    for (int64_t y = rows.begin; y < rows.end; y++) {
        if (job->chain)
            feed_fine_rows(line, job, planes, owned_end);
        else
            feed(&line->last, job, planes);
        VARIANT(stage_emit)(&line->last, line->result);
        write_row(line->result, job, planes, y);
    }
}

static vec bias_of(const Job *job, const Planes *planes) {
    const real *values = job->chain ? values_of(job->chain->bias) : NULL;
    vec bias = {0};
    for (int lane = 0; values && lane < planes->count; lane++)
        bias[lane] = values[(planes->first + lane) % job->channels];
    return bias;
}

static int64_t result_size(const Job *job) {
    return FIR_BLOCK + job->last->x.out + FIR_BLOCK;
}

static void run_units(const void *argument, T4Range units) {
    const Job *job = argument;
    vec *memory = job->workspace + units.part * job->workspace_size;
    Pipeline line = {.result = memory + FIR_BLOCK};
    memory += result_size(job);
    line.last = VARIANT(stage_new)(job->last, memory);
    if (job->chain)
        line.first = VARIANT(stage_new)(&job->chain->up, memory + VARIANT(stage_size)(job->last));

    for (int64_t unit = units.begin; unit < units.end; unit++) {
        int64_t group = unit / job->bands;
        T4Range rows = t4_range_of((int)(unit % job->bands), (int)job->bands, job->last->y.out);
        Span all = planes_of_group(job, group);
        for (int64_t first = all.begin; first < all.end; first += LANES) {
            Planes planes = {group, first, t4_min(LANES, all.end - first),
                             .shift = (int)(first - all.begin)};
            planes.bias = bias_of(job, &planes);
            run_band(&line, job, &planes, rows);
        }
    }
}

// ---- The kernels

static double cycles_for_a_group(const T4Fir *fir) {
    double taps = (double)t4_numel(fir->filter) / (double)fir->x.up;
    return (double)fir->y.out * (double)fir->x.out * (8 + taps) * GROUP / (double)LANES;
}

static void run(Job job) {
    job.channels = job.in->shape.dims[1];
    job.workspace_size = result_size(&job) + VARIANT(stage_size)(job.last);
    double cycles = cycles_for_a_group(job.last);
    if (job.chain) {
        job.workspace_size += VARIANT(stage_size)(&job.chain->up);
        cycles += cycles_for_a_group(&job.chain->up);
    }
    int64_t groups = group_count(&job), most_bands = t4_max(job.last->y.out / THINNEST_BAND, 1);
    int parts = t4_parts_for(groups * most_bands, (double)groups * cycles);
    bool groups_suffice = groups % parts == 0 || groups >= 8 * (int64_t)parts;
    job.bands = groups_suffice ? 1 : t4_min(parts, most_bands);
    job.workspace = (vec *)new_workspace(parts * job.workspace_size * LANES);
    if (job.workspace)
        t4_parallel(parts, groups * job.bands, run_units, &job);
    t4_deallocate(job.workspace);
}

void VARIANT(upfirdn2d)(Tensor4D *out, const Tensor4D *in, const T4Fir *fir) {
    run((Job){out, in, .last = fir});
}

void VARIANT(filtered_lrelu)(Tensor4D *out, const Tensor4D *in, const T4FilteredLrelu *chain) {
    run((Job){out, in, .last = &chain->down, .chain = chain});
}
