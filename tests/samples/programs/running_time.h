// A hypervisor may stall a thread for 0.1 s, which counts as its CPU time but yields no samples.
#pragma once

#include <time.h>

// This thread's CPU time, in which the time between two calls counts as at most a millisecond.
static inline long running_ns(void) {
    static _Thread_local long previous, total;
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    long step = now.tv_sec * 1000000000 + now.tv_nsec - previous;
    previous += step;
    total += step < 1000000 ? step : 1000000;
    return total;
}
