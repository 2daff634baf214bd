// What the libraries in ext/ may call beside perf_helper.h. Programs should not.
#ifndef PH_DOOR_H
#define PH_DOOR_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)

// Records one finished call inside the caller's innermost section, without reading counters.
int perf_door_add_time(int id, uint64_t nanoseconds);

// The program is not expected to call perf_finalize, so no message says that it did not.
void perf_door_expect_exit(void);

// Writes the log where _exit is called: perhaps in a signal handler, and never flushing stdio.
void perf_door_before_immediate_exit(void);

// Whether the parallel region that the caller is opening belongs to a team call.
bool perf_door_in_team_call(void);

// True from perf_finalize to the next perf_initialize.
bool perf_door_finalized(void);

#pragma GCC visibility pop

#endif
