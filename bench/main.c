// bench step WORKLOAD: milliseconds per training step.
#include "bench.h"

#include <stdio.h>
#include <string.h>

static const Workload WORKLOADS[] = {
    {"mnist_cnn", classifier_ms, mnist_cnn, {4, {64, 1, 28, 28}}},
    {"lenet", classifier_ms, lenet, {4, {64, 1, 28, 28}}},
    {"resnet9", classifier_ms, resnet9, {4, {64, 3, 32, 32}}},
    {"mobile", classifier_ms, mobile, {4, {32, 3, 64, 64}}},
    {"resnet18", classifier_ms, resnet18, {4, {8, 3, 224, 224}}},
    {"unet", classifier_ms, unet, {4, {4, 3, 96, 96}}},
    {"vocoder", classifier_ms, vocoder, {3, {4, 80, 256}}},
    {"stylegan2", stylegan_ms, NULL, {4, {16, 1, 32, 32}}},
    {"stylegan3-t", stylegan_ms, NULL, {4, {16, 1, 32, 32}}},
    {"stylegan3-r", stylegan_ms, NULL, {4, {16, 1, 32, 32}}},
    {"open_idx", task_ms, NULL, {0}},
    {"open_photos", task_ms, NULL, {0}},
    {"save", task_ms, resnet18, {0}},
    {"load", task_ms, resnet18, {0}},
    {"evaluate", task_ms, mnist_cnn, {0}},
    {"predict", task_ms, resnet18, {4, {1, 3, 224, 224}}},
    {"generate", task_ms, small_generator, {2, {64, 128}}},
    {"project", task_ms, small_generator, {2, {1, 128}}},
    {"augmented", augmented_stylegan_ms, NULL, {4, {16, 1, 32, 32}}},
    {0},
};

static const char *about(void) {
    static char text[512] = "Prints the milliseconds that a training step takes.\nWorkloads:";
    for (const Workload *workload = WORKLOADS; workload->name; workload++)
        snprintf(text + strlen(text), sizeof text - strlen(text), " %s", workload->name);
    return text;
}

static const Workload *workload_named(const char *name) {
    for (const Workload *workload = WORKLOADS; workload->name; workload++)
        if (strcmp(workload->name, name) == 0)
            return workload;
    return t4_fail("there is no workload \"%s\"; --help lists them", name);
}

int main(int argc, char **argv) {
    if (!t4_dist_join())
        return 1;
    bool bf16 = false, eager = false;
    double seconds = 2;
    int batch = 0, side = 0;
    const char *folder = ".";
    T4Flag flags[] = {
        T4_FLAG("bf16", &bf16, "mixed precision"),
        T4_FLAG("eager", &eager, "launch every kernel from the host, without t4_replay()"),
        T4_FLAG("seconds", &seconds, "the least time to measure a classifier for"),
        T4_FLAG("batch", &batch, "instead of the workload's own", .min = 0),
        T4_FLAG("side", &side, "the size of the input's last axis, likewise", .min = 0),
        T4_FLAG("folder", &folder, "where peer/tasks.py has put the tasks' files",
                .value_name = "DIR"),
        {0},
    };
    T4CommandLine line = t4_parse_flags(argc, argv, flags, .about = about(), .operands = "WORKLOAD",
                                        .usage = "bench step WORKLOAD [OPTION]...");
    if (line.finished)
        return line.exit_status;

    const Workload *workload = NULL;
    if (line.operand_count != 2 || strcmp(line.operands[0], "step") != 0)
        t4_fail("the command is `bench step WORKLOAD`; see --help");
    else if (!bf16 || t4_set_precision(T4_PRECISION_BF16))
        workload = workload_named(line.operands[1]);
    if (workload && !workload->build && t4_dist_ranks() > 1)
        workload = t4_fail("only the classifiers are timed on several ranks");
    if (!workload)
        return 2;

    Workload sized = *workload;
    if (batch)
        sized.input.dims[0] = batch;
    if (side && sized.input.rank)
        sized.input.dims[sized.input.rank - 1] = side;
    T4Scope scope = t4_scope_begin();
    double ms = sized.measure(&sized, (BenchSettings){!eager, seconds, folder});
    t4_scope_end(scope);
    if (t4_error())
        return 1;
    printf("%s %.3f\n", workload->name, ms);
    return 0;
}
