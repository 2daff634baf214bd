// The counts of a thread outside all its sections: serial code, and the threads of a library.
// A thread's counters always run, so these are their totals less the counts of its outermost calls.
#include "sample.h"

enum {
    MOST_THREADS = 257,
    NOTABLE_THREAD = 100, // A library's thread gets a row from this part of the wall time.
    NOTABLE_POLLING = 20, // MPI's polling is declared from this part of the serial time.
    // The library's ids for the names of the two rows.
    SERIAL_ID = 400578771,
    OTHER_ID = 913417597,
};

static struct whole_thread {
    const struct ph_thread *thread;
    bool is_running, has_gap;
    uint64_t cpu_began, cpu_ns, counts[PH_GROUP_EVENTS];
} threads[MOST_THREADS];
static int thread_count;
static _Thread_local bool is_joining __attribute__((tls_model("initial-exec")));

// Not ph_attach, which calls OpenMP: LLVM's runtime would start, and miss what main sets.
void ph_count_whole_thread(void) {
    ph_prepare();
    ph_lock();
    is_joining = true;
    ph_join_phase(syscall(SYS_gettid) == getpid() ? 0 : -1);
    is_joining = false;
    ph_unlock();
}

static struct whole_thread *find(const struct ph_thread *thread) {
    for (int i = 0; i < thread_count; i++)
        if (threads[i].thread == thread)
            return &threads[i];
    return NULL;
}

// A thread may take over the place of one that has ended.
void ph_outside_add_thread(const struct ph_thread *thread) {
    struct whole_thread *whole = is_joining ? find(thread) : NULL;
    if (is_joining && !whole && thread_count < MOST_THREADS)
        *(whole = &threads[thread_count++]) = (struct whole_thread){.thread = thread};
    if (!whole)
        return;
    whole->cpu_began = ph_clock(thread->cpu_clock);
    whole->is_running = true;
}

// Adds what the thread's group has counted since it was opened.
static void add_totals(struct whole_thread *whole) {
    const struct ph_group *group = &whole->thread->group;
    uint64_t values[PH_READ_VALUES + PH_GROUP_EVENTS] = {0};
    uint64_t id = 0, cpu_ns = ph_clock(whole->thread->cpu_clock) - whole->cpu_began;
    if (group->count && ioctl(group->fds[0], PERF_EVENT_IOC_ID, &id) == 0 && id == group->ids[0]) {
        long bytes = ph_read(group->fds[0], values, sizeof values);
        ph_own_bytes_read += MAX(bytes, 0);
    }
    // A group that lost its counters for a while was not enabled for all of the thread's time.
    uint64_t running = values[PH_READ_RUNNING];
    whole->has_gap |= !values[PH_READ_MEMBERS] || running != values[PH_READ_ENABLED] ||
                      running + PH_SECOND / 1000 < cpu_ns - cpu_ns / 20;
    whole->cpu_ns += cpu_ns;
    for (int i = 0; i < group->count; i++)
        whole->counts[i] += values[PH_READ_VALUES + i];
}

void ph_outside_remove_thread(const struct ph_thread *thread) {
    struct whole_thread *whole = find(thread);
    if (whole && whole->is_running) {
        add_totals(whole);
        whole->is_running = false;
    }
}

// Only by registers, since a system call on each side would slow a short MPI call.
void ph_leave_out_counts(bool leaving_out) {
    struct whole_thread *serial = &threads[0];
    struct ph_thread *thread = thread_count ? ph_enter(false) : NULL;
    if (!thread)
        return;
    if (thread == serial->thread && thread->group.first_routine && thread->innermost->depth == 1) {
        bool valid;
        if (!ph_group_read_registers(&thread->group, thread->at_stop) &&
            ph_group_read_slowly(&thread->group, thread->at_stop, &valid) != PH_OK)
            serial->has_gap = true;
        const uint64_t *counts = thread->at_stop + PH_READ_VALUES;
        for (int i = 0; i < PH_GROUP_EVENTS; i++)
            serial->counts[i] += leaving_out ? counts[i] : -counts[i];
    }
    ph_leave(0);
}

struct inside {
    uint64_t ticks, mpi_ticks;
};

// Takes the counts of the thread's outermost calls from its totals, and returns their time.
static struct inside subtract_sections(struct whole_thread *whole) {
    const struct ph_thread *thread = whole->thread;
    struct inside inside = {0};
    whole->has_gap |= thread->innermost->outer != NULL; // An open call has no counts yet.
    for (const struct ph_path *path = thread->paths; path; path = path->next) {
        if (path->depth != 1 || path->outer->outer)
            continue;
        inside.ticks += path->ticks;
        inside.mpi_ticks += path->section->kind == PH_MPI ? path->ticks : 0;
        if (path->section->time_only)
            continue;
        whole->has_gap |= path->gap || path->overlaps;
        for (int i = 0; i < thread->group.count; i++)
            whole->counts[i] -= path->counts[i];
    }
    return inside;
}

static void write_row(const struct whole_thread *whole, uint64_t ns) {
    static char list[PH_GROUP_EVENTS * (PH_NAME_SIZE + PH_NUMBER_SIZE + 1)];
    const struct ph_thread *thread = whole->thread;
    char *end = list;
    for (int i = 0; !whole->has_gap && i < thread->group.count; i++) {
        const char *name = ph_member_name(thread, i);
        if (name) {
            end = stpcpy(stpcpy(stpcpy(end, ";"), name), ":");
            end = ph_put_number(end, whole->counts[i], 10);
        }
    }
#define ROW                                                                                        \
    "section=%d thread=%d calls=1 seconds=%lu.%09lu kind=%s node=%d self=all path=%d name=%s"
    const char *format = end == list                ? ROW " gap=time-only"
                         : ph_phase.events.sets > 1 ? ROW " counts=%s set=%d"
                                                    : ROW " counts=%s";
    bool is_serial = thread->number == 0;
    int id = is_serial ? SERIAL_ID : OTHER_ID;
    ph_log_line(format, id, thread->number, ns / PH_SECOND, ns % PH_SECOND,
                is_serial ? "serial" : "other", thread->node, id,
                is_serial ? "serial (outside all sections)" : "other threads (their CPU time)",
                list + 1, thread->set);
}

static uint64_t in_nanoseconds(uint64_t ticks) {
    return (uint64_t)((double)ticks * PH_SECOND / (double)ph_ticks_per_second());
}

void ph_outside_write(uint64_t wall_ticks) {
    for (int i = 0; i < thread_count; i++) {
        struct whole_thread whole = threads[i];
        if (whole.is_running)
            add_totals(&whole);
        struct inside inside = subtract_sections(&whole);
        uint64_t serial = wall_ticks > inside.ticks ? wall_ticks - inside.ticks : 0;
        bool is_serial = whole.thread->number == 0;
        if (is_serial)
            write_row(&whole, in_nanoseconds(serial));
        else if (!inside.ticks && whole.cpu_ns * NOTABLE_THREAD >= in_nanoseconds(wall_ticks))
            write_row(&whole, whole.cpu_ns);
        if (is_serial && !whole.thread->group.first_routine &&
            inside.mpi_ticks * NOTABLE_POLLING > serial)
            ph_log_line("auto=1 polling=1");
    }
}

void ph_outside_end(void) {
    thread_count = 0;
}
