#include "clock.h"

#include "sysfs.h"

#include <string.h>
#include <time.h>

#ifdef __aarch64__
void ph_clock_calibrate(void) {
}

uint64_t ph_nanoseconds(uint64_t ticks) {
    uint64_t hertz;
    __asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
    return ticks / hertz * PH_NANOSECONDS + ticks % hertz * PH_NANOSECONDS / hertz;
}
#else
bool ph_clock_is_tsc;
static double ns_per_tick;

struct moment {
    uint64_t ticks, ns;
};
static struct moment first;

uint64_t ph_monotonic(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * PH_NANOSECONDS + (uint64_t)now.tv_nsec;
}

// Both clocks at once: of a few tries, the one that was least interrupted.
static struct moment read_both(void) {
    struct moment best = {0};
    for (uint64_t try = 0, shortest = UINT64_MAX; try < 4; try++) {
        uint64_t before = ph_ticks(), ns = ph_monotonic(), span = ph_ticks() - before;
        if (span < shortest) {
            shortest = span;
            best = (struct moment){before + span / 2, ns};
        }
    }
    return best;
}

void ph_clock_calibrate(void) {
    if (!first.ns) {
        // The kernel keeps time with the TSC only where it is steady and the same on every CPU.
        char source[16];
        ph_read_line(source, sizeof source,
                     "/sys/devices/system/clocksource/clocksource0/current_clocksource");
        ph_clock_is_tsc = strcmp(source, "tsc") == 0;
        first = read_both();
        return;
    }
    struct moment now = read_both();
    double rate = (double)(now.ns - first.ns) / (double)(now.ticks - first.ticks);
    // A longer span is more precise, unless the machine was suspended during it.
    if (ns_per_tick == 0 || (rate > 0.99 * ns_per_tick && rate < 1.01 * ns_per_tick))
        ns_per_tick = rate;
}

uint64_t ph_nanoseconds(uint64_t ticks) {
    return ph_clock_is_tsc ? (uint64_t)((double)ticks * ns_per_tick) : ticks;
}
#endif
