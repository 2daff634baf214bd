// The calls that mark sections. src/session.c has perf_initialize and perf_finalize.
//
// Each thread has a group of counters that always runs, and a tree of call paths. A start notes
// the counters and the time in its path, and the stop adds the differences. Once a thread has met
// a path, neither allocates, locks nor prints.
#include "perf_helper.h"

#include "src/door.h"
#include "src/session.h"

#include <string.h>

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)
#define INLINE static inline __attribute__((always_inline))

// The caller's rows, or NULL if it has none just now. struct ph_owner explains the handshake.
INLINE struct ph_thread *enter(void) {
    atomic_store(&ph_self.busy, &ph_self);
    return atomic_load(&ph_self.thread);
}

INLINE int leave(int result) {
    atomic_store_explicit(&ph_self.busy, NULL, memory_order_release);
    return result;
}

// Like enter, but it gets the rows if it can. Without them it has left again.
static struct ph_thread *enter_slowly(bool starting) {
    struct ph_thread *thread;
    while (!(thread = enter())) {
        leave(0);
        if (!ph_attach(starting))
            break;
    }
    return thread;
}

// The path of this section from where the thread is, if it has met it and it needs no special care.
INLINE struct ph_path *find_path(const struct ph_thread *thread, long id) {
    const struct ph_path *outer = thread->innermost, *context = LOAD(ph_serial);
    for (struct ph_path *path = *ph_bucket(thread, outer, context, id); path;
         path = path->next_in_bucket)
        if (!PH_UNLIKELY((path->key != id) | (path->outer != outer) | (path->context != context)))
            return path;
    return NULL;
}

// Changes nothing if it fails.
INLINE bool read_counters(struct ph_group *group, uint64_t *snapshot, const uint64_t *now) {
    if (group->first_routine)
        return ph_group_read_registers(group, snapshot);
    return !group->bytes || ph_group_read(group, snapshot, now ? *now : ph_ticks());
}

// The clock is read inside the counters, so that a section's time leaves out their system calls.
INLINE int begin_call(struct ph_thread *thread, struct ph_path *path) {
    thread->innermost = path;
    path->began = ph_ticks();
    return leave(0);
}

static PH_COLD int start_slowly(int id, bool by_team) {
    int result = -1;
    struct ph_thread *thread = enter_slowly(true);
    struct ph_path *path = thread ? ph_path_starting(thread, id, by_team, &result) : NULL;
    if (!path)
        return leave(result);
    if (!read_counters(&thread->group, path->snapshot, NULL))
        ph_read_slowly(thread, path, path->snapshot);
    return begin_call(thread, path);
}

static PH_COLD int stop_slowly(int id) {
    int result = -1;
    uint64_t now = ph_ticks();
    struct ph_thread *thread = enter_slowly(false);
    struct ph_path *path = thread ? ph_path_stopping(thread, id, &result) : NULL;
    if (!thread && !perf_door_finalized())
        return ph_section(id) ? ph_misuse(PH_NOT_STARTED, id) : ph_bad_id(id);
    if (!path)
        return leave(result);
    if (!read_counters(&thread->group, thread->stop_snapshot, &now))
        ph_read_slowly(thread, path, thread->stop_snapshot);
    ph_add_call(thread, path, now);
    ph_path_stopped(thread, path);
    return leave(0);
}

int perf_start_section(int id) {
    bool in_parallel = LOAD(ph_in_parallel)();
    if (PH_UNLIKELY(LOAD(ph_self.busy)))
        return ph_misuse(PH_IN_HANDLER, id);
    struct ph_thread *thread = enter();
    struct ph_path *path = thread ? find_path(thread, id) : NULL;
    if (PH_UNLIKELY(!path || !read_counters(&thread->group, path->snapshot, NULL)))
        return start_slowly(id, false);
    if (!in_parallel && thread->place == 0)
        STORE(ph_serial, path);
    return begin_call(thread, path);
}

int perf_stop_section(int id) {
    if (PH_UNLIKELY(LOAD(ph_self.busy)))
        return ph_misuse(PH_IN_HANDLER, id);
    struct ph_thread *thread = enter();
    if (PH_UNLIKELY(!thread || thread->innermost->key != id))
        return stop_slowly(id);
    struct ph_path *path = thread->innermost;
    uint64_t now = ph_ticks();
    if (PH_UNLIKELY(!read_counters(&thread->group, thread->stop_snapshot, &now)))
        return stop_slowly(id);
    ph_add_call(thread, path, now);
    thread->innermost = path->outer;
    if (LOAD(ph_serial) == path)
        STORE(ph_serial, path->context);
    return leave(0);
}

// Team calls.

struct team_call {
    int id;
    atomic_int result;
    atomic_bool opened_counters;
};

// The caller's open call of a section, if it has one. The caller must then leave.
static struct ph_path *enter_open_call(int id) {
    struct ph_thread *thread = enter_slowly(false);
    return thread ? ph_open_call(thread->innermost, ph_section(id)) : NULL;
}

static void start_team_member(void *data) {
    struct team_call *call = data;
    ph_self.in_team_call = false;
    if (!ph_self.thread) {
        call->opened_counters = true;
        ph_attach(true);
    }
    ph_openmp_barrier(); // No thread starts while another is still opening its counters.
    if (start_slowly(call->id, true) != 0)
        call->result = -1;
}

// A worker that the runtime has made since the start has nothing to stop. The probe shows its work.
static void stop_team_member(void *data) {
    struct team_call *call = data;
    ph_self.in_team_call = false;
    bool is_open = enter_open_call(call->id);
    leave(0);
    if (is_open && stop_slowly(call->id) != 0)
        call->result = -1;
}

static bool on_team(void (*member)(void *), struct team_call *call) {
    ph_self.in_team_call = true;
    bool ran = ph_openmp_on_team(member, call);
    ph_self.in_team_call = false;
    if (!ran)
        call->result = ph_misuse(PH_NO_TEAM, call->id);
    return ran;
}

int perf_start_team_section(int id) {
    if (LOAD(ph_self.busy) || !ph_section(id))
        return ph_section(id) ? ph_misuse(PH_IN_HANDLER, id) : ph_bad_id(id);
    if (!ph_self.thread && !ph_attach(true))
        return -1;
    struct team_call call = {.id = id};
    uint64_t began = ph_ticks();
    struct ph_path *path = on_team(start_team_member, &call) ? enter_open_call(id) : NULL;
    if (path) {
        path->call.process_cpu_began = ph_clock(CLOCK_PROCESS_CPUTIME_ID);
        path->team_ticks += call.opened_counters ? 0 : ph_ticks() - began;
    }
    return leave(call.result);
}

int perf_stop_team_section(int id) {
    if (LOAD(ph_self.busy) || !ph_section(id))
        return ph_section(id) ? ph_misuse(PH_IN_HANDLER, id) : ph_bad_id(id);
    struct team_call call = {.id = id};
    uint64_t began = ph_ticks(), process_cpu = ph_clock(CLOCK_PROCESS_CPUTIME_ID);
    struct ph_path *path = enter_open_call(id);
    const struct ph_thread *thread = ph_self.thread;
    bool probed = path && path->call.probed && path->call.by_team && !path->call.unrecorded;
    if (!path && !ph_in_parallel())
        return stop_slowly(id);
    process_cpu -= probed ? path->call.process_cpu_began : 0;
    leave(0);
    if (on_team(stop_team_member, &call) && probed && enter_slowly(false) == thread) {
        uint64_t counted_cpu = atomic_exchange(&path->section->counted_cpu_ns, 0);
        path->other_cpu_ns += (int64_t)(process_cpu - counted_cpu);
        path->probed_ticks = path->ticks;
        path->team_ticks += ph_ticks() - began;
    }
    return leave(call.result);
}

// Names.

int perf_section_id(const char *name) {
    ph_prepare();
    struct ph_section *section = ph_section_named(name, name ? strnlen(name, PH_NAME_SIZE) : 0);
    return section ? section->id : -1;
}

int perf_name_section(int id, const char *name) {
    ph_prepare();
    struct ph_section *section = ph_section(id);
    if (!section)
        return ph_bad_id(id);
    if (!name || strnlen(name, PH_NAME_SIZE) == PH_NAME_SIZE)
        return ph_misuse(PH_BAD_LABEL, id);
    ph_lock();
    bool too_late = perf_door_finalized();
    bool differs = *name && *section->name && strcmp(name, section->name) != 0;
    if (too_late)
        ph_note(PH_AFTER_FINALIZE);
    else if (differs && !section->renamed)
        ph_note(PH_TWO_NAMES, id, section->name, name);
    section->renamed |= differs;
    if (!too_late && !section->length) // A name that made the id also identifies the section.
        memcpy(section->name, name, strlen(name) + 1);
    ph_unlock();
    return too_late ? -1 : 0;
}

// For ext/.

int perf_door_add_time(int id, uint64_t nanoseconds) {
    if (LOAD(ph_self.busy) || !ph_section(id))
        return -1;
    struct ph_thread *thread = enter_slowly(true);
    struct ph_path *path = thread ? ph_path_to(thread, ph_section(id)) : NULL;
    if (!path)
        return leave(-1);
    uint64_t ticks = (uint64_t)((double)nanoseconds * (double)ph_ticks_per_second() / PH_SECOND);
    path->gap = PH_TIME_ONLY;
    path->began = ph_ticks();
    path->first = path->calls ? path->first : path->began - ticks;
    ph_add_time(path, ticks);
    return leave(0);
}

bool perf_door_in_team_call(void) {
    return ph_self.in_team_call;
}
