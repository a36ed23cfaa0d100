#include "tensor4d/evaluate.h"

#include "data/dataset.h"
#include "dist/job.h"
#include "io/file.h"
#include "tensor/thread.h"
#include "tensor4d/reduce.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

// A model may keep some of its modules in eval mode while it trains, so each one's mode is noted.
typedef struct {
    T4Module *module;
    bool training;
} Mode;

static bool note_modes(T4Module *module, Mode **modes, int64_t *count) {
    Mode *mode = T4_APPEND(*modes, *count);
    if (!mode)
        return false;
    *mode = (Mode){module, t4_is_training(module)};
    for (int i = 0; i < t4_child_count(module); i++)
        if (!note_modes(t4_child(module, i), modes, count))
            return false;
    return true;
}

static void tally_batch(Tensor4D *logits, T4Batch batch, int64_t classes, T4Tally *all,
                        T4Tally *per_class) {
    if (logits && (t4_rank(logits) != 2 || t4_size(logits, 1) < classes)) {
        t4_fail("accuracy: logits %s do not cover the labels, which go up to %" PRId64,
                T4_DIMS(logits), classes - 1);
        return;
    }
    int64_t *guesses = t4_allocate_raw(2 * batch.size, sizeof *guesses);
    if (guesses && t4_to_array(t4_argmax(logits, 1), guesses, T4_I64, batch.size) &&
        t4_to_array(batch.labels, guesses + batch.size, T4_I64, batch.size))
        for (int64_t i = 0; i < batch.size; i++) {
            int64_t label = guesses[batch.size + i];
            if (label < 0)
                continue;
            all->total++;
            all->correct += guesses[i] == label;
            if (per_class) {
                per_class[label].total++;
                per_class[label].correct += guesses[i] == label;
            }
        }
    t4_deallocate(guesses);
}

static void sum_over_ranks(T4Tally *tallies, int64_t count) {
    if (tallies)
        t4_sum_over_ranks((int64_t *)tallies, 2 * count);
}

double t4_accuracy(T4Module *module, T4Loader *loader, T4Tally *per_class) {
    if (!t4_given(module) || !t4_given(loader))
        return NAN;
    int64_t classes = t4_loader_dataset(loader)->class_count;
    if (classes == 0 || t4_loader_options(loader).endless) {
        t4_fail("accuracy: %s", classes ? "the loader is endless" : "the data set has no classes");
        return NAN;
    }
    if (per_class)
        memset(per_class, 0, classes * sizeof *per_class);
    Mode *modes = NULL;
    int64_t mode_count = 0;
    if (note_modes(module, &modes, &mode_count))
        t4_eval(module);
    T4Tally all = {0};
    for (T4Batch batch; t4_next(loader, &batch);) {
        T4Scope scope = t4_no_grad_begin();
        tally_batch(t4_forward(module, batch.images), batch, classes, &all, per_class);
        t4_scope_end(scope);
    }
    for (int64_t i = 0; i < mode_count; i++) // parents come before their children
        if (t4_is_training(modes[i].module) != modes[i].training)
            (modes[i].training ? t4_train : t4_eval)(modes[i].module);
    t4_deallocate(modes);
    if (t4_loader_is_divided(loader)) {
        sum_over_ranks(&all, 1);
        sum_over_ranks(per_class, classes);
    }
    return t4_error() ? NAN : (double)all.correct / (double)all.total;
}

bool t4_save_class_accuracy(const T4Dataset *dataset, const T4Tally *per_class, const char *path) {
    T4NewFile file;
    if (!t4_given(dataset) || !t4_given(per_class) || !t4_new_file_begin(&file, path))
        return false;
    for (int64_t i = 0; i < dataset->class_count; i++) {
        T4Tally tally = per_class[i];
        t4_write_json_line(file.stream,
                           json_pack("{s:s, s:I, s:I, s:o?}", "class", dataset->class_names[i],
                                     "correct", (json_int_t)tally.correct, "total",
                                     (json_int_t)tally.total, "accuracy",
                                     json_real((double)tally.correct / (double)tally.total)));
    }
    return t4_new_file_end(&file, false);
}
