// Gathers a batch on the host, augmenting and normalising pictures on the way, and hands it to the
// current device.
#include "data/batch.h"

#include <string.h>

// ---- Tensors

static T4Layout batch_order(int rank) {
    return rank >= 4 ? t4_channels_last_order(rank) : t4_row_major_order(rank);
}

Tensor4D t4_in_batch_order(const Tensor4D *tensor) {
    Tensor4D view = *tensor;
    T4Layout order = batch_order(tensor->shape.rank);
    for (int i = 0; i < view.shape.rank; i++) {
        view.shape.dims[i] = tensor->shape.dims[order.axes[i]];
        view.strides[i] = tensor->strides[order.axes[i]];
    }
    return view;
}

// Frees `rows`.
static Tensor4D *upload(void *rows, int64_t count, T4Row row) {
    if (!rows)
        return NULL;
    T4Shape shape = {row.shape.rank + 1, {count}};
    memcpy(shape.dims + 1, row.shape.dims, row.shape.rank * sizeof(int64_t));
    Tensor4D *tensor = t4_empty_in(shape, batch_order(shape.rank), row.dtype, t4_current_device());
    if (tensor) {
        Tensor4D stored = t4_in_batch_order(tensor);
        if (!t4_set_array(&stored, rows, row.dtype, t4_numel(tensor))) {
            t4_free(tensor);
            tensor = NULL;
        }
    }
    t4_deallocate(rows);
    return t4_own(tensor);
}

// ---- Pictures

// How a picture of the batch comes from one of the data set.
typedef struct {
    T4Pixels source;
    int width, height;
    float values[3][256]; // of each byte, in each channel
} Window;

static void set_up(Window *window, const T4Dataset *dataset, const T4LoaderOptions *options) {
    window->source = dataset->picture;
    window->width = options->crop ? options->crop : dataset->picture.width;
    window->height = options->crop ? options->crop : dataset->picture.height;
    const T4Normalization *scale = &options->normalization;
    for (int c = 0; c < dataset->picture.channels; c++)
        for (int byte = 0; byte < 256; byte++)
            window->values[c][byte] = (float)((byte / 255.0 - scale->mean[c]) / scale->std[c]);
}

static void copy_window(const Window *window, int left, int top, bool mirror, float *out) {
    static const uint8_t black[3];
    T4Pixels source = window->source;
    for (int y = top; y < top + window->height; y++)
        for (int i = 0; i < window->width; i++) {
            int x = left + (mirror ? window->width - 1 - i : i);
            bool inside = x >= 0 && x < source.width && y >= 0 && y < source.height;
            const uint8_t *pixel =
                inside ? source.bytes + ((size_t)y * source.width + x) * source.channels : black;
            for (int c = 0; c < source.channels; c++)
                *out++ = window->values[c][pixel[c]];
        }
}

// The square's centre is any pixel, so it may reach over the edge.
static void cut_out(const Window *window, int side, uint32_t chance, float *out) {
    int64_t centre = chance % ((int64_t)window->width * window->height);
    int64_t left = centre % window->width - side / 2, top = centre / window->width - side / 2;
    int64_t begin = t4_max(left, 0), end = t4_min(left + side, window->width);
    size_t pixel = window->source.channels;
    for (int64_t y = t4_max(top, 0); y < t4_min(top + side, window->height); y++)
        memset(out + (y * window->width + begin) * pixel, 0, (end - begin) * pixel * sizeof *out);
}

static int shift_by(uint32_t chance, int most) {
    return (int)(chance % (2 * most + 1)) - most;
}

static Tensor4D *gather_pictures(const T4Dataset *dataset, const T4LoaderOptions *options,
                                 const T4Pick *picks, int64_t count) {
    Window window;
    set_up(&window, dataset, options);
    T4Row row = {T4_SHAPE(window.source.channels, window.height, window.width), T4_F32};
    int left = (window.source.width - window.width) / 2;
    int top = (window.source.height - window.height) / 2;
    float *rows = t4_allocate_raw(count, t4_row_bytes(row));
    for (int64_t i = 0; rows && i < count; i++) {
        const uint32_t *chance = picks[i].chance.words;
        float *out = rows + i * t4_count_from(row.shape, 0);
        window.source.bytes = picks[i].bytes;
        copy_window(&window, left + shift_by(chance[0], options->shift),
                    top + shift_by(chance[1], options->shift), options->flip && chance[2] & 1, out);
        cut_out(&window, options->cutout, chance[3], out);
    }
    return upload(rows, count, row);
}

static Tensor4D *gather_classes(const T4Pick *picks, int64_t count) {
    int64_t *labels = t4_allocate_raw(count, sizeof *labels);
    for (int64_t i = 0; labels && i < count; i++)
        labels[i] = picks[i].sample->label;
    return upload(labels, count, (T4Row){T4_SCALAR, T4_I64});
}

// ---- A user's tensors

// `all` holds the rows of all samples, in their order.
static Tensor4D *gather_rows(const T4Dataset *dataset, const uint8_t *all, T4Row row,
                             const T4Pick *picks, int64_t count) {
    size_t bytes = t4_row_bytes(row);
    uint8_t *rows = t4_allocate_raw(count, bytes);
    for (int64_t i = 0; rows && i < count; i++) {
        int64_t index = picks[i].sample - dataset->parts[T4_TRAIN_PART].samples;
        memcpy(rows + i * bytes, all + index * bytes, bytes);
    }
    return upload(rows, count, row);
}

bool t4_make_batch(const T4Dataset *dataset, const T4LoaderOptions *options, const T4Pick *picks,
                   T4Batch *batch) {
    if (dataset->picture.channels) {
        batch->images = gather_pictures(dataset, options, picks, batch->size);
        if (dataset->class_count > 0 && !(batch->labels = gather_classes(picks, batch->size)))
            return false;
    } else {
        const uint8_t *inputs = dataset->parts[T4_TRAIN_PART].samples[0].bytes;
        batch->images = gather_rows(dataset, inputs, dataset->input, picks, batch->size);
        if (dataset->targets && !(batch->labels = gather_rows(dataset, dataset->targets,
                                                              dataset->target, picks, batch->size)))
            return false;
    }
    return batch->images != NULL;
}
