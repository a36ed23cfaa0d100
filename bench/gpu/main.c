// Our side of beside_pytorch.py: single kernels, and StyleGAN at a size that needs a GPU.
#include "../../examples/stylegan/trainer.h"

#include <stdio.h>
#include <string.h>

enum { LAYER_BATCH = 16, LAYER_CHANNELS = 128, TIMED_STEPS = 16 };

typedef struct {
    Tensor4D *x, *other; // channels-last pictures
    Tensor4D *channel_values, *four_taps, *twelve_taps;
} Operands;

// ---- Kernels that are bound by memory

// clang-format off
// X(name, the least that it must read and write in sizes of x, the work)
#define KERNELS(X)                                                                   \
    X(copy, 2, t4_clone(o->x))                                                       \
    X(transpose, 2, t4_contiguous(o->x))                                             \
    X(cast_to_bf16, 1.5, t4_cast(o->x, T4_BF16))                                     \
    X(gelu, 2, t4_gelu(o->x))                                                        \
    X(add, 3, t4_add(o->x, o->other))                                                \
    X(sum, 1, t4_sum(o->x))                                                          \
    X(channel_sums, 1, t4_sum(o->x, .axes = T4_AXES(0, 2, 3)))                       \
    X(dropout, 2, t4_dropout(o->x, 0.5))                                             \
    X(bias_act, 2, t4_bias_act(o->x, .bias = o->channel_values, .act = T4_RELU))     \
    X(batch_norm, 3, t4_batch_norm(o->x, .act = T4_RELU))                            \
    X(group_norm, 3, t4_group_norm(o->x, 8))                                         \
    X(layer_norm, 2, t4_layer_norm(t4_permute(o->x, T4_AXES(0, 2, 3, 1))))           \
    X(softmax, 2, t4_softmax(o->x, 1))                                               \
    X(max_pool, 1.25, t4_max_pool2d(o->x, 2))                                        \
    X(avg_pool, 1.25, t4_avg_pool2d(o->x, 2))                                        \
    X(upfirdn2d, 2, t4_upfirdn2d(o->x, o->four_taps, .padding = 2))

#define DEFINE_STEP(name, sizes, work)        \
    static void name##_step(T4Step *step) {   \
        const Operands *o = step->context;    \
        work;                                 \
    }
KERNELS(DEFINE_STEP)
// clang-format on

// As a graph, so that the time is the card's and not the host's.
static double seconds_a_call(void (*step)(T4Step *step), Operands *operands, int calls) {
    T4Replay *replay = t4_replay_new(step, operands);
    double start = 0;
    for (int i = -3; i < calls; i++) {
        if (i == 0 && t4_synchronize())
            start = t4_seconds();
        t4_replay_with(replay, 0, NULL);
    }
    t4_synchronize();
    double seconds = (t4_seconds() - start) / calls;
    t4_replay_free(replay);
    return seconds;
}

// A StyleGAN3 layer's activation, forward and backward.
static void filtered_lrelu_step(T4Step *step) {
    const Operands *o = step->context;
    Tensor4D *x = t4_set_requires_grad(t4_detach(o->x), true);
    Tensor4D *y = t4_filtered_lrelu(x, o->twelve_taps, o->twelve_taps, .bias = o->channel_values,
                                    .up = 2, .down = 2, .padding = 11, .clamp = 256);
    t4_grad(y, x, .seed = t4_detach(y), .differentiable = false);
}

// Prints a line for each: its name, its seconds, and the bytes that it must move.
static void time_kernels(int size, int calls) {
    T4Shape shape = T4_SHAPE(LAYER_BATCH, LAYER_CHANNELS, size, size);
    Operands operands = {t4_channels_last(t4_randn(shape)), t4_channels_last(t4_randn(shape)),
                         t4_randn(T4_SHAPE(LAYER_CHANNELS)), t4_kaiser_filter(4),
                         t4_kaiser_filter(12)};
    double bytes = (double)t4_numel(operands.x) * sizeof(float);
#define REPORT(name, sizes, work) \
    printf(#name " %g %g\n", seconds_a_call(name##_step, &operands, calls), sizes *bytes);
    KERNELS(REPORT)
    REPORT(filtered_lrelu, 4, )
}

// ---- StyleGAN

// Prints the seconds for a thousand images, and the peak memory in bytes.
static void time_stylegan(T4StyleganArch arch, int size, int channel_base) {
    Recipe recipe = small_recipe(arch, size);
    recipe.net = t4_stylegan_full(arch, size);
    recipe.net.channel_base = channel_base;
    recipe.augment = false;
    Tensor4D *real = t4_randn(T4_SHAPE(recipe.batch, recipe.net.channels, size, size));
    Trainer trainer;
    double start = 0;
    open_trainer(&trainer, recipe);
    // Each phase is a graph from its second run on.
    for (int step = 0; step <= 2 * TIMED_STEPS && !t4_error(); step++) {
        train_step(&trainer, step, real, NULL);
        if (step == TIMED_STEPS && t4_synchronize())
            start = t4_seconds();
    }
    if (t4_synchronize())
        printf("%g %zu\n", (t4_seconds() - start) * 1000 / (TIMED_STEPS * recipe.batch),
               t4_memory(t4_current_device()).peak);
    for (int phase = 0; phase < PHASES; phase++)
        if (t4_replay_obstacle(trainer.phases[phase]))
            t4_fail("phase %d was no graph: %s", phase, t4_replay_obstacle(trainer.phases[phase]));
    close_trainer(&trainer);
}

int main(int argc, char **argv) {
    int size = 128, channel_base = 16384, calls = 50;
    T4Flag flags[] = {
        T4_FLAG("size", &size, "the pictures' side", .min = 16),
        T4_FLAG("channel-base", &channel_base, "of a StyleGAN", .min = 1),
        T4_FLAG("calls", &calls, "of each kernel", .min = 1),
        {0},
    };
    T4CommandLine line =
        t4_parse_flags(argc, argv, flags, .operands = "WHAT",
                       .usage = "gpu_bench kernels|stylegan2|stylegan3-t|stylegan3-r [OPTION]...");
    if (line.finished)
        return line.exit_status;
    T4Scope scope = t4_scope_begin();
    T4StyleganArch arch = T4_STYLEGAN2;
    if (strcmp(line.operands[0], "kernels") == 0)
        time_kernels(size, calls);
    else if (t4_stylegan_arch_named(line.operands[0], &arch))
        time_stylegan(arch, size, channel_base);
    t4_scope_end(scope);
    return t4_error() ? 1 : 0;
}
