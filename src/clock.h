// Wall time, as cheaply as the machine gives it.
#ifndef PH_CLOCK_H
#define PH_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

enum { PH_NANOSECONDS = 1000000000 };

// The first call chooses the clock. Later ones learn its rate, where the CPU does not tell.
void ph_clock_calibrate(void);
uint64_t ph_nanoseconds(uint64_t ticks);

extern bool ph_clock_is_tsc;
uint64_t ph_monotonic(void);

static inline uint64_t ph_ticks(void) {
#if defined(__aarch64__)
    uint64_t ticks;
    // Without the isb, this read and the counter reads after it could run ahead of the section.
    __asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#elif defined(__x86_64__)
    return ph_clock_is_tsc ? __builtin_ia32_rdtsc() : ph_monotonic();
#else
    return ph_monotonic();
#endif
}

#endif
