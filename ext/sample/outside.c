// The counts of a thread outside all its sections: serial code, and the threads of a library.
// A thread's counters always run, so these are their totals less the counts of its outermost calls.
#include "sample.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/ioctl.h>

enum {
    MOST_THREADS = 257,
    NOTABLE_THREAD = 100, // A library's thread gets a row from this part of the wall time.
    NOTABLE_POLLING = 20, // MPI's polling is declared from this part of the serial time.
    NAME_SIZE = 128,
    // The library's ids for the names of the two rows.
    SERIAL_ID = 400578771,
    OTHER_ID = 913417597,
};

static struct whole_thread {
    const struct ph_thread *thread;
    bool is_running, has_gap;
    clockid_t cpu_clock;
    uint64_t cpu_began, cpu_ns, counts[PH_GROUP_EVENTS];
} threads[MOST_THREADS];
static int thread_count;
static _Thread_local bool is_joining __attribute__((tls_model("initial-exec")));

void ph_count_whole_thread(void) {
    is_joining = true;
    ph_attach_new_thread();
    is_joining = false;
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
    pthread_getcpuclockid(pthread_self(), &whole->cpu_clock);
    whole->cpu_began = ph_clock(whole->cpu_clock);
    whole->is_running = true;
}

// Adds what the thread's group has counted since it was opened.
static void add_totals(struct whole_thread *whole, const struct ph_thread_summary *summary) {
    struct {
        uint64_t members, enabled, running, counts[PH_GROUP_EVENTS];
    } group = {0};
    uint64_t id = 0, cpu_ns = ph_clock(whole->cpu_clock) - whole->cpu_began;
    if (summary->events && ioctl(summary->fd, PERF_EVENT_IOC_ID, &id) == 0 && id == summary->id) {
        long bytes = syscall(SYS_read, summary->fd, &group, sizeof group);
        ph_own_bytes_read += bytes > 0 ? bytes : 0;
    }
    // A group that lost its counters for a while was not enabled for all of the thread's time.
    whole->has_gap |= !group.members || group.running != group.enabled ||
                      group.running + PH_SECOND / 1000 < cpu_ns - cpu_ns / 20;
    whole->cpu_ns += cpu_ns;
    for (int i = 0; i < summary->events; i++)
        whole->counts[i] += group.counts[i];
}

void ph_outside_remove_thread(const struct ph_thread *thread) {
    struct whole_thread *whole = find(thread);
    if (whole && whole->is_running) {
        struct ph_thread_summary summary = ph_summarize_thread(thread);
        add_totals(whole, &summary);
        whole->is_running = false;
    }
}

// Only by registers, since a system call on each side would slow a short MPI call.
void ph_leave_out_counts(bool leaving_out) {
    const struct ph_thread *serial = thread_count ? threads[0].thread : NULL;
    const uint64_t *counts = serial ? ph_read_outermost(serial, &threads[0].has_gap) : NULL;
    for (int i = 0; counts && i < PH_GROUP_EVENTS; i++)
        threads[0].counts[i] += leaving_out ? counts[i] : -counts[i];
}

static void write_row(const struct whole_thread *whole, const struct ph_thread_summary *summary,
                      uint64_t ns) {
    static char list[PH_GROUP_EVENTS * (NAME_SIZE + PH_NUMBER_SIZE + 1)];
    char *end = list;
    for (int i = 0; !whole->has_gap && !summary->has_gap && i < summary->events; i++) {
        if (summary->names[i]) {
            end = stpcpy(stpcpy(stpcpy(end, ";"), summary->names[i]), ":");
            end = ph_put_number(end, whole->counts[i] - summary->counts[i], 10);
        }
    }
#define ROW                                                                                        \
    "section=%d thread=%d calls=1 seconds=%lu.%09lu kind=%s node=%d self=all path=%d name=%s"
    const char *format = end == list         ? ROW " gap=time-only"
                         : summary->set >= 0 ? ROW " counts=%s set=%d"
                                             : ROW " counts=%s";
    bool is_serial = summary->number == 0;
    int id = is_serial ? SERIAL_ID : OTHER_ID;
    perf_extension_2.log_line(format, id, summary->number, ns / PH_SECOND, ns % PH_SECOND,
                              is_serial ? "serial" : "other", summary->node, id,
                              is_serial ? "serial (outside all sections)"
                                        : "other threads (their CPU time)",
                              list + 1, summary->set);
}

static uint64_t in_nanoseconds(uint64_t ticks) {
    return (uint64_t)((double)ticks * PH_SECOND / (double)ph_ticks_per_second());
}

void ph_outside_write(uint64_t wall_ticks) {
    for (int i = 0; i < thread_count; i++) {
        struct whole_thread whole = threads[i];
        struct ph_thread_summary summary = ph_summarize_thread(whole.thread);
        if (whole.is_running)
            add_totals(&whole, &summary);
        uint64_t inside = 0;
        for (int kind = PH_MARKED; kind <= PH_MEASURING; kind++)
            inside += summary.ticks[kind];
        uint64_t serial = wall_ticks > inside ? wall_ticks - inside : 0;
        if (summary.number == 0)
            write_row(&whole, &summary, in_nanoseconds(serial));
        else if (!inside && whole.cpu_ns * NOTABLE_THREAD >= in_nanoseconds(wall_ticks))
            write_row(&whole, &summary, whole.cpu_ns);
        if (summary.number == 0 && !summary.reads_registers &&
            summary.ticks[PH_MPI] * NOTABLE_POLLING > serial)
            perf_extension_2.log_line("auto=1 polling=1");
    }
}

void ph_outside_end(void) {
    thread_count = 0;
}
