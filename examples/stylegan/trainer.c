// A step has up to four phases, each with a loss and an optimizer step of its own. A GPU replays
// each phase as a graph, so all that varies within one is a tensor.
#include "trainer.h"

// The penalties run only now and then, with a weight that makes up for it.
enum { PATH_EVERY = 4, R1_EVERY = 16, ADAPT_EVERY = 4 };

// A micro-batch, and how the discriminator sees it. All but the images may be NULL.
typedef struct {
    Tensor4D *real, *labels;
    Tensor4D *strength, *blur;
    // For a phase's last backward pass. Only that of the last micro-batch talks to other ranks.
    bool (*backward)(Tensor4D *loss, T4Optimizer *optimizer);
} Inputs;

// ---- The networks at work

static Tensor4D *call_with_labels(T4Module *module, Tensor4D *x, Tensor4D *labels) {
    return labels ? t4_call(module, x, labels) : t4_forward(module, x);
}

static Tensor4D *random_w(const Trainer *t, int64_t count, Tensor4D *labels) {
    Tensor4D *z = t4_randn(T4_SHAPE(count, t->recipe.net.latent));
    return call_with_labels(t4_module_at(t->generator, "mapping"), z, labels);
}

// [N, styles, latent]. With style mixing, the layers from a random one on get another w.
static Tensor4D *styles_from(const Trainer *t, Tensor4D *w, Tensor4D *labels) {
    int count = t4_stylegan_style_count(t->recipe.net);
    Tensor4D *ws = t4_expand(t4_unsqueeze(w, 1), T4_SHAPE(-1, count, -1));
    if (t->recipe.mixing == 0)
        return ws;
    Tensor4D *other = t4_unsqueeze(random_w(t, t4_size(w, 0), labels), 1);
    Tensor4D *cut = t4_randint(T4_SCALAR, 1, count, .dtype = T4_F32);
    Tensor4D *mixes = t4_lt(t4_rand(T4_SCALAR), t4_scalar(t->recipe.mixing));
    Tensor4D *beyond_cut = t4_ge(t4_unsqueeze(t4_arange(0, count, 1), 1), cut);
    return t4_where(t4_mul(beyond_cut, mixes), other, ws);
}

static T4Module *synthesis(const Trainer *t) {
    return t4_module_at(t->generator, "synthesis");
}

static Tensor4D *judge(const Trainer *t, Tensor4D *images, const Inputs *in) {
    if (in->blur)
        images = t4_upfirdn2d(images, in->blur, .padding = (int)t4_size(in->blur, 0) / 2);
    if (in->strength)
        images = t4_augment(images, in->strength, T4_AUGMENT_ALL);
    return call_with_labels(t->discriminator, images, in->labels);
}

// ---- The phases. Each adds the gradients of one micro-batch, and gives its loss.
//
// Generated images take the labels of the real ones, so that both have the same mix of classes.

static Tensor4D *generator_phase(const Trainer *t, const Inputs *in) {
    Tensor4D *w = random_w(t, t4_size(in->real, 0), in->labels);
    Tensor4D *fake = t4_forward(synthesis(t), styles_from(t, w, in->labels));
    Tensor4D *loss = t4_mean(t4_softplus(t4_neg(judge(t, fake, in))));
    in->backward(loss, t->generator_adam);
    return loss;
}

static Tensor4D *path_length_phase(const Trainer *t, const Inputs *in) {
    int64_t count = (t4_size(in->real, 0) + 1) / 2;
    Tensor4D *labels = in->labels ? t4_slice(in->labels, 0, .stop = count) : NULL;
    Tensor4D *ws = styles_from(t, random_w(t, count, labels), labels);
    Tensor4D *fake = t4_forward(synthesis(t), ws);
    Tensor4D *lengths = t4_path_lengths(fake, ws, t4_randn(t4_shape(fake)));
    t4_update_running_mean(t->path_mean, t4_mean(lengths), t4_scalar(0.99));
    Tensor4D *penalty = t4_mean(t4_square(t4_sub(lengths, t->path_mean)));
    in->backward(t4_mul_scalar(penalty, t->recipe.path_weight * PATH_EVERY), t->generator_adam);
    return penalty;
}

// Also keeps up the generator's mean w and, in StyleGAN3, its magnitudes.
static Tensor4D *fakes_without_history(const Trainer *t, const Inputs *in) {
    T4Scope scope = t4_no_grad_begin();
    int64_t count = t4_size(in->real, 0);
    Tensor4D *w = random_w(t, count, in->labels);
    t4_update_running_mean(t4_tensor_at(t->generator, "mapping.w_avg"),
                           t4_mean(w, .axes = T4_AXES(0)),
                           t4_scalar(pow(0.998, (double)count / rank_batch(&t->recipe))));
    Tensor4D *magnitude_decay = t4_scalar(pow(0.5, (double)count * t4_dist_ranks() / 20000));
    return t4_scope_return(scope,
                           t4_call(synthesis(t), styles_from(t, w, in->labels), magnitude_decay));
}

static Tensor4D *discriminator_phase(const Trainer *t, const Inputs *in) {
    Tensor4D *fake_loss = t4_mean(t4_softplus(judge(t, fakes_without_history(t, in), in)));
    t4_backward_locally(fake_loss, t->discriminator_adam);
    Tensor4D *real_scores = judge(t, in->real, in);
    Tensor4D *real_loss = t4_mean(t4_softplus(t4_neg(real_scores)));
    in->backward(real_loss, t->discriminator_adam);
    if (t->recipe.augment)
        t4_ada_observe(t->ada, real_scores);
    return t4_add(fake_loss, real_loss);
}

static Tensor4D *r1_phase(const Trainer *t, const Inputs *in) {
    Tensor4D *real = t4_set_requires_grad(t4_detach(in->real), true);
    Tensor4D *penalty = t4_r1_penalty(judge(t, real, in), real);
    in->backward(t4_mul_scalar(penalty, t->recipe.r1_weight / 2 * R1_EVERY), t->discriminator_adam);
    return penalty;
}

// ---- Running a phase over a whole batch

static Tensor4D *part_of(Tensor4D *batch, int start, int count) {
    return batch ? t4_slice(batch, 0, .start = start, .stop = start + count) : NULL;
}

static void descend(T4Step *step, Tensor4D *(*phase)(const Trainer *t, const Inputs *in),
                    T4Optimizer *adam) {
    const Trainer *t = step->context;
    int count = t->recipe.micro_batch, batch = rank_batch(&t->recipe);
    Tensor4D *loss = t4_scalar(0);
    for (int start = 0; start < batch; start += count) {
        T4Scope scope = t4_scope_begin();
        Inputs in = {part_of(step->inputs[0], start, count), part_of(step->inputs[1], start, count),
                     step->inputs[2], step->inputs[3],
                     start + count < batch ? t4_backward_locally : t4_backward};
        loss = t4_scope_return(scope, t4_add(loss, t4_detach(phase(t, &in))));
    }
    t4_step(adam);
    step->results[0] = t4_mul_scalar(loss, (double)count / batch);
}

static void run_generator(T4Step *step) {
    descend(step, generator_phase, ((Trainer *)step->context)->generator_adam);
}

static void run_path_length(T4Step *step) {
    descend(step, path_length_phase, ((Trainer *)step->context)->generator_adam);
}

static void run_discriminator(T4Step *step) {
    descend(step, discriminator_phase, ((Trainer *)step->context)->discriminator_adam);
}

static void run_r1(T4Step *step) {
    descend(step, r1_phase, ((Trainer *)step->context)->discriminator_adam);
}

// ---- A step

// A Gaussian that narrows over the first 200 thousand images at batch 32, and then NULL.
static Tensor4D *fading_blur(const Recipe *recipe, int64_t step) {
    double sigma = recipe->blur * (1 - (double)step * 32 / 200000), reach = floor(3 * recipe->blur);
    if (3 * sigma < 1)
        return NULL;
    Tensor4D *offsets = t4_arange(-reach, reach + 1, 1);
    Tensor4D *bell = t4_exp(t4_mul_scalar(t4_square(offsets), -0.5 / (sigma * sigma)));
    return t4_div(bell, t4_sum(bell));
}

// The half-life is 10 thousand images at batch 32, but no more than a twentieth of the run so far.
static double average_decay(const Recipe *recipe, int64_t step) {
    double half_life =
        fmin(10000.0 / 32, recipe->ramp_average ? 0.05 * (double)(step + 1) : INFINITY);
    return pow(0.5, 1 / half_life);
}

bool train_step(Trainer *t, int64_t step, Tensor4D *real, Tensor4D *labels) {
    const Recipe *recipe = &t->recipe;
    T4Scope scope = t4_scope_begin();
    Tensor4D *strength = augment_strength(t) > 0 ? t4_tensor_at(t->ada, "p") : NULL;
    Tensor4D *blur = fading_blur(recipe, step);

    t4_replay(t->phases[GENERATOR], real, labels, strength, blur);
    if (recipe->path_weight > 0 && step % PATH_EVERY == 0)
        t4_replay(t->phases[PATH_LENGTH], real, labels);
    t4_replay(t->phases[DISCRIMINATOR], real, labels, strength, blur);
    if (recipe->r1_weight > 0 && step % R1_EVERY == 0)
        t4_replay(t->phases[R1], real, labels, strength, blur);

    t4_update_average(t->average, t->generator, t->generator_adam,
                      .decay = average_decay(recipe, step));
    if (recipe->augment && (step + 1) % ADAPT_EVERY == 0) {
        t4_ada_adapt_with(t->ada, recipe->ada);
        t->strength = NAN;
    }
    t4_scope_end(scope);
    return !t4_error();
}

double last_loss(const Trainer *t, Phase phase) {
    return t4_item(t4_replay_result(t->phases[phase], 0));
}

double augment_strength(Trainer *t) {
    if (isnan(t->strength))
        t->strength = t4_item(t4_tensor_at(t->ada, "p"));
    return t->strength;
}

// ---- Setting up

// Adam, slowed to allow for one extra step in `every`, if that is not 0.
static T4Optimizer *lazy_adam(T4Module *net, const Recipe *recipe, double lr, int every) {
    double ratio = every ? every / (every + 1.0) : 1;
    return t4_adam(t4_parameters(net), .lr = lr * ratio, .beta1 = 0, .beta2 = pow(0.99, ratio),
                   .grad_scale = (double)recipe->micro_batch / rank_batch(recipe));
}

bool open_trainer(Trainer *t, Recipe recipe) {
    *t = (Trainer){recipe, .strength = NAN};
    if (!check_recipe(&recipe))
        return false;
    t->recipe.micro_batch = recipe.micro_batch = rank_micro_batch(&recipe);
    t->generator = t4_stylegan_generator(recipe.net);
    t->discriminator = t4_stylegan_discriminator(recipe.net);
    t->average = t4_stylegan_generator(recipe.net);
    t4_copy_state(t->average, t->generator);
    t4_eval(t->average);
    t->ada = t4_ada_layer();
    t->path_mean = t4_own(t4_scalar(0));
    t->generator_adam = lazy_adam(t->generator, &recipe, recipe.generator_lr,
                                  recipe.path_weight > 0 ? PATH_EVERY : 0);
    t->discriminator_adam = lazy_adam(t->discriminator, &recipe, recipe.discriminator_lr,
                                      recipe.r1_weight > 0 ? R1_EVERY : 0);
    t->phases[GENERATOR] = t4_replay_new(run_generator, t);
    t->phases[PATH_LENGTH] = t4_replay_new(run_path_length, t);
    t->phases[DISCRIMINATOR] = t4_replay_new(run_discriminator, t);
    t->phases[R1] = t4_replay_new(run_r1, t);
    return !t4_error();
}

void close_trainer(Trainer *t) {
    for (int phase = 0; phase < PHASES; phase++)
        t4_replay_free(t->phases[phase]);
    t4_free_optimizer(t->discriminator_adam);
    t4_free_optimizer(t->generator_adam);
    t4_free(t->path_mean);
    t4_free_module(t->ada);
    t4_free_module(t->average);
    t4_free_module(t->discriminator);
    t4_free_module(t->generator);
}
