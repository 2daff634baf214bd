// The team calls: from serial code, start or stop a section on every thread of the OpenMP team.
#include "session.h"

struct team_call {
    int id;
    atomic_int result, members;
    atomic_bool opened_counters;
};

// The caller's open call of a section, if it has one. The caller must then call ph_leave.
static struct ph_path *enter_open_call(int id) {
    struct ph_thread *thread = ph_enter(false);
    return thread ? ph_open_call(thread->innermost, ph_section(id)) : NULL;
}

static void start_member(void *data) {
    struct team_call *call = data;
    ph_self.in_team_call = false;
    if (!ph_self.thread) {
        call->opened_counters = true;
        ph_attach(true);
    }
    call->members++;
    ph_openmp_barrier(); // No thread starts while another is still opening its counters.
    if (ph_start_slowly(call->id, true) != 0)
        call->result = -1;
}

// A worker that the runtime has made since the start has nothing to stop. The probe shows its work.
static void stop_member(void *data) {
    struct team_call *call = data;
    ph_self.in_team_call = false;
    bool is_open = enter_open_call(call->id);
    ph_leave(0);
    call->members += is_open;
    if (is_open && ph_stop_slowly(call->id) != 0)
        call->result = -1;
}

// After omp_set_num_threads, some of the workers that started the section are not in the team.
static void stop_absent_members(int id) {
    ph_lock();
    bool paused = ph_threads_pause(false);
    for (struct ph_thread *thread = ph_phase.threads; thread && paused; thread = thread->next) {
        struct ph_path *path = ph_open_call(thread->innermost, ph_section(id));
        if (path && path->call.by_team && thread->owner && thread->slot != 0)
            ph_stop_for(thread, path);
    }
    ph_threads_resume();
    ph_unlock();
}

static bool on_team(void (*member)(void *), struct team_call *call) {
    ph_self.in_team_call = true;
    bool ran = ph_openmp_on_team(member, call);
    ph_self.in_team_call = false;
    if (!ran)
        call->result = ph_say_later(PH_NO_TEAM, call->id);
    return ran;
}

int perf_start_team_section(int id) {
    if (PH_LOAD(ph_self.busy) || !ph_section(id))
        return ph_section(id) ? ph_say_later(PH_IN_HANDLER, id) : ph_bad_id(id);
    if (!ph_self.thread && !ph_attach(true))
        return -1;
    struct team_call call = {.id = id};
    uint64_t began = ph_ticks();
    struct ph_path *path = on_team(start_member, &call) ? enter_open_call(id) : NULL;
    if (path) {
        path->call.members = call.members;
        path->call.process_cpu_began = ph_clock(CLOCK_PROCESS_CPUTIME_ID);
        path->team_ticks += call.opened_counters ? 0 : ph_ticks() - began;
    }
    return ph_leave(call.result);
}

int perf_stop_team_section(int id) {
    if (PH_LOAD(ph_self.busy) || !ph_section(id))
        return ph_section(id) ? ph_say_later(PH_IN_HANDLER, id) : ph_bad_id(id);
    struct team_call call = {.id = id};
    uint64_t began = ph_ticks(), process_cpu = ph_clock(CLOCK_PROCESS_CPUTIME_ID);
    struct ph_path *path = enter_open_call(id);
    if (!path && !ph_in_parallel())
        return ph_stop_slowly(id);
    const struct ph_thread *thread = ph_self.thread;
    struct ph_call started = path ? path->call : (struct ph_call){0};
    bool probed = started.probed && started.by_team && !started.unrecorded;
    ph_leave(0);
    if (!on_team(stop_member, &call))
        return -1;
    if (probed && call.members < started.members)
        stop_absent_members(id);
    if (probed && ph_enter(false) == thread) {
        uint64_t counted_cpu = atomic_exchange(&path->section->counted_cpu_ns, 0);
        path->other_cpu_ns += (int64_t)(process_cpu - started.process_cpu_began - counted_cpu);
        path->probed_ticks = path->ticks;
        path->team_ticks += ph_ticks() - began;
    }
    return ph_leave(call.result);
}
