// Before 1.0, the binary interface may change with the second number.
#ifndef TENSOR4D_VERSION_H
#define TENSOR4D_VERSION_H

#include "base.h"

T4_API_BEGIN

#define T4_VERSION "0.1.0"
// The version of the library that is linked.
const char *t4_version(void);

T4_API_END

#endif
