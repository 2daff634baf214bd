// One thread's pinned perf_event group. It runs from open to close; sections take differences.
#ifndef PH_GROUP_H
#define PH_GROUP_H

#include "user_reads.h"

#include <sys/syscall.h>
#include <unistd.h>

struct ph_group {
    long bytes;               // Of one read.
    uint64_t missed, running; // Enabled minus running time, and running time, at the last read.
    int count;
    struct ph_descriptor descriptors[PH_GROUP_EVENTS];
    struct ph_user_reads user;
    uint8_t members[PH_GROUP_EVENTS]; // Places in the event list.
    bool map_failed;
};

// Opens those of the listed per-thread events that fit, in order, on the calling thread.
// The first group of a process records why the others do not in their verdicts. Later groups
// pass `shortfall`, and get the reason for whatever they lack there.
void ph_group_open(struct ph_group *group, struct ph_events *events, const struct ph_cpu *cpu,
                   struct ph_verdict *shortfall);

// Opens a group of one host-wide event. Returns 0 or an errno.
int ph_group_open_host(struct ph_group *group, const struct ph_event *event, int cpu);

// Gives back descriptors and pages. The members stay known.
void ph_group_close(struct ph_group *group);

// After a failed ph_group_read: says what was lost, and tries to count again. Sets `valid` if
// the snapshot can now begin an interval.
enum ph_problem ph_group_recover(struct ph_group *group, uint64_t *snapshot, bool *valid);

// Not libc's read, which is a cancellation point, sets errno and adds to the section's counts.
static inline long ph_read(int fd, uint64_t *buffer, long bytes) {
#if defined(__aarch64__)
    register long result __asm__("x0") = fd;
    register uint64_t *x1 __asm__("x1") = buffer;
    register long x2 __asm__("x2") = bytes, x8 __asm__("x8") = SYS_read;
    __asm__ volatile("svc 0" : "+r"(result), "=m"(*buffer) : "r"(x1), "r"(x2), "r"(x8) : "memory");
#elif defined(__x86_64__)
    long result = SYS_read;
    __asm__ volatile("syscall"
                     : "+a"(result), "=m"(*buffer)
                     : "D"((long)fd), "S"(buffer), "d"(bytes)
                     : "rcx", "r11", "memory");
#else
    long result = syscall(SYS_read, fd, buffer, bytes);
#endif
    return result;
}

// Returns whether the group has counted without a break since its last read. A pinned group
// that lost its counters reads short; on another core type it only stops running.
static inline bool ph_group_read(struct ph_group *group, uint64_t *snapshot) {
    if (PH_UNLIKELY(ph_read(group->descriptors[0].fd, snapshot, group->bytes) != group->bytes))
        return false;
    uint64_t running = snapshot[PH_READ_RUNNING];
    if (PH_UNLIKELY(snapshot[PH_READ_ENABLED] - running != group->missed ||
                    running == group->running))
        return false;
    group->running = running;
    return true;
}

#endif
