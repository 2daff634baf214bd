// The public calls: the life cycle first, then start and stop.
//
// Each thread owns a record, found through a thread-local pointer. Once it has one, start and
// stop touch nothing else: they neither allocate, lock nor print.
#include "perf_helper.h"

#include "src/clock.h"
#include "src/lock.h"
#include "src/openmp.h"
#include "src/session.h"
#include "src/uncore.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

static enum { UNUSED, RUNNING, FINALIZED } state;
static struct ph_session session;
static pthread_key_t thread_end;
static pid_t first_pid;
static _Thread_local struct ph_thread *current __attribute__((tls_model("initial-exec")));

// Life cycle. The static functions that do not take ph_lock are called with it held.

static void set_current(struct ph_thread *thread) {
    current = thread;
    pthread_setspecific(thread_end, thread);
}

static void on_thread_end(void *thread) {
    ph_lock();
    ph_threads_leave(&session.threads, thread);
    current = NULL;
    ph_unlock();
}

// The child starts afresh, and logs only what it measures itself.
static void after_fork_in_child(void) {
    if (state == RUNNING) {
        if (current && current->listed)
            set_current(NULL);
        ph_threads_forget(&session.threads);
        ph_uncore_close();
        ph_notes_forget();
        state = UNUSED;
    }
    session.forked_from = first_pid;
    ph_unlock();
}

static void finalize(bool at_exit) {
    fflush(stdout); // The program's lines first, and whole.
    ph_lock();
    if (state == RUNNING) {
        if (at_exit)
            ph_note(PH_NO_FINALIZE, "The results were written at exit. Call perf_finalize to "
                                    "write them sooner.");
        ph_session_end(&session, current);
        state = FINALIZED;
    }
    ph_unlock();
}

static void on_exit_without_finalize(void) {
    finalize(true);
}

static bool is_main_thread(void) {
    return syscall(SYS_gettid) == getpid();
}

static void join(int number) {
    if (current && current->listed)
        return;
    if (current)
        ph_threads_leave(&session.threads, current);
    set_current(ph_session_join(&session, number));
}

// The fastest of a few batches, since the first is cold and any may be interrupted.
static void measure_empty_pair(void) {
    enum { BATCHES = 4, PAIRS = 16 };
    uint64_t fastest = UINT64_MAX;
    for (int batch = 0; batch < BATCHES; batch++) {
        uint64_t began = ph_ticks();
        for (int pair = 0; pair < PAIRS; pair++) {
            perf_start_section(0);
            perf_stop_section(0);
        }
        uint64_t ticks = ph_ticks() - began;
        fastest = ticks < fastest ? ticks : fastest;
    }
    ph_clock_calibrate();
    session.pair_ns = ph_nanoseconds(fastest) / PAIRS;
    ph_sections_clear(&current->sections);
    ph_uncore_clear(0);
}

static void begin(int number) {
    if (!first_pid) {
        if (pthread_key_create(&thread_end, on_thread_end) != 0)
            return;
        first_pid = getpid();
        pthread_atfork(ph_lock, ph_unlock, after_fork_in_child);
        atexit(on_exit_without_finalize);
    }
    ph_session_begin(&session);
    join(number);
    const char *strict = getenv("PERF_STRICT");
    if (session.requested && !ph_events_note_refused(&session.events) && strict &&
        strcmp(strict, "1") == 0) {
        ph_note(PH_STRICT, "Ending the program because PERF_STRICT=1.");
        ph_unlock();
        exit(EXIT_FAILURE);
    }
    state = RUNNING;
    if (current)
        measure_empty_pair();
}

int perf_initialize(void) {
    int number = ph_openmp_number(0);
    ph_lock();
    if (state != RUNNING)
        begin(number);
    bool running = state == RUNNING;
    ph_unlock();
    return running ? 0 : -1;
}

void perf_finalize(void) {
    finalize(false);
}

static bool too_late(void) {
    if (state == FINALIZED)
        ph_note(PH_AFTER_FINALIZE, "Calls after perf_finalize are ignored. Finalize later, or "
                                   "call perf_initialize again.");
    return state == FINALIZED;
}

static bool valid(int id) {
    return (unsigned)id < PH_SECTIONS;
}

int perf_name_section(int id, const char *name) {
    if (!valid(id))
        return ph_misuse(PH_BAD_ID, id);
    if (!name || strnlen(name, PH_NAME_SIZE) == PH_NAME_SIZE)
        return ph_misuse(PH_BAD_NAME, id);
    ph_lock();
    bool ignored = too_late();
    if (!ignored)
        snprintf(session.names[id], PH_NAME_SIZE, "%s", name);
    ph_unlock();
    return ignored ? -1 : 0;
}

// Gives the calling thread a live record if it can have one.
static bool attach(void) {
    if (current && atomic_load(&current->mode) != PH_RETIRED)
        return true;
    int number = ph_openmp_number(is_main_thread() ? 0 : -1);
    ph_lock();
    if (state == UNUSED)
        begin(number);
    else if (!too_late())
        join(number);
    bool attached = state == RUNNING && current;
    ph_unlock();
    return attached;
}

// Start and stop. Every rare case is a tail call, which leaves the usual one without a frame.

// The other half of this handshake is in ph_threads_retire.
static inline enum ph_mode enter(struct ph_thread *thread) {
    atomic_store(&thread->busy, thread);
    return atomic_load(&thread->mode);
}

static inline int leave(struct ph_thread *thread) {
    atomic_store_explicit(&thread->busy, NULL, memory_order_release);
    return 0;
}

// `open` is the innermost section that was running before this boundary.
static PH_COLD void recover(struct ph_thread *thread, uint64_t *snapshot, struct ph_section *open,
                            struct ph_section *section) {
    bool readable;
    enum ph_problem problem = ph_group_recover(&thread->group, snapshot, &readable);
    ph_sections_withhold(open, problem);
    if (!readable)
        section->gap = (uint8_t)problem;
}

static inline void read_by_syscall(struct ph_thread *thread, uint64_t *snapshot,
                                   struct ph_section *open, struct ph_section *section) {
    if (PH_UNLIKELY(!ph_group_read(&thread->group, snapshot)))
        recover(thread, snapshot, open, section);
}

// The system call checks whatever made the register read fail.
static NOINLINE void read_any_way(struct ph_thread *thread, uint64_t *snapshot,
                                  struct ph_section *open, struct ph_section *section) {
    struct ph_group *group = &thread->group;
    if (group->count == 0 ||
        (group->user.count && ph_user_read(&group->user, snapshot + PH_READ_VALUES)))
        return;
    read_by_syscall(thread, snapshot, open, section);
    ph_user_refresh(&group->user);
}

// The clock is read inside the counters, so that a section's time leaves out their system calls.
static inline int start_clock(struct ph_thread *thread, struct ph_section *section) {
    section->began = ph_ticks();
    return leave(thread);
}

static NOINLINE int start_any_way(struct ph_thread *thread, struct ph_section *section) {
    struct ph_sections *sections = &thread->sections;
    if (ph_section_is_open(sections, section)) {
        section->reentries++;
        return leave(thread);
    }
    if (section->parent != sections->innermost)
        ph_section_reparent(sections, section, sections->innermost);
    sections->innermost = section;
    if (session.uncore)
        ph_uncore_enter(section->id);
    read_any_way(thread, ph_snapshot(sections, section), section->parent, section);
    return start_clock(thread, section);
}

static NOINLINE int start_by_syscall(struct ph_thread *thread, struct ph_section *section) {
    thread->sections.innermost = section;
    read_by_syscall(thread, ph_snapshot(&thread->sections, section), section->parent, section);
    return start_clock(thread, section);
}

static NOINLINE int start_by_registers(struct ph_thread *thread, struct ph_section *section) {
    uint64_t *snapshot = ph_snapshot(&thread->sections, section);
    if (PH_UNLIKELY(!ph_user_read(&thread->group.user, snapshot + PH_READ_VALUES)))
        return start_any_way(thread, section);
    thread->sections.innermost = section;
    return start_clock(thread, section);
}

static PH_COLD int start_unattached(int id) {
    if (current)
        leave(current);
    if (!attach())
        return -1;
    return valid(id) ? perf_start_section(id) : ph_misuse(PH_BAD_ID, id);
}

int perf_start_section(int id) {
    struct ph_thread *thread = current;
    enum ph_mode mode;
    if (PH_UNLIKELY(!valid(id) || !thread || (mode = enter(thread)) == PH_RETIRED))
        return start_unattached(id);
    struct ph_section *section = ph_section_at(&thread->sections, id);
    // This also catches recursion: an open section's parent is never the innermost.
    if (PH_UNLIKELY(section->parent != thread->sections.innermost))
        return start_any_way(thread, section);
    if (mode & PH_TIME_ONLY) {
        thread->sections.innermost = section;
        return start_clock(thread, section);
    }
    return mode & PH_USER_READS ? start_by_registers(thread, section)
           : mode & PH_SYSCALL  ? start_by_syscall(thread, section)
                                : start_any_way(thread, section);
}

static inline void add_counts(struct ph_thread *thread, struct ph_section *section) {
    typedef uint64_t two __attribute__((vector_size(16), aligned(8), may_alias));
    const two *start = (two *)(ph_snapshot(&thread->sections, section) + PH_READ_VALUES);
    const two *stop = (two *)(thread->stop_snapshot + PH_READ_VALUES);
    const two *end = (two *)ph_inner(&thread->sections, section);
    for (two *total = (two *)section->totals; total != end; total++)
        *total += *stop++ - *start++;
}

static inline void count_call(struct ph_section *section, uint64_t now) {
    section->calls++;
    section->ticks += now - section->began;
}

static inline int complete(struct ph_thread *thread, struct ph_section *section, uint64_t now) {
    count_call(section, now);
    thread->sections.innermost = section->parent;
    return leave(thread);
}

static NOINLINE int stop_any_way(struct ph_thread *thread, struct ph_section *section,
                                 uint64_t now) {
    struct ph_section *innermost = thread->sections.innermost;
    read_any_way(thread, thread->stop_snapshot, innermost, section);
    add_counts(thread, section);
    if (session.uncore)
        ph_uncore_leave(section->id);
    if (section == innermost)
        return complete(thread, section, now);
    ph_section_untangle(&thread->sections, section);
    count_call(section, now);
    return leave(thread);
}

static NOINLINE int stop_by_syscall(struct ph_thread *thread, struct ph_section *section,
                                    uint64_t now) {
    read_by_syscall(thread, thread->stop_snapshot, section, section);
    add_counts(thread, section);
    return complete(thread, section, now);
}

static NOINLINE int stop_by_registers(struct ph_thread *thread, struct ph_section *section,
                                      uint64_t now) {
    if (PH_UNLIKELY(!ph_user_read(&thread->group.user, thread->stop_snapshot + PH_READ_VALUES)))
        return stop_any_way(thread, section, now);
    add_counts(thread, section);
    return complete(thread, section, now);
}

static PH_COLD int stop_unattached(int id) {
    if (current)
        leave(current);
    if (!current || atomic_load(&current->mode) == PH_RETIRED) {
        ph_lock();
        bool ignored = too_late();
        ph_unlock();
        if (ignored)
            return -1;
    }
    return ph_misuse(valid(id) ? PH_NOT_STARTED : PH_BAD_ID, id);
}

static NOINLINE int stop_out_of_turn(struct ph_thread *thread, struct ph_section *section) {
    int result = 0;
    if (section->reentries)
        section->reentries--;
    else if (ph_section_is_open(&thread->sections, section))
        return stop_any_way(thread, section, ph_ticks());
    else
        result = ph_misuse(PH_NOT_STARTED, section->id);
    leave(thread);
    return result;
}

int perf_stop_section(int id) {
    struct ph_thread *thread = current;
    enum ph_mode mode;
    if (PH_UNLIKELY(!valid(id) || !thread || (mode = enter(thread)) == PH_RETIRED))
        return stop_unattached(id);
    struct ph_section *section = ph_section_at(&thread->sections, id);
    if (PH_UNLIKELY(section != thread->sections.innermost || section->reentries))
        return stop_out_of_turn(thread, section);
    uint64_t now = ph_ticks();
    return mode & PH_TIME_ONLY    ? complete(thread, section, now)
           : mode & PH_USER_READS ? stop_by_registers(thread, section, now)
           : mode & PH_SYSCALL    ? stop_by_syscall(thread, section, now)
                                  : stop_any_way(thread, section, now);
}

// Team calls.

struct team_call {
    int id;
    atomic_int result;
};

static void start_team_member(void *data) {
    struct team_call *call = data;
    // No thread starts while another is still opening its counters.
    bool attached = attach();
    ph_openmp_barrier();
    if (attached && enter(current) != PH_RETIRED)
        ph_section_at(&current->sections, call->id)->team = true;
    if (perf_start_section(call->id) != 0)
        atomic_store(&call->result, -1);
}

static void stop_team_member(void *data) {
    struct team_call *call = data;
    if (perf_stop_section(call->id) != 0)
        atomic_store(&call->result, -1);
}

static int on_team(void (*member)(void *), int id) {
    struct team_call call = {id, 0};
    if (!valid(id))
        return ph_misuse(PH_BAD_ID, id);
    return ph_openmp_on_team(member, &call) ? atomic_load(&call.result) : ph_misuse(PH_NO_TEAM, id);
}

int perf_start_team_section(int id) {
    return on_team(start_team_member, id);
}

int perf_stop_team_section(int id) {
    return on_team(stop_team_member, id);
}
