// The CPU back end, and its choice of instruction set.
#include "tensor/backend.h"

#include "tensor/thread.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    const T4Kernels *f32, *f64;
} Isa;

extern const T4Kernels t4_cpu_table_baseline_32, t4_cpu_table_baseline_64;

// From the oldest to the best. A processor that has one has all before it.
#ifdef __x86_64__
extern const T4Kernels t4_cpu_table_avx2_32, t4_cpu_table_avx2_64;
extern const T4Kernels t4_cpu_table_avx512_32, t4_cpu_table_avx512_64;

static const Isa ISAS[] = {
    {"baseline", &t4_cpu_table_baseline_32, &t4_cpu_table_baseline_64},
    {"avx2", &t4_cpu_table_avx2_32, &t4_cpu_table_avx2_64},
    {"avx512", &t4_cpu_table_avx512_32, &t4_cpu_table_avx512_64},
};

static int supported_isas(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 1;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return avx512 ? 3 : 2;
}
#else
static const Isa ISAS[] = {
    {"baseline", &t4_cpu_table_baseline_32, &t4_cpu_table_baseline_64},
#ifdef __aarch64__ // where NEON is the baseline
    {"neon", &t4_cpu_table_baseline_32, &t4_cpu_table_baseline_64},
#endif
};

static int supported_isas(void) {
    return sizeof ISAS / sizeof *ISAS;
}
#endif

static _Thread_local const Isa *chosen_isa;

bool t4_set_isa(const char *name) {
    if (!t4_given(name))
        return false;
    int count = supported_isas();
    for (int i = 0; i < count; i++) {
        if (strcmp(name, ISAS[i].name) == 0) {
            chosen_isa = &ISAS[i];
            return true;
        }
    }
    return t4_fail(
        "instruction set \"%s\" (T4_ISA) is unknown or not on this processor, whose best "
        "is %s",
        name, ISAS[count - 1].name);
}

static const Isa *current_isa(void) {
    if (!chosen_isa) {
        chosen_isa = &ISAS[supported_isas() - 1];
        const char *wanted = getenv("T4_ISA");
        if (wanted && *wanted)
            t4_set_isa(wanted);
    }
    return chosen_isa;
}

const char *t4_isa(void) {
    return current_isa()->name;
}

static const T4Kernels *kernels(T4Dtype compute_dtype) {
    return compute_dtype == T4_F64 ? current_isa()->f64 : current_isa()->f32;
}

static bool always_ready(void) {
    return true;
}

static bool transfer(void *target, const void *source, size_t bytes) {
    memcpy(target, source, bytes);
    return true;
}

const T4Backend t4_cpu_backend = {
    .open = always_ready,
    .pool = t4_host_pool,
    .upload = transfer,
    .download = transfer,
    .synchronize = always_ready,
    .kernels = kernels,
};
