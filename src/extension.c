// The core's side of extension.h.
#include "session.h"

static void before_exit(void) {
    sigset_t all;
    sigfillset(&all);
    if (ph_phase.pid == getpid())
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    ph_write_before_dying(PH_ORDERLY_END);
}

static void expect_exit(void) {
    ph_phase.exit_expected = true;
}

static void attach(void (*write_lines)(void)) {
    expect_exit();
    ph_phase.write_extension_lines = write_lines;
    if (ph_phase.state == PH_FINALIZED) // A library has already had a phase of its own.
        ph_phase.state = PH_UNUSED;
}

static void message(const char *code, const char *text) {
    ph_lock();
    ph_say_as(code, "%s", text);
    ph_unlock();
}

static bool is_recording(void) {
    return ph_phase.state != PH_FINALIZED && !ph_self.in_team_call;
}

static void add_call(int id, uint64_t ticks) {
    struct ph_section *section = ph_section(id);
    struct ph_thread *thread = section && !PH_LOAD(ph_self.busy) ? ph_enter(true) : NULL;
    if (!thread)
        return;
    struct ph_path *path = ph_path_to(thread, section);
    if (path) {
        PH_STORE(path->began, ph_ticks());
        path->first = path->calls ? path->first : path->began - ticks;
        ph_add_time(path, ticks);
    }
    ph_leave(0);
}

static void add_total(enum ph_total total, uint64_t amount) {
    struct ph_thread *thread = PH_LOAD(ph_self.busy) ? NULL : ph_enter(false);
    if (thread) {
        thread->innermost->totals[total] += amount;
        ph_leave(0);
    }
}

static bool is_background(void) {
    return ph_self.context != &ph_serial;
}

static void set_background(bool background) {
    ph_self.is_worker = true; // Perhaps of a second runtime, which the core does not ask.
    ph_self.context = background ? &ph_no_context : &ph_serial;
}

// clang-format off
const struct ph_extension perf_extension_2 = {
    ph_finalize, before_exit, expect_exit, ph_after_sigaction, attach, ph_log_line, message,
    is_recording, ph_section_id, perf_start_section, perf_stop_section, add_call, add_total,
    is_background, set_background, ph_count_whole_thread, ph_leave_out_counts, ph_openmp_find};
