// The life of a phase: perf_initialize, perf_finalize, exit and fork.
#include "session.h"

struct ph_phase ph_phase;
static int open_initializations; // A library may initialize and finalize inside its caller's phase.
static bool finalize_was_called;

const char *ph_setting(const char *variable) {
    const char *value = getenv(variable);
    return value ? value : "";
}

static void start_clocks(void) {
    ph_phase.usage_before = ph_usage();
    ph_phase.began_ns = ph_clock(CLOCK_REALTIME);
    ph_phase.began_ticks = ph_ticks();
}

static void identify_process(void) {
    start_clocks();
    ph_phase.pid = getpid();
    gethostname(ph_phase.host, HOST_NAME_MAX);
    uint32_t where = ph_crc32(ph_phase.host, strlen(ph_phase.host)) + (uint32_t)ph_phase.pid;
    ph_phase.process = ph_phase.began_ns ^ (uint64_t)ph_crc32(&where, sizeof where) << 32;
    ph_phase.number = 0;
}

// Leaves nothing that calls into the library, which may be part of a plugin that is unloaded.
static void end_phase(bool forked, bool all_paused) {
    ph_threads_end(forked, all_paused);
    if (all_paused)
        ph_host_close();
    for (struct ph_section *section = ph_sections; section; section = section->next) {
        section->host = NULL;
        section->dropped = false;
    }
    for (struct ph_sent_message *message = ph_sent_messages; message; message = message->next)
        message->logged = true;
    for (int message = 0; message < PH_MESSAGES; message++)
        ph_unsent_messages[message] = 0;
    ph_signals_catch(false);
    ph_sampler_end(forked);
    ph_phase.state = forked ? PH_UNUSED : PH_FINALIZED;
}

// The child starts afresh, and logs only what it measures itself.
static void after_fork_in_child(void) {
    if (ph_phase.state == PH_RUNNING)
        end_phase(true, true);
    ph_self.thread = NULL;
    ph_self.displaced = ph_self.is_worker = false;
    ph_snapshots_stop(true);
    identify_process();
    ph_unlock();
}

static void prepare_once(void) {
    int saved = errno;
    ph_sections_prepare();
    identify_process();
    ph_phase.first_process = ph_phase.process;
    ph_phase.first_pid = ph_phase.pid;
    pthread_atfork(ph_lock, ph_unlock, after_fork_in_child);
    errno = saved;
}

__attribute__((constructor)) void ph_prepare(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_once);
}

void ph_finalize(void) {
    if (ph_deferred_signal)
        raise(ph_deferred_signal);
    ph_snapshots_stop(false);
    fflush(stdout); // The program's lines first, and whole.
    ph_lock();
    if (ph_phase.state == PH_RUNNING) {
        if (!finalize_was_called && !ph_phase.exit_expected)
            ph_say(PH_NO_FINALIZE);
        bool all_paused = ph_threads_pause(true);
        ph_threads_explain_shortages();
        ph_output_write(PH_ORDERLY_END);
        end_phase(false, all_paused);
        ph_openmp_forget();
        ph_serial = NULL;
    }
    ph_unlock();
}

// The lock stays taken, so that other threads wait until the process is gone.
void ph_write_before_dying(int occasion) {
    // A child of vfork shares our memory.
    if (ph_phase.state != PH_RUNNING || ph_phase.pid != getpid() || !ph_lock_before_dying())
        return;
    ph_phase.dying = true;
    if (ph_phase.state == PH_RUNNING) {
        ph_threads_pause(true);
        ph_output_write(occasion);
    }
    ph_phase.state = PH_FINALIZED;
}

// Returns whether the user chose the events.
static bool read_environment(void) {
    const char *list = getenv("PERF_EVENTS"), *policy = ph_setting("OMP_WAIT_POLICY");
    if (!list && (list = getenv("PAPI_EVENTS")))
        ph_say(PH_PAPI_EVENTS);
    bool chosen = list && list[strspn(list, ",; \t\r\n")];
    snprintf(ph_phase.run, sizeof ph_phase.run, "%s", ph_setting("PERF_RUN"));
    snprintf(ph_phase.pass, sizeof ph_phase.pass, "%s", ph_setting("PERF_PASS"));
    ph_phase.compact = strcmp(ph_setting("PERF_COMPACT"), "1") == 0;
    ph_phase.wait_policy = ph_same_name(policy, "active")    ? "active"
                           : ph_same_name(policy, "passive") ? "passive"
                                                             : "default";
    // Not omp_get_max_threads, which makes LLVM's runtime bind the caller before the program does.
    long size = strtol(ph_setting("OMP_NUM_THREADS"), NULL, 10);
    cpu_set_t allowed;
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    ph_phase.team_size = size > 0 && size < PH_NESTED_SLOTS ? (int)size : cpus;
    ph_phase.launch = ph_launch();
    ph_output_locate();
    ph_cpu_identify(&ph_phase.cpu);
    ph_events_parse(&ph_phase.events, chosen ? list : "cycles,instructions", &ph_phase.cpu);
    return chosen;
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
        fastest = MIN(fastest, ticks);
    }
    ph_phase.pair_ns = (long)(fastest * PH_SECOND / ph_ticks_per_second() / PAIRS);
    ph_paths_reset(ph_self.thread);
    ph_section(0)->host = NULL;
}

static void begin_phase(long slot) {
    static bool exit_is_watched;
    if (!ph_threads_begin())
        return;
    if (!exit_is_watched)
        exit_is_watched = atexit(ph_finalize) == 0;
    bool chosen = read_environment();
    ph_phase.reads_host = ph_host_open(&ph_phase.events);
    ph_thread_join(slot);
    if (chosen && !ph_events_explain_refusals(&ph_phase.events) &&
        strcmp(ph_setting("PERF_STRICT"), "1") == 0) {
        ph_say(PH_STRICT);
        ph_unlock();
        exit(EXIT_FAILURE);
    }
    ph_phase.state = PH_RUNNING;
    open_initializations = 1;
    finalize_was_called = false;
    if (ph_self.thread)
        measure_empty_pair();
    ph_signals_catch(true);
    ph_snapshots_start();
    // With no calls of its own, the program is measured from when it loaded the library.
    if (ph_phase.number++ > 0 || !ph_phase.exit_expected)
        start_clocks();
}

void ph_join_phase(long slot) {
    if (ph_phase.state == PH_UNUSED)
        begin_phase(slot);
    else if (ph_phase.state == PH_RUNNING && !ph_self.thread)
        ph_thread_join(slot);
}

bool ph_attach(bool starting) {
    uint64_t arrived = ph_ticks();
    if (ph_deferred_signal)
        raise(ph_deferred_signal);
    ph_prepare();
    starting = starting && ph_phase.state != PH_FINALIZED;
    long slot = starting ? ph_openmp_slot(syscall(SYS_gettid) == getpid() ? 0 : -1) : -1;
    ph_lock();
    if (ph_phase.state == PH_FINALIZED)
        ph_say(PH_AFTER_FINALIZE);
    else if (ph_self.thread)
        ph_self.paused_ticks += ph_ticks() - arrived;
    else if (starting)
        ph_join_phase(slot);
    bool attached = ph_self.thread;
    ph_unlock();
    return attached;
}

int perf_initialize(void) {
    ph_prepare();
    long slot = ph_openmp_slot(0);
    ph_lock();
    open_initializations++;
    if (ph_phase.state != PH_RUNNING)
        begin_phase(slot);
    int result = ph_phase.state == PH_RUNNING ? 0 : -1;
    ph_unlock();
    return result;
}

void perf_finalize(void) {
    // A rank that has marked nothing, such as a master, still logs, or it would look lost.
    bool is_rank = ph_phase.process == ph_phase.first_process && ph_launch().rank >= 0;
    if (ph_phase.state == PH_UNUSED && is_rank)
        perf_initialize();
    ph_lock();
    finalize_was_called = true;
    bool is_outermost = --open_initializations <= 0 && !ph_phase.write_extension_lines;
    ph_unlock();
    if (is_outermost)
        ph_finalize();
}
