// Runs one reference case, whose format docs/operations.md describes.
#ifndef CONFORMANCE_JUDGE_H
#define CONFORMANCE_JUDGE_H

#include "tensor4d.h"

// A failure leaves its reason in t4_error().
bool case_passes(const char *path, bool channels_last);

#endif
