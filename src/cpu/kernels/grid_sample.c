// Bilinear sampling. Vectors run across the channels where those are neighbours in memory.
#include "cpu/kernels/kernel.h"

#include <string.h>

enum { CORNERS = 4, LEAST_VECTOR_CHANNELS = 6, CYCLES_A_POINT = 12 };

typedef struct {
    real *values;
    int64_t pixel_step, channel_step, size; // the last is that of one picture
} Pictures;

typedef struct {
    Pictures picture, samples;
    const real *grid;
    int64_t channels, height, width, points;
    T4Sampling how;
} Job;

// The pixels around a point.
typedef struct {
    real *pixels[CORNERS];
    real weights[CORNERS];
} Taps;

// Over the first `count` of them.
#define EACH_TAP(k)                       \
    UNROLL                                \
    for (int k = 0; (k) < CORNERS; (k)++) \
        if ((k) < count)

INLINE bool has_vectors(const Job *job) {
    return job->picture.channel_step == 1 && job->samples.channel_step == 1 &&
           job->channels >= LEAST_VECTOR_CHANNELS;
}

INLINE void read_point(const Job *job, real *out, const Taps *taps, int count) {
    if (has_vectors(job)) {
        FOR_EACH_VECTOR(c, lanes, job->channels, {
            vec sum = splat(0);
            EACH_TAP(k)
            sum += taps->weights[k] * load_lanes(taps->pixels[k] + c, lanes);
            store_lanes(out + c, sum, lanes);
        });
        return;
    }
    for (int64_t c = 0; c < job->channels; c++) {
        real sum = 0;
        EACH_TAP(k)
        sum += taps->weights[k] * taps->pixels[k][c * job->picture.channel_step];
        out[c * job->samples.channel_step] = sum;
    }
}

INLINE void spread_point(const Job *job, const real *in, const Taps *taps, int count) {
    if (has_vectors(job)) {
        FOR_EACH_VECTOR(c, lanes, job->channels, {
            vec values = load_lanes(in + c, lanes), sums[CORNERS] = {0};
            EACH_TAP(k) // all loads first: a masked one would wait for a store beside it
            sums[k] = load_lanes(taps->pixels[k] + c, lanes) + taps->weights[k] * values;
            EACH_TAP(k)
            store_lanes(taps->pixels[k] + c, sums[k], lanes);
        });
        return;
    }
    for (int64_t c = 0; c < job->channels; c++) {
        real value = in[c * job->samples.channel_step];
        EACH_TAP(k)
        taps->pixels[k][c * job->picture.channel_step] += taps->weights[k] * value;
    }
}

// Takes only the neighbours within these rows. If it is known to be `inside`, that is all four.
INLINE void move_taps(const Job *job, real *picture, real *sample, T4Neighbours down,
                      T4Neighbours across, T4Range rows, bool inside, bool adjoint) {
    Taps taps = {0};
    int count = 0;
    UNROLL
    for (int i = 0; i < CORNERS; i++) {
        int64_t row = down.first + i / 2, column = across.first + i % 2;
        if (!inside && (row < rows.begin || row >= rows.end || column < 0 || column >= job->width))
            continue;
        taps.pixels[count] = picture + (row * job->width + column) * job->picture.pixel_step;
        taps.weights[count++] = (real)down.weights[i / 2] * (real)across.weights[i % 2];
    }
    if (adjoint)
        spread_point(job, sample, &taps, count);
    else
        read_point(job, sample, &taps, count);
}

// Some of the points of picture number n.
INLINE void move_points(const Job *job, int64_t n, T4Range points, T4Range rows, bool adjoint) {
    real *picture = job->picture.values + n * job->picture.size;
    for (int64_t point = points.begin; point < points.end; point++) {
        const real *place = job->grid + 2 * (n * job->points + point);
        real *sample =
            job->samples.values + n * job->samples.size + point * job->samples.pixel_step;
        T4Neighbours across = t4_neighbours_of(place[0], job->width, job->how.slope[0]);
        T4Neighbours down = t4_neighbours_of(place[1], job->height, job->how.slope[1]);
        if (down.first >= rows.begin && down.first + 1 < rows.end && across.first >= 0 &&
            across.first + 1 < job->width)
            move_taps(job, picture, sample, down, across, rows, true, adjoint);
        else if (!adjoint || (down.first + 1 >= rows.begin && down.first < rows.end))
            move_taps(job, picture, sample, down, across, rows, false, adjoint);
    }
}

// What a range over all pictures covers of picture number n, which has `size` units.
static T4Range part_in(T4Range range, int64_t n, int64_t size) {
    return (T4Range){.begin = t4_max(range.begin - n * size, 0),
                     .end = t4_min(range.end - n * size, size)};
}

// The units are the points of all pictures.
static void read_points(const void *arguments, T4Range range) {
    const Job job = *(const Job *)arguments;
    for (int64_t n = range.begin / job.points; n * job.points < range.end; n++)
        move_points(&job, n, part_in(range, n, job.points), (T4Range){.end = job.height}, false);
}

static void clear_rows(const Job *job, int64_t n, T4Range rows) {
    Pictures picture = job->picture;
    int64_t row_length = job->width * picture.pixel_step;
    real *first = picture.values + n * picture.size + rows.begin * row_length;
    for (int64_t plane = 0; plane < job->channels / picture.pixel_step; plane++)
        memset(first + plane * picture.channel_step, 0,
               (rows.end - rows.begin) * row_length * sizeof(real));
}

// The units are the rows of all pictures. Each has one writer, so every sum has a fixed order.
static void spread_points(const void *arguments, T4Range range) {
    const Job job = *(const Job *)arguments;
    for (int64_t n = range.begin / job.height; n * job.height < range.end; n++) {
        T4Range rows = part_in(range, n, job.height);
        clear_rows(&job, n, rows);
        move_points(&job, n, (T4Range){.end = job.points}, rows, true);
    }
}

static Pictures pictures_of(const Tensor4D *tensor) {
    int64_t channels = tensor->shape.dims[1], area = t4_count_from(tensor->shape, 2);
    bool planar = !t4_has_layout(tensor, t4_channels_last_order(4));
    return (Pictures){tensor->data, planar ? 1 : channels, planar ? area : 1, channels * area};
}

void VARIANT(grid_sample)(Tensor4D *picture, Tensor4D *samples, const Tensor4D *grid,
                          T4Sampling how) {
    const int64_t *dims = picture->shape.dims;
    Job job = {pictures_of(picture),
               pictures_of(samples),
               grid->data,
               dims[1],
               dims[2],
               dims[3],
               t4_count_from(samples->shape, 2),
               how};
    int64_t units = dims[0] * (how.adjoint ? job.height : job.points);
    double cycles = (double)(dims[0] * job.points) * (CYCLES_A_POINT + pass_cycles(4 * dims[1]));
    t4_parallel(t4_parts_for(units, cycles), units, how.adjoint ? spread_points : read_points,
                &job);
}
