// Counters: each thread's pinned perf_event group, and the events that cover a whole host.
// They run from open to close, and sections take differences.
#pragma once

#include "events.h"

// What read gives for every event here: a group, with both times.
enum { PH_READ_MEMBERS, PH_READ_ENABLED, PH_READ_RUNNING, PH_READ_VALUES };

// The routines in registers.c, one for each register, rely on this layout.
struct ph_register {
    const volatile struct perf_event_mmap_page *page;
    const void *next_routine;
};

struct ph_group {
    long bytes;                         // Of one read; 0 if there is nothing to read.
    long reads;                         // By system call, so far.
    uint64_t time_not_running, running; // As the last read gave them.
    uint64_t last_read, trusted_ticks;  // After this many ticks unread, check the fd is ours.
    int count, fds[PH_GROUP_EVENTS];
    // The sum of the pages' sequence locks at the last refresh. Each only grows, so an equal sum
    // means that none has moved.
    uint64_t sequences;
    const void *first_routine; // NULL if the group is read by system call.
    struct ph_register registers[PH_GROUP_EVENTS];
    uint64_t ids[PH_GROUP_EVENTS];    // Event ids, to notice an fd that the program has reused.
    uint8_t members[PH_GROUP_EVENTS]; // Indexes into the event list.
    bool map_failed;
};

// Opens as many of a set's per-thread events as fit, in order, on the calling thread. If an event
// fails, the reason goes to `missing`. The first thread passes NULL instead, and the reason then
// goes to the event's own refusal, so that later threads skip it.
void ph_group_open(struct ph_group *group, struct ph_events *events, int set,
                   const struct ph_cpu *cpu, struct ph_refusal *missing);

// Its steps. A member counts the calling thread, or the host on `cpu`. Member 0 leads the group and
// starts disabled. These return 0 or an errno, which ph_explain_error turns into a refusal.
int ph_group_open_member(struct ph_group *group, int member, const struct ph_event *event, int cpu);
int ph_group_enable(struct ph_group *group, bool must_run);
void ph_explain_error(struct ph_refusal *refusal, const struct ph_event *event, int error);

// Closes the descriptors, and unmaps the pages unless `forked`: a child has none. Keeps `members`.
void ph_group_close(struct ph_group *group, bool forked);

// Reads by system call, and refreshes the register state. Returns why counts were lost since the
// last read, or PH_OK, and restarts a stopped group. Clears `valid` if `values` are unusable.
enum ph_message ph_group_read_slowly(struct ph_group *group, uint64_t *values, bool *valid);

// Moves a descriptor up, to where the program's own files are unlikely to follow if it closes it.
int ph_descriptor_move_up(int fd);

// The `ulimit -n` that leaves room for `count` descriptors beside the program's `own`, or with 0
// beside all that it may open now.
long ph_descriptor_limit_for(long count, long own);

// Not libc's read, which is a cancellation point, sets errno and adds to the section's counts.
static inline long ph_read(int fd, uint64_t *buffer, long bytes) {
#if defined(__aarch64__) && !defined(__ARM_FEATURE_SVE) // A system call clobbers SVE registers.
    register long result __asm__("x0") = fd;
    register uint64_t *x1 __asm__("x1") = buffer;
    register long x2 __asm__("x2") = bytes, x8 __asm__("x8") = SYS_read;
    __asm__ volatile("svc 0" : "+r"(result), "=m"(*buffer) : "r"(x1), "r"(x2), "r"(x8) : "memory");
    return result;
#elif defined(__x86_64__)
    long result = SYS_read;
    __asm__ volatile("syscall"
                     : "+a"(result), "=m"(*buffer)
                     : "D"((long)fd), "S"(buffer), "d"(bytes)
                     : "rcx", "r11", "memory");
    return result;
#else
    return syscall(SYS_read, fd, buffer, bytes);
#endif
}

// Returns whether the group has counted without a break since its last read. A pinned group
// that lost its counters reads 0 bytes; on another core type its running time stops.
static inline bool ph_group_read(struct ph_group *group, uint64_t *values, uint64_t now) {
    long bytes = group->bytes;
    if (PH_UNLIKELY(now - group->last_read > group->trusted_ticks ||
                    ph_read(group->fds[0], values, bytes) != bytes))
        return false;
    uint64_t running = values[PH_READ_RUNNING];
    if (PH_UNLIKELY(values[PH_READ_ENABLED] - running != group->time_not_running ||
                    running == group->running))
        return false;
    group->running = running;
    group->last_read = now;
    group->reads++;
    return true;
}

bool ph_registers_map(struct ph_group *group);
bool ph_registers_refresh(struct ph_group *group);
void ph_registers_unmap(struct ph_group *group);

// Reads the registers themselves. Fails if the kernel has touched any event since the last
// refresh: after a context switch, an overflow or the loss of a counter.
static inline bool ph_group_read_registers(const struct ph_group *group, uint64_t *values) {
#ifdef __aarch64__
    // Turning perf_user_access off revokes access without touching the pages.
    uint64_t access;
    __asm__ volatile("mrs %0, pmuserenr_el0" : "=r"(access));
    if (PH_UNLIKELY(!(access & 1 << 3)))
        return false;
    register const struct ph_register *registers __asm__("x12") = group->registers;
    register uint64_t *next_value __asm__("x13") = values + PH_READ_VALUES;
    register uint64_t sequences __asm__("x14") = group->sequences;
    __asm__ volatile("blr %3"
                     : "+r"(registers), "+r"(next_value), "+r"(sequences)
                     : "r"(group->first_routine)
                     : "x9", "x10", "x11", "x16", "x30", "memory");
    return (uint32_t)sequences == 0;
#else
    (void)group, (void)values;
    return false;
#endif
}

// Host-wide events, such as a memory controller's, are outside the threads' groups: the first
// thread into a section reads them, and so does the last one out.
struct ph_host_totals {
    int threads;
    uint64_t began, ticks;
    struct {
        uint64_t start, total, breaks;
        enum ph_message gap;
    } events[]; // By index into the event list.
};

// Opens every instance of the listed PH_HOST events. Returns whether any is counted.
bool ph_host_open(struct ph_events *events);
void ph_host_close(void); // Frees the totals too.
void ph_host_read(struct ph_host_totals **totals, bool entering);
