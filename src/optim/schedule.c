// Choosing a schedule. tensor/schedule.h has the curves.
#include "optim/optimizer.h"

#include <float.h>

static bool check_options(const char *name, const T4ScheduleOptions *options) {
    return t4_check_setting(name, "warmup", (double)options->warmup, 0, INFINITY) &&
           t4_check_setting(name, "warmup_from", options->warmup_from, 0, INFINITY) &&
           t4_check_setting(name, "gamma", options->gamma, 0, INFINITY) &&
           t4_check_setting(name, "min_lr", options->min_lr, 0, INFINITY) &&
           t4_check_setting(name, "rise", options->rise, 0, 1) &&
           t4_check_setting(name, "div_factor", options->div_factor, DBL_MIN, INFINITY) &&
           t4_check_setting(name, "final_div_factor", options->final_div_factor, DBL_MIN,
                            INFINITY) &&
           t4_check_setting(name, "base_momentum", options->base_momentum, 0, 1) &&
           t4_check_setting(name, "max_momentum", options->max_momentum, 0, 1);
}

static bool set_schedule(const char *name, T4Optimizer *optimizer, T4RateCurve curve, int64_t steps,
                         T4ScheduleOptions options) {
    if (!t4_given(optimizer) || !check_options(name, &options))
        return false;
    int64_t included = curve == T4_COSINE_RATE ? options.warmup : 0;
    if (!t4_check_setting(name, "the number of steps", (double)steps, (double)included + 1,
                          INFINITY))
        return false;
    bool cycle_momentum = curve == T4_ONE_CYCLE_RATE && options.cycle_momentum;
    if (cycle_momentum && !t4_ensure_momentum(optimizer))
        return false;
    optimizer->schedule = (T4Schedule){
        .curve = curve,
        .length = steps - included,
        .warmup = options.warmup,
        .warmup_from = options.warmup_from,
        .gamma = options.gamma,
        .min_lr = options.min_lr,
        .rise = options.rise,
        .div_factor = options.div_factor,
        .final_div_factor = options.final_div_factor,
        .cycle_momentum = cycle_momentum,
        .base_momentum = options.base_momentum,
        .max_momentum = options.max_momentum,
    };
    return true;
}

bool t4_step_schedule_with(T4Optimizer *optimizer, int64_t period, T4ScheduleOptions options) {
    return set_schedule("step_schedule", optimizer, T4_STEPPED_RATE, period, options);
}

bool t4_cosine_schedule_with(T4Optimizer *optimizer, int64_t steps, T4ScheduleOptions options) {
    return set_schedule("cosine_schedule", optimizer, T4_COSINE_RATE, steps, options);
}

bool t4_warmup_schedule_with(T4Optimizer *optimizer, int64_t steps, T4ScheduleOptions options) {
    options.warmup = steps;
    return set_schedule("warmup_schedule", optimizer, T4_CONSTANT_RATE, 1, options);
}

bool t4_one_cycle_schedule_with(T4Optimizer *optimizer, int64_t steps, T4ScheduleOptions options) {
    if (options.warmup)
        return t4_fail("one_cycle_schedule: it takes no warmup; set `rise` instead");
    return set_schedule("one_cycle_schedule", optimizer, T4_ONE_CYCLE_RATE, steps, options);
}

T4ScheduleOptions t4_schedule_defaults(void) {
    return T4_SCHEDULE_OPTIONS();
}
