// A copy of a convolution's input with its zero padding and its scale applied, for the algorithms
// that cannot do those themselves.
#ifndef T4_CPU_STAGE_H
#define T4_CPU_STAGE_H

#include "cpu/kernels/correlation.h"

typedef struct {
    const Correlation *source;
    int64_t first[AXES], size[AXES];
    bool needed;
    real *data;
} Stage;

#define unpadded_stage VARIANT(unpadded_stage)
Stage unpadded_stage(const Correlation *c);
// Grows the stage until it holds all that a direct or depthwise correlation will read.
#define extend_stage VARIANT(extend_stage)
void extend_stage(Stage *stage, const Correlation *c);
// Makes the copy, if one is needed. The caller releases stage->data.
#define fill_stage VARIANT(fill_stage)
bool fill_stage(Stage *stage);
#define read_from_stage VARIANT(read_from_stage)
void read_from_stage(Correlation *c, const Stage *stage);

#endif
