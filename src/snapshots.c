// PERF_FLUSH: a thread of our own keeps the results so far on disk, for a job that is killed.
#include "session.h"

#include <locale.h>
#include <semaphore.h>

enum {
    RUN_PER_COST = 250, // All snapshots together may take 0.4% of the run so far.
    RANK_NS = 6000000,  // The pause grows by this for each rank: to a minute at 10,000.
    // A snapshot's cost is predicted in lines of the log. A line's time is a guess at first.
    FILE_LINES = 100,
    ROW_LINES = 3,
    FIRST_LINE_NS = 1500,
};

static struct {
    atomic_bool running, program_has_threads;
    pthread_t thread;
    sem_t stop;
    uint64_t interval_ns, line_ns, saved_ticks;
} snapshots;

// Linux gives this folder two links, and one more for each thread.
static long count_threads(void) {
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 ? (long)tasks.st_nlink - 2 : LONG_MAX;
}

static bool has_changed(const struct ph_thread *thread) {
    const struct ph_path *path = thread->paths;
    while (path && path->began < snapshots.saved_ticks)
        path = path->next;
    return path;
}

static void save(struct ph_text block) {
    char draft[PATH_MAX + sizeof ".new"];
    snprintf(draft, sizeof draft, "%s.new", ph_phase.snapshot);
    int error = ph_output_save(draft, O_TRUNC, &block);
    ph_text_free(&block);
    if (!error && rename(draft, ph_phase.snapshot) == 0)
        return;
    ph_lock();
    ph_say(PH_NO_SNAPSHOT, ph_phase.snapshot, strerror(error ? error : errno));
    ph_unlock();
    unlink(draft);
}

// Takes a snapshot if something has changed and the run can afford it. The program's threads wait
// while it is formatted, but not for the disk. Its cost is the CPU time of this thread.
// Returns the age at which the run can afford the next.
static uint64_t try_snapshot(uint64_t age_ns) {
    ph_lock();
    uint64_t spent = ph_phase.snapshot_ns, lines = FILE_LINES;
    bool paused = ph_phase.state == PH_RUNNING && ph_threads_pause(false), changed = false;
    bool has_open_call = false;
    for (struct ph_thread *thread = ph_phase.threads; thread && paused; thread = thread->next) {
        lines += (uint64_t)thread->path_count * (ROW_LINES + thread->group.count);
        changed = changed || has_changed(thread) || ph_sampler_has_news();
        has_open_call |= thread->owner && thread->innermost->outer;
    }
    struct ph_text block = {0};
    if (changed && (spent + lines * snapshots.line_ns) * RUN_PER_COST <= age_ns) {
        snapshots.saved_ticks = has_open_call ? 0 : ph_ticks(); // An open call keeps changing.
        block = ph_log_block(PH_SNAPSHOT);
    }
    ph_threads_resume();
    ph_unlock();
    if (block.data)
        save(block);
    ph_phase.snapshot_ns = ph_clock(CLOCK_THREAD_CPUTIME_ID);
    if (block.data)
        snapshots.line_ns = (ph_phase.snapshot_ns - spent) / lines;
    return (ph_phase.snapshot_ns + lines * snapshots.line_ns) * RUN_PER_COST;
}

// Snapshots are more frequent early on, so that one setting suits short and long jobs. A job of
// many ranks gets them less often. Pauses are shortened at random, so that ranks are out of step.
static uint64_t next_pause(uint64_t age_ns, unsigned *seed) {
    struct ph_launch launch = ph_phase.launch;
    uint64_t ranks = launch.ranks > 0 ? launch.ranks : 4 * MAX(launch.rank, 0); // Else a guess.
    uint64_t pause = MIN(MAX(MAX(age_ns, PH_SECOND) / 4, ranks * RANK_NS), snapshots.interval_ns);
    return pause - pause / 2000 * (uint64_t)(rand_r(seed) % 1000);
}

static void *keep_snapshots(void *unused) {
    unsigned seed = ph_crc32(&ph_phase.process, sizeof ph_phase.process);
    uint64_t began = ph_clock(CLOCK_MONOTONIC), due = next_pause(0, &seed);
    for (uint64_t age = 0;;) {
        uint64_t wake = ph_clock(CLOCK_REALTIME) + MIN(due - age, PH_SECOND);
        struct timespec deadline = {(time_t)(wake / PH_SECOND), (long)(wake % PH_SECOND)};
        bool stopping = sem_timedwait(&snapshots.stop, &deadline) == 0;
        long threads = count_threads();
        snapshots.program_has_threads |= threads > 2;
        // After pthread_exit in main, this thread must not be the one that keeps the process alive.
        // An ended main thread is still counted, but has no program.
        if (stopping ||
            (threads == 2 && readlink("/proc/self/exe", &(char){0}, 1) < 0 && errno == ENOENT))
            break;
        age = ph_clock(CLOCK_MONOTONIC) - began;
        if (age >= due) {
            uint64_t affordable = try_snapshot(age), wanted = age + next_pause(age, &seed);
            due = MAX(affordable, wanted);
        }
    }
    ph_phase.snapshot_ns = ph_clock(CLOCK_THREAD_CPUTIME_ID);
    return unused;
}

// Under the lock, so the thread starts with every signal blocked.
void ph_snapshots_start(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    char *end;
    double seconds = strtod_l(ph_setting("PERF_FLUSH"), &end, plain);
    freelocale(plain);
    ph_phase.snapshot_ns = 0;
    if (end[strspn(end, " \t\r\n")] || !(seconds >= 0 && seconds < 1e9)) {
        ph_say(PH_BAD_FLUSH);
    } else if (seconds > 0) {
        snapshots.interval_ns = (uint64_t)(seconds * PH_SECOND);
        snapshots.line_ns = FIRST_LINE_NS;
        sem_init(&snapshots.stop, 0, 0);
        int error = pthread_create(&snapshots.thread, NULL, keep_snapshots, NULL);
        snapshots.running = !error;
        if (error)
            ph_say(PH_NO_SNAPSHOT, ph_phase.snapshot, strerror(error));
    }
    if (!snapshots.running)
        *ph_phase.snapshot = '\0'; // Spares the file system an unlink.
}

void ph_snapshots_stop(bool forked) {
    if (!atomic_exchange(&snapshots.running, false) || forked)
        return;
    sem_post(&snapshots.stop);
    pthread_join(snapshots.thread, NULL);
    ph_lock();
    if (!snapshots.program_has_threads && ph_phase.threads && !ph_phase.threads->next)
        ph_say(PH_EXTRA_THREAD);
    ph_unlock();
}
