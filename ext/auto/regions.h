// A thread's part in a parallel region, whichever way the region was seen: teams.c or ompt.c.
#pragma once

#include "core.h"

// How many measured regions this thread is in.
extern PER_THREAD int ph_region_depth;

// LLVM's runtime has GCC's and Fujitsu's entry points too. It then reports through OMPT a region
// that teams.c already measures.
extern PER_THREAD bool ph_opening_team;

// Start and stop for the thread that opens a region. A section's time leaves out the reading of the
// counters, which would look like the caller's time, so these record it as a row of its own.
bool ph_region_open(int id, uint64_t *began);
void ph_region_close(int id, uint64_t ended);

// The same for a worker. In between, it says when it reaches the closing barrier.
bool ph_worker_start(int id, bool background);
void ph_worker_arrive(uint64_t now);
void ph_worker_stop(int id);

void ph_add_barrier_wait(uint64_t ticks);

// Whether a thread has opened an outermost region while another had one open.
bool ph_had_concurrent_regions(void);
