// Preloaded to stage hardware that neither the host nor the emulator has. It only edits
// perf_event_open's arguments; the real kernel does the counting.
//
//   STAND_IN_CPU=N  events count on CPU N alone, as a PMU of one core type does
//   types from 1000  are printed as "open ...", then count the caller's page faults
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

long syscall(long number, ...) {
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    va_list list;
    va_start(list, number);
    void *first = va_arg(list, void *);
    long rest[5];
    for (int i = 0; i < 5; i++)
        rest[i] = va_arg(list, long);
    va_end(list);
    if (number != SYS_perf_event_open)
        return real(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);

    struct perf_event_attr attr = *(struct perf_event_attr *)first;
    int pid = (int)rest[0], cpu = (int)rest[1];
    const char *only = getenv("STAND_IN_CPU");
    if (only)
        cpu = (int)strtol(only, NULL, 10);
    if (attr.type >= 1000) {
        printf("open type=%u config=%#llx config1=%#llx pid=%d cpu=%d leader=%d pinned=%d "
               "excludes=%d\n",
               attr.type, attr.config, attr.config1, pid, cpu, (int)rest[2], (int)attr.pinned,
               attr.exclude_kernel || attr.exclude_hv || attr.exclude_user || attr.exclude_guest);
        attr.type = PERF_TYPE_SOFTWARE;
        attr.config = PERF_COUNT_SW_PAGE_FAULTS;
        attr.config1 = 0;
        attr.exclude_kernel = 1;
        pid = 0;
        cpu = -1;
    }
    return real(number, &attr, pid, cpu, rest[2], rest[3]);
}
