// Start and stop. src/session.c has perf_initialize and perf_finalize.
//
// Each thread has a group of counters that always runs, and a tree of call paths. A start saves
// the counters and the time in its path, and the stop adds the differences. After a path's first
// call, start and stop do not allocate, lock or print.
#include "src/session.h"

#define INLINE static inline __attribute__((always_inline))

// The caller's ph_thread, or NULL if it has none just now. struct ph_owner explains the handshake.
INLINE struct ph_thread *try_to_enter(void) {
    atomic_store(&ph_self.busy, &ph_self);
    return atomic_load(&ph_self.thread);
}

struct ph_thread *ph_enter(bool starting) {
    struct ph_thread *thread;
    while (!(thread = try_to_enter())) {
        ph_leave(0);
        if (!ph_attach(starting))
            break;
    }
    return thread;
}

// The section's path below the thread's open call. NULL if it is new, or needs the slow path.
INLINE struct ph_path *find_path(const struct ph_thread *thread, long id) {
    const struct ph_path *outer = thread->innermost, *context = PH_LOAD(*ph_self.context);
    struct ph_path *path = *ph_bucket(thread, outer, context, id);
    while (path && PH_UNLIKELY((PH_LOAD(path->key) != id) | (path->outer != outer) |
                               (path->context != context)))
        path = path->next_in_bucket;
    return path;
}

// Changes nothing if it fails.
INLINE bool read_counters(struct ph_group *group, uint64_t *values, const uint64_t *now) {
    if (group->first_routine)
        return ph_group_read_registers(group, values);
    return !group->bytes || ph_group_read(group, values, now ? *now : ph_ticks());
}

// Start reads the clock after the counters and stop before them, so the time excludes both reads.
INLINE int begin_call(struct ph_thread *thread, struct ph_path *path) {
    thread->innermost = path;
    PH_STORE(path->began, ph_ticks());
    return ph_leave(0);
}

// Time spent waiting for a snapshot is charged to the enclosing section.
static void record_pause(struct ph_thread *thread) {
    thread->innermost->totals[PH_PAUSED_TICKS] += ph_self.paused_ticks;
    ph_self.paused_ticks = 0;
}

PH_COLD int ph_start_slowly(int id, bool by_team) {
    struct ph_thread *thread = ph_enter(true);
    if (!thread)
        return -1;
    record_pause(thread);
    struct ph_section *section = ph_section(id);
    if (!section)
        return ph_leave(ph_bad_id(id));
    struct ph_path *path = ph_path_starting(thread, section, by_team);
    if (!path) // A re-entry may go without a path. Any other start was refused.
        return ph_leave(ph_open_call(thread->innermost, section) ? 0 : -1);
    if (!section->time_only && !read_counters(&thread->group, path->at_start, NULL))
        ph_read_slowly(thread, path, path->at_start);
    return begin_call(thread, path);
}

PH_COLD int ph_stop_slowly(int id) {
    uint64_t now = ph_ticks();
    struct ph_thread *thread = ph_enter(false);
    if (!thread && ph_phase.state == PH_FINALIZED)
        return -1;
    struct ph_section *section = ph_section(id);
    if (!section)
        return ph_leave(ph_bad_id(id));
    struct ph_path *path = thread ? ph_open_call(thread->innermost, section) : NULL;
    if (thread && !path && thread->refused_starts > 0) {
        thread->refused_starts--;
        return ph_leave(-1);
    }
    if (!path || path->call.orphaned)
        return ph_leave(ph_say_later(PH_NOT_STARTED, id));
    if (path->call.unrecorded > 0) {
        path->call.unrecorded--;
        return ph_leave(0);
    }
    if (!section->time_only && !read_counters(&thread->group, thread->at_stop, &now))
        ph_read_slowly(thread, path, thread->at_stop);
    ph_add_call(thread, path, now);
    ph_path_stopped(thread, path);
    record_pause(thread);
    return ph_leave(0);
}

int perf_start_section(int id) {
    bool in_parallel = PH_LOAD(ph_in_parallel)();
    if (PH_UNLIKELY(PH_LOAD(ph_self.busy)))
        return ph_say_later(PH_IN_HANDLER, id);
    struct ph_thread *thread = try_to_enter();
    struct ph_path *path = thread ? find_path(thread, id) : NULL;
    if (PH_UNLIKELY(!path || !read_counters(&thread->group, path->at_start, NULL)))
        return ph_start_slowly(id, false);
    if (!in_parallel && thread->slot == 0)
        PH_STORE(ph_serial, path);
    return begin_call(thread, path);
}

int perf_stop_section(int id) {
    if (PH_UNLIKELY(PH_LOAD(ph_self.busy)))
        return ph_say_later(PH_IN_HANDLER, id);
    struct ph_thread *thread = try_to_enter();
    if (PH_UNLIKELY(!thread || PH_LOAD(thread->innermost->key) != id))
        return ph_stop_slowly(id);
    struct ph_path *path = thread->innermost;
    uint64_t now = ph_ticks();
    if (PH_UNLIKELY(!read_counters(&thread->group, thread->at_stop, &now)))
        return ph_stop_slowly(id);
    ph_add_call(thread, path, now);
    thread->innermost = path->outer;
    if (PH_LOAD(ph_serial) == path)
        PH_STORE(ph_serial, path->context);
    return ph_leave(0);
}
