// Work of a known size: on arm64 a unit is 100,000 instructions, and everywhere a sleep is exact
// to within the scheduler's delay.
#include <time.h>

static inline void work(long units) {
#ifdef __aarch64__
    // A turn has 100 instructions, because QEMU runs a short loop slowly.
    long turns = units * 1000;
    __asm__ volatile("1: .rept 98\n nop\n .endr\n subs %0, %0, 1\n b.ne 1b" : "+r"(turns) : : "cc");
#else
    for (volatile long turn = 0; turn < units * 1000; turn++)
        continue;
#endif
}

static inline void sleep_ms(long milliseconds) {
    struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    nanosleep(&time, NULL);
}
