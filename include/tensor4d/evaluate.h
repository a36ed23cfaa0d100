// How well a classifier does.
#ifndef TENSOR4D_EVALUATE_H
#define TENSOR4D_EVALUATE_H

#include "loader.h"
#include "module.h"

T4_API_BEGIN

typedef struct {
    int64_t correct, total;
} T4Tally;

// The share of one epoch's samples whose largest logit is at their label, or NaN on an error. The
// module runs in eval mode and is then put back. `per_class` is NULL, or gets one tally for each of
// the data set's classes.
double t4_accuracy(T4Module *module, T4Loader *loader, T4Tally *per_class);

// Writes a line of JSON for each class: {"class": "cat", "correct": 9, "total": 10, "accuracy":
// 0.9}
bool t4_save_class_accuracy(const T4Dataset *dataset, const T4Tally *per_class, const char *path);

T4_API_END

#endif
