// Learning-rate schedules as functions of the step, which every back end evaluates for itself.
#ifndef T4_TENSOR_SCHEDULE_H
#define T4_TENSOR_SCHEDULE_H

#include "tensor/portable.h"
#include "tensor4d/base.h"

typedef enum { T4_CONSTANT_RATE, T4_STEPPED_RATE, T4_COSINE_RATE, T4_ONE_CYCLE_RATE } T4RateCurve;

// All zeros is a constant rate. The fields that are not explained are as in T4ScheduleOptions.
typedef struct {
    T4RateCurve curve;
    int64_t length; // the steps of the curve after the warm-up, or of one period
    int64_t warmup;
    double warmup_from, gamma, min_lr, rise, div_factor, final_div_factor;
    bool cycle_momentum; // only with T4_ONE_CYCLE_RATE
    double base_momentum, max_momentum;
} T4Schedule;

// Half a cosine that leaves `from` at position 0, and stays at `to` once it has gone `length`.
T4_PORTABLE double t4_anneal(double from, double to, double position, double length) {
    if (position >= length)
        return to;
    return to + (from - to) * (1 + cos(3.14159265358979323846 * position / length)) / 2;
}

T4_PORTABLE double t4_one_cycle(const T4Schedule *schedule, double first, double turn, double last,
                                int64_t step) {
    double position = (double)step, end = (double)schedule->length - 1;
    double turning_point = schedule->rise * (double)schedule->length - 1;
    if (position <= turning_point)
        return t4_anneal(first, turn, position, turning_point);
    return t4_anneal(turn, last, position - turning_point, end - turning_point);
}

// `step` counts from 0.
T4_PORTABLE double t4_scheduled_lr(const T4Schedule *schedule, double peak, int64_t step) {
    if (step < schedule->warmup) {
        double done = (double)step / (double)schedule->warmup;
        return peak * (schedule->warmup_from + (1 - schedule->warmup_from) * done);
    }
    step -= schedule->warmup;
    if (schedule->curve == T4_STEPPED_RATE) {
        int64_t periods = step / schedule->length;
        return peak * pow(schedule->gamma, (double)periods);
    }
    if (schedule->curve == T4_COSINE_RATE)
        return t4_anneal(peak, schedule->min_lr, (double)step, (double)schedule->length);
    if (schedule->curve == T4_ONE_CYCLE_RATE) {
        double first = peak / schedule->div_factor;
        return t4_one_cycle(schedule, first, peak, first / schedule->final_div_factor, step);
    }
    return peak;
}

T4_PORTABLE double t4_scheduled_momentum(const T4Schedule *schedule, double usual, int64_t step) {
    if (!schedule->cycle_momentum)
        return usual;
    return t4_one_cycle(schedule, schedule->max_momentum, schedule->base_momentum,
                        schedule->max_momentum, step);
}

#endif
