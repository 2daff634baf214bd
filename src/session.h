// The state of the process, and the parts of the library that share it.
#pragma once

#include "paths.h"

// A phase lasts from perf_initialize to perf_finalize. It is changed under the lock.
extern struct ph_phase {
    _Atomic enum { PH_UNUSED, PH_RUNNING, PH_FINALIZED } state;
    struct ph_cpu cpu;
    struct ph_events events;
    struct ph_thread *threads; // Those with OpenMP thread numbers first, in their order.
    struct ph_launch launch;
    uint64_t process, first_process; // Ids. After fork, first_process is the first ancestor's.
    pid_t pid, first_pid;
    int number, team_size;
    uint64_t began_ticks, began_ns;
    _Atomic uint64_t snapshot_ns; // What snapshots have cost so far.
    struct ph_usage {
        long cpu_ns, system_ns, page_faults, read_bytes, written_bytes, peak_rss_bytes;
        bool has_bytes;
    } usage_before;
    long pair_ns;
    bool reads_host, compact;
    bool dying; // The log is being written where only async-signal-safe calls are allowed.
    atomic_bool exit_expected;
    void (*_Atomic write_extension_lines)(void);
    const char *wait_policy, *read_path;
    char run[PH_NAME_SIZE], pass[PH_NAME_SIZE], host[HOST_NAME_MAX + 1];
    char output[PATH_MAX];   // Empty for stdout.
    char snapshot[PATH_MAX]; // The file that PERF_FLUSH keeps.
} ph_phase;

// perf_helper.c: the slow paths of start and stop. Between ph_enter and ph_leave, the caller has
// its ph_thread to itself. If ph_enter returns NULL, there is none, and ph_leave is not needed.
struct ph_thread *ph_enter(bool starting);
int ph_start_slowly(int id, bool by_team);
int ph_stop_slowly(int id);

static inline int ph_leave(int result) {
    atomic_store_explicit(&ph_self.busy, NULL, memory_order_release);
    return result;
}

// session.c. ph_prepare comes before all else; the program's constructors may run before ours.
void ph_prepare(void);
// Returns whether the caller now has a ph_thread. Only if `starting` does it get a new one, or
// begin the first phase; otherwise this just waits for a snapshot to finish.
bool ph_attach(bool starting);
void ph_join_phase(long slot); // Under the lock. Begins the first phase, if there is none yet.
void ph_write_before_dying(int occasion);
void ph_finalize(void);
const char *ph_setting(const char *variable); // Empty if it is unset.

// threads.c. All need the lock.
bool ph_threads_begin(void);
void ph_thread_join(long slot);
bool ph_threads_pause(bool for_good); // Returns whether every thread is outside start and stop.
void ph_threads_resume(void);
void ph_threads_explain_shortages(void);
void ph_threads_end(bool forked, bool all_paused);

// signals.c, sigaction.c, snapshots.c and usage.c
extern atomic_int ph_deferred_signal;
void ph_after_sigaction(int number, struct sigaction *previous);
bool ph_can_hide_handlers(void);
int ph_real_sigaction(int number, const struct sigaction *action, struct sigaction *previous);
void ph_signals_catch(bool catching);
void ph_snapshots_start(void);
void ph_snapshots_stop(bool forked);
struct ph_usage ph_usage(void);
void ph_observe_thread(struct ph_thread *thread, bool is_new);
extern _Atomic long ph_own_bytes_written;

// The `occasion` for writing a block: one of these, or the number of a fatal signal.
enum { PH_SNAPSHOT = -1, PH_ORDERLY_END = 0 };

// nesting.c, log.c and output.c. They need the lock and paused threads, and change no total.
void ph_find_missed_stops(const struct ph_thread *thread, int occasion);
void ph_list_paths_by_section(const struct ph_thread *thread);
int ph_trace_path(const struct ph_path *path, struct ph_section ***sections);
struct ph_text ph_log_block(int occasion);
void ph_log_line(const char *format, ...) PH_PRINTF(1);
const char *ph_member_name(const struct ph_thread *thread, int member); // NULL if it is withheld.
void ph_output_locate(void);
int ph_output_save(const char *path, int flags, const struct ph_text *block); // 0 or an errno
void ph_output_write(int occasion);

// The sampler, ext/sample/, is linked into the library. It is idle without PERF_SAMPLE.
void ph_sampler_add_thread(const struct ph_thread *thread), ph_sampler_end(bool forked);
void ph_sampler_remove_thread(const struct ph_thread *thread);
void ph_sampler_after_sigaction(int number, struct sigaction *previous);
void ph_sampler_write(uint64_t wall_ticks), ph_count_whole_thread(void), ph_leave_out_counts(bool);
bool ph_sampler_has_news(void);
