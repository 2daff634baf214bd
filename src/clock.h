// Wall time, as cheaply as the machine gives it.
#ifndef PH_CLOCK_H
#define PH_CLOCK_H

#include <stdint.h>
#include <time.h>

enum { PH_NANOSECONDS = 1000000000 };

#ifdef __aarch64__
static inline uint64_t ph_ticks(void) {
    uint64_t ticks;
    // Without the isb, this read and the counter reads after it could run ahead of the section.
    __asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

static inline uint64_t ph_nanoseconds(uint64_t ticks) {
    uint64_t hertz;
    __asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
    return ticks / hertz * PH_NANOSECONDS + ticks % hertz * PH_NANOSECONDS / hertz;
}
#else
static inline uint64_t ph_ticks(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * PH_NANOSECONDS + (uint64_t)now.tv_nsec;
}

static inline uint64_t ph_nanoseconds(uint64_t ticks) {
    return ticks;
}
#endif

#endif
