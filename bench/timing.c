#include "bench.h"
#include "median.h"

enum { WARM_UPS = 4, LEAST_TIMINGS = 8, MOST_TIMINGS = 1 << 16 };

double seconds_for(int count, void (*work)(void *context), void *context) {
    double start = t4_seconds();
    for (int i = 0; i < count; i++)
        work(context);
    t4_synchronize();
    return t4_seconds() - start;
}

double median_ms(int burst, double least_seconds, void (*work)(void *context), void *context) {
    static double times[MOST_TIMINGS];
    int count = 0;
    seconds_for(WARM_UPS * burst, work, context);
    double total = 0;
    do {
        times[count] = seconds_for(burst, work, context);
        total += t4_dist_mean_of(times[count++]); // all ranks must stop together
    } while (!t4_error() && count < MOST_TIMINGS &&
             (count < LEAST_TIMINGS || total < least_seconds));
    return 1e3 * median_of(times, count) / burst;
}
