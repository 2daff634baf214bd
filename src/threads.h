// The threads that have measured something, and their numbers. Callers hold ph_lock.
#ifndef PH_THREADS_H
#define PH_THREADS_H

#include "group.h"
#include "sections.h"

#include <stdatomic.h>

// What start and stop must read. Single bits take one instruction to test.
enum ph_mode {
    PH_RETIRED,
    PH_TIME_ONLY = 1,
    PH_USER_READS = 2,
    PH_SYSCALL = 4,
    PH_WITH_UNCORE = 8
};

// Whole cache lines, so that no two threads write the same one.
struct ph_thread {
    _Alignas(256) _Atomic(void *) busy; // Not null inside start and stop.
    _Atomic enum ph_mode mode;
    struct ph_sections sections;
    struct ph_group group;
    uint64_t stop_snapshot[PH_READ_VALUES + PH_GROUP_EVENTS];
    int number, node;          // -1 if not known.
    enum ph_problem shortfall; // Why its group lacks events that the first thread counts.
    bool ended, listed;
    bool stuck; // Still busy when it was retired, so its memory cannot be freed.
};

struct ph_threads {
    struct ph_thread **all, **by_number;
    int count, room, numbers;
    int live, most_live;
};

// Takes over the open group. `number` is the OpenMP thread number, or -1.
struct ph_thread *ph_threads_add(struct ph_threads *threads, struct ph_group *group, int number);

// For a thread that ends, or whose record perf_finalize has retired.
void ph_threads_leave(struct ph_threads *threads, struct ph_thread *thread);

// Stops every thread's measuring, numbers the rest from `first_free` or above, and sorts them.
void ph_threads_retire(struct ph_threads *threads, const struct ph_thread *caller, int first_free);

// Frees the totals. A live thread keeps its own retired record until it leaves.
void ph_threads_release(struct ph_threads *threads);

// In a child of fork, which has the descriptors but neither the threads nor the mapped pages.
void ph_threads_forget(struct ph_threads *threads);

#endif
