#include "io/run.h"
#include "tensor4d/progress.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

static const int SIGNALS[] = {SIGINT, SIGTERM};
enum { SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int users;
static struct sigaction earlier[SIGNAL_COUNT];
static atomic_int caught;
static atomic_llong caught_at_ms;

// A repeat within a second is no second request: `timeout` and `make` signal a process twice.
static void on_signal(int number) {
    long long now = (long long)(1000 * t4_seconds()), first = 0;
    if (atomic_compare_exchange_strong(&caught_at_ms, &first, now)) {
        caught = number;
    } else if (now - first >= 1000) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

void t4_catch_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    pthread_mutex_lock(&lock);
    if (users++ == 0) {
        caught = 0;
        caught_at_ms = 0;
        for (int i = 0; i < SIGNAL_COUNT; i++)
            sigaction(SIGNALS[i], &action, &earlier[i]);
    }
    pthread_mutex_unlock(&lock);
}

void t4_release_signals(void) {
    pthread_mutex_lock(&lock);
    if (--users == 0)
        for (int i = 0; i < SIGNAL_COUNT; i++)
            sigaction(SIGNALS[i], &earlier[i], NULL);
    pthread_mutex_unlock(&lock);
}

int t4_caught_signal(void) {
    return caught;
}
