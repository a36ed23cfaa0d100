// A thread's choice of precision and of convolution route.
#include "tensor/diagnostics.h"
#include "tensor/thread.h"
#include "tensor4d/gpu.h"

#include <stdlib.h>
#include <string.h>

static const char *const PRECISION_NAMES[] = {
    [T4_PRECISION_TF32] = "tf32", [T4_PRECISION_FP32] = "fp32", [T4_PRECISION_BF16] = "bf16"};

static _Thread_local struct {
    bool has_precision, has_route, cudnn;
    T4Precision precision;
} settings;

bool t4_set_precision(T4Precision precision) {
    if ((unsigned)precision > T4_PRECISION_BF16)
        return t4_fail("there is no precision number %d", (int)precision);
    settings.precision = precision;
    settings.has_precision = true;
    return true;
}

bool t4_set_precision_named(const char *name) {
    if (!t4_given(name))
        return false;
    for (T4Precision precision = T4_PRECISION_TF32; precision <= T4_PRECISION_BF16; precision++)
        if (strcmp(name, PRECISION_NAMES[precision]) == 0)
            return t4_set_precision(precision);
    return t4_fail("unknown precision \"%s\" (T4_PRECISION); there are tf32, fp32 and bf16", name);
}

T4Precision t4_precision(void) {
    if (!settings.has_precision) {
        settings.has_precision = true;
        const char *wanted = getenv("T4_PRECISION");
        if (wanted && *wanted)
            t4_set_precision_named(wanted);
    }
    return settings.precision;
}

void t4_use_cudnn(bool enabled) {
    settings.cudnn = enabled;
    settings.has_route = true;
}

bool t4_uses_cudnn(void) {
    if (!settings.has_route)
        t4_use_cudnn(t4_switched_on("T4_CUDNN"));
    return settings.cudnn;
}
