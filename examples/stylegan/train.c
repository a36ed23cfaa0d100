// stylegan train
#include "settings.h"
#include "stylegan.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { LOG_EVERY = 16 };

// ---- Setting up

static bool check_folders_differ(const Settings *s) {
    struct stat data, out;
    if (stat(s->data, &data) == 0 && stat(s->out, &out) == 0 && data.st_dev == out.st_dev &&
        data.st_ino == out.st_ino)
        return t4_fail(
            "--out %s is the data's folder, where samples would count as data; choose another",
            s->out);
    return true;
}

static T4Dataset *open_data(Settings *s) {
    T4StyleganConfig *net = &s->recipe.net;
    T4Dataset *data =
        t4_open_dataset(s->data, .size = net->size, .channels = s->channels, .limit = s->pictures,
                        .train_only = true, .skip_unreadable = s->skip_unreadable,
                        .memory_budget = (size_t)s->memory_mib << 20);
    T4DatasetInfo info = t4_dataset_info(data);
    if (data && s->conditional && info.class_count == 0)
        t4_fail("--conditional needs classes, and %s has none; give each a folder", s->data);
    net->channels = (int)info.sample_shape.dims[0];
    net->classes = s->conditional ? info.class_count : 0;
    return data;
}

static T4Loader *new_loader(const T4Dataset *data, int batch, int ranks, const Settings *s) {
    return t4_loader(data, batch, .endless = true, .flip = s->mirror,
                     .normalization = T4_SIGNED_RANGE, .ranks = ranks);
}

// A checkpoint has all three networks. With a generator alone, the discriminator starts afresh.
static bool load_weights(const Trainer *t, const char *path) {
    T4TensorFile *file = t4_tensor_file_open(path);
    bool checkpoint = t4_tensor_file_find(file, "generator.mapping.w_avg") != NULL;
    t4_tensor_file_close(file);
    if (!checkpoint)
        return t4_load_weights(t->generator, path, .ignore = "*.resample_filter") &&
               t4_copy_state(t->average, t->generator);
    return t4_load_weights(t->generator, path, .prefix = "generator.") &&
           t4_load_weights(t->average, path, .prefix = "average.") &&
           t4_load_weights(t->discriminator, path, .prefix = "discriminator.");
}

static bool start_run(T4Run *run, Trainer *t, T4Loader *loader, const Settings *s,
                      T4DatasetInfo data) {
    record_settings(run, s);
    for (int i = 0; i < s->recipe.net.classes; i++) {
        char key[32];
        snprintf(key, sizeof key, "class.%d", i);
        t4_run_setting(run, key, "%s", data.class_names[i]);
    }
    t4_run_track_model(run, "average", t->average);
    t4_run_track_module(run, "generator", t->generator);
    t4_run_track_module(run, "discriminator", t->discriminator);
    t4_run_track_module(run, "ada", t->ada);
    t4_run_track_tensor(run, "path_mean", t->path_mean);
    t4_run_track_optimizer(run, "generator_adam", t->generator_adam);
    t4_run_track_optimizer(run, "discriminator_adam", t->discriminator_adam);
    t4_run_track_loader(run, "loader", loader);
    return t4_run_start(run);
}

// ---- Grids

// With up to 16 classes, each column shows one.
static int grid_columns(const T4StyleganConfig *net) {
    if (net->classes >= 4 && net->classes <= 16)
        return net->classes;
    return net->size <= 64 ? 12 : 6;
}

static int grid_count(const T4StyleganConfig *net) {
    return grid_columns(net) * (net->size <= 64 ? 8 : 3);
}

static void save_real_grid(T4Run *run, const T4Dataset *data, const Settings *s) {
    T4Loader *loader = new_loader(data, grid_count(&s->recipe.net), 1, s);
    T4Batch batch;
    if (t4_next(loader, &batch))
        t4_save_png(batch.images, t4_run_path(run, "real.png"), .black = -1,
                    .columns = grid_columns(&s->recipe.net));
    t4_loader_free(loader);
}

static void save_samples(T4Run *run, const Trainer *t) {
    if (t4_dist_rank() > 0)
        return;
    Sampler sampler = NEW_SAMPLER;
    sampler.generator = t->average;
    sampler.config = t->recipe.net;
    T4Scope scope = t4_scope_begin();
    Tensor4D *images = render(&sampler, seeded_ws(&sampler, 0, grid_count(&sampler.config)));
    int64_t shown = t4_run_steps(run) * t->recipe.batch;
    t4_save_png(images, t4_run_path(run, "samples-%09" PRId64 ".png", shown), .black = -1,
                .columns = grid_columns(&sampler.config));
    t4_scope_end(scope);
}

// ---- Training

static int64_t steps_for(double kimg, const Recipe *recipe) {
    return (int64_t)ceil(round(kimg * 1000) / recipe->batch);
}

static void train(T4Run *run, Trainer *t, T4Loader *loader, const Settings *s) {
    int batch_size = t->recipe.batch;
    int64_t steps = steps_for(s->kimg, &t->recipe),
            sample_every = steps_for(s->sample_every, &t->recipe);
    T4Progress progress = t4_progress(t4_run_steps(run) * batch_size, steps * batch_size, "images");
    for (T4Batch batch; t4_run_steps(run) < steps && t4_next(loader, &batch);) {
        train_step(t, t4_run_steps(run), batch.images, s->conditional ? batch.labels : NULL);
        if (t4_run_steps(run) % LOG_EVERY == 0)
            t4_run_log(run, {"generator loss", last_loss(t, GENERATOR)},
                       {"discriminator loss", last_loss(t, DISCRIMINATOR)},
                       {"augmentation p", augment_strength(t)});
        if (t4_progress_advance(&progress, batch_size))
            t4_progress_show(&progress, "generator %.2f, discriminator %.2f, p %.3f",
                             last_loss(t, GENERATOR), last_loss(t, DISCRIMINATOR),
                             augment_strength(t));
        if (t4_run_step(run) && t4_run_steps(run) % sample_every == 0 && t4_run_steps(run) < steps)
            save_samples(run, t);
    }
    if (t4_run_save(run))
        save_samples(run, t);
    if (!t4_error())
        t4_note("trained on %" PRId64 " images; the model and samples are in %s",
                t4_run_steps(run) * batch_size, s->out);
}

static void train_on(T4Run *run, const T4Dataset *data, const Settings *s) {
    Trainer trainer;
    T4Loader *loader = new_loader(data, s->recipe.batch, T4_JOB_RANKS, s);
    T4DatasetInfo info = t4_dataset_info(data);
    if (open_trainer(&trainer, s->recipe) && (!s->weights || load_weights(&trainer, s->weights)) &&
        start_run(run, &trainer, loader, s, info)) {
        t4_note("%s with %" PRId64 " parameters, on %" PRId64 " pictures %s",
                t4_stylegan_arch_name(s->recipe.net.arch), t4_parameter_count(trainer.generator),
                info.train_count, t4_shape_text(info.sample_shape).text);
        save_real_grid(run, data, s);
        train(run, &trainer, loader, s);
    }
    close_trainer(&trainer);
    t4_loader_free(loader);
}

int train_command(int argc, char **argv) {
    Settings s;
    T4CommandLine line = parse_settings(argc, argv, &s);
    if (line.finished)
        return line.exit_status;
    t4_seed(s.seed);
    T4Run *run = check_recipe(&s.recipe) && check_folders_differ(&s)
                     ? t4_run(s.out, .resume = s.resume)
                     : NULL;
    T4Dataset *data = run ? open_data(&s) : NULL;
    if (!t4_error())
        train_on(run, data, &s);
    t4_run_free(run);
    t4_dataset_free(data);
    return t4_error() ? 1 : 0;
}
