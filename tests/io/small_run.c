#include "io/small_run.h"

void small_run_open(SmallRun *small, T4Run *run, int width, int samples) {
    t4_seed(1);
    T4Scope scope = t4_scope_begin();
    *small = (SmallRun){.run = run, .loss_sum = t4_own(t4_scalar(0))};
    small->data = t4_tensor_dataset(t4_reshape(t4_arange(0, 2 * samples, 1), T4_SHAPE(samples, 2)),
                                    t4_randint(T4_SHAPE(samples), 0, 2));
    t4_scope_end(scope);
    small->loader = t4_loader(small->data, 4);
    small->net = t4_sequential(t4_linear_layer(2, width), t4_batch_norm_layer(width),
                               t4_dropout_layer(0.25), t4_linear_layer(width, 2));
    small->adam = t4_adam(t4_parameters(small->net), .lr = 0.01);
    t4_one_cycle_schedule(small->adam, 40);
    t4_run_setting(run, "kind", "small");
    t4_run_track_model(run, "net", small->net);
    t4_run_track_optimizer(run, "adam", small->adam);
    t4_run_track_loader(run, "loader", small->loader);
    t4_run_track_tensor(run, "loss_sum", small->loss_sum);
    t4_run_track_double(run, "last_loss", &small->last_loss);
    t4_run_track_int64(run, "samples_seen", &small->samples_seen);
}

void small_run_train(SmallRun *small, int64_t steps) {
    while (t4_run_steps(small->run) < steps && !t4_error()) {
        T4Batch batch;
        if (!t4_next(small->loader, &batch)) {
            t4_run_save(small->run);
            continue;
        }
        T4Scope scope = t4_scope_begin();
        Tensor4D *loss = t4_cross_entropy(t4_forward(small->net, batch.images), batch.labels);
        t4_backward(loss, small->adam);
        t4_step(small->adam);
        t4_assign(small->loss_sum, t4_add(small->loss_sum, t4_detach(loss)));
        small->last_loss = t4_item(loss);
        small->samples_seen += batch.size;
        t4_scope_end(scope);
        t4_run_log(small->run, {"loss", small->last_loss});
        t4_run_step(small->run);
    }
}

void small_run_close(SmallRun *small) {
    t4_run_free(small->run);
    t4_free(small->loss_sum);
    t4_free_optimizer(small->adam);
    t4_free_module(small->net);
    t4_loader_free(small->loader);
    t4_dataset_free(small->data);
}
