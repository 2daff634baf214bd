// The copy of the library that --auto records into: the program's own, or else the one built in.
#ifndef PH_AUTO_CORE_H
#define PH_AUTO_CORE_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))
// A preloaded library may use the fastest kind of thread-local storage.
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))

// Time-only sections that the analyzer turns into metrics. docs/auto.md lists their names.
enum ph_mark { PH_BARRIER, PH_JOIN, PH_TASKS, PH_RESUMED, PH_CONCURRENT, PH_MEASURING, PH_MARKS };

// False after perf_finalize, in the library's own team calls, and where no copy can be used.
bool ph_auto_recording(void);

// These need ph_auto_recording to have been true once.
int ph_auto_section_id(const char *name);
bool ph_auto_start(int id);
void ph_auto_stop(int id);
void ph_auto_add_time(int id, uint64_t nanoseconds);
void ph_auto_mark(enum ph_mark mark, uint64_t nanoseconds);

// Start and stop for the thread that opens a region. A section's time leaves out the reading of
// the counters, which would pass for the caller's own time, so these record it as PH_MEASURING.
bool ph_auto_open(int id, uint64_t *began);
void ph_auto_close(int id);

static inline uint64_t ph_auto_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#endif
