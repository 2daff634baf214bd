// Sections, and each thread's tree of the call paths that lead to them.
//
// A start of a section that is already open may be recursion, or may follow a missed stop. Only the
// end of the outer call tells, so such a re-entry gets a path of its own, under a divider that
// keeps everything after it apart. The log then reads the tree one way or the other.
#ifndef PH_PATHS_H
#define PH_PATHS_H

#include "group.h"

#include <stdatomic.h>

// One for the whole process. It is never freed.
struct ph_section {
    char name[PH_NAME_SIZE];
    size_t length; // Of the name, if that made the id.
    struct ph_section *next, *next_in_bucket;
    struct ph_host_tally *host;
    _Atomic uint64_t counted_cpu_ns; // What the threads that it counts used in a probed call.
    int id;
    bool renamed;
    atomic_bool dropped;       // Some calls were past a limit.
    bool listed, host_written; // The log's scratch space, as are these.
    struct ph_path *paths, *inner;
};

extern struct ph_section *ph_sections; // Ids 0 to 99 in order, then the named ones.
void ph_sections_prepare(void);        // Once, before the others.
struct ph_section *ph_section(int id); // NULL for a bad id.
struct ph_section *ph_section_named(const char *name, size_t length); // Made on first use.
int ph_bad_id(int id);                                                // Notes it, and returns -1.

// What the rare cases know of an open call. Any of it sends the stop the slow way, which clears it.
struct ph_call {
    struct ph_path *origin; // Where it began, if it has outlived the call around it.
    long unrecorded;        // Re-entries that have no path, and await their stops.
    uint64_t cpu_began, process_cpu_began;
    bool reentered, by_team, probed;
    bool orphaned; // The thread that started it has ended.
};

struct ph_path {
    // Start and stop look for this. It is the section's id, unless the path needs the slow way.
    long key;
    struct ph_path *outer;   // The thread's innermost open call when this one starts,
    struct ph_path *context; // and ph_serial at that time.
    struct ph_path *next_in_bucket;
    uint64_t *totals;
    uint64_t calls, ticks, shortest, longest;
    uint64_t began; // Of the open call. Between calls, when the last one ended.

    struct ph_call call;
    struct ph_section *section; // NULL for the root and for dividers.
    struct ph_path *parent;     // In the call tree: `outer` or `context`.
    struct ph_path *next, *next_sibling, *_Atomic first_child; // Children may be on any thread.
    uint64_t first, born; // The first start; the same, but a stray path is born again.
    uint64_t within;      // A re-entry's totals are those inside the call that began then.
    uint64_t reentries, team_ticks, probed_ticks;
    int64_t other_cpu_ns;
    int depth, reentry_depth;
    int stray; // It was met only inside calls that did not complete there, this many levels up.
    enum ph_message gap; // Why its counts are withheld.
    bool is_reentry, is_serial, is_team, overlaps;
    bool mixed; // Its children's totals hold time that is its own, or outside its calls.
    bool open, missed, counts; // The log's scratch space, as are these.
    struct ph_path *next_of_section, *next_of_inner;
    uint64_t snapshot[]; // The counters at the start of the open call.
};

// The rows of one thread, and of those that replace it.
struct ph_thread {
    struct ph_path *innermost; // The root, if no call is open.
    struct ph_path **buckets;
    uintptr_t mask;
    long
        place; // See ph_openmp_place. 0 is the serial thread, and -1 any that OpenMP does not know.
    long event_pairs; // Rounded up. Stop adds two counts at a time.
    struct ph_group group;
    uint64_t stop_snapshot[PH_READ_VALUES + PH_GROUP_EVENTS];

    struct ph_arena memory;
    struct ph_path *paths;
    int path_count, reentry_count;
    long refused_starts;
    bool reads_host;
    clockid_t cpu_clock;

    struct ph_thread *next;
    struct ph_owner *owner; // NULL once the thread has ended.
    long uses, last_pid;    // How many threads it has served; the newest pid when the last ended.
    int number, node, set;
    enum ph_message shortfall; // Why its group lacks events that the first thread counts.
};

// The innermost call that the serial thread started outside parallel regions, or NULL.
extern struct ph_path *_Atomic ph_serial;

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

// Whether the call that a re-entry's totals lie in has yet to stop.
bool ph_is_within_open_call(const struct ph_thread *thread, const struct ph_path *reentry);

// Whether the open call has added to the totals of children that its earlier calls had.
bool ph_holds_calls(const struct ph_path *path);

// The path of a section inside the thread's innermost call, made on first use. NULL past a limit.
struct ph_path *ph_path_to(struct ph_thread *thread, struct ph_section *section);

// The rare cases of start and stop, around the reading of the counters. Each gives the path of the
// call, or NULL if there is nothing to measure, and then the result for the program.
struct ph_path *ph_path_starting(struct ph_thread *thread, int id, bool by_team, int *result);
struct ph_path *ph_path_stopping(struct ph_thread *thread, int id, int *result);
void ph_path_stopped(struct ph_thread *thread, struct ph_path *path);

// Reads the counters at a boundary of `path`, and withholds the counts of whatever lost some.
void ph_read_slowly(struct ph_thread *thread, struct ph_path *path, uint64_t *snapshot);

static inline void ph_add_time(struct ph_path *path, uint64_t ticks) {
    path->calls++;
    path->ticks += ticks;
    path->shortest = ticks < path->shortest ? ticks : path->shortest;
    path->longest = ticks > path->longest ? ticks : path->longest;
}

// Adds the call that ends now, with the counts up to the thread's stop_snapshot.
static inline void ph_add_call(struct ph_thread *thread, struct ph_path *path, uint64_t now) {
    typedef uint64_t two __attribute__((vector_size(16), aligned(8), may_alias));
    const two *start = (two *)(path->snapshot + PH_READ_VALUES);
    const two *stop = (two *)(thread->stop_snapshot + PH_READ_VALUES);
    for (two *total = (two *)path->totals, *end = total + thread->event_pairs; total != end;
         total++) {
        __asm__("" : "+r"(total), "+r"(start), "+r"(stop)); // Indexing would take longer.
        *total += *stop++ - *start++;
    }
    ph_add_time(path, now - path->began);
    path->began = now;
}

// For a thread that ends or is replaced: completes its team calls, and gives up the others.
void ph_paths_leave(struct ph_thread *thread);

#endif
