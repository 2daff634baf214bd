#include "session.h"

#include "clock.h"
#include "launcher.h"
#include "openmp.h"
#include "output.h"
#include "uncore.h"

#include <stdlib.h>
#include <string.h>

static const char *requested_events(void) {
    const char *list = getenv("PERF_EVENTS");
    if (!list && (list = getenv("PAPI_EVENTS")))
        ph_note(PH_PAPI_EVENTS, "Using PAPI_EVENTS because PERF_EVENTS is unset. Rename it.");
    return list && list[strspn(list, ", \t\r\n")] ? list : NULL;
}

void ph_session_begin(struct ph_session *session) {
    ph_clock_calibrate();
    const char *list = requested_events();
    session->requested = list;
    session->rank = ph_rank();
    session->team_size = ph_openmp_team_size();
    session->wait_policy = ph_openmp_wait_policy();
    session->read_path = NULL;
    session->pair_ns = 0;
    gethostname(session->host, sizeof session->host - 1);
    ph_output_locate(session);
    ph_cpu_identify(&session->cpu);
    ph_events_parse(&session->events, list ? list : "cycles,instructions", &session->cpu);
    session->uncore = ph_uncore_open(&session->events);
}

struct ph_thread *ph_session_join(struct ph_session *session, int number) {
    struct ph_group group;
    struct ph_verdict shortfall = {0};
    bool first = !session->read_path;
    ph_group_open(&group, &session->events, &session->cpu, first ? NULL : &shortfall);
    if (first)
        session->read_path = group.user.count ? "user" : group.count ? "syscall" : "none";
    // How many descriptors are needed is known only at the end.
    if (shortfall.problem && shortfall.problem != PH_DESCRIPTORS)
        ph_note(shortfall.problem, "Some threads count fewer events. %s", shortfall.reason);

    struct ph_thread *thread = ph_threads_add(&session->threads, &group, number);
    if (!thread) {
        ph_note(PH_NO_MEMORY, "Out of memory: some threads are not measured. Leave them 64 KiB.");
        return NULL;
    }
    thread->shortfall = shortfall.problem;
    atomic_store(&thread->mode, session->uncore    ? PH_WITH_UNCORE
                                : group.user.count ? PH_USER_READS
                                : group.count      ? PH_SYSCALL
                                                   : PH_TIME_ONLY);
    return thread;
}

static void note_shortages(const struct ph_session *session) {
    bool descriptors = false, locked_memory = false;
    int threads = session->threads.most_live, events = 0;
    for (int i = 0; i < session->threads.count; i++) {
        const struct ph_thread *thread = session->threads.all[i];
        descriptors |= thread->shortfall == PH_DESCRIPTORS;
        locked_memory |= thread->group.map_failed;
        events = thread->group.count > events ? thread->group.count : events;
    }
    long needed = (long)threads * events;
    if (descriptors)
        ph_note(PH_DESCRIPTORS,
                "Some threads count fewer events: %d threads x %d events need %ld file "
                "descriptors beside the program's own. Raise the limit with `ulimit -n %ld`.",
                threads, events, needed, ph_descriptor_limit_for(needed));
    if (locked_memory)
        ph_note(PH_LOCKED_MEMORY,
                "Some threads read their counters by system call, which is as exact but slower: "
                "%d threads x %d events need a locked page each. Run `ulimit -l %ld`.",
                threads, events, needed * sysconf(_SC_PAGESIZE) / 1024);
}

void ph_session_end(struct ph_session *session, const struct ph_thread *caller) {
    ph_threads_retire(&session->threads, caller, session->team_size);
    note_shortages(session);
    ph_clock_calibrate();
    ph_output_write(session);
    ph_notes_forget();
    ph_uncore_close();
    ph_threads_release(&session->threads);
}
