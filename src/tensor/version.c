#include "tensor4d/version.h"

const char *t4_version(void) {
    return T4_VERSION;
}
