#include "bench.h"

#include <stdlib.h>

enum { WARM_UPS = 4, LEAST_TIMINGS = 8, MOST_TIMINGS = 1 << 16 };

double seconds_for(int count, void (*work)(void *context), void *context) {
    double start = t4_seconds();
    for (int i = 0; i < count; i++)
        work(context);
    t4_synchronize();
    return t4_seconds() - start;
}

static int ascending(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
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
    qsort(times, count, sizeof *times, ascending);
    return 1e3 * (times[(count - 1) / 2] + times[count / 2]) / 2 / burst;
}
