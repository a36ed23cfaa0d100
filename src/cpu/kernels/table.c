// This instruction set's and precision's table of kernels.
#include "cpu/kernels/kernel.h"

#define TABLE_ENTRY(name, parameters) .name = VARIANT(name),

const T4Kernels VARIANT(table) = {T4_KERNELS(TABLE_ENTRY)};
