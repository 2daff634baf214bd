#include "paths.h"

enum { FIRST_BUCKETS = 64 };
// Re-entries that may be open at once, and their paths on one thread. Recursion needs no more.
enum { REENTRY_DEPTH = 4, REENTRY_PATHS = 1024 };
#define SLOW_KEY LONG_MAX

// The tree.

struct ph_path *_Atomic ph_serial, *_Atomic ph_no_context;
_Thread_local struct ph_owner ph_self = {.context = &ph_serial};

static void add_to_bucket(struct ph_thread *thread, struct ph_path *path) {
    long id = path->section ? path->section->id : -1;
    struct ph_path **bucket = ph_bucket(thread, path->outer, path->context, id);
    path->next_in_bucket = *bucket;
    *bucket = path;
}

static bool make_buckets(struct ph_thread *thread, size_t count) {
    struct ph_path **buckets = ph_allocate(&thread->memory, count * sizeof(void *));
    if (!buckets)
        return false;
    thread->buckets = buckets;
    thread->mask = count - 1;
    for (struct ph_path *path = thread->paths; path; path = path->next)
        add_to_bucket(thread, path);
    return true;
}

bool ph_paths_reset(struct ph_thread *thread) {
    struct ph_path *root = ph_allocate(&thread->memory, sizeof *root);
    if (!root)
        return false;
    root->key = SLOW_KEY;
    thread->innermost = root;
    thread->paths = NULL;
    thread->path_count = 0;
    return make_buckets(thread, FIRST_BUCKETS);
}

struct ph_path *ph_open_call(struct ph_path *from, const struct ph_section *section) {
    for (struct ph_path *call = from; call->outer; call = call->outer)
        if (call->section == section)
            return call;
    return NULL;
}

bool ph_is_within_open_call(const struct ph_thread *thread, const struct ph_path *reentry) {
    const struct ph_path *call = thread->innermost;
    while (call && !(call->section == reentry->section && call->began == reentry->within))
        call = call->outer;
    return call;
}

// An OpenMP worker's section may span regions. What it starts after the serial thread has moved on
// belongs under that thread's section.
static struct ph_path *parent_of(const struct ph_thread *thread, const struct ph_path *path) {
    bool moved_on = thread->slot > 0 && path->context != path->outer->context;
    return !path->outer->outer || moved_on ? path->context : path->outer;
}

static size_t counts_bytes(const struct ph_thread *thread) {
    return 2 * thread->event_pairs * sizeof(uint64_t);
}

static size_t reading_bytes(const struct ph_thread *thread) {
    return PH_READ_VALUES * sizeof(uint64_t) + counts_bytes(thread);
}

static long key_of(const struct ph_thread *thread, const struct ph_path *path) {
    bool is_plain = path->section && !path->section->time_only && !path->is_reentry;
    return is_plain && !path->skip_levels && !thread->reads_host ? path->section->id : SLOW_KEY;
}

static struct ph_path *add_path(struct ph_thread *thread, struct ph_path wanted) {
    size_t before_counts = sizeof wanted + reading_bytes(thread);
    struct ph_path *path = ph_allocate(&thread->memory, before_counts + counts_bytes(thread));
    if (!path)
        return NULL;
    *path = wanted;
    path->counts = (uint64_t *)((char *)path + before_counts);
    path->key = key_of(thread, path);
    path->gap = path->section && path->section->time_only ? PH_TIME_ONLY : PH_OK;
    path->parent = parent_of(thread, path);
    path->depth = path->outer->depth + (path->section && !path->is_reentry);
    path->reentry_depth = path->outer->reentry_depth + path->is_reentry;
    path->shortest = UINT64_MAX;
    path->first_seen = path->first = ph_ticks();
    while (path->parent &&
           !atomic_compare_exchange_weak(&path->parent->first_child, &path->next_sibling, path))
        continue;
    path->next = thread->paths;
    thread->paths = path;
    thread->reentry_count += path->is_reentry;
    add_to_bucket(thread, path);
    if ((uintptr_t)++thread->path_count > thread->mask / 2)
        make_buckets(thread, 4 * (thread->mask + 1));
    return path;
}

struct ph_path *ph_path_to(struct ph_thread *thread, struct ph_section *section) {
    struct ph_path *outer = thread->innermost, *context = *ph_self.context;
    struct ph_path *path = *ph_bucket(thread, outer, context, section ? section->id : -1);
    for (; path; path = path->next_in_bucket)
        if (path->section == section && path->outer == outer && path->context == context)
            return path;

    bool is_reentry = section && ph_open_call(outer, section), is_new = section && !is_reentry;
    enum ph_message refusal = is_new && outer->depth == PH_DEPTH ? PH_TOO_DEEP
                              : thread->path_count == PH_PATHS   ? PH_TOO_MANY_PATHS
                                                                 : PH_OK;
    if (!refusal && (is_new || thread->reentry_count < REENTRY_PATHS))
        path = add_path(thread, (struct ph_path){.outer = outer,
                                                 .context = context,
                                                 .section = section,
                                                 .is_reentry = is_reentry});
    if (!path && is_new) {
        section->dropped = true;
        ph_say_later(refusal ? refusal : PH_NO_PATH_MEMORY, section->id);
    }
    return path;
}

// Open calls.

bool ph_has_reused_children(const struct ph_path *path) {
    for (const struct ph_path *child = path->first_child; child; child = child->next_sibling)
        if (child->first_seen < path->began && child->began >= path->began && !child->skip_levels)
            return true;
    return false;
}

// The open call will not complete on this path, so the paths first seen inside it are not its
// children. They move up by `levels`, which counts this call and the abandoned ones around it.
static void abandon(struct ph_path *path, int levels) {
    path->mixed |= ph_has_reused_children(path);
    for (struct ph_path *child = path->first_child; child; child = child->next_sibling) {
        if (child->first_seen >= path->began) {
            child->skip_levels = levels;
            child->key = SLOW_KEY;
        }
    }
}

// Moves the open calls from above `removed` up to `path` onto the paths that lack `removed`.
// Returns how many there are.
static int move_calls(struct ph_thread *thread, struct ph_path *path, struct ph_path *removed,
                      bool outlived) {
    if (path == removed)
        return 0;
    int levels = 1 + move_calls(thread, path->outer, removed, outlived);
    struct ph_path *moved = path->section ? ph_path_to(thread, path->section) : NULL;
    if (moved && outlived) {
        abandon(path, levels);
        path->call.origin = path->call.origin ? path->call.origin : path;
    }
    if (moved) {
        memcpy(moved->at_start, path->at_start, reading_bytes(thread));
        moved->key = SLOW_KEY;
        moved->call = path->call;
        moved->began = path->began;
        moved->first = path->began < moved->first ? path->began : moved->first;
        moved->within = path->within;
        moved->gap = path->gap ? path->gap : moved->gap;
        moved->is_team |= path->call.by_team;
        moved->is_serial = path->is_serial;
        thread->innermost = moved;
        if (moved->is_serial)
            ph_serial = moved;
    }
    path->call = (struct ph_call){0};
    return levels;
}

static void remove_call(struct ph_thread *thread, struct ph_path *path, bool outlived) {
    struct ph_path *innermost = thread->innermost;
    thread->innermost = path->outer;
    path->call = (struct ph_call){0};
    if (thread->slot == 0 && ph_serial != path->context)
        ph_serial = path->context;
    move_calls(thread, innermost, path, outlived);
}

static struct ph_path *reenter(struct ph_thread *thread, struct ph_path *open) {
    struct ph_section *section = open->section;
    // To bound the depth, drop the latest re-entry. Neither recursion nor missed stops need it.
    bool is_latest = open->is_reentry && !open->call.reentered;
    if (is_latest && thread->innermost->reentry_depth >= REENTRY_DEPTH) {
        struct ph_path *earlier = ph_open_call(open->outer, section);
        earlier->call.unrecorded++;
        abandon(open, 1);
        remove_call(thread, open, false);
        open = earlier;
    }
    open->key = SLOW_KEY;
    open->call.reentered = true;
    struct ph_path *guard = thread->innermost->section ? ph_path_to(thread, NULL) : NULL;
    if (guard && ph_serial == thread->innermost)
        ph_serial = guard;
    if (guard)
        thread->innermost = guard;

    struct ph_path *path = ph_path_to(thread, section);
    if (!path) {
        open->call.unrecorded++;
        return NULL;
    }
    // If the enclosing call has completed since, the earlier re-entries were recursion: drop them.
    if (!ph_is_within_open_call(thread, path)) {
        memset(path->counts, 0, counts_bytes(thread));
        path->calls = path->ticks = path->longest = 0;
        path->shortest = UINT64_MAX;
        path->within = open->began;
    }
    path->reentries++;
    return path;
}

// A probe finds uncounted threads: it compares the process's CPU time with the counted threads'.
// The team calls read the process's clock themselves, once all their threads are inside.
static void begin_probe(struct ph_thread *thread, struct ph_path *path) {
    path->call.probed = true;
    path->call.cpu_began = ph_clock(thread->cpu_clock);
    if (!path->call.by_team)
        path->call.process_cpu_began = ph_clock(CLOCK_PROCESS_CPUTIME_ID);
}

struct ph_path *ph_path_starting(struct ph_thread *thread, struct ph_section *section,
                                 bool by_team) {
    struct ph_path *open = ph_open_call(thread->innermost, section);
    struct ph_path *path = open ? reenter(thread, open) : ph_path_to(thread, section);
    thread->refused_starts += !path && !open;
    if (!path)
        return NULL;
    if (path->skip_levels)
        path->first_seen = ph_ticks();
    path->skip_levels = 0;
    path->call.by_team = by_team;
    path->is_team |= by_team;
    if (section->time_only)
        return path;
    path->is_serial = thread->slot == 0 && (by_team || !ph_in_parallel());
    if (path->is_serial)
        ph_serial = path;
    if (!open && (by_team || (path->is_serial && !path->calls && ph_has_openmp()))) {
        path->key = SLOW_KEY;
        begin_probe(thread, path);
    }
    if (thread->reads_host && !open)
        ph_host_read(&section->host, true);
    return path;
}

void ph_path_stopped(struct ph_thread *thread, struct ph_path *path) {
    struct ph_section *section = path->section;
    if (thread->reads_host && !path->is_reentry && !section->time_only)
        ph_host_read(&section->host, false);
    if (path->call.probed && path->call.by_team) {
        section->counted_cpu_ns += ph_clock(thread->cpu_clock) - path->call.cpu_began;
    } else if (path->call.probed) {
        path->other_cpu_ns =
            (int64_t)(ph_clock(CLOCK_PROCESS_CPUTIME_ID) - path->call.process_cpu_began);
        path->other_cpu_ns -= (int64_t)(ph_clock(thread->cpu_clock) - path->call.cpu_began);
        path->probed_ticks = path->ticks;
    }
    // The sections that it outlived overlap it, and so does the one around them.
    for (struct ph_path *crossed = path->call.origin; crossed; crossed = crossed->outer) {
        path->overlaps = crossed->overlaps = true;
        if (crossed == path->outer)
            break;
    }
    path->key = key_of(thread, path);
    remove_call(thread, path, true);
}

PH_COLD void ph_read_slowly(struct ph_thread *thread, struct ph_path *path, uint64_t *values) {
    bool valid;
    enum ph_message lost = ph_group_read_slowly(&thread->group, values, &valid);
    for (struct ph_path *open = thread->innermost; lost && open; open = open->outer)
        open->gap = open->gap == PH_TIME_ONLY ? PH_TIME_ONLY : lost;
    if (!valid)
        path->gap = lost;
}

void ph_stop_for(struct ph_thread *thread, struct ph_path *path) {
    uint64_t now = ph_ticks();
    if (thread->group.count)
        ph_read_slowly(thread, path, thread->at_stop);
    ph_add_call(thread, path, now);
    ph_path_stopped(thread, path);
}

void ph_paths_leave(struct ph_thread *thread) {
    while (thread->innermost->call.by_team)
        ph_stop_for(thread, thread->innermost);
    for (struct ph_path *open = thread->innermost; open->outer; open = open->outer) {
        open->call.orphaned = true;
        open->key = SLOW_KEY;
    }
    if (thread->slot == 0)
        ph_serial = NULL;
}
