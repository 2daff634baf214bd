#include "session.h"

#include "door.h"
#include "log.h"
#include "perf_helper.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

_Thread_local struct ph_owner ph_self;
static _Atomic enum { UNUSED, RUNNING, FINALIZED } state;
static struct ph_phase phase;
static pthread_key_t thread_end;
static bool reads_host;
static atomic_bool exit_expected;
static int live_threads, most_live_threads;

static const char *setting(const char *variable) {
    const char *value = getenv(variable);
    return value ? value : "";
}

// Threads. The static functions that do not take ph_lock are called with it held.

// Takes the rows from their owner, and waits until it has left start or stop. A signal handler
// can keep it there for ever, and then the innermost call may be half added.
static bool take(struct ph_thread *thread) {
    thread->owner->thread = NULL;
    for (int waited_ms = 0; thread->owner->busy; waited_ms++) {
        if (thread->owner == &ph_self || waited_ms == 500)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return true;
}

// Stops all measuring. Rows whose owner is stuck lose their counts if this is `for_good`.
static bool pause_threads(bool for_good) {
    bool all_idle = true;
    for (struct ph_thread *thread = phase.threads; thread; thread = thread->next)
        if (thread->owner)
            thread->owner->thread = NULL;
    for (struct ph_thread *thread = phase.threads; thread; thread = thread->next) {
        if (!thread->owner || take(thread))
            continue;
        all_idle = false;
        if (for_good)
            thread->innermost->gap = PH_INTERRUPTED;
    }
    return all_idle;
}

static void release(struct ph_thread *thread) {
    ph_paths_leave(thread);
    ph_group_close(&thread->group, false);
    thread->owner->thread = NULL;
    thread->owner = NULL;
    live_threads--;
}

static void on_thread_end(void *unused) {
    (void)unused;
    ph_lock();
    struct ph_thread *thread = ph_self.thread;
    char load[128];
    if (thread && ph_read_line(load, sizeof load, "/proc/loadavg") && strchr(load, ' '))
        thread->last_pid = strtol(strrchr(load, ' '), NULL, 10);
    if (thread)
        release(thread);
    ph_unlock();
}

// A runtime ends workers and starts new ones for the same places, and the old one may linger.
static bool vacate(struct ph_thread *holder) {
    if (!holder->owner)
        return true;
    bool idle = holder->place > 0 && take(holder);
    for (struct ph_path *open = idle ? holder->innermost : NULL; open; open = open->outer)
        idle = idle && (open->call.by_team || !open->outer);
    holder->owner->thread = holder;
    if (idle) {
        holder->owner->displaced = true;
        release(holder);
    }
    return idle;
}

// The rows that the caller can continue: those of its place, or for a thread without one the least
// used of those whose thread had ended before the caller was made. Thread ids tell that order.
static struct ph_thread *find_rows(long *place) {
    enum { RECENT_PIDS = 4096 };
    struct ph_thread *found = NULL;
    for (struct ph_thread *each = phase.threads; each && *place >= 0; each = each->next) {
        if (each->place == *place && vacate(each))
            return each;
        if (each->place == *place)
            *place = -1;
    }
    long own_id = syscall(SYS_gettid);
    for (struct ph_thread *each = phase.threads; each && *place < 0; each = each->next) {
        bool met = own_id <= each->last_pid && own_id > each->last_pid - RECENT_PIDS;
        if (each->place < 0 && !each->owner && !met && (!found || each->uses < found->uses))
            found = each;
    }
    return found;
}

// In turn, but each round starts one set further on, so that no pattern in the work, the NUMA
// nodes or the ranks keeps meeting the same set.
static int deal_set(long place) {
    long sets = phase.events.sets, rank = phase.launch.rank < 0 ? 0 : phase.launch.rank;
    long turn = place >= 0 && place < PH_NESTED_PLACES ? place : live_threads;
    long team_size = ph_has_openmp() ? phase.team_size : 1;
    if (team_size >= sets)
        return (int)((turn + turn / sets + rank + rank / sets) % sets);
    // Small teams share a round, and in each another thread takes the first turn.
    turn = rank * team_size + (turn < team_size ? (turn + rank) % team_size : turn);
    return (int)((turn + turn / sets) % sets);
}

static struct ph_thread *add_rows(long place, int set, int events) {
    struct ph_arena memory = {0};
    struct ph_thread *thread = ph_allocate(&memory, sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (struct ph_thread){.place = place, .event_pairs = (events + 1) / 2, .memory = memory};
    ph_paths_reset(thread); // The first chunk has room for this.
    unsigned node;
    thread->node = syscall(SYS_getcpu, NULL, &node, NULL) == 0 ? (int)node : -1;
    thread->set = set;
    thread->reads_host = reads_host;
    struct ph_thread **link = &phase.threads;
    while (*link && (unsigned long)(*link)->place <= (unsigned long)place)
        link = &(*link)->next;
    thread->next = *link;
    return *link = thread;
}

static void join(long place) {
    place = ph_self.displaced ? -1 : place;
    struct ph_thread *thread = find_rows(&place);
    int set = thread ? thread->set : deal_set(place);
    struct ph_group group;
    struct ph_verdict shortfall = {0};
    // The first thread tries every set, and so learns what this machine refuses.
    for (int other = 0; !phase.threads && phase.events.sets > 1 && other < phase.events.sets;
         other++) {
        ph_group_open(&group, &phase.events, other, &phase.cpu, NULL);
        ph_group_close(&group, false);
    }
    ph_group_open(&group, &phase.events, set, &phase.cpu, phase.threads ? &shortfall : NULL);
    if (!phase.threads)
        phase.read_path = group.first_routine ? "user" : group.count ? "syscall" : "none";
    // How many descriptors are needed is known only at the end.
    if (shortfall.problem && shortfall.problem != PH_NO_DESCRIPTOR)
        ph_note_as(shortfall.problem, PH_FEWER_EVENTS, shortfall.reason);

    if (!thread)
        thread = add_rows(place, set, group.count);
    else if (thread->group.count != group.count ||
             memcmp(thread->group.members, group.members, group.count) != 0)
        thread = add_rows(-1, set, group.count);
    if (!thread) {
        ph_group_close(&group, false);
        ph_note(PH_NO_MEMORY);
        return;
    }
    thread->group = group;
    thread->shortfall = shortfall.problem;
    thread->uses++;
    thread->owner = &ph_self;
    pthread_getcpuclockid(pthread_self(), &thread->cpu_clock);
    pthread_setspecific(thread_end, thread);
    ph_self.thread = thread;
    if (++live_threads > most_live_threads)
        most_live_threads = live_threads;
}

// Signals that end the process. Only those left at their default are taken.

static const int fatal_signals[] = {SIGTERM, SIGINT, SIGHUP, SIGXCPU, SIGABRT};
static atomic_int deferred_signal;

// Start and stop cannot be read half done, so the signal is sent again when they have returned.
static bool defer(int signal) {
    struct sigevent again = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal};
    struct itimerspec soon = {.it_value.tv_nsec = 1000000};
    static atomic_int attempts; // Launchers repeat signals, and a handler may never return to us.
    int timer;
    if (!ph_self.busy || signal == SIGABRT || ++attempts > 8 ||
        syscall(SYS_timer_create, CLOCK_MONOTONIC, &again, &timer) != 0)
        return false;
    deferred_signal = signal;
    ph_self.thread = NULL; // Its next call will not wait for the timer.
    return syscall(SYS_timer_settime, timer, 0, &soon, NULL) == 0;
}

static void on_fatal_signal(int number) {
    static atomic_flag dying = ATOMIC_FLAG_INIT;
    struct sigaction current;
    sigaction(number, NULL, &current);
    // A later handler that passes the signal on to this one has taken charge of it.
    if ((current.sa_handler != on_fatal_signal && current.sa_handler != SIG_DFL) || defer(number))
        return;
    while (atomic_flag_test_and_set(&dying))
        pause();
    if (ph_lock_for_good() && state == RUNNING && phase.pid == getpid()) {
        pause_threads(true);
        ph_log_write(&phase, number);
    }
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

static void swap_handlers(void (*from)(int), void (*to)(int)) {
    // Process 1 ignores these by default. Open MPI takes SIGABRT only if it finds it untaken.
    for (size_t i = 0; i < PH_COUNT(fatal_signals) && getpid() != 1; i++) {
        struct sigaction found, wanted = {.sa_handler = to, .sa_flags = SA_RESTART};
        sigfillset(&wanted.sa_mask);
        sigaction(fatal_signals[i], NULL, &found);
        if (found.sa_handler == from &&
            !(fatal_signals[i] == SIGABRT && getenv("OMPI_COMM_WORLD_RANK")))
            sigaction(fatal_signals[i], &wanted, NULL);
    }
}

// PERF_FLUSH: a thread of our own keeps a snapshot.

static struct {
    atomic_bool running;
    pthread_t thread;
    sem_t stop;
    double seconds;
} flusher;

static void save_snapshot(void) {
    char draft[PATH_MAX + sizeof ".new"];
    snprintf(draft, sizeof draft, "%s.new", phase.snapshot);
    ph_lock();
    struct ph_text block = {0};
    if (state == RUNNING && pause_threads(false))
        block = ph_log_block(&phase, PH_SNAPSHOT);
    for (struct ph_thread *thread = phase.threads; thread && !deferred_signal;
         thread = thread->next)
        if (thread->owner)
            thread->owner->thread = thread;
    ph_unlock();
    if (!block.data)
        return;
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int error = ph_log_save(fd < 0 ? fd : ph_descriptor_hide(fd), &block);
    ph_text_free(&block);
    if (!error && rename(draft, phase.snapshot) == 0)
        return;
    ph_lock();
    ph_note(PH_NO_SNAPSHOT, phase.snapshot, strerror(error ? error : errno));
    ph_unlock();
    unlink(draft);
}

// After pthread_exit in main, this thread must not be the one that keeps the process alive.
// An ended main thread is still listed, but has no program.
static bool is_last_thread(void) {
    enum { DOTS = 2, MAIN_AND_THIS = 2 };
    struct stat tasks;
    char program;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == DOTS + MAIN_AND_THIS &&
           readlink("/proc/self/exe", &program, 1) < 0 && errno == ENOENT;
}

// A young job gets snapshots more often, so that one setting serves short and long ones.
static void *keep_flushing(void *unused) {
    uint64_t interval = (uint64_t)(flusher.seconds * PH_SECOND);
    uint64_t began = ph_clock(CLOCK_MONOTONIC), saved = began;
    while (!is_last_thread()) {
        uint64_t now = ph_clock(CLOCK_MONOTONIC);
        uint64_t due = saved + MIN(interval, MAX(PH_SECOND, saved - began) / 4);
        uint64_t wake = ph_clock(CLOCK_REALTIME) + (due > now ? MIN(due - now, PH_SECOND) : 0);
        struct timespec deadline = {(time_t)(wake / PH_SECOND), (long)(wake % PH_SECOND)};
        if (sem_timedwait(&flusher.stop, &deadline) == 0)
            break;
        if (ph_clock(CLOCK_MONOTONIC) >= due) {
            saved = ph_clock(CLOCK_MONOTONIC);
            save_snapshot();
        }
    }
    return unused;
}

// Under the lock, so the thread starts with every signal blocked.
static void start_flushing(void) {
    const char *interval = setting("PERF_FLUSH");
    if (!*interval) {
        *phase.snapshot = '\0'; // Spares the file system an unlink.
        return;
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    char *end;
    flusher.seconds = strtod_l(interval, &end, plain);
    freelocale(plain);
    if (end[strspn(end, " \t\r\n")] || !(flusher.seconds >= 0 && flusher.seconds < 1e9)) {
        ph_note(PH_BAD_FLUSH);
    } else if (flusher.seconds > 0) {
        sem_init(&flusher.stop, 0, 0);
        int error = pthread_create(&flusher.thread, NULL, keep_flushing, NULL);
        flusher.running = !error;
        if (error)
            ph_note(PH_NO_SNAPSHOT, phase.snapshot, strerror(error));
    }
}

// Phases.

// Leaves nothing that calls into the library, which may be part of a plugin that is unloaded.
static void dismantle(bool forked, bool all_idle) {
    for (struct ph_thread *thread = phase.threads, *next; thread && all_idle; thread = next) {
        next = thread->next;
        ph_group_close(&thread->group, forked);
        if (!forked) // A child's paths continue its parent's.
            ph_arena_free(thread->memory);
    }
    for (struct ph_section *section = ph_sections; section; section = section->next) {
        section->host = NULL;
        section->dropped = false;
    }
    if (all_idle)
        ph_host_close();
    phase.threads = NULL;
    live_threads = most_live_threads = 0;
    pthread_key_delete(thread_end);
    swap_handlers(on_fatal_signal, SIG_DFL);
    ph_notes_forget();
}

static void start_clocks(void) {
    phase.began_ns = ph_clock(CLOCK_REALTIME);
    phase.began_cpu_ns = ph_clock(CLOCK_PROCESS_CPUTIME_ID);
    phase.began_ticks = ph_ticks();
}

static void identify_process(void) {
    start_clocks();
    phase.pid = getpid();
    gethostname(phase.host, HOST_NAME_MAX);
    uint32_t where = ph_crc32(phase.host, strlen(phase.host)) + (uint32_t)phase.pid;
    phase.process = phase.began_ns ^ (uint64_t)ph_crc32(&where, sizeof where) << 32;
    phase.number = 0;
}

// The child starts afresh, and logs only what it measures itself.
static void after_fork_in_child(void) {
    if (state == RUNNING) {
        dismantle(true, true);
        state = UNUSED;
    }
    ph_self.thread = NULL;
    ph_self.displaced = false;
    flusher.running = false;
    identify_process();
    ph_unlock();
}

static void note_shortages(void) {
    bool descriptors = false, locked_memory = false;
    int events = 0;
    for (const struct ph_thread *thread = phase.threads; thread; thread = thread->next) {
        descriptors |= thread->shortfall == PH_NO_DESCRIPTOR;
        locked_memory |= thread->group.map_failed;
        events = thread->group.count > events ? thread->group.count : events;
    }
    long needed = (long)most_live_threads * events;
    if (descriptors)
        ph_note(PH_DESCRIPTORS, most_live_threads, events, needed,
                ph_descriptor_limit_for(needed, 0));
    if (locked_memory)
        ph_note(PH_LOCKED_MEMORY, most_live_threads, events, needed * sysconf(_SC_PAGESIZE) / 1024);
}

static void finalize(bool at_exit) {
    if (deferred_signal)
        raise(deferred_signal);
    if (atomic_exchange(&flusher.running, false) && sem_post(&flusher.stop) == 0)
        pthread_join(flusher.thread, NULL);
    fflush(stdout); // The program's lines first, and whole.
    ph_lock();
    if (state == RUNNING) {
        if (at_exit && !exit_expected)
            ph_note(PH_NO_FINALIZE);
        bool all_idle = pause_threads(true);
        note_shortages();
        ph_log_write(&phase, PH_ORDERLY_END);
        dismantle(false, all_idle);
        ph_serial = NULL;
        state = FINALIZED;
    }
    ph_unlock();
}

static void finalize_at_exit(void) {
    finalize(true);
}

static void prepare_once(void) {
    ph_sections_prepare();
    identify_process();
    phase.first_process = phase.process;
    phase.first_pid = phase.pid;
    pthread_atfork(ph_lock, ph_unlock, after_fork_in_child);
}

__attribute__((constructor)) void ph_prepare(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_once);
}

// Returns whether the user chose the events.
static bool read_environment(void) {
    const char *list = getenv("PERF_EVENTS"), *policy = setting("OMP_WAIT_POLICY");
    if (!list && (list = getenv("PAPI_EVENTS")))
        ph_note(PH_PAPI_EVENTS);
    bool chosen = list && list[strspn(list, ",; \t\r\n")];
    snprintf(phase.run, sizeof phase.run, "%s", setting("PERF_RUN"));
    snprintf(phase.pass, sizeof phase.pass, "%s", setting("PERF_PASS"));
    phase.wait_policy = ph_same_name(policy, "active")    ? "active"
                        : ph_same_name(policy, "passive") ? "passive"
                                                          : "default";
    // Not omp_get_max_threads, which makes LLVM's runtime bind the caller before the program does.
    long size = strtol(setting("OMP_NUM_THREADS"), NULL, 10);
    cpu_set_t allowed;
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    phase.team_size = size > 0 && size < PH_NESTED_PLACES ? (int)size : cpus;
    phase.launch = ph_launch();
    ph_log_locate(&phase);
    ph_cpu_identify(&phase.cpu);
    ph_events_parse(&phase.events, chosen ? list : "cycles,instructions", &phase.cpu);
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
        fastest = ticks < fastest ? ticks : fastest;
    }
    phase.pair_ns = (long)(fastest * PH_SECOND / ph_ticks_per_second() / PAIRS);
    ph_paths_reset(ph_self.thread);
    ph_section(0)->host = NULL;
}

static void begin(long place) {
    static bool exit_is_watched;
    if (pthread_key_create(&thread_end, on_thread_end) != 0)
        return;
    if (!exit_is_watched)
        exit_is_watched = atexit(finalize_at_exit) == 0;
    bool chosen = read_environment();
    reads_host = ph_host_open(&phase.events);
    join(place);
    if (chosen && !ph_events_note_refused(&phase.events) &&
        strcmp(setting("PERF_STRICT"), "1") == 0) {
        ph_note(PH_STRICT);
        ph_unlock();
        exit(EXIT_FAILURE);
    }
    state = RUNNING;
    if (ph_self.thread)
        measure_empty_pair();
    swap_handlers(SIG_DFL, on_fatal_signal);
    start_flushing();
    // With no calls of its own, the program is measured from when it loaded the library.
    if (phase.number++ > 0 || !exit_expected)
        start_clocks();
}

bool ph_attach(bool starting) {
    if (deferred_signal)
        raise(deferred_signal);
    ph_prepare();
    long place = starting ? ph_openmp_place(syscall(SYS_gettid) == getpid() ? 0 : -1) : -1;
    ph_lock();
    if (state == FINALIZED)
        ph_note(PH_AFTER_FINALIZE);
    else if (starting && state == UNUSED)
        begin(place);
    else if (starting && !ph_self.thread)
        join(place);
    bool attached = ph_self.thread;
    ph_unlock();
    return attached;
}

int perf_initialize(void) {
    ph_prepare();
    long place = ph_openmp_place(0);
    ph_lock();
    if (state != RUNNING)
        begin(place);
    int result = state == RUNNING ? 0 : -1;
    ph_unlock();
    return result;
}

void perf_finalize(void) {
    // A rank that has marked nothing, such as a master, must not pass for one that was lost.
    if (state == UNUSED && phase.process == phase.first_process && ph_launch().rank >= 0)
        perf_initialize();
    finalize(false);
}

void perf_door_expect_exit(void) {
    exit_expected = true;
}

void perf_door_before_immediate_exit(void) {
    if (state != RUNNING || phase.pid != getpid()) // A child of vfork shares our memory.
        return;
    ph_lock();
    if (state == RUNNING) {
        pause_threads(true);
        ph_log_write(&phase, PH_ORDERLY_END);
        state = FINALIZED;
    }
    ph_unlock();
}

bool perf_door_finalized(void) {
    return state == FINALIZED;
}
