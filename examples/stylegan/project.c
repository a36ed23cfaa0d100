// stylegan project: gradient descent on w, from seeded pictures that are near the target.
#include "stylegan.h"

enum { MOST_STARTS = 8 };

typedef struct {
    int steps, candidates;
    double lr;
    int64_t seed;
    bool per_layer;
} Search;

// [N] mean squared errors. A saved picture is clamped, so where the target is black or white an
// image may lie beyond it.
static Tensor4D *errors(Tensor4D *images, Tensor4D *target) {
    Tensor4D *saturated = t4_ge(t4_abs(target), t4_scalar(1));
    Tensor4D *beyond = t4_gt(t4_mul(t4_detach(images), target), t4_scalar(1));
    Tensor4D *error = t4_where(t4_mul(saturated, beyond), t4_scalar(0), t4_sub(images, target));
    return t4_mean(t4_square(error), .axes = T4_AXES(1, 2, 3));
}

// Of a mean squared error between images that span 2.
static double decibels(double error) {
    return 10 * log10(4 / error);
}

static Tensor4D *nearest_candidate(const Sampler *sampler, Tensor4D *ws, Tensor4D *target) {
    int64_t count = t4_size(ws, 0), step = images_at_once(sampler);
    Tensor4D *distances = t4_zeros(T4_SHAPE(count));
    for (int64_t start = 0; start < count; start += step) {
        T4Scope scope = t4_scope_begin();
        T4SliceOptions part = T4_SLICE_OPTIONS(.start = start, .stop = start + step);
        t4_assign(t4_slice_with(distances, 0, part),
                  errors(render(sampler, t4_slice_with(ws, 0, part)), target));
        t4_scope_end(scope);
    }
    return t4_embedding(ws, t4_unsqueeze(t4_argmax(t4_neg(distances), 0), 0));
}

// Moves each of the w towards the target.
static Tensor4D *descend(const Sampler *sampler, Tensor4D *ws, Tensor4D *target, int steps,
                         double lr) {
    T4Module *synthesis = t4_module_at(sampler->generator, "synthesis");
    ws = t4_set_requires_grad(t4_clone(ws), true);
    T4Optimizer *adam = t4_adam(T4_TENSORS(ws), .lr = lr, .beta2 = 0.99, .eps = 1e-12);
    t4_cosine_schedule(adam, steps, .warmup = steps / 20);
    T4Progress progress = t4_progress(0, steps, "steps");
    for (int step = 0; step < steps && !t4_error(); step++) {
        T4Scope scope = t4_scope_begin();
        Tensor4D *error = t4_mean(errors(t4_forward(synthesis, ws), target));
        t4_backward(error, adam);
        t4_step(adam);
        if (t4_progress_advance(&progress, 1))
            t4_progress_show(&progress, "%.1f dB", decibels(t4_item(error)));
        t4_scope_end(scope);
    }
    t4_free_optimizer(adam);
    return t4_detach(ws);
}

// One start can end in a local minimum, so several run for a while, and the best goes on.
static Tensor4D *find_w(const Sampler *sampler, const Search *search, Tensor4D *target) {
    Tensor4D *candidates = seeded_ws(sampler, search->seed, search->candidates);
    double lr = search->lr * sqrt(t4_item(t4_mean(t4_var(candidates, .axes = T4_AXES(0)))));
    int count = (int)fmin(fmin(MOST_STARTS, images_at_once(sampler)), search->candidates);
    Tensor4D *starts[MOST_STARTS];
    for (int i = 0; i < count; i++)
        starts[i] =
            nearest_candidate(sampler, t4_slice(candidates, 0, .start = i, .step = count), target);
    Tensor4D *ws =
        descend(sampler, t4_concat_with(0, count, starts), target, search->steps / 5 + 1, lr);
    Tensor4D *w = nearest_candidate(sampler, ws, target);
    if (search->per_layer)
        w = t4_expand(w, T4_SHAPE(1, t4_stylegan_style_count(sampler->config), -1));
    return descend(sampler, w, target, search->steps, lr);
}

static void project(const Sampler *sampler, const Search *search, const char *picture) {
    const T4StyleganConfig *config = &sampler->config;
    Tensor4D *target = t4_load_picture(picture, .size = config->size, .channels = config->channels);
    if (!target)
        return;
    target = t4_affine(target, 2, -1);

    Tensor4D *w = find_w(sampler, search, target);
    Tensor4D *image = t4_clamp(render(sampler, w), -1, 1);
    save_images(target, output_path(sampler, "target.png").text);
    save_images(t4_select(image, 0, 0), output_path(sampler, "projected.png").text);
    T4TensorWriter *writer = t4_tensor_writer();
    t4_tensor_writer_add(writer, "w", w);
    if (t4_tensor_writer_save(writer, output_path(sampler, "w.safetensors").text))
        printf("PSNR %.2f dB\n", decibels(t4_item(errors(image, target))));
}

int project_command(int argc, char **argv) {
    Sampler sampler = NEW_SAMPLER;
    Search search = {.steps = 1000, .candidates = 256, .lr = 0.1, .seed = 1000000};
    T4Flag flags[] = {
        SAMPLER_FLAGS(sampler),
        T4_FLAG("steps", &search.steps, "of gradient descent", .min = 1),
        T4_FLAG("lr", &search.lr, "the peak learning rate, in standard deviations of w"),
        T4_FLAG("candidates", &search.candidates, "seeds to choose the starts from", .min = 2,
                .max = 100000),
        T4_FLAG("seed", &search.seed, "that of the first candidate", .max = 1e18),
        T4_FLAG("per-layer", &search.per_layer,
                "a w for each layer, which fits real photos better"),
        {0},
    };
    T4CommandLine line =
        t4_parse_flags(argc, argv, flags, .operands = "PICTURE",
                       .usage = "stylegan project --model FILE --out DIR [OPTION]... PICTURE");
    if (line.finished)
        return line.exit_status;
    T4Scope scope = t4_scope_begin();
    if (line.operand_count > 1)
        t4_fail("project takes one picture, and %d are given", line.operand_count);
    else if (open_sampler(&sampler))
        project(&sampler, &search, line.operands[0]);
    t4_scope_end(scope);
    t4_free_module(sampler.generator);
    return t4_error() ? 1 : 0;
}
