// Sections, and each thread's tree of the call paths that lead to them.
//
// A start of a section that is already open may be recursion, or may follow a missed stop. Only the
// end of the outer call tells. So such a re-entry gets a path of its own, under an empty node (the
// recursion guard) that keeps later calls apart. nesting.c decides when the log is written.
#pragma once

#include "group.h"

// One for the whole process. It is never freed.
struct ph_section {
    char name[PH_NAME_SIZE];
    size_t length; // Of the name, if the id was made from it.
    struct ph_section *next, *next_in_bucket;
    struct ph_host_totals *host;
    _Atomic uint64_t counted_cpu_ns; // Its threads' CPU time in a team call. See begin_probe.
    int id;
    enum ph_kind kind;
    bool time_only, renamed;
    atomic_bool dropped; // Some calls were past a limit.

    // Used only while the log is written.
    bool listed, host_written;
    struct ph_path *paths, *inner; // One thread's paths to it, and those directly inside it.
};

extern struct ph_section ph_sections[PH_NUMBERED]; // `next` leads on to the named ones.
void ph_sections_prepare(void);                    // Once, before the others.
struct ph_section *ph_section(int id);             // NULL for a bad id.
struct ph_section *ph_section_named(enum ph_kind kind, const char *name, size_t length);
int ph_section_id(enum ph_kind kind, const char *name);
int ph_bad_id(int id); // Gives the message, and returns -1.

// Extra state of an open call, for rare cases. If any of it is set, the stop takes the slow path.
struct ph_call {
    struct ph_path *origin;                // Where it began, if it has outlived the call around it.
    long unrecorded;                       // Re-entries that have no path, and await their stops.
    uint64_t cpu_began, process_cpu_began; // See begin_probe.
    int members;                           // The threads that a team call started it on.
    bool reentered, by_team, probed;
    bool orphaned; // The thread that started it has ended.
};

// A node of the call tree. The atomic fields are also used by the thread that has its parent.
struct ph_path {
    _Atomic long key;        // The section's id, unless start and stop must take the slow path.
    struct ph_path *outer;   // The thread's innermost open call when this one starts,
    struct ph_path *context; // and the serial thread's.
    struct ph_path *next_in_bucket;
    uint64_t *counts;
    uint64_t calls, ticks, shortest, longest;
    _Atomic uint64_t began; // Of the open call. Between calls, when the last one ended.

    struct ph_call call;
    struct ph_section *section; // NULL for the root and for recursion guards.
    struct ph_path *parent;     // In the call tree: `outer` or `context`.
    struct ph_path *next, *next_sibling, *_Atomic first_child; // Children may be on any thread.
    uint64_t first;                                            // When this path first started.
    _Atomic uint64_t first_seen; // The same, but reset if its caller's call was abandoned.
    atomic_int skip_levels;      // Ancestors to skip, as their calls never completed.
    uint64_t within;             // For a re-entry: when the enclosing call began.
    uint64_t totals[PH_TOTALS], reentries, team_ticks, probed_ticks;
    int64_t other_cpu_ns;
    int depth, reentry_depth;
    enum ph_message gap; // Why its counts are withheld.
    bool is_reentry, is_serial, is_team, overlaps;
    bool mixed; // Its children's time includes some of its own, or some outside its calls.

    // Used only while the log is written.
    bool open, missed_stop, is_call; // is_call: its calls add to the section's; recursion does not.
    struct ph_path *next_of_section, *next_of_inner;

    uint64_t at_start[]; // The counters at the start of the open call.
};

// The counters and call tree of one thread. When it ends, a new thread may take them over.
struct ph_thread {
    struct ph_path *innermost; // The root, if no call is open.
    struct ph_path **buckets;
    uintptr_t mask;
    long slot;        // See ph_openmp_slot. 0 is the serial thread, and -1 a thread without a slot.
    long event_pairs; // Rounded up. Stop adds two counts at a time.
    struct ph_group group;
    uint64_t at_stop[PH_READ_VALUES + PH_GROUP_EVENTS];

    struct ph_arena memory;
    struct ph_path *paths;
    int path_count, reentry_count;
    long refused_starts;
    bool reads_host, is_worker;
    clockid_t cpu_clock;

    struct ph_thread *next;
    struct ph_owner *owner; // NULL once the thread has ended.
    long uses, last_pid;    // How many threads it has served; the newest pid when the last ended.
    long tid;
    struct ph_preemption {
        long switches, ns;
    } preempted, last_seen;
    int number, node, set;
    char cpus[256];
    enum ph_message missing; // Why its group lacks events that the first thread counts.
};

// The innermost call that the serial thread started outside parallel regions, or NULL. Its
// workers' sections are children of it. A background thread looks at ph_no_context instead.
extern struct ph_path *_Atomic ph_serial, *_Atomic ph_no_context;

// Guards a thread's ph_thread without a lock. The owner sets `busy` and then loads `thread`.
// Another thread that needs the ph_thread clears `thread`, and then waits for `busy` to clear.
extern _Thread_local struct ph_owner {
    _Atomic(void *) busy;
    struct ph_thread *_Atomic thread;
    struct ph_path *_Atomic *context; // &ph_serial, except on a background thread.
    uint64_t paused_ticks;            // Spent waiting for a snapshot, and not yet given to a path.
    bool displaced;                   // Another thread has taken over its slot.
    bool in_team_call, is_worker;
} ph_self __attribute__((tls_model("initial-exec")));

static inline struct ph_path **ph_bucket(const struct ph_thread *thread,
                                         const struct ph_path *outer, const struct ph_path *context,
                                         long id) {
    uintptr_t hash = (((uintptr_t)outer + (uintptr_t)context) >> 6) + (uintptr_t)id;
    return &thread->buckets[hash & thread->mask];
}

// Gives the thread an empty tree.
bool ph_paths_reset(struct ph_thread *thread);

// The innermost call of a section among `from` and the calls around it, or NULL.
struct ph_path *ph_open_call(struct ph_path *from, const struct ph_section *section);

// Whether the call around a re-entry's calls has yet to stop.
bool ph_is_within_open_call(const struct ph_thread *thread, const struct ph_path *reentry);

// Whether the open call has entered a child path that existed before the call began.
bool ph_has_reused_children(const struct ph_path *path);

// The path of a section inside the thread's innermost call, made on first use. NULL past a limit.
struct ph_path *ph_path_to(struct ph_thread *thread, struct ph_section *section);

// What the slow start and stop do to the tree. The first returns NULL if the call has no path.
struct ph_path *ph_path_starting(struct ph_thread *thread, struct ph_section *section,
                                 bool by_team);
void ph_path_stopped(struct ph_thread *thread, struct ph_path *path);

// Reads the counters for a start or stop of `path`. If counts were lost, marks all open calls.
void ph_read_slowly(struct ph_thread *thread, struct ph_path *path, uint64_t *values);

static inline void ph_add_time(struct ph_path *path, uint64_t ticks) {
    path->calls++;
    path->ticks += ticks;
    path->shortest = MIN(path->shortest, ticks);
    path->longest = MAX(path->longest, ticks);
}

// Adds the call that ends now, with the counts up to the thread's at_stop.
static inline void ph_add_call(struct ph_thread *thread, struct ph_path *path, uint64_t now) {
    typedef uint64_t two __attribute__((vector_size(16), aligned(8), may_alias));
    const two *start = (two *)(path->at_start + PH_READ_VALUES);
    const two *stop = (two *)(thread->at_stop + PH_READ_VALUES);
    for (two *count = (two *)path->counts, *end = count + thread->event_pairs; count != end;
         count++) {
        __asm__("" : "+r"(count), "+r"(start), "+r"(stop)); // Indexing would take longer.
        *count += *stop++ - *start++;
    }
    ph_add_time(path, now - PH_LOAD(path->began));
    PH_STORE(path->began, now);
}

// Stops a call on behalf of a thread that will not do so itself.
void ph_stop_for(struct ph_thread *thread, struct ph_path *path);

// For a thread that ends or is replaced: stops its team calls, and abandons the others.
void ph_paths_leave(struct ph_thread *thread);
