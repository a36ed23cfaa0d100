// Checks every picture of a data set, in parallel, and keeps them in their final form if they fit
// the memory budget.
#include "cpu/parallel.h"
#include "data/dataset.h"
#include "tensor4d/progress.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { PHOTOS_BETWEEN_REPORTS = 128 };
static const char OTHER_SIZE[] =
    "its size differs from the first picture's, and no size was chosen";

typedef struct {
    const char *problem;
    bool in_colour;
} Verdict;

// Samples are numbered through both parts.
typedef struct {
    const T4Dataset *dataset;
    int64_t count, first;
    bool keeps_size;
    uint8_t *cache; // NULL if the pictures are not kept
    Verdict *verdicts;
} Job;

static T4Sample *sample_at(const T4Dataset *dataset, int64_t index) {
    const T4Samples *train = &dataset->parts[T4_TRAIN_PART];
    return index < train->count ? &train->samples[index]
                                : &dataset->parts[T4_TEST_PART].samples[index - train->count];
}

static T4Pixels with_bytes(T4Pixels form, uint8_t *bytes) {
    form.bytes = bytes;
    return form;
}

static bool same_size(T4Pixels a, T4Pixels b) {
    return a.width == b.width && a.height == b.height;
}

static const char *fit(const T4Dataset *dataset, T4Pixels source, uint8_t *bytes) {
    return t4_fit_pixels(source, with_bytes(dataset->picture, bytes), dataset->pad)
               ? NULL
               : "out of memory";
}

const char *t4_fetch_picture(const T4Dataset *dataset, const T4Sample *sample, uint8_t *bytes) {
    if (!sample->path)
        return fit(dataset, with_bytes(dataset->stored, sample->bytes), bytes);
    T4Pixels photo;
    uint32_t checksum = 0;
    const char *problem = t4_decode_picture(sample->path, &photo, &checksum);
    if (!problem)
        problem = checksum == sample->checksum ? fit(dataset, photo, bytes)
                                               : "it has changed since the data set was opened";
    free(photo.bytes);
    return problem;
}

// ---- The pass over all pictures

static Verdict examine(const Job *job, T4Sample *sample, uint8_t *kept) {
    const T4Dataset *dataset = job->dataset;
    T4Pixels source = with_bytes(dataset->stored, sample->bytes);
    Verdict verdict = {0};
    if (sample->path)
        verdict.problem = t4_decode_picture(sample->path, &source, &sample->checksum);
    else
        sample->checksum = crc32_z(0, source.bytes, t4_picture_bytes(source));
    if (verdict.problem)
        return verdict;

    verdict.in_colour = !t4_is_gray(source);
    if (job->keeps_size && !same_size(source, dataset->picture))
        verdict.problem = OTHER_SIZE;
    else if (kept)
        verdict.problem = fit(dataset, source, sample->bytes = kept);
    if (sample->path)
        free(source.bytes);
    return verdict;
}

static void examine_range(const void *context, T4Range range) {
    const Job *job = context;
    size_t bytes = t4_picture_bytes(job->dataset->picture);
    for (int64_t i = job->first + range.begin; i < job->first + range.end; i++)
        job->verdicts[i] =
            examine(job, sample_at(job->dataset, i), job->cache ? job->cache + i * bytes : NULL);
}

static void examine_all(Job *job) {
    T4Progress progress = t4_progress(0, job->count, "pictures");
    int64_t step =
        job->dataset->stored.channels ? job->count : PHOTOS_BETWEEN_REPORTS * t4_threads();
    for (job->first = 0; job->first < job->count; job->first += step) {
        int64_t count = t4_min(step, job->count - job->first);
        t4_parallel((int)t4_min(count, t4_threads()), count, examine_range, job);
        if (t4_progress_advance(&progress, count))
            t4_progress_show(&progress, "reading the data");
    }
}

// ---- Before it

static T4Pixels first_readable(const Job *job) {
    T4Pixels photo = {0};
    uint32_t checksum = 0;
    for (int64_t i = 0; i < job->count && !photo.bytes; i++)
        t4_decode_picture(sample_at(job->dataset, i)->path, &photo, &checksum);
    T4Pixels form = photo.bytes ? with_bytes(photo, NULL) : (T4Pixels){NULL, 1, 1, 3};
    free(photo.bytes);
    return form;
}

static bool plan(T4Dataset *dataset, T4DatasetOptions options, Job *job) {
    bool photos = dataset->stored.channels == 0;
    T4Pixels *picture = &dataset->picture;
    if (options.size)
        *picture =
            (T4Pixels){NULL, options.size, options.size, photos ? 3 : dataset->stored.channels};
    else
        *picture = photos ? first_readable(job) : dataset->stored;
    if (options.channels)
        picture->channels = options.channels;
    dataset->pad = options.pad && !photos;

    if (same_size(*picture, dataset->stored) && picture->channels == dataset->stored.channels)
        return true;
    dataset->streams = t4_picture_bytes(*picture) > options.memory_budget / job->count;
    return dataset->streams ||
           (job->cache = t4_dataset_block(dataset, job->count, t4_picture_bytes(*picture)));
}

// ---- After it

static bool report_problems(const Job *job, bool skip) {
    T4Findings findings = {0};
    for (int64_t i = 0; i < job->count; i++) {
        const char *problem = job->verdicts[i].problem, *path = sample_at(job->dataset, i)->path;
        if (problem == OTHER_SIZE || (problem && !path)) {
            t4_findings_free(&findings);
            return t4_fail("cannot use %s: %s", path ? path : "a picture", problem);
        }
        if (problem)
            t4_findings_add(&findings, path, "%s", problem);
    }
    int64_t count = findings.count;
    const char *plural = count == 1 ? "" : "s";
    if (count > 0 && skip)
        t4_note("skipping %" PRId64 " unreadable picture%s:%s", count, plural,
                t4_findings_text(&findings));
    else if (count > 0)
        t4_fail("%" PRId64 " unreadable picture%s; repair, remove or --skip-unreadable:%s", count,
                plural, t4_findings_text(&findings));
    t4_findings_free(&findings);
    return count == 0 || skip;
}

static void drop_colour_if_all_gray(T4Dataset *dataset, const Job *job) {
    for (int64_t i = 0; i < job->count; i++)
        if (job->verdicts[i].in_colour)
            return;
    T4Pixels colour = dataset->picture;
    dataset->picture.channels = 1;
    for (int64_t i = 0; colour.channels == 3 && !dataset->streams && i < job->count; i++) {
        uint8_t *bytes = sample_at(dataset, i)->bytes;
        if (!job->verdicts[i].problem)
            t4_convert_pixels(with_bytes(colour, bytes), with_bytes(dataset->picture, bytes));
    }
}

static bool drop_unreadable(T4Dataset *dataset, const Verdict *verdict) {
    for (T4Samples *part = dataset->parts; part < dataset->parts + T4_PARTS; part++) {
        int64_t kept = 0;
        for (int64_t i = 0; i < part->count; i++)
            if (!verdict++->problem)
                part->samples[kept++] = part->samples[i];
        part->count = kept;
    }
    return dataset->parts[T4_TRAIN_PART].count > 0 || t4_fail("no training picture is readable");
}

bool t4_prepare_pictures(T4Dataset *dataset, T4DatasetOptions options) {
    Job job = {.dataset = dataset,
               .count = dataset->parts[T4_TRAIN_PART].count + dataset->parts[T4_TEST_PART].count,
               .keeps_size = options.size == 0};
    if (!plan(dataset, options, &job) || !(job.verdicts = t4_allocate(job.count, sizeof(Verdict))))
        return false;
    examine_all(&job);
    bool done = report_problems(&job, options.skip_unreadable);
    if (done && options.channels == 0)
        drop_colour_if_all_gray(dataset, &job);
    done = done && drop_unreadable(dataset, job.verdicts);
    t4_deallocate(job.verdicts);
    return done;
}
