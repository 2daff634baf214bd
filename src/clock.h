// The clocks. A signal handler may read them.
#pragma once

#include <stdint.h>
#include <time.h>

enum { PH_SECOND = 1000000000 };

// In nanoseconds.
static inline uint64_t ph_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * PH_SECOND + (uint64_t)now.tv_nsec;
}

// Wall time, as cheaply as the machine gives it.
static inline uint64_t ph_ticks(void) {
#ifdef __aarch64__
    uint64_t ticks;
    // Without the isb, this read and the counter reads after it could run ahead of the section.
    __asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return ph_clock(CLOCK_MONOTONIC);
#endif
}

static inline uint64_t ph_ticks_per_second(void) {
    uint64_t hertz = PH_SECOND;
#ifdef __aarch64__
    __asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
#endif
    return hertz;
}
