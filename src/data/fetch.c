#include "data/batch.h"

static void *work(void *context) {
    T4Fetch *fetch = context;
    for (int64_t i; (i = atomic_fetch_add(&fetch->next, 1)) < fetch->count;) {
        T4Pick *pick = &fetch->picks[i];
        pick->problem = t4_fetch_picture(fetch->dataset, pick->sample, pick->bytes);
    }
    return NULL;
}

void t4_fetch_start(T4Fetch *fetch, const T4Dataset *dataset, T4Pick *picks, int64_t count) {
    fetch->dataset = dataset;
    fetch->picks = picks;
    fetch->count = count;
    fetch->next = 0;
    int64_t wanted = t4_min(t4_min(t4_threads(), count), T4_MAX_FETCH_THREADS);
    while (fetch->thread_count < wanted &&
           pthread_create(&fetch->threads[fetch->thread_count], NULL, work, fetch) == 0)
        fetch->thread_count++;
}

void t4_fetch_cancel(T4Fetch *fetch) {
    fetch->next = fetch->count;
    while (fetch->thread_count > 0)
        pthread_join(fetch->threads[--fetch->thread_count], NULL);
}

bool t4_fetch_finish(T4Fetch *fetch) {
    work(fetch);
    t4_fetch_cancel(fetch);
    for (const T4Pick *pick = fetch->picks; pick < fetch->picks + fetch->count; pick++)
        if (pick->problem)
            return t4_fail("cannot read the picture %s: %s",
                           pick->sample->path ? pick->sample->path : "in memory", pick->problem);
    return true;
}
